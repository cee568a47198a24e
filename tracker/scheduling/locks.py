"""Locks among the processes of one host. The kernel frees them when their holder dies."""

import contextlib
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def host_lock(name: str, *, shared: bool = False) -> Iterator[bool]:
    """Yields whether the lock is ours. Only a shared one waits."""
    folder = "/tmp" if Path("/tmp").is_dir() else tempfile.gettempdir()  # TMPDIR differs between jobs
    path = Path(folder, f"kernel-tracker-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.lock")
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o644))
    with path.open("rb") as file:  # to read, so that another user's file serves too
        try:
            fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX | fcntl.LOCK_NB)
            ours = True
        except BlockingIOError:
            ours = False
        yield ours
