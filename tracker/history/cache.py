"""Keeps what the history has worked out between commands. It can be deleted at any time.

It lives outside the store, which may be read-only or remote. Where it cannot be written, all stays in memory.
"""

import contextlib
import hashlib
import json
import logging
import os
import secrets
import time
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker import __version__

_log = logging.getLogger(__name__)
_LAYOUT = 5  # raise it when the cached arrays, or the detection behind them, change
_STATE = "state.npz"
_ABANDONED_AFTER = 3600


class Cache:
    """A state file, replaced atomically, names block files that never change."""

    def __init__(self, *identity: str) -> None:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kernel-tracker")  # noqa: PTH111
        name = hashlib.sha256(json.dumps([_LAYOUT, __version__, *identity]).encode()).hexdigest()[:16]
        self.folder = Path(os.environ.get("TRACKER_CACHE") or usual, "history", name)
        self._writable = True

    def load(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]] | None:
        try:
            with (self.folder / _STATE).open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            return json.loads(arrays.pop("document").tobytes()), arrays
        except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile):
            return None

    def save(self, document: Mapping[str, Any], arrays: Mapping[str, Any], blocks: Collection[str]) -> None:
        text = np.frombuffer(json.dumps(document).encode(), np.uint8)
        if draft := self._write("npz", lambda file: np.savez(file, document=text, **arrays)):
            with contextlib.suppress(OSError):
                (self.folder / draft).replace(self.folder / _STATE)
                for path in self.folder.iterdir():
                    unused = path.name != _STATE and path.name not in blocks
                    if unused and time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                        path.unlink()

    def read_block(self, name: str) -> NDArray[np.int32] | None:
        """Mapped, so that only the parts in use take memory."""
        try:
            return np.asarray(np.load(self.folder / name, mmap_mode="r"))
        except (OSError, ValueError, EOFError):
            return None

    def write_block(self, block: NDArray[np.int32]) -> str:
        return self._write("npy", lambda file: np.save(file, block))

    def discard(self, name: str) -> None:
        with contextlib.suppress(OSError):
            (self.folder / name).unlink()

    def _write(self, ending: str, save: Any) -> str:
        """The new file's name, or nothing where it could not be written."""
        if not self._writable:
            return ""
        name = f"{secrets.token_hex(8)}.{ending}"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / name).open("wb") as file:
                save(file)
        except OSError as error:
            self._writable = False
            self.discard(name)
            _log.warning("Cannot keep a cache in %s: %s. Set TRACKER_CACHE.", self.folder, error.strerror)
            return ""
        return name
