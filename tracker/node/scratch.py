"""A device's temporary folder. What a killed run leaves there, the next one removes."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from tracker.machine.locks import open_lock, take_lock

_PREFIX, _IN_USE = "tracker-device-", "in-use"


class Scratch:
    def __init__(self) -> None:
        _remove_abandoned()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        # Locked before it has its name, so that no other run finds it free.
        self._claim = open_lock(draft := self.path / "claim")
        take_lock(self._claim)
        draft.rename(self.path / _IN_USE)

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._claim.close()


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), (folder / _IN_USE).open("rb") as claim:  # it may be another user's
            if take_lock(claim):
                shutil.rmtree(folder, ignore_errors=True)
