"""Times a wave of prepared attempts, one process at a time."""

import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from tracker.errors import InfraError
from tracker.harness.process.messages import Finish, ProbeContention, TakeHostTurn, TakeTurn, TurnTaken
from tracker.model.work import NodeEvent, Progress
from tracker.node.attempts import RunningAttempt
from tracker.node.parallel_calls import run_alone
from tracker.node.waves import are_far_apart, wants_another_turn
from tracker.node.worker_call import WorkerCall

_CLEARED_BYTES_PER_SECOND = 300e9
_LONGEST_CLEARING = 0.3
_CONTENTION_SECONDS, _DRAINING_SECONDS = 10, 0.5
_MOST_DISTURBED = 30
_CONTENDED = "another process is using the GPU"

_Turn = Callable[[Sequence[RunningAttempt]], list[TurnTaken]]


class TurnTaker:
    def __init__(self, *, gpu: bool, stop: threading.Event, emit: Callable[[NodeEvent], None]) -> None:
        self._gpu, self._stop, self._emit = gpu, stop, emit
        self._disturbed = 0  # recent attempts that another process on the device spoilt
        self._cleared_at = 0.0

    def note_freed(self, size: int) -> None:
        """The driver clears freed memory in the background, which slows kernels by a tenth or more."""
        now = time.monotonic()
        cleared_at = max(now, self._cleared_at) + size / _CLEARED_BYTES_PER_SECOND
        self._cleared_at = min(cleared_at, now + _LONGEST_CLEARING)

    def time(self, wave: Sequence[RunningAttempt]) -> Iterator[RunningAttempt]:
        """Yields each attempt as it ends: with a fault, or measured, or with neither if it was disturbed.

        Attempts at one case with one seed are a pair. They make the same turns, one right after the other.
        """
        name = secrets.token_hex(3)
        pairs: dict[tuple[str, int], list[RunningAttempt]] = {}
        for attempt in wave:
            attempt.phase, attempt.facts.wave = "measure", name
            attempt.facts.screened = attempt.progress.screened
            pairs.setdefault((attempt.progress.item.case.name, attempt.seed), []).append(attempt)
        if wave and self._gpu:
            self._await_quiet_device(wave[0])
        next_turns: dict[tuple[str, int], _Turn] = dict.fromkeys(pairs, self._take_turn)
        while next_turns:
            for key in random.sample(list(next_turns), len(next_turns)):
                pair = pairs[key]
                turns = next_turns.pop(key)(pair)
                yield from (attempt for attempt in pair if attempt.fault)
                pair[:] = [attempt for attempt in pair if not attempt.fault]
                if next_turn := self._turn_after(turns):
                    next_turns[key] = next_turn
                else:
                    for attempt in random.sample(pair, len(pair)):
                        yield self._finish(attempt, is_compared=len(pair) > 1)

    def _turn_after(self, turns: Sequence[TurnTaken]) -> _Turn | None:
        if self._gpu and are_far_apart(turns):
            return None
        if wants_another_turn(turns):
            return self._take_turn
        if any(turn.wants_host_turn for turn in turns):
            return self._take_host_turn
        return None

    def _take_host_turn(self, pair: Sequence[RunningAttempt]) -> list[TurnTaken]:
        turns = (run_alone(attempt, self._stop, TakeHostTurn()) for attempt in random.sample(pair, len(pair)))
        return list(filter(None, turns))

    def _take_turn(self, pair: Sequence[RunningAttempt]) -> list[TurnTaken]:
        turns: list[TurnTaken] = []
        for attempt in random.sample(pair, len(pair)):
            command = TakeTurn(turns[-1].rounds if turns else None, attempt.facts.screened)
            if turn := run_alone(attempt, self._stop, command):
                turns.append(turn)
        return turns

    def _finish(self, attempt: RunningAttempt, *, is_compared: bool) -> RunningAttempt:
        """The count of Python's calls only explains a verdict, and a screen gives none that needs it."""
        finish = Finish(counts_python_calls=is_compared and not attempt.facts.screened)
        measured = run_alone(attempt, self._stop, finish)
        if measured and measured.contended:
            self._disturbed += 1  # it is not stored, so a later wave makes it again
            if self._disturbed > _MOST_DISTURBED:
                raise InfraError(_CONTENDED)
        elif measured:
            self._disturbed = max(0, self._disturbed - 1)
            attempt.measured = measured
        return attempt

    def _await_quiet_device(self, attempt: RunningAttempt) -> None:
        time.sleep(max(0.0, self._cleared_at - time.monotonic()))
        began = time.monotonic()
        while (
            probe := run_alone(WorkerCall(attempt.process), self._stop, ProbeContention())
        ) and probe.contended:
            waited = time.monotonic() - began
            if waited > _CONTENTION_SECONDS:
                raise InfraError(_CONTENDED)
            if waited > _DRAINING_SECONDS:  # until then it may be what our own processes had queued
                self._emit(Progress("waiting for another process to leave the GPU"))
                time.sleep(0.2)
