"""Follows a worker through its commands, with time limits, and says how each one ended."""

import contextlib
import re
import signal
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tracker.api import KnownFailure
from tracker.harness.process import messages
from tracker.harness.process.faults import telling_line
from tracker.harness.process.messages import Fault, Measured, Message
from tracker.model.details import Details
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import Case
from tracker.node.fork_servers import START_SECONDS
from tracker.node.full_disk import lack_of_room
from tracker.node.spawn import signal_name
from tracker.node.worker_process import WorkerProcess

_COMPILE_TIMEOUTS = 5  # a poor candidate, with a large block on one warp, can take minutes in the assembler
_COMPILING_PHASES = ("setup", "first_call")


class WorkerCall:
    """A worker's work on one case. The case's time limit runs only while the worker does."""

    def __init__(self, process: WorkerProcess, timeout: float = START_SECONDS) -> None:
        self.process = process
        self.phase = "import"
        self.facts = Details()  # what the node knows of the attempt
        self.reply: Message | None = None  # None during a command, and after a fault
        self.fault: Fault | None = None
        self._started, self._duration = time.time(), 0.0
        self._timeout = timeout
        self._set_up_timeout = process.script.timeout if process.script else None
        self._left: float = START_SECONDS  # until the case's own code starts
        self._left_to_case = 0.0  # put by while an autotuner's candidate runs
        self._since = time.monotonic()
        self._doing, self._log = messages.Doing(""), ""
        self._expected: KnownFailure | None = None
        self._earlier_oom_kills = _oom_kills()
        self._is_paused = False
        self.has_device = False  # on loan, which its own clock leaves out of compiling
        self.stopped_while_compiling = 0.0  # seconds
        process.begin_log()

    @property
    def deadline(self) -> float:
        return self._since + self._left

    @property
    def has_ended(self) -> bool:
        return bool(self.reply or self.fault)

    @property
    def is_idle(self) -> bool:
        return self.has_ended or self._is_paused

    def send(self, message: Message) -> None:
        self._since, self.reply, self._is_paused = time.monotonic(), None, False
        if isinstance(message, messages.GoOn):
            self._left = self.limit
        self.process.channel.send(message)

    def excuse(self, seconds: float) -> None:
        """For which we stopped its process."""
        self._since += seconds
        if self.phase in _COMPILING_PHASES and not self.has_device:
            self.stopped_while_compiling += seconds

    def receive(self, message: Message | None) -> None:
        """Takes a message, or None at the deadline."""
        now = time.monotonic()
        self._left -= now - self._since
        self._duration += now - self._since
        self._since = now
        match message:
            case None:
                self.fault = self._time_out()
            case messages.Phase(name):
                self._enter_phase(name)
            case messages.Doing():
                self._note_candidate(message)
            case messages.ExpectsFailure(known):
                self._expected = known
            case messages.Imported(modules):
                self.process.note_imports(modules)
            case messages.MemoryUse():
                self.process.memory = message
            case messages.Exited(code):
                self.fault = self._died(code)
            case Fault():
                self.fault = message
            case messages.Pause():
                self._is_paused = True
            case _:
                self.process.check_libraries()
                self.reply = message
        if self.fault and self.fault.outcome.is_failure:
            self._blame_full_disk(self.fault)

    def _blame_full_disk(self, fault: Fault) -> None:
        if fault.outcome is not Outcome.WRONG_RESULT and (reason := lack_of_room(fault.text)):
            self.fault = replace(fault, outcome=Outcome.INFRA, message=reason, is_misuse=False)

    @property
    def failure_message(self) -> str:
        if self.fault is None:
            return ""
        text = self._doing.text
        doing = f" ({text})" if text and self.fault.outcome is not Outcome.SKIPPED else ""
        return self.fault.message.encode(errors="replace").decode() + doing

    def keep_log(self) -> None:
        """For a report that is made after the process has gone."""
        self._log = self.process.log_tail()

    def report(
        self, case: Case, environment: Mapping[str, str], measured: Measured | None = None
    ) -> AttemptReport:
        fault, expected = self.fault or Fault(Outcome.PASSED, ""), self._expected
        went_wrong = fault.outcome not in (Outcome.PASSED, Outcome.SKIPPED)
        known = (
            expected is not None
            and fault.outcome.is_failure
            and expected.match in f"{self.failure_message}\n{fault.text}"
            and expected.outcome in (None, fault.outcome)
        )
        facts = Details({**(measured.details if measured else {}), **self.facts.stored})
        facts.autotune, facts.source = fault.autotune, case.benchmark_hash
        facts.script = case.call.script_hash if case.call else ""
        return AttemptReport(
            suite=case.suite,
            case=case.name,
            process=self.process.name,
            started=self._started,
            duration=self._duration,
            outcome=fault.outcome,
            message=self.failure_message,
            phase=self.phase if went_wrong else "",
            signal=fault.signal,
            log=self._log or self.process.log_tail() if went_wrong else "",
            expected_failure=expected.reason if expected else "",
            known=known,
            measurements=measured.measurements if measured else (),
            kernels=measured.kernels if measured else (),
            environment=environment,
            details=facts.stored,
        )

    def _enter_phase(self, name: str) -> None:
        self.phase = name
        if name == "setup":
            self._left, self._duration = self.limit, 0.0
        elif self._set_up_timeout:  # what is left of it must not pass to the next phase
            self._left = self.limit

    def _note_candidate(self, doing: messages.Doing) -> None:
        """Each of an autotuner's candidates has a limit of its own: dozens may compile, with none hanging."""
        earlier, self._doing = self._doing, doing
        if doing.text and not earlier.text:
            self._left_to_case, self._left = self._left, self.limit
        elif earlier.text and not doing.text:
            self._left = self._left_to_case

    @property
    def limit(self) -> float:
        if self.phase == "timer":
            return START_SECONDS
        if self.phase == "import":
            return self._set_up_timeout or START_SECONDS
        limit = self._timeout * (_COMPILE_TIMEOUTS if self._doing.is_compiling else 1)
        if self.phase == "first_call":  # in which a library may tune
            return max(limit, self._set_up_timeout or 0)
        return limit

    def _time_out(self) -> Fault:
        self.process.kill(signal.SIGABRT)  # faulthandler writes where it hung into the log
        self.process.await_exit(1)
        return Fault(Outcome.TIMED_OUT, f"no result within {self.limit:g} s, during {self.phase}")

    def _died(self, code: int | None) -> Fault:
        self.process.note_gone()
        if code is None:
            return Fault(Outcome.INFRA, "the fork server died")
        name = (signal_name(-code) or f"signal {-code}") if code < 0 else ""
        outcome = Outcome.CRASHED
        message = f"{f'killed by {name}' if name else f'exited with code {code}'} during {self.phase}"
        if name == "SIGKILL" and _oom_kills() > self._earlier_oom_kills:
            outcome, message = Outcome.OUT_OF_MEMORY, f"{message}: the host ran out of memory"
        elif told := telling_line(self.process.log_tail()):
            outcome, message = told[0], f"{message}: {told[1]}"
        return Fault(outcome, message, signal=name)


def _oom_kills() -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0
