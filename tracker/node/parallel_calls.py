"""Has workers carry out commands side by side, and lends the device to one that must be alone on it."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar, cast

from tracker.harness.process.messages import Command, Reply, Resume
from tracker.node.receive import next_message
from tracker.node.worker_call import WorkerCall

_LONGEST_STOP = 10  # seconds. A stopped process may hold a compiler's lock that the borrower needs

SomeCall = TypeVar("SomeCall", bound=WorkerCall)
StartCall = Callable[[], WorkerCall]  # it sends the first command


def run_in_parallel(
    start_next: Callable[[Sequence[SomeCall]], SomeCall | None],
    parallel: int,
    stop: threading.Event,
    await_others: Callable[[], None] = lambda: None,
) -> Iterator[SomeCall]:
    """Keeps up to `parallel` calls going, and yields each when its command ends.

    `start_next` gets those under way and starts another, or returns None. `await_others` is for workers that
    are no part of this, before the device is lent.
    """
    running: list[SomeCall] = []
    while True:
        while len(running) < parallel and (call := start_next(running)):
            running.append(call)
        if not running:
            return
        call = next_idle(running, stop)
        if call.has_ended:
            running.remove(call)
            yield call
        else:
            await_others()
            lend_device(call, running, stop)


def run_all(starts: Iterable[StartCall], parallel: int, stop: threading.Event) -> Iterator[WorkerCall]:
    """As `run_in_parallel`, where the calls are known beforehand."""
    started = (start() for start in starts)
    return run_in_parallel(lambda _: next(started, None), parallel, stop)


def run_alone(call: WorkerCall, stop: threading.Event, command: Command[Reply]) -> Reply | None:
    """Has a worker carry out one command while no other works. Returns None after a fault."""
    call.send(command)
    while not next_idle([call], stop).has_ended:
        call.send(Resume())
    return cast(Reply | None, call.reply)


def next_idle(calls: Sequence[SomeCall], stop: threading.Event) -> SomeCall:
    """Waits until one has ended or paused."""
    while not (idle := [call for call in calls if call.is_idle]):
        _receive(calls, stop)
    return idle[0]


def lend_device(borrower: WorkerCall, running: Iterable[WorkerCall], stop: threading.Event) -> None:
    """To a worker that has paused, until it pauses again. It does not wait for the slowest compiler."""
    others = [call for call in running if call is not borrower]
    until = time.monotonic() + _LONGEST_STOP
    borrower.has_device = True
    with contextlib.ExitStack() as stop_of_others:
        stop_of_others.enter_context(stopped(others))
        borrower.send(Resume())
        while not borrower.is_idle and time.monotonic() < until:
            _receive([borrower], stop, until)
        if not borrower.is_idle:
            with stopped([borrower]):
                stop_of_others.close()  # only now, or the race would go on beside them for a moment
                while busy := [call for call in others if not call.is_idle]:
                    next_idle(busy, stop)
    next_idle([borrower], stop)
    borrower.has_device = False
    if not borrower.has_ended:
        borrower.send(Resume())


@contextlib.contextmanager
def stopped(calls: Iterable[WorkerCall]) -> Iterator[None]:
    """Their time limits stand still too."""
    busy, began = [call for call in calls if not call.is_idle], time.monotonic()
    with contextlib.ExitStack() as go_on:
        for call in busy:
            go_on.enter_context(call.process.stopped())
        yield
    for call in busy:
        call.excuse(time.monotonic() - began)


def _receive(calls: Sequence[WorkerCall], stop: threading.Event, until: float = math.inf) -> None:
    most_urgent = min(calls, key=lambda call: call.deadline)
    channels = [call.process.channel for call in calls]
    if found := next_message(channels, min(most_urgent.deadline, until), stop):
        index, message = found
        calls[index].receive(message)
    elif most_urgent.deadline <= until:
        most_urgent.receive(None)
