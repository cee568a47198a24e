"""The clocks that a library's own timer reads. They stand still while we measure inside its span."""

import contextlib
import functools
import itertools
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tracker.harness.cases.scripts.callers import is_users

_HOST_CLOCKS = ("perf_counter", "monotonic", "time", "process_time")


class Clocks:
    def __init__(self) -> None:
        self.readings = 0  # by the user's code
        self._real = {name: getattr(time, name) for name in _HOST_CLOCKS}
        self._hidden = dict.fromkeys(_HOST_CLOCKS, 0.0)  # seconds
        self._order = itertools.count()
        self._hidden_on_gpu: list[tuple[int, float]] = []  # when, and how many milliseconds
        for name in _HOST_CLOCKS:
            setattr(time, name, self._host_clock(name, getattr(time, name), float))
            setattr(time, f"{name}_ns", self._host_clock(name, getattr(time, f"{name}_ns"), _nanoseconds))
        self._watch_timeit()
        self._watch_events()

    @contextlib.contextmanager
    def not_counting(self) -> Iterator[None]:
        """For work that is not the timer's own, and may read clocks."""
        readings = self.readings
        try:
            yield
        finally:
            self.readings = readings

    @contextlib.contextmanager
    def standing_still(self) -> Iterator[None]:
        began = {name: read() for name, read in self._real.items()}
        try:
            with self.not_counting(), self._standing_still_on_gpu():
                yield
        finally:
            for name, read in self._real.items():
                self._hidden[name] += read() - began[name]

    @contextlib.contextmanager
    def _standing_still_on_gpu(self) -> Iterator[None]:
        began = _recorded_event() if torch.cuda.is_initialized() else None
        yield
        if began:
            ended = _recorded_event()
            ended.synchronize()
            self._hidden_on_gpu.append((next(self._order), self._elapsed(began, ended)))

    def catch_up(self) -> None:
        """For when the timer has returned."""
        self._hidden = dict.fromkeys(_HOST_CLOCKS, 0.0)

    def _host_clock(self, name: str, real: Callable[[], Any], in_unit: Callable[[float], Any]) -> Any:
        # A partial, so that it does not become a method where a class holds it.
        return functools.update_wrapper(functools.partial(self._read, name, real, in_unit), real)

    def _read(self, name: str, real: Callable[[], Any], in_unit: Callable[[float], Any]) -> Any:
        file = sys._getframe(1).f_code.co_filename
        if not (is_users(file) or file == timeit.dummy_src_name):  # type: ignore[attr-defined]
            return real()
        self.readings += 1
        return real() - in_unit(self._hidden[name])

    def _watch_timeit(self) -> None:
        """Its functions took their default clock as they were defined."""
        run, real = timeit.Timer.timeit, self._real["perf_counter"]

        def watched(timer: Any, *args: Any, **kwargs: Any) -> float:
            if timer.timer is real:
                timer.timer = time.perf_counter
            return run(timer, *args, **kwargs)

        timeit.Timer.timeit = watched  # type: ignore[method-assign, assignment]
        timeit.default_timer = time.perf_counter

    def _watch_events(self) -> None:
        make, record = torch.cuda.Event.__new__, torch.cuda.Event.record
        self._elapsed = torch.cuda.Event.elapsed_time

        def watched_make(kind: Any, enable_timing: bool = False, *args: Any, **kwargs: Any) -> Any:
            event = make(kind, enable_timing, *args, **kwargs)
            event.is_clock = enable_timing  # the others only make a stream wait
            return event

        def watched_record(event: Any, *args: Any, **kwargs: Any) -> None:
            if getattr(event, "is_clock", False):
                self.readings += 1
            event.recorded_as = next(self._order)
            record(event, *args, **kwargs)

        def elapsed_time(start: Any, end_event: Any) -> float:
            first, last = getattr(start, "recorded_as", 0), getattr(end_event, "recorded_as", 0)
            hidden = sum(length for when, length in self._hidden_on_gpu if first < when < last)
            return float(self._elapsed(start, end_event) - hidden)

        torch.cuda.Event.__new__ = staticmethod(watched_make)  # type: ignore[method-assign, assignment]
        torch.cuda.Event.record = watched_record  # type: ignore[method-assign, assignment]
        torch.cuda.Event.elapsed_time = elapsed_time  # type: ignore[method-assign, assignment]


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


def _recorded_event() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event
