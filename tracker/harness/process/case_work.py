"""What a worker does with a case, whether it is a suite's or a script's."""

import contextlib
import os
import platform
import sys
import time
import traceback
import unittest
from bdb import BdbQuit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from tracker.errors import InputError, TrackerError
from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.cases.scripts.case import ScriptCase
from tracker.harness.cases.scripts.program import ScriptError
from tracker.harness.cases.scripts.script import Script
from tracker.harness.checking.examination import Examination
from tracker.harness.checking.two_sides import compare_outputs, load_outputs, save_outputs
from tracker.harness.fingerprint.evidence import assembly_of, chrome_trace_of
from tracker.harness.fingerprint.launches import Launch
from tracker.harness.fingerprint.line_counts import SourceFolders
from tracker.harness.fingerprint.take import (
    digest_of_launches,
    fingerprint_of,
    record_call,
    record_launches,
    start_recorder,
)
from tracker.harness.footprint.case_footprints import CaseFootprints
from tracker.harness.footprint.repository import Repository
from tracker.harness.footprint.tracer import Tracer
from tracker.harness.process import faults, messages
from tracker.harness.process.channel import Peer
from tracker.harness.process.import_check import ForeignImportError, ImportCheck
from tracker.harness.process.messages import Goal, Message
from tracker.harness.process.preload import ImportWatch, StaleProcessError
from tracker.harness.process.process_state import ProcessState
from tracker.harness.timing.cpu import Cpu
from tracker.harness.timing.gpu import Gpu
from tracker.harness.timing.gpu_timers import DroppedRecordsError, NothingRanError
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.measurement import CaseMeasurement
from tracker.harness.timing.triton_cache import triton_cache_hits
from tracker.harness.tuning.autotune import Autotuning
from tracker.harness.tuning.kept_times import KeptTimes
from tracker.machine.installed import is_installed
from tracker.model.facts import Outcome

EXAMINING = Goal.BASES_OUTPUTS, Goal.HEADS_OUTPUTS


class CaseWork:
    measurement: CaseMeasurement
    _examination: Examination

    def __init__(self, channel: Peer, settings: messages.WorkerSettings) -> None:
        self.channel, self.settings = channel, settings
        self.imports = ImportCheck(settings.tree, settings.import_folders, settings.working_tree)
        self._import_watch: ImportWatch | None = ImportWatch()
        self.script: Script | None = None
        self.stopped_in: tuple[messages.Reached, ScriptCase] | None = None
        self.state: ProcessState | None = None
        self._launches: list[Launch] = []  # of the case that was prepared last
        self.is_debugged = settings.log is None
        self.recorder = start_recorder() if settings.gpu and not self.is_debugged else None
        self._is_alone, self._seconds_alone = False, 0.0
        self.footprints: CaseFootprints | None = None

    def receive(self) -> Message:
        try:
            return self.channel.receive()
        except EOFError:
            os._exit(1)  # an exception would reach a script's handlers

    def reply(self, reply: Message) -> None:
        if self.script:
            with contextlib.suppress(RuntimeError):  # the device has crashed
                self.channel.send(self.device.memory_use())
        self.channel.send(reply)

    def start_timer(self) -> None:
        """Before a case's time limit starts."""
        self.enter_phase("timer")
        self.device.start_timer()
        self.enter_phase("import")

    def start_tracer(self, private_copy: Path | None = None) -> CaseFootprints:
        tree = Path(self.settings.tree)
        folders = {private_copy: Path(self.settings.checkout).relative_to(tree)} if private_copy else {}
        tracer = Tracer(Repository(folders | {tree: Path()}), gpu=self.settings.gpu)
        self.footprints = CaseFootprints(tracer, is_script=bool(private_copy))
        return self.footprints

    def tracing(self, *, on: bool = True) -> contextlib.AbstractContextManager[None]:
        return self.footprints.tracer.switched(on=on) if self.footprints else contextlib.nullcontext()

    def prepare(
        self, command: messages.Prepare, case: CaseDefinition, call_first: Callable[[], None]
    ) -> messages.Prepared | messages.Evidence:
        measurement, settings = self.measurement, self.settings
        self._seconds_alone, start = 0.0, time.perf_counter()
        cache = settings.variables.get("TORCHINDUCTOR_CACHE_DIR", settings.scratch)
        with triton_cache_hits(cache) as hits, self.tracing():
            call_first()
        compile_time = time.perf_counter() - start - self._seconds_alone
        self.enter_phase("check")
        with self.timing():
            with self.tracing():
                measurement.check()
            self.imports.verify()
            if not self.script:
                self.report_imports()
                self._import_watch = None
            measurement.facts.autotune = self.autotuning.triton.summary()
            if command.goal in (Goal.ASSEMBLY, Goal.TRACE):
                return messages.Evidence(self._evidence(command, case), self.restore())
            is_cold = not (hits or self.autotuning.times.were_recalled)
            prepared = messages.Prepared(compile_time, measurement.memory_need, is_cold=is_cold)
            prepared.has_digest = bool(measurement.facts.outputs)
            if command.goal == Goal.FINGERPRINT or self.script:
                self._launches = self.record(case)
                prepared.fingerprint = self.fingerprint("" if self.script else command.file.arch)
            if command.goal == Goal.TIME:
                measurement.rehearse()
            else:
                prepared.is_reusable = self.restore()
        return prepared

    def finish(self, command: messages.Finish) -> messages.Measured:
        with self.timing():
            if command.counts_python_calls:
                self.measurement.count_python_calls()
            if self.footprints:
                self._trace_warm_call()
            measured = self.measurement.finish()
        if self.stopped_in:
            self.stopped_in[1].samples = measured.measurements[0].samples
        return replace(measured, is_reusable=self.restore())

    def _trace_warm_call(self) -> None:
        """Once warm, a library may take another way, as to replay a graph, and that is what is timed."""
        round_ = self.measurement.warm_round()
        round_.before_call()
        with self.tracing():
            round_.run()
            self.device.synchronize()

    def examine(self, command: messages.Prepare, case: CaseDefinition) -> messages.Examined:
        self.enter_phase("check")
        self.device.start_timer()
        with self.timing():
            self._examination = Examination(case, self.device, is_base=command.goal == Goal.BASES_OUTPUTS)
        return self._examination.examined

    def share_outputs(self, command: messages.ShareOutputs) -> messages.OutputsShared:
        examination, path = vars(self).pop("_examination"), Path(command.path)
        with self.timing():
            outputs = examination.outputs(command.other)
        is_reusable = self.restore()
        if command.is_first:
            save_outputs(outputs, path)
            return messages.OutputsShared(None, is_reusable)
        sides = (outputs, load_outputs(path)) if examination.is_base else (load_outputs(path), outputs)
        return messages.OutputsShared(compare_outputs(*sides), is_reusable)

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        with self.script.being_timed() if self.script else contextlib.nullcontext():
            yield

    def fingerprint(self, arch: str) -> messages.Fingerprint | None:
        folders = SourceFolders(Path(self.settings.tree), Path(self.settings.checkout))
        return fingerprint_of(self._launches, arch, Path(self.settings.cache, "instructions"), folders)

    def record(self, case: CaseDefinition) -> list[Launch]:
        if not self.recorder:
            return []
        with self.timing():
            launches = record_launches(self.recorder, case, self.device.torch_device)
        if launches and isinstance(case, ScriptCase):
            case.fingerprint = digest_of_launches(launches)
        return launches

    def report_imports(self) -> None:
        if self._import_watch:
            self.channel.send(messages.Imported(modules := self._import_watch.libraries(self.settings.tree)))
            if modules is None:
                raise StaleProcessError

    def _evidence(self, command: messages.Prepare, case: CaseDefinition) -> dict[str, str]:
        if command.goal == Goal.TRACE:
            return {"trace.json": chrome_trace_of(self.measurement.build(command.seed), self.device)}
        if not self.recorder:
            return {}
        return assembly_of(record_call(self.recorder, case, self.device.torch_device), command.file.arch)

    def restore(self) -> bool:
        with contextlib.suppress(ForeignImportError):  # the next case would report it
            return self.state is not None and self.state.restore()
        return False

    @cached_property
    def device(self) -> Hardware:
        return Gpu() if self.settings.gpu else Cpu()

    @cached_property
    def environment(self) -> dict[str, str]:
        facts = self.device.environment() | {
            "torch": str(torch.__version__),
            "torch_commit": torch.version.git_version or "",
            "triton": getattr(sys.modules.get("triton"), "__version__", ""),
            "python": platform.python_version(),
        }
        return {name: fact for name, fact in facts.items() if fact}

    @cached_property
    def autotuning(self) -> Autotuning:
        scope = repr([self.environment.get(name) for name in ("device", "torch", "torch_commit", "triton")])
        times = KeptTimes(Path(self.settings.cache, "autotune"), scope, self.racing)
        return Autotuning(times, self._note, self.recorder)

    @contextlib.contextmanager
    def racing(self) -> Iterator[None]:
        """For timing a tuner's candidates."""
        with self.hold_device(), self.tracing(on=False):
            yield

    def enter_phase(self, phase: str) -> None:
        self.channel.send(messages.Phase(phase))

    def _note(self, text: str, *, is_compiling: bool = False) -> None:
        self.channel.send(messages.Doing(text, is_compiling))

    @contextlib.contextmanager
    def hold_device(self) -> Iterator[None]:
        """Waits until every other process is still, and keeps them so."""
        if self._is_alone:
            yield
            return
        start, self._is_alone = time.perf_counter(), True
        self._pause()
        try:
            self.device.await_quiet()
            yield
        finally:
            self._is_alone = False
            self._pause()
            self._seconds_alone += time.perf_counter() - start

    def _pause(self) -> None:
        self.device.synchronize()
        self.channel.send(messages.Pause())
        self.receive()

    def fault(self, error: BaseException) -> messages.Fault:
        if self.stopped_in and isinstance(error, Exception) and not isinstance(error, NothingRanError):
            self.stopped_in[1].error = error
        if isinstance(error, unittest.SkipTest):
            return messages.Fault(Outcome.SKIPPED, str(error), is_reusable=self.restore())
        stack = faults.frames(error)
        with contextlib.suppress(Exception):  # the benchmark may have closed or filled its output
            sys.stdout.flush()
            lines = traceback.format_list(stack) + traceback.format_exception_only(error)
            is_plain = self.is_debugged and isinstance(error, TrackerError | BdbQuit | KeyboardInterrupt)
            if is_plain or isinstance(error, ScriptError):
                lines = []  # the message says it all
            print("".join(lines), end="", file=sys.stderr, flush=True)
        users_frames = [frame for frame in stack if not is_installed(frame.filename)]
        return messages.Fault(
            faults.outcome_of(error),
            faults.headline(error),
            text=str(error)[:20_000],
            line=f"{Path(users_frames[-1].filename).name}, line {users_frames[-1].lineno}"
            if users_frames
            else "",
            autotune=self.autotuning.triton.summary() if "autotuning" in vars(self) else "",
            is_misuse=isinstance(error, InputError),
            is_foreign_import=isinstance(error, ForeignImportError),
            is_dropped_records=isinstance(error, DroppedRecordsError),
            is_stale=isinstance(error, StaleProcessError),
        )
