"""Gives cuDNN's benchmark mode kept times. It races in C++, where only the driver's calls can be seen.

A race creates two events and waits for the device. For each candidate it then makes a trial run, waits again,
times a second run between the events, and reads their distance. At the end it destroys them. The trial's
kernels say which candidate it is, and the distance is replaced as the driver returns it.
"""

import contextlib
import inspect
import re
import traceback
from collections.abc import Callable
from typing import Protocol

import torch

from tracker.harness.fingerprint import cupti_structures as structures
from tracker.harness.fingerprint.launches import Launch
from tracker.harness.fingerprint.take import digest_of_launches
from tracker.harness.tuning.kept_times import KeptTimes

_NEW_EVENT = re.compile(r"cuEventCreate$")
_LATER_CALLS = re.compile(r"(cuCtxSynchronize|cuEventElapsedTime|cuEventDestroy)$")
_TORCHS_CALLS = "/torch/cuda/"


class Driver(Protocol):
    def recording(self) -> contextlib.AbstractContextManager[list[Launch]]: ...

    def listen(self, names: re.Pattern[str], listener: Callable[[str, int], None] | None) -> None: ...


class CudnnRaces:
    """It listens as little as it can, since each callback adds to a call's time on the host."""

    def __init__(self, times: KeptTimes, driver: Driver) -> None:
        self._times, self._driver = times, driver
        self._events: list[int] = []  # the last two that native code has made for timing
        self._is_racing = False
        self._recording = contextlib.ExitStack()
        self._trial: list[Launch] = []
        self._candidates: list[str] = []  # so far. Together they stand for the convolution's shapes
        self._first_time = 0.0
        self._awaits_time = False
        self._is_on = self._is_busy = False

    def pin(self) -> None:
        set_mode = torch._C._set_cudnn_benchmark

        def switch(is_on: bool) -> None:
            set_mode(is_on)
            if is_on != self._is_on:
                self._is_on = is_on
                self._driver.listen(_NEW_EVENT, self._on_call if is_on else None)

        setting = inspect.getattr_static(torch.backends.cudnn, "benchmark")
        setting.setter = torch._C._set_cudnn_benchmark = switch  # type: ignore[assignment]
        switch(torch.backends.cudnn.benchmark)

    def _on_call(self, name: str, arguments: int) -> None:
        if self._is_busy:  # taking the device makes such calls too
            return
        self._is_busy = True
        try:
            if name == "cuEventCreate":
                self._on_new_event(structures.EventCreate.from_address(arguments))
            elif name == "cuCtxSynchronize":
                self._on_wait()
            elif name == "cuEventElapsedTime":
                self._on_time(structures.EventElapsedTime.from_address(arguments))
            elif structures.EventDestroy.from_address(arguments).hEvent in self._events:
                self._end_race()
        except Exception:
            self._end_race()
            raise
        finally:
            self._is_busy = False

    def _on_new_event(self, created: structures.EventCreate) -> None:
        if not (self._is_racing or created.Flags or _is_called_from_python()):
            self._events = [*self._events[-1:], created.phEvent[0]]
            self._driver.listen(_LATER_CALLS, self._on_call)

    def _on_wait(self) -> None:
        if len(self._events) < 2 or self._awaits_time or _is_called_from_python():
            self._end_race()  # it is something else
        elif not self._is_racing:
            self._is_racing = True
            self._times.begin_race()
            self._record_trial()
        elif kernels := [launch for launch in self._trial if launch.grid]:
            self._recording.close()  # a callback on each launch would be timed too
            self._trial = []
            self._candidates.append(digest_of_launches(kernels))
            self._awaits_time = True
            self._times.take_device()

    def _on_time(self, elapsed: structures.EventElapsedTime) -> None:
        """It keeps a ratio to the first candidate: two convolutions may begin with the same kernels."""
        time = elapsed.pMilliseconds[0]
        if not (self._awaits_time and time > 0 and [elapsed.hStart, elapsed.hEnd] == self._events):
            self._end_race()
            return
        self._first_time = self._first_time or time
        ratio = self._times.keep(f"cuDNN {self._candidates}", time / self._first_time)
        elapsed.pMilliseconds[0] = ratio * self._first_time
        self._awaits_time = False
        self._record_trial()

    def _record_trial(self) -> None:
        self._trial = self._recording.enter_context(self._driver.recording())

    def _end_race(self) -> None:
        self._driver.listen(_LATER_CALLS, None)
        self._events, self._trial, self._candidates = [], [], []
        self._first_time, self._awaits_time = 0.0, False
        self._recording.close()
        if self._is_racing:
            self._is_racing = False
            self._times.end_race()


def _is_called_from_python() -> bool:
    return any(_TORCHS_CALLS in frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
