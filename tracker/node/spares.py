"""Processes that have started the device ahead of need, and have run none of a suite's code."""

import threading
from collections.abc import Callable

from tracker.harness.process.messages import Describe
from tracker.node.parallel_calls import next_idle
from tracker.node.worker_call import WorkerCall
from tracker.node.worker_process import WorkerProcess


class Spares:
    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._calls: list[WorkerCall] = []

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, process: WorkerProcess) -> None:
        self._calls.append(call := WorkerCall(process))
        call.send(Describe())

    def await_start(self) -> None:
        """Before anything is timed: a start has work for the device."""
        while starting := [call for call in self._calls if not call.has_ended]:
            next_idle(starting, self._stop)

    def take(self, suits: Callable[[WorkerProcess], bool]) -> WorkerProcess | None:
        """One whose start has ended well."""
        for call in self._calls:
            if call.reply and suits(call.process):
                self._calls.remove(call)
                return call.process
        return None

    def take_all(self, are_unwanted: Callable[[WorkerProcess], bool]) -> list[WorkerProcess]:
        unwanted = [call.process for call in self._calls if are_unwanted(call.process)]
        self._calls = [call for call in self._calls if call.process not in unwanted]
        return unwanted
