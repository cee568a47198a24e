"""Follows workers through their commands, with time limits, and says how each one ended."""

import contextlib
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tracker.harness.channel import Message
from tracker.harness.faults import telling_line
from tracker.model import Attempt, Outcome
from tracker.scheduling.processes import START_SECONDS, Process, first_to_speak


class Errand:
    """A worker's work on one case. The case's time limit runs only while the worker does."""

    def __init__(self, process: Process, timeout: float = START_SECONDS) -> None:
        self.process = process
        self.started = time.time()
        self.duration = 0.0
        self.phase = "import"
        self.reply: Message = {}
        self.fault: Message | None = None
        self._timeout = timeout
        self._left: float = START_SECONDS  # until the case's own code starts
        self._since = time.monotonic()
        self._activity = ""
        self._expected: Message = {}
        self._earlier_oom_kills = _oom_kills()
        process.clear_log()

    @property
    def deadline(self) -> float:
        return self._since + self._left

    def command(self, kind: str, /, **arguments: Any) -> None:
        self._since = time.monotonic()
        self.process.command(kind, **arguments)

    def hear(self, message: Message | None) -> str:
        """Takes a message, or None for the deadline. Returns what the worker now waits for, if anything."""
        now = time.monotonic()
        self._left -= now - self._since
        self.duration += now - self._since
        self._since = now
        if message is None:
            self._time_out()
            return "done"
        match kind := message.pop("kind"):
            case "phase":
                self.phase = message["phase"]
                if self.phase == "setup":
                    self._left, self.duration = self._timeout, 0.0
            case "note":
                self._activity = message["activity"]
            case "expect":
                self._expected = message
            case "done":
                self.reply = message
            case "fault":
                self.fault = message
            case "exit" | "lost":
                self._died(message.get("code"))
        if self.fault:
            return "done"
        return kind if kind in ("done", "want_card", "leave_card") else ""

    def attempt(self, case: str) -> Attempt:
        fault = self.fault or {"outcome": Outcome.PASSED, "message": ""}
        attempt = Attempt(
            case=case,
            process=self.process.name,
            started=self.started,
            duration=self.duration,
            outcome=Outcome(fault["outcome"]),
            message=fault["message"].encode(errors="replace").decode(),
            expected_failure=self._expected.get("reason", ""),
        )
        if attempt.outcome not in (Outcome.PASSED, Outcome.SKIPPED):
            attempt.message += f" ({self._activity})" if self._activity else ""
            attempt.phase, attempt.signal = self.phase, fault.get("signal", "")
            attempt.details = {"autotune": fault["autotune"]} if fault.get("autotune") else {}
            attempt.log = self.process.log_tail()
        if attempt.outcome.is_failure and self._expected:
            same_words = self._expected["match"] in attempt.message + "\n" + fault.get("text", "")
            attempt.known = same_words and self._expected["outcome"] in (None, attempt.outcome)
        return attempt

    def _time_out(self) -> None:
        self.process.kill(signal.SIGABRT)  # faulthandler writes where it hung into the log
        self.process.await_exit(1)
        limit = START_SECONDS if self.phase == "import" else self._timeout
        self.fault = {
            "outcome": Outcome.TIMED_OUT,
            "message": f"no result within {limit:g} s, during {self.phase}",
        }

    def _died(self, code: int | None) -> None:
        self.process.note_gone()
        if code is None:
            self.fault = {"outcome": Outcome.INFRA, "message": "the fork server died"}
            return
        name = ""
        if code < 0:
            name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        outcome = Outcome.CRASHED
        message = f"{f'killed by {name}' if name else f'exited with code {code}'} during {self.phase}"
        if name == "SIGKILL" and _oom_kills() > self._earlier_oom_kills:
            outcome, message = Outcome.OUT_OF_MEMORY, f"{message}: the host ran out of memory"
        elif told := telling_line(self.process.log_tail()):
            outcome, message = told[0], f"{message}: {told[1]}"
        self.fault = {"outcome": outcome, "message": message, "signal": name}


SomeErrand = TypeVar("SomeErrand", bound=Errand)


def follow(
    start_next: Callable[[Sequence[SomeErrand]], SomeErrand | None], parallel: int, stop: threading.Event
) -> Iterator[SomeErrand]:
    """Keeps up to `parallel` errands going, and yields each when its command ends.

    `start_next` gets those under way and starts another, or returns None. A worker that asks for
    the card gets it once all others are idle.
    """
    running: list[SomeErrand] = []
    waiting: list[SomeErrand] = []
    while True:
        while not waiting and len(running) < parallel and (errand := start_next(running)):
            running.append(errand)
        if running:
            errand, state = _next_pause(running, stop)
            running.remove(errand)
            if state == "done":
                yield errand
            else:
                waiting.append(errand)
        elif waiting:
            for errand in waiting:
                errand.command("go")
                if _next_pause([errand], stop)[1] == "done":
                    yield errand
                else:
                    running.append(errand)
            waiting = []
            for errand in running:
                errand.command("go")
        else:
            return


def run_alone(errand: Errand, stop: threading.Event, kind: str, /, **arguments: Any) -> bool:
    """Has a worker carry out one command while no other works. Returns whether it succeeded."""
    errand.command(kind, **arguments)
    while _next_pause([errand], stop)[1] != "done":
        errand.command("go")
    return errand.fault is None


def _next_pause(errands: Sequence[SomeErrand], stop: threading.Event) -> tuple[SomeErrand, str]:
    while True:
        most_urgent = min(errands, key=lambda errand: errand.deadline)
        heard = first_to_speak([errand.process.channel for errand in errands], most_urgent.deadline, stop)
        errand, message = (errands[heard[0]], heard[1]) if heard else (most_urgent, None)
        if state := errand.hear(message):
            return errand, state


def _oom_kills() -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0
