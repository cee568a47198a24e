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

import torch

from tracker.api import Workload
from tracker.errors import InfraError, InputError, TrackerError
from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.cases.scripts.answers import Answers
from tracker.harness.cases.scripts.case import ScriptCase
from tracker.harness.cases.scripts.program import Program, ScriptError
from tracker.harness.cases.scripts.script import Script
from tracker.harness.cases.suites import load_cases
from tracker.harness.checking.examination import Examination
from tracker.harness.checking.steady_process import fill_new_tensors
from tracker.harness.checking.two_sides import compare_outputs, load_outputs, save_outputs
from tracker.harness.fingerprint.evidence import assembly_of, chrome_trace_of
from tracker.harness.fingerprint.launches import Launch
from tracker.harness.fingerprint.take import (
    digest_of_launches,
    fingerprint_of,
    record_call,
    record_launches,
    start_recorder,
)
from tracker.harness.process import faults, messages
from tracker.harness.process.channel import Peer
from tracker.harness.process.compiler_state import forget_compilations
from tracker.harness.process.import_check import ForeignImportError, ImportCheck
from tracker.harness.process.messages import Goal, Message
from tracker.harness.process.preload import ImportWatch, StaleProcessError
from tracker.harness.process.process_state import ProcessState
from tracker.harness.timing.brief_samples import brief_samples
from tracker.harness.timing.cpu import Cpu
from tracker.harness.timing.gpu import Gpu
from tracker.harness.timing.gpu_timers import NothingRanError
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.measurement import CaseMeasurement
from tracker.harness.timing.triton_cache import triton_cache_hits
from tracker.harness.tuning.autotune import Autotuning, unpinned_autotuners
from tracker.model.facts import Outcome
from tracker.model.kernel_code import short_kernel_name
from tracker.model.work import Case
from tracker.targets import Target, target_named

_MANY_MODULES = 100
_EXAMINING = Goal.BASES_OUTPUTS, Goal.HEADS_OUTPUTS


class Worker:
    _measurement: CaseMeasurement
    _examination: Examination

    def __init__(self, channel: Peer) -> None:
        settings = channel.receive()
        assert isinstance(settings, messages.WorkerSettings)
        self._channel, self._settings = channel, settings
        _enter_checkout(settings)
        self._imports = ImportCheck(settings.tree, settings.import_folders, settings.working_tree)
        self._import_watch: ImportWatch | None = ImportWatch()
        self._files: dict[tuple[str, str], Mapping[str, CaseDefinition]] = {}
        self._script: Script | None = None
        self._stopped_in: tuple[messages.Reached, ScriptCase] | None = None
        self._state: ProcessState | None = None
        self._launches: list[Launch] = []  # of the case that was prepared last
        self._is_debugged = settings.log is None
        self._recorder = start_recorder() if settings.gpu and not self._is_debugged else None
        self._is_alone, self._seconds_alone = False, 0.0
        self._frozen_modules = len(sys.modules)

    def serve(self) -> messages.GoOn:
        """Obeys until a script is to go on. A script that stops in a call comes here again."""
        while not isinstance(command := self._receive(), messages.GoOn):
            try:
                reply = self._carry_out(command)
            except BaseException as error:
                reply = self._fault(error)
            if reply:
                self._reply(reply)
        return command

    def _receive(self) -> Message:
        try:
            return self._channel.receive()
        except EOFError:
            os._exit(1)  # an exception would reach a script's handlers

    def _reply(self, reply: Message) -> None:
        if self._script:
            with contextlib.suppress(RuntimeError):  # the device has crashed
                self._channel.send(self._device.memory_use())
        self._channel.send(reply)

    def _carry_out(self, command: Message) -> Message | None:
        match command:
            case messages.Describe():
                return messages.Description(self._environment, *self._device.memory())
            case messages.ProbeContention():
                return messages.Contention(self._device.is_contended())
            case messages.ListCases(file):
                return self._list_suite(file)
            case messages.RunScript():
                return self._run_script(command)
            case messages.Prepare() if self._stopped_in:
                return self._prepare_call(command, *self._stopped_in)
            case messages.Prepare():
                return self._prepare_case(command)
            case messages.CountInstructions(arch):
                return self._fingerprint(arch)
            case messages.ShareOutputs():
                return self._share_outputs(command)
            case messages.TakeTurn(rounds, brief):
                with self._timing():
                    return self._measurement.take_turn(rounds, brief=brief)
            case messages.Finish():
                return self._finish()
            case messages.Release():
                self._release()
        return None

    def _finish(self) -> messages.Measured:
        with self._timing():
            measured = self._measurement.finish()
        if self._stopped_in:
            self._stopped_in[1].samples = measured.measurements[0].samples
        return replace(measured, is_reusable=self._restore())

    @contextlib.contextmanager
    def _timing(self) -> Iterator[None]:
        with self._script.being_timed() if self._script else contextlib.nullcontext():
            yield

    # Suites.

    def _list_suite(self, file: messages.CaseFile) -> messages.CaseList:
        cases = self._cases(file).values()
        self._report_imports()
        return messages.CaseList(
            [Case(c.name, file.suite, c.is_quick(), c.benchmark_hash, file.name, c.timeout) for c in cases]
        )

    def _prepare_case(self, command: messages.Prepare) -> Message:
        self._autotuning.cores = command.cores
        self._enter_phase("import")
        if command.goal in _EXAMINING:
            fill_new_tensors()
        case = self._cases(command.file).get(command.case)
        if case is None:
            raise InputError(
                f"{Path(command.file.path).name} gives other cases each time that it is imported"
            )
        if command.goal == Goal.TIME:
            self._start_timer()
        forget_compilations()
        self._autotuning.reset()
        self._state = self._state or ProcessState(self._imports.own_modules)
        if reason := case.skip_reason():
            raise unittest.SkipTest(reason)
        if known := case.known_failure():
            self._channel.send(messages.ExpectsFailure(known))
        if command.goal in _EXAMINING:
            self._enter_phase("setup")
            return self._examine(command, case)
        self._measurement = CaseMeasurement(case, self._device, command.seed)
        compile_case = functools.partial(
            self._measurement.compile,
            self._enter_phase,
            as_checked=self._is_debugged,
            has_tuned=lambda: self._autotuning.has_tuned,
        )
        return self._prepare(command, case, compile_case)

    def _release(self) -> None:
        vars(self).pop("_measurement", None)
        if len(sys.modules) >= self._frozen_modules + _MANY_MODULES:
            self._freeze_libraries()
        else:
            gc.collect()
        self._device.release()

    def _freeze_libraries(self) -> None:
        """Later collections then skip them: walking `transformers` takes 0.2 s."""
        forget_compilations()
        gc.collect()
        gc.freeze()
        self._frozen_modules = len(sys.modules)

    # Scripts.

    def _run_script(self, command: messages.RunScript) -> messages.ScriptEnded:
        file, settings = command.file, self._settings
        assert file.script
        self._autotuning.cores = command.cores  # a script's set-up may autotune
        if not self._is_debugged:
            self._start_timer()
        if command.examines:
            fill_new_tensors()
        program = Program(Path(file.path), file.script, Path(settings.checkout), Path(settings.scratch))
        self._imports.private_copy = program.copy
        self._script = Script(program, file.script, Answers(Path(command.answers), command.side), self)
        self._script.run()
        self._device.synchronize()
        self._imports.verify()
        self._report_imports()
        return messages.ScriptEnded()

    def stop_at(self, reached: messages.Reached, case: ScriptCase) -> messages.GoOn:
        self._device.synchronize()  # a fault in the set-up's last kernels is not this case's
        self._device.trim()
        self._stopped_in = reached, case
        try:
            self._imports.verify()
            if reached.neighbours:
                self._report_imports()
        except TrackerError as error:
            self._reply(self._fault(error))  # not raised, since the script might catch it
        else:
            self._reply(reached)
        go_on = self.serve()
        self._stopped_in = None
        vars(self).pop("_measurement", None)
        self._autotuning.reset()
        self._device.trim()
        return go_on

    def _prepare_call(
        self, command: messages.Prepare, reached: messages.Reached, case: ScriptCase
    ) -> Message:
        if command.goal == Goal.TIME:
            self._start_timer()
        self._enter_phase("setup")
        self._enter_phase("first_call")
        if command.goal == Goal.CALL:
            if not reached.is_called_by_timer:
                self.call(case, needs_time=reached.needs_time)
            return messages.Prepared(0, 0)
        if command.goal in _EXAMINING:
            return self._examine(command, case)
        self._measurement = measurement = CaseMeasurement(case, self._device, command.seed)

        def call_first() -> None:
            measurement.note_first_call(
                Workload(case.call.function), case.call_first(self._device.snapshot_bytes)
            )
            measurement.facts.outputs = case.outputs
            self._capture_graph(case)

        return self._prepare(command, case, call_first)

    def call(self, case: ScriptCase, *, needs_time: bool) -> None:
        if needs_time:
            case.call_first(self._device.snapshot_bytes)
            self._record(case)
            with self.hold_device(), self._timing():
                case.samples = brief_samples(case, self._device)
        else:
            case.call_once()
        self._device.synchronize()
        self._device.trim()

    def _capture_graph(self, case: ScriptCase) -> None:
        """A kernel that runs at once, on another stream, is in no replay, and would seem to cost nothing."""
        if not (case.call.as_graph and self._recorder):
            return
        self._recorder.escaped.clear()
        with self._timing():
            case.build(self._device.torch_device)
        if escaped := self._recorder.escaped:
            kernel = short_kernel_name(escaped[0])
            raise NothingRanError(f"work ran outside the graph's capture, so no replay does it: {kernel}")

    def synchronize(self) -> None:
        self._device.synchronize()

    # Either kind.

    def _examine(self, command: messages.Prepare, case: CaseDefinition) -> messages.Examined:
        self._enter_phase("check")
        self._device.start_timer()
        with self._timing():
            self._examination = Examination(case, self._device, is_base=command.goal == Goal.BASES_OUTPUTS)
        return self._examination.examined

    def _share_outputs(self, command: messages.ShareOutputs) -> messages.OutputsShared:
        examination, path = vars(self).pop("_examination"), Path(command.path)
        with self._timing():
            outputs = examination.outputs(command.other)
        self._restore()
        if command.is_first:
            save_outputs(outputs, path)
            return messages.OutputsShared(None)
        sides = (outputs, load_outputs(path)) if examination.is_base else (load_outputs(path), outputs)
        return messages.OutputsShared(compare_outputs(*sides))

    def _start_timer(self) -> None:
        """Before a case's time limit starts."""
        self._enter_phase("timer")
        self._device.start_timer()
        self._enter_phase("import")

    def _prepare(
        self, command: messages.Prepare, case: CaseDefinition, call_first: Callable[[], None]
    ) -> messages.Prepared | messages.Evidence:
        measurement, settings = self._measurement, self._settings
        self._seconds_alone, start = 0.0, time.perf_counter()
        with triton_cache_hits(settings.variables.get("TORCHINDUCTOR_CACHE_DIR", settings.scratch)) as hits:
            call_first()
        compile_time = time.perf_counter() - start - self._seconds_alone
        self._enter_phase("check")
        with self._timing():
            measurement.check()
            self._imports.verify()
            if not self._script:
                self._report_imports()
                self._import_watch = None
            measurement.facts.autotune = self._autotuning.summary()
            if command.goal in (Goal.ASSEMBLY, Goal.TRACE):
                return messages.Evidence(self._evidence(command, case), self._restore())
            prepared = messages.Prepared(compile_time, measurement.footprint, is_cold=not hits)
            if command.goal == Goal.FINGERPRINT or self._script:
                self._launches = self._record(case)
                prepared.fingerprint = self._fingerprint("" if self._script else command.file.arch)
            if command.goal == Goal.TIME:
                measurement.rehearse()
            else:
                prepared.is_reusable = self._restore()
        return prepared

    def _fingerprint(self, arch: str) -> messages.Fingerprint | None:
        return fingerprint_of(self._launches, arch, Path(self._settings.cache, "instructions"))

    def _record(self, case: CaseDefinition) -> list[Launch]:
        if not self._recorder:
            return []
        with self._timing():
            launches = record_launches(self._recorder, case, self._device.torch_device)
        if launches and isinstance(case, ScriptCase):
            case.fingerprint = digest_of_launches(launches)
        return launches

    def _report_imports(self) -> None:
        if self._import_watch:
            self._channel.send(
                messages.Imported(modules := self._import_watch.libraries(self._settings.tree))
            )
            if modules is None:
                raise StaleProcessError

    def _evidence(self, command: messages.Prepare, case: CaseDefinition) -> dict[str, str]:
        if command.goal == Goal.TRACE:
            return {"trace.json": chrome_trace_of(self._measurement.build(command.seed), self._device)}
        if not self._recorder:
            return {}
        return assembly_of(record_call(self._recorder, case, self._device.torch_device), command.file.arch)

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
        return Autotuning(Path(self._settings.cache, "autotune"), scope, self._note, self.hold_device)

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
    def hold_device(self) -> Iterator[None]:
        """Waits until every other process is still, and keeps them so."""
        if self._is_alone:
            yield
            return
        start, self._is_alone = time.perf_counter(), True
        self._pause()
        try:
            self._device.await_quiet()
            yield
        finally:
            self._is_alone = False
            self._pause()
            self._seconds_alone += time.perf_counter() - start

    def _pause(self) -> None:
        self._device.synchronize()
        self._channel.send(messages.Pause())
        self._receive()

    def _fault(self, error: BaseException) -> messages.Fault:
        if self._stopped_in and isinstance(error, Exception) and not isinstance(error, NothingRanError):
            self._stopped_in[1].error = error
        if isinstance(error, unittest.SkipTest):
            return messages.Fault(Outcome.SKIPPED, str(error), is_reusable=self._restore())
        stack = faults.frames(error)
        with contextlib.suppress(Exception):  # the benchmark may have closed or filled its output
            sys.stdout.flush()
            lines = traceback.format_list(stack) + traceback.format_exception_only(error)
            is_plain = self._is_debugged and isinstance(error, TrackerError | BdbQuit | KeyboardInterrupt)
            if is_plain or isinstance(error, ScriptError):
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
