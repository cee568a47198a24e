"""A node's cache: each commit's files, its build and its compile caches."""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tracker.bundled import bundled_folder
from tracker.model import Attempt, Outcome
from tracker.scheduling.guarded import Guarded, Interrupted, log_tail
from tracker.scheduling.jobs import BUILD_CASE, Code

_KEPT_CHECKOUTS = 40


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TRACKER_CACHE") or home / "kernel-tracker").absolute()


def wait_for_lock(file: io.IOBase, mode: int, stop: threading.Event) -> None:
    while True:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(file, mode | fcntl.LOCK_NB)
        if stop.wait(0.2):
            raise Interrupted


class Checkout:
    """Safe from pruning until closed."""

    def __init__(self, code: Code, stop: threading.Event) -> None:
        self.code, self._stop = code, stop
        self._home = cache_folder() / "checkouts" / code.key
        self.root = Path(code.in_place) if code.in_place else self._home / "tree"
        self._claim = self._claim_home()
        self._compiled = self._home / "compiled"
        self.started_cold = not any((self._home / cache).exists() for cache in ("inductor", "triton"))

    def close(self) -> None:
        self._claim.close()

    @property
    def is_ready(self) -> bool:
        return bool(self.code.in_place) or (self._home / "ready").exists()

    @property
    def import_folders(self) -> list[str]:
        folders = (self.root / folder for folder in self.code.pythonpath)
        return [str(folder) for folder in folders if folder.is_dir()]

    @property
    def variables(self) -> dict[str, str]:
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        return {
            "TORCHINDUCTOR_CACHE_DIR": str(self._home / "inductor"),
            "TRITON_CACHE_DIR": str(self._home / "triton"),
            "TORCH_EXTENSIONS_DIR": str(self._home / "extensions"),
            "PYTHONPATH": os.pathsep.join(filter(None, self.import_folders + inherited)),
        }

    @property
    def python(self) -> str:
        if not self.code.python:
            return sys.executable
        named = Path(self.code.python).expanduser()
        places = (Path(folder, named) for folder in (self.root, self.code.working_tree) if folder)
        return str(next((place for place in places if place.is_file()), named))

    @property
    def suite_folder(self) -> Path:
        return bundled_folder("jobs") if self.code.suites is None else self.root

    def suite_files(self) -> list[str]:
        found: dict[Path, None] = {}
        for pattern in ("*.py",) if self.code.suites is None else self.code.suites:
            if (self.suite_folder / pattern).is_dir():
                pattern = str(Path(pattern, "*.py"))
            files = sorted(self.suite_folder.glob(pattern))
            found |= {file: None for file in files if file.suffix == ".py" and not file.name.startswith("_")}
        return [str(file.relative_to(self.suite_folder)) for file in found]

    def install(self, archive: bytes) -> Attempt | None:
        """Unpacks and builds. Returns the failure of a build that fails, which is not cached."""
        with (self._home / "build.lock").open("ab") as lock:
            wait_for_lock(lock, fcntl.LOCK_EX, self._stop)
            if self.is_ready:
                return None
            shutil.rmtree(self.root, ignore_errors=True)
            self.root.mkdir()
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(self.root, filter="tar")
            failure = self._build(self.code.build) if self.code.build else None
            if failure is None:
                (self._home / "ready").touch()
            return failure

    def footprint(self, target: str, case: str) -> int | None:
        """The memory that a case needed when it was compiled here; None if it has not been."""
        with contextlib.suppress(OSError, ValueError):
            return int(self._marker(target, case).read_text())
        return None

    def mark_compiled(self, target: str, case: str, footprint: int) -> None:
        self._compiled.mkdir(exist_ok=True)
        self._marker(target, case).write_text(str(footprint))

    def _marker(self, target: str, case: str) -> Path:
        return (
            self._compiled
            / hashlib.sha256(json.dumps([self.code.version, target, case]).encode()).hexdigest()
        )

    def _build(self, command: str) -> Attempt | None:
        log = self._home / "build.log"
        log.unlink(missing_ok=True)
        # `python` in the command is the interpreter that will run the benchmarks.
        path = os.pathsep.join([str(Path(self.python).parent), os.environ.get("PATH", os.defpath)])
        started = time.time()
        build = Guarded(
            ["sh", "-c", command], folder=self.root, log=log, variables=self.variables | {"PATH": path}
        )
        try:
            while (code := build.wait(0.2)) is None and time.time() < started + self.code.build_timeout:
                if self._stop.is_set():
                    raise Interrupted
        finally:
            build.end()
        if code == 0:
            return None
        tail = log_tail(log)
        if code is None:
            outcome, message = Outcome.TIMED_OUT, f"the build took over {self.code.build_timeout:g} s"
        else:
            outcome = Outcome.INFRA if "No space left on device" in tail else Outcome.COMPILE_ERROR
            message = f"the build failed: {_deciding_line(tail) or f'exit code {code}'}"
        return Attempt(
            case=BUILD_CASE,
            outcome=outcome,
            message=message,
            phase="build",
            log=tail,
            started=started,
            duration=time.time() - started,
        )

    def _claim_home(self) -> io.BufferedWriter:
        self._home.parent.mkdir(parents=True, exist_ok=True)
        # Beside the folder, so that it outlasts the folder's removal.
        claim = self._home.with_suffix(".lock").open("ab")
        wait_for_lock(claim, fcntl.LOCK_SH, self._stop)
        self._home.mkdir(exist_ok=True)
        self._home.touch()
        for home in _by_age(self._home.parent)[:-_KEPT_CHECKOUTS]:
            with _unless_in_use(home) as free:
                if free:
                    (home / "ready").unlink(missing_ok=True)
                    shutil.rmtree(home, ignore_errors=True)
        return claim


def _by_age(folder: Path) -> list[Path]:
    with contextlib.suppress(FileNotFoundError):  # another job is pruning
        return sorted(
            (home for home in folder.iterdir() if home.is_dir()), key=lambda home: home.stat().st_mtime
        )
    return []


@contextlib.contextmanager
def _unless_in_use(home: Path) -> Iterator[bool]:
    with home.with_suffix(".lock").open("ab") as claim:
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True


def _deciding_line(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if "error:" in line.lower() and not line.startswith("raise ")]
    return (errors[:1] or lines[-1:] or [""])[0][:400]
