"""`tracker debug`: a worker in the user's own process, with this module in the node's place."""

import contextlib
import os
import pdb
import secrets
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any, NoReturn

from tracker.errors import ExitCode, InputError, TrackerError, suggestion
from tracker.harness.process import messages
from tracker.harness.process.debug_start import start_again
from tracker.harness.process.messages import CaseFile, CaseList, DebugRequest, Fault, Goal, Message
from tracker.harness.process.versions import too_old
from tracker.harness.process.worker import Worker
from tracker.model.kernel_code import short_kernel_name
from tracker.model.work import Case
from tracker.patterns import matches
from tracker.units import counted, format_value

# Nsight, Compute Sanitizer and rocprof each set one of these. Under them, timing is slow and means nothing.
_TOOLS = ("CUDA_INJECTION64_PATH", "NV_COMPUTE_PROFILER_", "NV_SANITIZER_", "NV_NSIGHT_", "ROCP_TOOL")
_MOST_NAMED = 10
_LOG_BYTES = 3000

Steps = Generator[Message, Any, Any]


def debug(request: DebugRequest) -> NoReturn:
    if refusal := too_old():
        print(f"Error: {refusal}", file=sys.stderr)
        sys.exit(ExitCode.BAD_INPUT)
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", MPLBACKEND="Agg")  # as in the fork server
    try:
        with tempfile.TemporaryDirectory(prefix="tracker-") as scratch, contextlib.ExitStack() as quiet:
            Worker(
                _Node(replace(request, settings=replace(request.settings, scratch=scratch)), quiet)
            ).serve()
    except SystemExit as end:
        if _is_under_tool():
            raise
        sys.stdout.flush()
        os._exit(int(end.code or 0))  # taking torch down takes a second


def _is_under_tool() -> bool:
    return any(name.startswith(_TOOLS) for name in os.environ)


class _Node:
    """Only the first call shows its output and stops at breakpoints. Hundreds follow."""

    def __init__(self, request: DebugRequest, quiet: contextlib.ExitStack) -> None:
        self._request, self._quiet = request, quiet
        self._steps = self._all_steps()
        self._reply: Message | None = None
        self._hidden: IO[bytes] | None = None

    def send(self, message: Message) -> None:
        if message == messages.Phase("check"):
            self._hidden = self._quiet.enter_context(_silence())
        elif isinstance(message, Fault) and self._hidden:
            self._hidden.seek(max(0, self._hidden.seek(0, os.SEEK_END) - _LOG_BYTES))
            last_output = self._hidden.read().decode(errors="replace")
            self._quiet.close()
            print(last_output, end="", file=sys.stderr)
        self._reply = message

    def receive(self) -> Message:
        reply, self._reply = self._reply, None
        return messages.Resume() if isinstance(reply, messages.Pause) else self._steps.send(reply)

    def _all_steps(self) -> Steps:
        yield self._request.settings
        try:
            code = yield from self._debug()
        except TrackerError as error:
            print(f"Error: {error}", file=sys.stderr)
            code = error.exit_code
        yield messages.LeaveScript()
        sys.exit(code)

    def _debug(self) -> Steps:
        request = self._request
        if isinstance(described := (yield messages.Describe()), Fault):
            return _report_fault(described)
        files = [replace(file, arch=described.environment.get("arch", "")) for file in request.files]
        seed = secrets.randbits(31) if request.seed is None else request.seed
        goal = Goal.FINGERPRINT if _is_under_tool() else Goal.TIME
        if files[0].script:  # most names are their own locators, which spares a run of the whole script
            file, case = files[0], Case(request.case, "", locator=request.locator or f"0 1 {request.case}")
            if not _is_unreached(reply := (yield messages.Prepare(file, case, goal, seed))):
                return (yield from self._finish(case, seed, goal, reply, described.environment))
        file, case = yield from self._find(files)
        if file.script:
            start_again(sys.executable, replace(request, case=case.name, locator=case.locator, files=[file]))
        reply = yield messages.Prepare(file, case, goal, seed)
        return (yield from self._finish(case, seed, goal, reply, described.environment))

    def _find(self, files: Sequence[CaseFile]) -> Steps:
        wanted, known, faults = self._request.case, [], list[Fault]()
        for number, file in enumerate(files):
            if file.script and (number or self._request.locator):
                continue
            with _silence():
                listed: CaseList | Fault = yield messages.ListCases(file)
            faults += filter(None, [listed if isinstance(listed, Fault) else listed.fault])
            known += [(file, case) for case in getattr(listed, "cases", ())]
            if exact := [found for found in known if found[1].name == wanted]:
                return exact[0]
        alike = [found for found in known if matches(found[1].name, [wanted])]
        if len(alike) == 1:
            return alike[0]
        if alike:
            names = "".join(f"\n  {case.name}" for _, case in alike[:_MOST_NAMED])
            raise InputError(f"'{wanted}' matches {len(alike):,} cases. Name one:{names}")
        cause = (
            f"A file failed: {faults[0].message}"
            if faults
            else suggestion(wanted, [own.name for _, own in known])
        )
        raise InputError(f"There is no case '{wanted}'. {cause} `tracker list` shows them all.")

    def _finish(
        self, case: Case, seed: int, goal: Goal, reply: Message, environment: dict[str, str]
    ) -> Steps:
        while goal is Goal.TIME and not isinstance(reply, Fault) and getattr(reply, "wants_more", True):
            reply = yield messages.TakeTurn()
        if goal is Goal.TIME and not isinstance(reply, Fault):
            reply = yield messages.Finish()
        self._quiet.close()
        print(f"\n{case.name} on {environment['device']}, with --seed {seed}")
        if isinstance(reply, Fault):
            return _report_fault(reply)
        if isinstance(reply, messages.Measured):
            _report(reply)
        else:
            print("It passed. It was not timed, since a profiler or sanitizer is attached.")
        return ExitCode.CLEAN


@contextlib.contextmanager
def _silence() -> Iterator[IO[bytes]]:
    """Yields the file that takes all output, a kernel's too."""
    earlier, breaks = [os.dup(1), os.dup(2)], (sys.breakpointhook, pdb.set_trace)

    def redirect(descriptors: Sequence[int]) -> None:
        sys.stdout.flush()
        for number, descriptor in enumerate(descriptors, 1):
            os.dup2(descriptor, number)

    with tempfile.TemporaryFile() as file:
        redirect([file.fileno()] * 2)
        sys.breakpointhook = pdb.set_trace = lambda *_, **__: None
        try:
            yield file
        finally:
            redirect(earlier)
            sys.breakpointhook, pdb.set_trace = breaks


def _is_unreached(reply: Message) -> bool:
    return isinstance(reply, Fault) and reply.is_unreached


def _report_fault(fault: Fault) -> ExitCode:
    print(f"{fault.outcome}: {fault.message}")
    return ExitCode.BLOCKED if fault.outcome.is_failure else ExitCode.NO_VERDICT


def _report(measured: messages.Measured) -> None:
    error = measured.details.get("error")
    rows = {
        "check": f"passed, with a relative error of {error}"
        if error
        else "passed"
        if measured.is_checked
        else "none: it has no reference"
    }
    rows |= {
        own.metric: format_value(own.value, own.unit)
        for own in measured.measurements
        if own.metric != "error"
    }
    rows |= {
        key: measured.details[key] for key in ("variant", "autotune", "timed") if key in measured.details
    }
    for name, text in rows.items():
        print(f"  {name:12} {text}")
    for kernel in measured.kernels:
        registers = f", {kernel.registers} registers, {kernel.spills} spills" if kernel.registers else ""
        launches = counted(round(kernel.launches), "launch", "launches")
        print(
            f"  {format_value(kernel.time, 's'):>12} {short_kernel_name(kernel.name)} ({launches}{registers})"
        )
