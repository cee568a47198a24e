"""A measured process. It obeys the node runner, one command at a time."""

import contextlib
import faulthandler
import functools
import gc
import importlib
import os
import platform
import resource
import sys
import time
import traceback
import unittest
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import torch

from tracker.errors import InfraError, InputError, TrackerError
from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.cases.scripts.names import unique_names
from tracker.harness.cases.scripts.program import Program
from tracker.harness.cases.scripts.script import Script, StaleProcessError, UnreachedCaseError
from tracker.harness.cases.suites import load_cases
from tracker.harness.fingerprint.evidence import assembly_of, chrome_trace_of
from tracker.harness.fingerprint.launches import Recorder
from tracker.harness.fingerprint.take import record_call, start_recorder, take_fingerprint
from tracker.harness.process import faults, messages
from tracker.harness.process.channel import Peer
from tracker.harness.process.compiler_state import forget_compilations
from tracker.harness.process.import_check import ForeignImportError, ImportCheck
from tracker.harness.process.messages import Goal, Message
from tracker.harness.process.preload import ImportWatch
from tracker.harness.process.process_state import ProcessState
from tracker.harness.timing.cpu import Cpu
from tracker.harness.timing.gpu import Gpu
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.measurement import CaseMeasurement
from tracker.harness.timing.triton_cache import triton_cache_hits
from tracker.harness.tuning.autotune import Autotuning, unpinned_autotuners
from tracker.model.facts import Outcome
from tracker.model.work import Case
from tracker.targets import Target, target_named

_LEAVING = messages.Prepare, messages.ListCases, messages.LeaveScript
_MANY_MODULES = 100


class Worker:
    _measurement: CaseMeasurement

    def __init__(self, channel: Peer) -> None:
        settings = channel.receive()
        assert isinstance(settings, messages.WorkerSettings)
        self._channel, self._settings = channel, settings
        _enter_checkout(settings)
        self._imports = ImportCheck(settings.tree, settings.import_folders, settings.working_tree)
        self._import_watch: ImportWatch | None = ImportWatch()
        self._files: dict[tuple[str, str], Mapping[str, CaseDefinition]] = {}
        self._script: Script | None = None
        self._next_command: Message | None = None  # one for which a script had to go on, or be left
        self._state: ProcessState | None = None
        self._recorder: Recorder | None = None
        self._is_debugged = settings.log is None
        self._may_record = settings.gpu and not self._is_debugged
        self._seconds_alone = 0.0
        self._frozen_modules = len(sys.modules)

    def serve(self) -> NoReturn:
        while True:
            command, self._next_command = self._next_command or self._channel.receive(), None
            self._obey(functools.partial(self._carry_out, command))

    def _obey(self, carry_out: Callable[[], Message | None]) -> None:
        try:
            if reply := carry_out():
                self._channel.send(reply)
        except unittest.SkipTest as skip:
            self._channel.send(messages.Fault(Outcome.SKIPPED, str(skip), is_reusable=self._restore()))
        except BaseException as error:
            self._channel.send(self._fault(error))

    def _carry_out(self, command: Message) -> Message | None:
        self._begin(command)
        match command:
            case messages.Describe():
                return messages.Description(self._environment, *self._device.memory())
            case messages.ProbeContention():
                return messages.Contention(self._device.is_contended())
            case messages.ListCases(file):
                return self._list_script(file) if file.script else self._list_suite(file)
            case messages.Prepare(file) if file.script:
                self._next_command = command
                self._script_of(file).visit(command.case.locator, self._serve_at_case)
            case messages.Prepare():
                return self._prepare(command, lambda: self._suite_case(command))
            case messages.LeaveScript():
                self._release()
                return messages.Released()
            case messages.TakeTurn(rounds):
                return self._measurement.take_turn(rounds)
            case messages.Finish():
                return replace(self._measurement.finish(), is_reusable=self._restore())
            case messages.Release():
                self._release()
        return None

    def _release(self) -> None:
        vars(self).pop("_measurement", None)
        if not self._script and len(sys.modules) >= self._frozen_modules + _MANY_MODULES:
            self._freeze_libraries()
        else:
            gc.collect()
        self._device.release()

    def _freeze_libraries(self) -> None:
        """Later collections then skip them: walking `transformers` takes 0.2 s.

        A frozen cycle is never freed, so this must not be done while a script holds its inputs.
        """
        forget_compilations()
        gc.collect()
        gc.freeze()
        self._frozen_modules = len(sys.modules)

    def _list_suite(self, file: messages.CaseFile) -> messages.CaseList:
        cases = self._cases(file).values()
        self._report_imports()
        return messages.CaseList(
            [Case(c.name, file.suite, c.is_quick(), c.benchmark_hash, file.name, c.timeout) for c in cases]
        )

    def _list_script(self, file: messages.CaseFile) -> messages.CaseList:
        script, fault = self._script_of(file), None
        try:
            with self._autotuning.guessing():
                script.list_calls()
            self._device.synchronize()  # a fault in the set-up's last kernels is not the first case's
            self._imports.verify()
            self._report_imports()
        except Exception as error:
            fault = self._fault(error)
        cases = [
            Case(
                name,
                file.suite,
                True,
                call.benchmark_hash,
                file.name,
                locator=str(call.locator),
                memory=call.memory,
            )
            for name, call in zip(
                unique_names([call.name for call in script.listed]), script.listed, strict=True
            )
        ]
        return messages.CaseList(
            cases,
            fault,
            lacked_memory=self._device.shortages() > 0,
            is_reusable=not self._autotuning.has_guessed,
        )

    def _script_of(self, file: messages.CaseFile) -> Script:
        assert file.script
        if self._script is None:
            self._autotuning.reset()  # a script's set-up may autotune
            forget_compilations()
            program = Program(
                Path(file.path), file.script, Path(self._settings.checkout), Path(self._settings.scratch)
            )
            self._imports.private_copy = program.copy
            self._script = Script(program, file.script, self._device, self._imports.own_modules)
        return self._script

    def _serve_at_case(self, case: Callable[[], CaseDefinition]) -> str | None:
        """Obeys from inside a script's timing call, until another case is wanted."""
        command, self._state = self._next_command, None
        assert isinstance(command, messages.Prepare)
        self._obey(functools.partial(self._prepare, command, case))
        while not isinstance(command := self._channel.receive(), _LEAVING):
            self._obey(functools.partial(self._carry_out, command))
        vars(self).pop("_measurement", None)
        self._next_command = command
        if not isinstance(command, messages.Prepare):
            return None
        self._begin(command)
        return command.case.locator

    def _suite_case(self, command: messages.Prepare) -> CaseDefinition:
        if case := self._cases(command.file).get(command.case.name):
            return case
        raise InputError(f"{Path(command.file.path).name} gives other cases each time that it is imported")

    def _begin(self, command: Message) -> None:
        self._set_up_recorder(command)
        if isinstance(command, messages.Prepare):
            self._autotuning.cores = command.cores

    def _set_up_recorder(self, command: Message) -> None:
        """It must start before CUDA does, and end before the profiler starts."""
        if isinstance(command, messages.Prepare) and command.needs_profiler:
            if self._recorder:
                self._recorder.close()
            self._recorder = None
        elif self._may_record:
            self._recorder = start_recorder()
        self._may_record = False

    def _prepare(
        self, command: messages.Prepare, find_case: Callable[[], CaseDefinition]
    ) -> messages.Prepared | messages.Evidence:
        autotuning = self._autotuning
        self._enter_phase("import")
        case, device = find_case(), self._device
        held = device.allocated()[0] if self._script else 0
        if command.goal == Goal.TIME:
            self._enter_phase("timer")
            device.start_timer()  # before the case's time limit starts
            self._enter_phase("import")
        forget_compilations()
        autotuning.reset()
        self._state = self._state or ProcessState(self._imports.own_modules)
        if reason := case.skip_reason():
            raise unittest.SkipTest(reason)
        if known := case.known_failure():
            self._channel.send(messages.ExpectsFailure(known))
        self._measurement = measurement = CaseMeasurement(case, device, command.seed, brief=command.brief)
        self._seconds_alone, start = 0.0, time.perf_counter()
        with triton_cache_hits(
            self._settings.variables.get("TORCHINDUCTOR_CACHE_DIR", self._settings.scratch)
        ) as hits:
            measurement.compile(self._enter_phase, as_checked=self._is_debugged)
        compile_time = time.perf_counter() - start - self._seconds_alone
        self._enter_phase("check")
        measurement.check()
        self._imports.verify()
        self._report_imports()
        self._import_watch = None
        if choices := autotuning.summary():
            measurement.details["autotune"] = choices
        if command.goal in (Goal.ASSEMBLY, Goal.TRACE):
            return messages.Evidence(self._evidence(command), self._restore())
        if command.goal == Goal.TIME:
            measurement.rehearse()
            return messages.Prepared(compile_time, measurement.footprint, held=held)
        cache = Path(self._settings.cache, "instructions")
        recorder, arch = self._recorder, command.file.arch
        fingerprint = take_fingerprint(recorder, measurement.build, arch, cache) if recorder else None
        return messages.Prepared(
            compile_time, measurement.footprint, self._restore(), fingerprint, not hits, held
        )

    def _report_imports(self) -> None:
        if self._import_watch:
            self._channel.send(
                messages.Imported(modules := self._import_watch.libraries(self._settings.tree))
            )
            if modules is None:
                raise StaleProcessError

    def _evidence(self, command: messages.Prepare) -> dict[str, str]:
        round_ = self._measurement.build(command.seed)
        if command.goal == Goal.TRACE:
            return {"trace.json": chrome_trace_of(round_, self._device)}
        return assembly_of(record_call(self._recorder, round_), command.file.arch) if self._recorder else {}

    def _restore(self) -> bool:
        with contextlib.suppress(ForeignImportError):  # the next case would report it
            return self._state is not None and self._state.restore()
        return False

    @cached_property
    def _device(self) -> Hardware:
        return Gpu() if self._settings.gpu else Cpu()

    @cached_property
    def _environment(self) -> dict[str, str]:
        facts = self._device.environment() | {
            "torch": str(torch.__version__),
            "torch_commit": torch.version.git_version or "",
            "triton": getattr(sys.modules.get("triton"), "__version__", ""),
            "python": platform.python_version(),
            "unpinned": " and ".join(unpinned_autotuners()) if self._settings.gpu else "",
        }
        return {name: fact for name, fact in facts.items() if fact}

    @cached_property
    def _autotuning(self) -> Autotuning:
        scope = repr([self._environment.get(name) for name in ("device", "torch", "triton")])
        return Autotuning(Path(self._settings.cache, "autotune"), scope, self._note, self._hold_device)

    def _cases(self, file: messages.CaseFile) -> Mapping[str, CaseDefinition]:
        if (file.path, file.target) not in self._files:
            _seed_import()
            self._files[file.path, file.target] = load_cases(Path(file.path), _target(file.target, file.arch))
        return self._files[file.path, file.target]

    def _enter_phase(self, phase: str) -> None:
        self._channel.send(messages.Phase(phase))

    def _note(self, text: str, *, is_compiling: bool = False) -> None:
        self._channel.send(messages.Doing(text, is_compiling))

    @contextlib.contextmanager
    def _hold_device(self) -> Iterator[None]:
        """Waits until every other process is idle, and keeps them so."""
        start = time.perf_counter()
        self._pause()
        yield
        self._pause()
        self._seconds_alone += time.perf_counter() - start

    def _pause(self) -> None:
        self._device.synchronize()
        self._channel.send(messages.Pause())
        self._channel.receive()

    def _fault(self, error: BaseException) -> messages.Fault:
        self._next_command = None
        stack = faults.frames(error)
        with contextlib.suppress(Exception):  # the benchmark may have closed or filled its output
            sys.stdout.flush()
            lines = traceback.format_list(stack) + traceback.format_exception_only(error)
            if self._is_debugged and isinstance(error, TrackerError | BdbQuit | KeyboardInterrupt):
                lines = []  # the message says it all
            print("".join(lines), end="", file=sys.stderr, flush=True)
        own = [frame for frame in stack if "site-packages" not in frame.filename]
        return messages.Fault(
            faults.outcome_of(error),
            faults.headline(error),
            text=str(error)[:20_000],
            line=f"{Path(own[-1].filename).name}, line {own[-1].lineno}" if own else "",
            autotune=self._autotuning.summary() if "_autotuning" in vars(self) else "",
            is_misuse=isinstance(error, InputError),
            is_foreign_import=isinstance(error, ForeignImportError),
            is_unreached=isinstance(error, UnreachedCaseError),
            is_stale=isinstance(error, StaleProcessError),
        )


def _target(name: str, arch: str) -> Target:
    """Fills in what the card says of itself, where we have no datasheet."""
    target = target_named(name)
    if target.vendor or not arch:
        return target
    return replace(target, arch=arch, vendor="amd" if arch.startswith("gfx") else "nvidia")


def _enter_checkout(settings: messages.WorkerSettings) -> None:
    if settings.log:
        log = os.open(settings.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # dumping a GPU process takes minutes
    os.chdir(settings.checkout)
    os.environ.update(settings.variables)
    if settings.tree == settings.working_tree:
        sys.dont_write_bytecode = True
    sys.path[:0] = settings.import_folders
    importlib.invalidate_caches()
    if settings.log and torch.cuda.is_initialized():
        raise InfraError("importing torch started CUDA, which does not survive a fork")


def _seed_import() -> None:
    """Inputs that a suite makes as it is imported are the same on both sides."""
    torch.manual_seed(0)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(0)
