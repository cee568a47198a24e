"""`tracker debug`: a worker in the user's own process, with this module in the node's place."""

import contextlib
import ctypes
import os
import pdb
import secrets
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any, NoReturn

from tracker.errors import ExitCode, InputError, TrackerError, suggestion
from tracker.harness.cases.scripts.call_names import unique_names
from tracker.harness.process import messages
from tracker.harness.process.debug_start import start_again
from tracker.harness.process.messages import CaseFile, CaseList, DebugRequest, Fault, Goal, Message, Reached
from tracker.harness.process.versions import too_old
from tracker.harness.process.worker import Worker
from tracker.model.kernel_code import short_kernel_name
from tracker.names.patterns import matches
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
    scratch = tempfile.mkdtemp(prefix="tracker-")
    node = _Node(replace(request, settings=replace(request.settings, scratch=scratch)))
    settings = node.receive()
    assert isinstance(settings, messages.WorkerSettings)
    Worker(node, settings).serve()
    raise AssertionError("only a script is told to go on")


def _is_under_tool() -> bool:
    return any(name.startswith(_TOOLS) for name in os.environ)


class _Node:
    """Only the first call shows its output and stops at breakpoints. Hundreds follow."""

    def __init__(self, request: DebugRequest) -> None:
        self._request, self._quiet = request, contextlib.ExitStack()
        self._steps = self._all_steps()
        self._reply: Message | None = None
        self._hidden: IO[bytes] | None = None

    def send(self, message: Message) -> None:
        if isinstance(message, messages.MemoryUse):
            return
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
        self._clean_up()
        # An exception would reach a script's handlers, and taking torch down takes a second.
        if _is_under_tool():
            ctypes.PyDLL(None).exit(int(code))  # the tool writes its report as the process exits
        os._exit(code)

    def _clean_up(self) -> None:
        self._quiet.close()
        sys.stdout.flush()
        shutil.rmtree(self._request.settings.scratch, ignore_errors=True)

    def _debug(self) -> Steps:
        request = self._request
        if isinstance(described := (yield messages.Describe()), Fault):
            return _report_fault(described)
        files = [replace(file, arch=described.environment.get("arch", "")) for file in request.files]
        seed = secrets.randbits(31) if request.seed is None else request.seed
        goal = Goal.FINGERPRINT if _is_under_tool() else Goal.TIME
        if files[0].script:
            file, case = files[0], (yield from self._reach(files[0]))
        else:
            file, case = yield from self._find(files)
        reply = yield messages.Prepare(file, case, goal, seed)
        return (yield from self._finish(case, seed, goal, reply, described.environment))

    def _reach(self, file: CaseFile) -> Steps:
        """Runs the script up to the case. If no call has just that name, it starts again with a locator."""
        request, calls = self._request, list[Reached]()
        reply = yield messages.RunScript(file, f"{request.settings.scratch}/answers", "")
        while isinstance(reply, Reached):
            if reply.locator == request.locator or (
                reply.locator == f"1 {request.case}" and not request.locator
            ):
                return request.case
            calls.append(reply)
            with _silence():
                called = yield messages.Prepare(file, str(reply.name), Goal.CALL, 0)
            reply = yield messages.GoOn(passes_over=isinstance(called, Fault))
        replaced = {call.replaces for call in calls}
        calls = [call for call in calls if call.locator not in replaced and not request.locator]
        names = unique_names([call.name for call in calls])
        name = _choose(request.case, names, reply if isinstance(reply, Fault) else None)
        self._clean_up()
        os.chdir(request.settings.checkout)
        start_again(sys.executable, replace(request, case=name, locator=calls[names.index(name)].locator))

    def _find(self, files: Sequence[CaseFile]) -> Steps:
        homes: dict[str, CaseFile] = {}
        fault = None
        for file in files:
            with _silence():
                listed: CaseList | Fault = yield messages.ListCases(file)
            if isinstance(listed, Fault):
                fault = fault or listed
            else:
                homes = dict.fromkeys((case.name for case in listed.cases), file) | homes
            if self._request.case in homes:
                break
        name = _choose(self._request.case, list(homes), fault)
        return homes[name], name

    def _finish(self, case: str, seed: int, goal: Goal, reply: Message, environment: dict[str, str]) -> Steps:
        while goal is Goal.TIME and not isinstance(reply, Fault) and getattr(reply, "wants_more", True):
            reply = yield messages.TakeTurn()
        if goal is Goal.TIME and not isinstance(reply, Fault):
            reply = yield messages.Finish()
        self._quiet.close()
        print(f"\n{case} on {environment['device']}, with --seed {seed}")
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


def _choose(wanted: str, names: Sequence[str], fault: Fault | None) -> str:
    alike = [wanted] if wanted in names else [name for name in names if matches(name, [wanted])]
    if len(alike) == 1:
        return alike[0]
    if alike:
        listed = "".join(f"\n  {name}" for name in alike[:_MOST_NAMED])
        raise InputError(f"'{wanted}' matches {len(alike):,} cases. Name one:{listed}")
    cause = f"A file failed: {fault.message}" if fault else suggestion(wanted, names)
    raise InputError(f"There is no case '{wanted}'. {cause} `tracker list` shows them all.")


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
        measurement.metric: format_value(measurement.value, measurement.unit)
        for measurement in measured.measurements
        if measurement.metric != "error"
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
