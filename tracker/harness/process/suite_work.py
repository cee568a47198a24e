"""What a worker does for a suite: it lists the cases, and builds each on request."""

import functools
import gc
import sys
import unittest
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch

from tracker.errors import InputError
from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.cases.suites import load_cases
from tracker.harness.checking.steady_process import fill_new_tensors
from tracker.harness.process import messages
from tracker.harness.process.case_work import EXAMINING, CaseWork
from tracker.harness.process.compiler_state import forget_compilations
from tracker.harness.process.messages import Goal, Message
from tracker.harness.process.process_state import ProcessState
from tracker.harness.timing.measurement import CaseMeasurement
from tracker.model.footprints import Footprint, code_entry
from tracker.model.work import Case
from tracker.targets import Target, target_named

_MANY_MODULES = 100


class SuiteWork:
    def __init__(self, work: CaseWork) -> None:
        self._work = work
        self._files: dict[tuple[str, str], Mapping[str, CaseDefinition]] = {}
        self._frozen_modules = len(sys.modules)
        self._import_footprint = Footprint()

    def list_suite(self, file: messages.CaseFile) -> messages.CaseList:
        cases = self._cases(file).values()
        self._work.report_imports()
        with self._work.tracing():
            listed = [
                Case(c.name, file.suite, c.is_quick(), c.benchmark_hash, file.name, c.timeout) for c in cases
            ]
        self._end_import(file)
        return messages.CaseList(listed, list(self._import_footprint))

    def prepare_case(self, command: messages.Prepare) -> Message:
        reply: Message
        try:
            reply = self._prepare_case(command)
        except unittest.SkipTest as skip:
            reply = self._work.fault(skip)
        if isinstance(reply, messages.Prepared | messages.Fault):
            reply.footprint = self._take_footprint()
        return reply

    def finish_case(self, command: messages.Finish) -> messages.Measured:
        measured = self._work.finish(command)
        return replace(measured, footprint=self._take_footprint())

    def _take_footprint(self) -> list[str] | None:
        if not (footprints := self._work.footprints):
            return None
        entries = footprints.end_case() - self._import_footprint
        footprints.tracer.used_by_compiler.clear()  # the next case compiles anew
        return list(entries)

    def _prepare_case(self, command: messages.Prepare) -> Message:
        self._work.autotuning.triton.cores = command.cores
        self._work.autotuning.triton.forget_choices()
        self._work.enter_phase("import")
        if command.goal in EXAMINING:
            fill_new_tensors()
        case = self._cases(command.file).get(command.case)
        if case is None:
            raise InputError(
                f"{Path(command.file.path).name} gives other cases each time that it is imported"
            )
        if command.goal == Goal.TIME:
            self._work.start_timer()
        forget_compilations()
        self._work.autotuning.reset()
        self._work.state = self._work.state or ProcessState(self._work.imports.own_modules)
        with self._work.tracing():
            if reason := case.skip_reason():
                raise unittest.SkipTest(reason)
            known = case.known_failure()
        if known:
            self._work.channel.send(messages.ExpectsFailure(known))
        if command.goal in EXAMINING:
            self._work.enter_phase("setup")
            return self._work.examine(command, case)
        self._work.measurement = CaseMeasurement(case, self._work.device, command.seed)
        compile_case = functools.partial(
            self._work.measurement.compile,
            self._work.enter_phase,
            as_checked=self._work.is_debugged,
            has_tuned=lambda: self._work.autotuning.triton.has_tuned,
        )
        return self._work.prepare(command, case, compile_case)

    def release(self) -> None:
        vars(self._work).pop("measurement", None)
        if len(sys.modules) >= self._frozen_modules + _MANY_MODULES:
            self._freeze_libraries()
        else:
            gc.collect()
        self._work.device.release()

    def _freeze_libraries(self) -> None:
        """Later collections then skip them: walking `transformers` takes 0.2 s."""
        forget_compilations()
        gc.collect()
        gc.freeze()
        self._frozen_modules = len(sys.modules)

    def _cases(self, file: messages.CaseFile) -> Mapping[str, CaseDefinition]:
        if (file.path, file.target) not in self._files:
            _seed_import()
            if not (self._work.footprints or self._work.is_debugged):
                self._work.start_tracer()
            with self._work.tracing():
                cases = load_cases(Path(file.path), _target(file.target, file.arch))
            self._files[file.path, file.target] = cases
            self._end_import(file)
        return self._files[file.path, file.target]

    def _end_import(self, file: messages.CaseFile) -> None:
        if footprints := self._work.footprints:
            if path := footprints.tracer.repository.path_of(file.path):
                footprints.tracer.lasting.add(code_entry(path))
            self._import_footprint = footprints.end_listing()


def _target(name: str, arch: str) -> Target:
    """Fills in what the card says of itself, where we have no datasheet."""
    target = target_named(name)
    if target.vendor or not arch:
        return target
    return replace(target, arch=arch, vendor="amd" if arch.startswith("gfx") else "nvidia")


def _seed_import() -> None:
    """Inputs that a suite makes as it is imported are the same on both sides."""
    torch.manual_seed(0)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(0)
