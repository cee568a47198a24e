"""Keeps what the history has worked out between commands. It can be deleted at any time.

It lives outside the store, which may be read-only or remote. Where it cannot be written, all stays in memory.
Every file has a checksum, and one that fails it counts as absent.
"""

import contextlib
import hashlib
import io
import json
import logging
import secrets
import time
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker import __version__
from tracker.machine.cache_folder import cache_folder

_log = logging.getLogger(__name__)
_LAYOUT = 14  # raise it when the cached arrays, or the detection behind them, change
_STATE = "state"
_ABANDONED_AFTER = 3600
_CHECKSUM_DIGITS = 8
_PAGE, _PAGES_AT_ONCE = 4096, 64


class CacheFolder:
    """Holds block files, which never change, and a state file that lists them and is replaced atomically."""

    def __init__(self, *identity: str) -> None:
        name = hashlib.sha256(json.dumps([_LAYOUT, __version__, *identity]).encode()).hexdigest()[:16]
        self.folder = cache_folder() / "history" / name
        self._writable = True
        self._mapped: dict[str, int] = {}  # when each block in use was written

    def load(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]] | None:
        try:
            content = (self.folder / _STATE).read_bytes()
        except OSError:
            return None
        checksum, packed = content[:_CHECKSUM_DIGITS], content[_CHECKSUM_DIGITS:]
        if checksum != b"%08x" % zlib.crc32(packed) or not packed:
            return None
        with np.load(io.BytesIO(packed)) as archive:
            arrays = dict(archive)
        return json.loads(arrays.pop("document").tobytes()), arrays

    def save(self, document: Mapping[str, Any], arrays: Mapping[str, Any], blocks: Collection[str]) -> None:
        text, packed = np.frombuffer(json.dumps(document).encode(), np.uint8), io.BytesIO()
        np.savez(packed, document=text, **arrays)
        content = [b"%08x" % zlib.crc32(packed.getbuffer()), packed.getbuffer()]
        if draft := self._write("draft", lambda file: file.writelines(content)):
            with contextlib.suppress(OSError):
                (self.folder / draft).replace(self.folder / _STATE)
                for path in self.folder.iterdir():
                    unused = path.name != _STATE and path.name not in blocks
                    if unused and time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                        path.unlink()

    def read_block(self, name: str) -> NDArray[np.int32] | None:
        """Mapped, so that only the parts in use take memory."""
        path = self.folder / name
        try:
            written = path.stat().st_mtime_ns
            if not name.startswith(_checksum(path)):
                return None
            self._mapped[name] = written
            return np.asarray(np.load(path, mmap_mode="r"))
        except OSError:
            return None

    def write_block(self, block: NDArray[np.int32]) -> str:
        """The name begins with the checksum, which so reaches the state file."""
        with contextlib.suppress(OSError):
            if draft := self._write("npy", lambda file: np.save(file, block)):
                path = self.folder / draft
                return path.rename(path.with_name(f"{_checksum(path)}-{draft}")).name
        return ""

    def was_overwritten(self) -> bool:
        """Whether a block has changed under its mapping. One that was only deleted is still whole there."""
        for name, written in list(self._mapped.items()):
            try:
                if (self.folder / name).stat().st_mtime_ns != written:
                    return True
            except OSError:
                del self._mapped[name]
        return False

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


def _checksum(path: Path) -> str:
    """A CRC of the pages' sums. Each command checks every block, and a plain CRC is three times slower."""
    checksum, pages = 0, np.zeros((_PAGES_AT_ONCE, _PAGE // 8), np.uint64)
    with path.open("rb") as file:
        while size := file.readinto(pages.data):
            pages.view(np.uint8).ravel()[size:] = 0
            checksum = zlib.crc32(pages.sum(axis=1).data, checksum + size)
    return f"{checksum:08x}"
