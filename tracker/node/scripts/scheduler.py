"""Runs many scripts' passes on one device: they prepare side by side, and are timed one at a time.

A pass is a generator, which yields what it needs next. Timing comes first. Processes that are still preparing
are stopped for as long as it takes, so that the device does not wait for the slowest compiler.

A process keeps its inputs while it waits. So passes claim the memory that they need, and only so many run
that they do not all end up waiting for each other's.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tracker.harness.process.messages import Message
from tracker.model.work import Progress
from tracker.node.parallel_calls import lend_device, next_idle, stopped
from tracker.node.turns import TurnTaker
from tracker.node.worker_call import WorkerCall
from tracker.node.worker_pool import WorkerPool

_MOST_CLAIMED = 1.25  # of the memory, once passes have grown: few are at their peaks together


class Start(NamedTuple):
    """Asks for room for so many new processes."""

    processes: int
    alone: bool
    claim: int = 0  # bytes, as far as it knows


@dataclass
class Claim:
    """Tells its present need. If that is refused, it ends its processes and asks to start again."""

    size: int
    is_refused: bool = False


class Task(NamedTuple):
    call: WorkerCall
    command: Message
    memory: int  # the most that its process is expected to use meanwhile


class Prepare(NamedTuple):
    """Asks for commands to be carried out, beside other passes' commands."""

    tasks: Sequence[Task]
    notice: Progress  # for whoever waits for them


class Time(NamedTuple):
    """Asks for the device alone, until the next request."""


class Wait(NamedTuple):
    """Asks for nothing until another pass has taken a step."""

    has_processes: bool = False  # so that no pass is given the device as its own meanwhile


Request = Start | Claim | Prepare | Time | Wait
Steps = Generator[Request, None, None]


@dataclass(eq=False)
class _Pass:
    steps: Steps
    request: Request | None = None  # None once it has ended
    waiting: list[Task] = field(default_factory=list)
    is_alone: bool = False
    claim: int = 0

    @property
    def is_started(self) -> bool:
        if isinstance(self.request, Wait):
            return self.request.has_processes
        return isinstance(self.request, Prepare | Time)


class Scheduler:
    def __init__(
        self, pool: WorkerPool, turns: TurnTaker, stop: threading.Event, emit: Callable[[Progress], None]
    ) -> None:
        self._pool, self._turns, self._stop, self._emit = pool, turns, stop, emit
        self._notice: Progress | None = None
        self._passes: list[_Pass] = []
        self._running: dict[WorkerCall, tuple[_Pass, Task]] = {}

    def run(self, passes: Sequence[Steps]) -> None:
        self._passes = [_Pass(steps) for steps in passes]
        for script in self._passes:
            self._advance(script)
        try:
            while self._passes:
                self._step()
                self._passes = [script for script in self._passes if script.request is not None]
        except BaseException:
            self._pool.retire_all()  # a later request must not meet a script that is half done
            raise

    def _step(self) -> None:
        for script in self._passes:
            if isinstance(script.request, Wait):
                self._advance(script)
        self._start_passes()
        self._start_tasks()
        if timed := [script for script in self._passes if isinstance(script.request, Time)]:
            with stopped(self._running):
                for script in timed:
                    self._advance(script)
            self._notice = None  # the timing may have shown one of its own
        elif self._running:
            self._await_task()

    def _advance(self, script: _Pass) -> None:
        request = next(script.steps, None)
        while isinstance(request, Claim):
            if request.size > script.claim:
                request.is_refused = not self._has_memory_for(script, request.size, _MOST_CLAIMED)
                script.claim = request.size
            request = next(script.steps, None)
        script.request = request
        script.waiting = list(request.tasks) if isinstance(request, Prepare) else []
        if not isinstance(request, Prepare | Time):
            script.is_alone, script.claim = False, 0

    def _has_memory_for(self, script: _Pass, claim: int, share: float) -> bool:
        others = sum(other.claim for other in self._passes if other is not script)
        return not others or others + claim <= share * self._pool.usable_bytes

    def _start_passes(self) -> None:
        for script in self._passes:
            if not isinstance(script.request, Start):
                continue
            started = [other for other in self._passes if other.is_started]
            processes, alone, claim = script.request
            has_room = len(self._pool.alive) + processes <= self._pool.capacity
            has_room &= self._has_memory_for(script, claim, 1)
            if not started or (has_room and not alone and not any(other.is_alone for other in started)):
                script.is_alone, script.claim = alone, claim
                self._advance(script)
                # The driver makes one context at a time, and the earlier passes need theirs first.
                self._start_tasks()

    def _start_tasks(self) -> None:
        ready = [script for script in self._passes if script.waiting]
        for script in ready:
            while script.waiting and len(self._running) < self._pool.cores and self._fits(script.waiting[0]):
                self._start_task(script)
        is_stuck = not self._running and not any(isinstance(s.request, Time) for s in self._passes)
        if ready and is_stuck:
            # Estimates are generous, so the largest may well fit. Left waiting, it starves the others.
            self._start_task(max(ready, key=lambda script: script.waiting[0].memory))

    def _fits(self, task: Task) -> bool:
        used = {process: process.memory.reserved for process in self._pool.alive}
        for expected in (task, *(running for _, running in self._running.values())):
            process = expected.call.process
            used[process] = max(used.get(process, 0), expected.memory)
        return sum(used.values()) <= self._pool.room

    def _start_task(self, script: _Pass) -> None:
        task = script.waiting.pop(0)
        self._running[task.call] = script, task
        task.call.send(task.command)

    def _announce_oldest_task(self) -> None:
        """That is the one that a user is waiting for."""
        script, _ = next(iter(self._running.values()))
        assert isinstance(script.request, Prepare)
        if script.request.notice != self._notice:
            self._notice = script.request.notice
            self._emit(self._notice)

    def _await_task(self) -> None:
        self._announce_oldest_task()
        call = next_idle(list(self._running), self._stop)
        if not call.has_ended:
            lend_device(call, self._running, self._stop)
        self._turns.note_freed(call.process.take_freed())
        if not call.has_ended:
            return
        script, _ = self._running.pop(call)
        if not script.waiting and all(other is not script for other, _ in self._running.values()):
            self._advance(script)
