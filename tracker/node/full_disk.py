"""Decides whether a full disk is behind a failure, of a build, a command or a case alike.

Its message is often lost: a compiler's is cut short, and the log lies on the same disk.
"""

import os
import shutil
import tempfile
from pathlib import Path

from tracker.harness.process.faults import full_disk_line
from tracker.machine.cache_folder import cache_folder

_PROBE_BYTES = 1 << 20
# A program that fails removes its unfinished file, which makes a little room again.
_LITTLE_ROOM, _LITTLE_SHARE = 64 << 20, 0.02


def lack_of_room(output: str = "") -> str:
    """Empty if there is room. `output` is that of the program that failed."""
    for folder in (cache_folder(), Path(tempfile.gettempdir())):
        if reason := _why_full(folder):
            return f"the disk of {folder} is full: {reason}"
    if line := full_disk_line(output):
        return f"a disk is full: {line}"
    return ""


def _why_full(folder: Path) -> str:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:  # a quota shows in no other way
            probe.write(os.urandom(_PROBE_BYTES))
        usage = shutil.disk_usage(folder)
    except OSError as error:
        return full_disk_line(error.strerror or "")
    if usage.free < min(_LITTLE_ROOM, _LITTLE_SHARE * usage.total):
        return f"{usage.free >> 20} MiB are left"
    return ""
