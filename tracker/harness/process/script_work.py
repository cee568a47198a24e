"""What a worker does for a script: it runs it, and takes commands inside each timing call."""

import contextlib
import sys
import traceback
import unittest
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tracker.api import Workload
from tracker.errors import TrackerError
from tracker.harness.cases.scripts.answers import Answers
from tracker.harness.cases.scripts.case import ScriptCase
from tracker.harness.cases.scripts.program import Program
from tracker.harness.cases.scripts.script import Script
from tracker.harness.checking.steady_process import fill_new_tensors
from tracker.harness.process import messages
from tracker.harness.process.case_work import EXAMINING, CaseWork
from tracker.harness.process.messages import Goal, Message
from tracker.harness.timing.brief_samples import brief_samples
from tracker.harness.timing.gpu_timers import NothingRanError
from tracker.harness.timing.measurement import CaseMeasurement
from tracker.model.footprints import Footprint, file_entry, variable_entry
from tracker.model.kernel_code import short_kernel_name


class ScriptWork:
    def __init__(self, work: CaseWork, serve: Callable[[], messages.GoOn]) -> None:
        self._work, self._serve = work, serve
        self._examines = False
        self._footprints: dict[Footprint, int] = {}  # with their places: many calls have the same
        self._traced: dict[str, messages.TracedCall] = {}

    def run_script(self, command: messages.RunScript) -> messages.ScriptEnded:
        file, settings = command.file, self._work.settings
        assert file.script
        self._work.autotuning.triton.cores = command.cores  # a script's set-up may autotune
        if not self._work.is_debugged:
            self._work.start_timer()
        self._examines = command.examines
        if command.examines:
            fill_new_tensors()
        program = Program(Path(file.path), file.script, Path(settings.checkout), Path(settings.scratch))
        self._work.imports.private_copy = program.copy
        self._work.script = Script(program, file.script, Answers(Path(command.answers), command.side), self)
        if command.traces:
            self._work.start_tracer(program.copy)
        with self._work.tracing():
            self._work.script.run()
        return self.end(is_early=False)

    def end(self, *, is_early: bool) -> messages.ScriptEnded:
        self._work.device.synchronize()
        self._work.imports.verify()
        self._work.report_imports()
        if not self._work.footprints:
            return messages.ScriptEnded()
        footprints = [*self._footprints, self._work.footprints.end_listing()]
        return messages.ScriptEnded(list(map(list, footprints)), self._traced, is_early)

    def stop_at(self, reached: messages.Reached, case: ScriptCase) -> messages.GoOn:
        if not (footprints := self._work.footprints):
            return self._obey_at(reached, case)
        with self._work.tracing(on=False):
            footprints.end_set_up(frame for frame, _ in traceback.walk_stack(sys._getframe()))
            go_on = self._obey_at(reached, case)
            footprint = footprints.end_case(
                feeds_later_calls=case.writes_inputs or reached.is_called_by_timer
            )
        if isinstance(case.error, unittest.SkipTest):  # for a reason that may lie anywhere in the script
            self._traced[reached.locator] = messages.TracedCall(-1, "", is_skipped=True)
        elif case.seen:
            place = self._footprints.setdefault(footprint, len(self._footprints))
            self._traced[reached.locator] = messages.TracedCall(place, case.seen + case.fingerprint)
        return go_on

    def _obey_at(self, reached: messages.Reached, case: ScriptCase) -> messages.GoOn:
        self._work.device.synchronize()  # a fault in the set-up's last kernels is not this case's
        self._work.device.trim()
        self._work.stopped_in = reached, case
        try:
            self._work.imports.verify()
            if reached.neighbours:
                self._work.report_imports()
        except TrackerError as error:
            self._work.reply(self._work.fault(error))  # not raised, since the script might catch it
        else:
            self._work.reply(reached)
        go_on = self._serve()
        if self._examines:
            case.forget_draws()
        self._work.stopped_in = None
        vars(self._work).pop("measurement", None)
        self._work.autotuning.reset()
        self._work.device.trim()
        return go_on

    def prepare_call(self, command: messages.Prepare, reached: messages.Reached, case: ScriptCase) -> Message:
        if command.goal == Goal.TIME:
            self._work.start_timer()
        self._work.enter_phase("setup")
        self._work.enter_phase("first_call")
        if command.goal == Goal.CALL:
            assert self._work.script
            needs_time = self._work.script.needs_time(reached)
            if self._work.footprints and not needs_time:
                self._observe(case)
            elif not reached.is_called_by_timer:
                self.call(case, needs_time=needs_time)
            return messages.Prepared(0, 0)
        if command.goal in EXAMINING:
            return self._work.examine(command, case)
        self._work.measurement = measurement = CaseMeasurement(case, self._work.device, command.seed)

        def call_first() -> None:
            measurement.note_first_call(
                Workload(case.call.function), case.call_first(self._work.device.snapshot_bytes)
            )
            measurement.facts.outputs = case.outputs
            self._capture_graph(case)

        return self._work.prepare(command, case, call_first)

    def call(self, case: ScriptCase, *, needs_time: bool) -> None:
        if needs_time:
            self._observe(case)
            with self._work.racing(), self._work.timing():
                case.samples = brief_samples(case, self._work.device)
        else:
            case.call_once()
        self._work.device.synchronize()
        self._work.device.trim()

    def _observe(self, case: ScriptCase) -> None:
        with self._work.tracing():
            case.call_first(self._work.device.snapshot_bytes)
            self._work.record(case)

    @contextlib.contextmanager
    def repeating(self) -> Iterator[None]:
        tracer = self._work.footprints.tracer if self._work.footprints else None
        try:
            if tracer:
                tracer.is_repeating = True
            yield
        finally:
            if tracer:
                tracer.is_repeating = False

    def keep_set_up(self) -> None:
        if self._work.footprints:
            with self._work.tracing(on=False):
                self._work.footprints.keep_set_up()

    def depend_on(self, files: Iterable[Path], variables: Iterable[str]) -> None:
        if not self._work.footprints:
            return
        tracer = self._work.footprints.tracer
        paths = filter(None, (tracer.repository.path_of(str(file)) for file in files))
        tracer.lasting.update(map(file_entry, paths), map(variable_entry, variables))

    def _capture_graph(self, case: ScriptCase) -> None:
        """A kernel that runs at once, on another stream, is in no replay, and would seem to cost nothing."""
        if not (case.call.as_graph and self._work.recorder):
            return
        self._work.recorder.escaped.clear()
        with self._work.timing():
            case.build(self._work.device.torch_device)
        if escaped := self._work.recorder.escaped:
            kernel = short_kernel_name(escaped[0])
            raise NothingRanError(f"work ran outside the graph's capture, so no replay does it: {kernel}")

    def synchronize(self) -> None:
        self._work.device.synchronize()

    def hold_device(self) -> contextlib.AbstractContextManager[None]:
        return self._work.hold_device()
