"""File locks among the processes of one host. The kernel frees them when their holder dies."""

import contextlib
import fcntl
import hashlib
import io
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from tracker.errors import Interrupted


def open_lock(path: Path) -> io.BufferedReader:
    """Opened to read, so that a lock file of another user's serves too."""
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o644))
    return path.open("rb")


def open_host_lock(name: str) -> io.BufferedReader:
    folder = "/tmp" if Path("/tmp").is_dir() else tempfile.gettempdir()  # TMPDIR differs between jobs
    return open_lock(Path(folder, f"kernel-tracker-{name}.lock"))


def take_lock(file: io.IOBase, *, shared: bool = False, until: threading.Event | None = None) -> bool:
    """With `until`, waits for the lock, and raises Interrupted if that event is set first."""
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            return True
        if until is None:
            return False
        if until.wait(0.2):
            raise Interrupted


def open_and_take(
    path: Path, *, shared: bool = False, until: threading.Event | None = None
) -> io.BufferedReader | None:
    """As `take_lock`, for a file that its holder may delete. None if another has it."""
    while True:
        with contextlib.ExitStack() as unless_taken:
            try:
                file = unless_taken.enter_context(open_lock(path))
            except FileNotFoundError:
                if not path.parent.is_dir():
                    raise
                continue
            if not take_lock(file, shared=shared, until=until):
                return None
            if os.fstat(file.fileno()).st_nlink:
                unless_taken.pop_all()
                return file


@contextlib.contextmanager
def host_lock(name: str, *, shared: bool = False, until: threading.Event | None = None) -> Iterator[bool]:
    """Yields whether the lock is ours."""
    with open_host_lock(hashlib.sha256(os.fsencode(name)).hexdigest()[:16]) as file:
        yield take_lock(file, shared=shared, until=until)
