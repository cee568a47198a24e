"""A node's cache: each commit's files, its build and its compile caches."""

import contextlib
import hashlib
import io
import json
import os
import secrets
import shutil
import sys
import tarfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tracker.errors import InfraError
from tracker.harness.process.import_check import top_level_names
from tracker.harness.process.messages import CaseFile, Fingerprint
from tracker.machine.cache_folder import cache_folder
from tracker.machine.locks import open_and_take, open_lock, take_lock
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.placeholders import BUILD_CASE
from tracker.model.work import CheckoutSpec
from tracker.names.digests import digest_of
from tracker.node.case_files import find_case_files
from tracker.node.full_disk import lack_of_room
from tracker.node.kept_builds import KeptBuilds
from tracker.node.kept_imports import KeptImports
from tracker.node.outside_products import OutsideProducts, programs_written
from tracker.node.shell import ShellEnding, run_shell
from tracker.node.toolchain import build_files_in, compilers_digest, toolchain_digest, variables_named_in

OWN_CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")
_KEPT_CHECKOUTS = 40
_KEPT_INDUCTOR_CACHES = 16  # of one checkout
_KEPT_KERNEL_SECONDS = 30 * 86_400


@dataclass
class ScriptHabits:
    """What a script's processes have shown, so that later ones get further."""

    deadly_calls: set[str] = field(default_factory=set)  # the places of those that end their process
    unhandled_sites: set[str] = field(default_factory=set)  # where it dies of a timed call's error
    crowding: int = 0  # see walkers.py


class Checkout:
    """Safe from pruning until closed."""

    def __init__(self, spec: CheckoutSpec, stop: threading.Event) -> None:
        self.spec, self._stop = spec, stop
        self._home = cache_folder() / "checkouts" / spec.key
        self._named_variables = self._home.with_suffix(".variables")  # those that its build files name
        self._toolchain = ""
        self._claim: io.BufferedReader | None = None
        self.started_cold = True
        self._was_overwritten = (
            False  # before it was opened, by another build that writes outside its checkout
        )
        if not spec.build or self._named_variables.exists():
            self._move_in()
        self.needs_own_server = False  # it sets variables, so no library may be imported ahead of it
        self.kept_imports = KeptImports(spec)
        # By target and case. Not kept on disk: what is installed beside the checkout may change.
        self.fingerprints: dict[tuple[str, str], Fingerprint | None] = {}
        self.script_habits: dict[str, ScriptHabits] = defaultdict(ScriptHabits)  # by file

    def close(self) -> None:
        if self.spec.afresh:
            shutil.rmtree(self._inductor, ignore_errors=True)
        if self._claim:
            self._claim.close()
            if self.spec.is_passing and _remove_unless_used(self._home):
                self._named_variables.unlink(missing_ok=True)

    @property
    def tree(self) -> Path:
        return Path(self.spec.in_place) if self.spec.in_place else self._home / "tree"

    @property
    def root(self) -> Path:
        return self.tree / self.spec.folder

    @property
    def name(self) -> str:
        """The same wherever the code is."""
        return digest_of((self.spec.key, self.spec.borrowed, self.spec.afresh), 20)

    @property
    def is_ready(self) -> bool:
        if self.spec.in_place:
            return True
        return self._claim is not None and (self._home / "ready").exists() and not self._was_overwritten

    @property
    def outside_products(self) -> OutsideProducts:
        return OutsideProducts(self._home / "outside.json")

    @property
    def may_run_copies(self) -> bool:
        """Of Python files that are not among its `build_inputs`. No footprint would name the originals."""
        return (self._home / "copies").exists()

    @property
    def headers_file(self) -> Path:
        """See result_files.py."""
        return self._home / "headers.json"

    @property
    def import_folders(self) -> list[str]:
        return import_folders_of(self.spec, self.root)

    @property
    def variables(self) -> dict[str, str]:
        return self.variables_with({})

    def variables_with(self, env: Mapping[str, str]) -> dict[str, str]:
        """For a script that has variables of its own."""
        variables = dict(self.spec.environment.variables) | dict(env)
        inherited = variables.get("PYTHONPATH", os.environ.get("PYTHONPATH", "")).split(os.pathsep)
        # Triton's keys are hashes of the source, and of only some of the variables that change the code.
        triton = (
            cache_folder()
            / "triton"
            / (hashlib.sha256(repr(variables).encode()).hexdigest()[:20] if variables else "")
        )
        inductor = self._inductor / (triton.name if env else "")
        if self.spec.afresh:  # Triton may compile one source in two ways, as with warp specialization
            triton = inductor / "triton"
        folders = map(str, (inductor, triton, self._extensions))
        path = os.pathsep.join(filter(None, self.import_folders + inherited))
        return variables | dict(zip(OWN_CACHES, folders, strict=True)) | {"PYTHONPATH": path}

    @property
    def _inductor(self) -> Path:
        """For exactly these files: its keys leave out the source of lowerings and of backward formulas."""
        return self._home / "inductor" / digest_of((self.spec.version, self.name), 12)

    @cached_property
    def _extensions(self) -> Path:
        """torch would go on loading an extension that an earlier compiler built."""
        return self._home / "extensions" / compilers_digest(self._all_variables)

    @property
    def _all_variables(self) -> dict[str, str]:
        return os.environ | dict(self.spec.environment.variables)

    @property
    def python(self) -> str:
        return python_of(self.spec, self.root)

    @cached_property
    def case_files(self) -> dict[str, CaseFile]:
        return find_case_files(self.spec, self.root)

    @cached_property
    def names_beside_cases(self) -> set[str]:
        """The modules that its scripts find before any installed one."""
        return top_level_names({str(Path(file.path).parent) for file in self.case_files.values()})

    @contextlib.contextmanager
    def held_alone(self) -> Iterator[None]:
        with open_lock(self._home / "build.lock") as lock:
            take_lock(lock, until=self._stop)
            yield

    @contextlib.contextmanager
    def with_own_products(self) -> Iterator[None]:
        """Only while it is held alone. What its build writes outside it is its own within the block."""
        if not self.outside_products.exist:
            yield
            return
        with _outside_lock(self._stop, shared=False):
            if self.outside_products.replaced():
                self._build_again()
            yield
            self.outside_products.note_again()  # the block may have run `make` itself

    def run(
        self,
        command: str,
        timeout: float,
        lock: int | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> ShellEnding:
        """Only while it is held alone."""
        # Only a worker completes Triton's keys, which miss some edits.
        own_kernels = {"TRITON_CACHE_DIR": str(self._inductor / "triton")}
        return run_shell(
            command,
            folder=self.root,
            python=self.python,
            variables={**self.variables, **own_kernels, **(variables or {})},
            log=self._home / "shell.log",
            timeout=timeout,
            stop=self._stop,
            lock=lock,
        )

    def install(self, archive: bytes, host: Mapping[str, str]) -> AttemptReport | None:
        """Unpacks and builds. Returns the failure of a build that fails, which is not cached."""
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            if self._claim is None:
                self._note_named_variables(files)
                self._move_in()
            with self.held_alone():
                if (self._home / "ready").exists():
                    with self.with_own_products():
                        self._was_overwritten = False
                    return None
                self._unpack(files)
                failure = self._build_or_reuse(files, host)
                if failure is None:
                    (self._home / "ready").touch()
                return failure

    def memory_need(self, target: str, case: str) -> int | None:
        """The memory that a case needed when it was compiled here; None if it has not been."""
        with contextlib.suppress(OSError, ValueError):
            return int(self._marker(target, case).read_text())
        return None

    def mark_compiled(self, target: str, case: str, memory_need: int) -> None:
        if self.spec.known_kernels:  # the first real run must still count as cold
            return
        (self._home / "compiled").mkdir(exist_ok=True)
        self._marker(target, case).write_text(str(memory_need))

    def _marker(self, target: str, case: str) -> Path:
        name = hashlib.sha256(json.dumps([self.spec.version, target, case]).encode()).hexdigest()
        return self._home / "compiled" / name

    def _note_named_variables(self, files: tarfile.TarFile) -> None:
        command = self.spec.build or ""
        self._home.parent.mkdir(parents=True, exist_ok=True)
        draft = self._home.with_suffix(f".{secrets.token_hex(4)}")  # another device may be reading
        draft.write_text(" ".join(variables_named_in(command, build_files_in(files, command))))
        draft.rename(self._named_variables)

    def _move_in(self) -> None:
        """Each toolchain's build has a home of its own, so no job replaces one that another is using."""
        spec = self.spec
        if spec.build:
            named = set(self._named_variables.read_text().split())
            project_folders = [cache_folder(), Path(spec.working_tree or cache_folder())]
            self._toolchain = toolchain_digest(
                spec.build, named, self.python, self._all_variables, project_folders
            )
            name = hashlib.sha256(f"{spec.key} {self._toolchain}".encode()).hexdigest()[:20]
            self._home = self._home.with_name(name)
        self._claim = self._claim_home()
        self._was_overwritten = bool(self.outside_products.replaced())
        self.started_cold = not any((self._home / name).exists() for name in ("inductor", "compiled"))
        self._prune_inductor_caches()

    def _prune_inductor_caches(self) -> None:
        """A working tree gets one for each edit."""
        with contextlib.suppress(FileNotFoundError):
            os.utime(self._inductor)
        for cache in _by_age(self._inductor.parent)[:-_KEPT_INDUCTOR_CACHES]:
            shutil.rmtree(cache, ignore_errors=True)

    def _unpack(self, files: tarfile.TarFile) -> None:
        """The files are dated now, or `make` would take another commit's product for a newer one."""
        shutil.rmtree(self.tree, ignore_errors=True)
        self.root.mkdir(parents=True)
        now = time.time()
        for member in files:
            member.mtime = now
        files.extractall(self.tree, filter="tar")

    def _build_or_reuse(self, files: tarfile.TarFile, host: Mapping[str, str]) -> AttemptReport | None:
        if not self.spec.build:
            return None
        if self.spec.build_inputs is None:
            return self._build(self.spec.build, files, host)
        builds = KeptBuilds(self.spec, self._toolchain, self.tree, files)
        with builds.held_alone(self._stop):
            if not builds.restore():
                if failure := self._build(self.spec.build, files, host):
                    return failure
                if not self.outside_products.exist:
                    builds.keep()
        if builds.copies_python or self.outside_products.exist:
            (self._home / "copies").touch()
        return None

    def _build_again(self) -> None:
        assert self.spec.build
        now = time.time_ns()
        for path in self.tree.rglob("*"):  # newer than the other build's products
            os.utime(path, ns=(now, now), follow_symlinks=False)
        ending = self.run(self.spec.build, self.spec.build_timeout)
        if ending.code != 0:
            raise InfraError(f"the build failed when it was repeated: {ending.deciding_line}")

    def _build(self, command: str, files: tarfile.TarFile, host: Mapping[str, str]) -> AttemptReport | None:
        with _outside_lock(self._stop, shared=True):
            self._home.touch()  # file times lag behind the clock
            began = self._home.stat().st_ctime_ns
            ending = self.run(command, self.spec.build_timeout)
            code, tail = ending.code, ending.log
            if code == 0:
                texts = [command, *map(os.fsdecode, build_files_in(files, command))]
                self.outside_products.note(programs_written(texts, self._all_variables, began, self.python))
                return None
        if reason := lack_of_room(tail):
            outcome, message = Outcome.INFRA, f"the build failed: {reason}"
        elif code is None:
            outcome, message = Outcome.TIMED_OUT, f"the build took over {self.spec.build_timeout:g} s"
        else:
            outcome = Outcome.COMPILE_ERROR
            message = f"the build failed: {ending.deciding_line or f'exit code {code}'}"
        return AttemptReport(
            case=BUILD_CASE,
            outcome=outcome,
            message=message,
            phase="build",
            log=tail,
            environment=host,
            started=ending.started,
            duration=ending.duration,
        )

    def _claim_home(self) -> io.BufferedReader:
        self._home.parent.mkdir(parents=True, exist_ok=True)
        # Beside the folder, so that it holds throughout the folder's removal.
        claim = open_and_take(self._home.with_suffix(".lock"), shared=True, until=self._stop)
        assert claim
        self._home.mkdir(exist_ok=True)
        self._home.touch()
        for home in _by_age(self._home.parent)[:-_KEPT_CHECKOUTS]:
            if _remove_unless_used(home):
                _prune_triton_cache()
        return claim


def _remove_unless_used(home: Path) -> bool:
    lock = open_and_take(home.with_suffix(".lock"))
    if lock is None:
        return False
    with lock:
        (home / "ready").unlink(missing_ok=True)
        shutil.rmtree(home, ignore_errors=True)
        with contextlib.suppress(OSError):  # it may be another user's
            home.with_suffix(".lock").unlink()
    return True


@contextlib.contextmanager
def _outside_lock(stop: threading.Event, *, shared: bool) -> Iterator[None]:
    """Any new build may write outside its checkout, so none runs while such products are in use."""
    with open_lock(cache_folder() / "outside.lock") as lock:
        take_lock(lock, shared=shared, until=stop)
        yield


def import_folders_of(spec: CheckoutSpec, root: Path) -> list[str]:
    return [str(root / folder) for folder in spec.pythonpath if (root / folder).is_dir()]


def python_of(spec: CheckoutSpec, root: Path) -> str:
    if not spec.environment.python:
        return sys.executable
    named = Path(spec.environment.python).expanduser()
    places = [root / named, *([Path(spec.working_tree, spec.folder, named)] if spec.working_tree else [])]
    return str(next((place for place in places if place.is_file()), named))


def _prune_triton_cache() -> None:
    """A kernel that is still in use is compiled again, once a month."""
    with contextlib.suppress(OSError):
        for entry in (cache_folder() / "triton").iterdir():
            if entry.stat().st_mtime < time.time() - _KEPT_KERNEL_SECONDS:
                shutil.rmtree(entry, ignore_errors=True)


def _by_age(folder: Path) -> list[Path]:
    with contextlib.suppress(FileNotFoundError):  # another job is pruning
        return sorted(
            (home for home in folder.iterdir() if home.is_dir()), key=lambda home: home.stat().st_mtime
        )
    return []
