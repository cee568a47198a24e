"""Sees every module and launch in the process, whoever makes it, through CUPTI's callbacks.

CUPTI takes one subscriber. torch's profiler subscribes as it first starts, but its traces do not need that.
So it is started once, CUPTI is detached, and we subscribe in its place.
"""

import contextlib
import ctypes
import functools
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from tracker.harness.fingerprint.cupti_structures import CallbackData
from tracker.harness.fingerprint.driver_calls import DriverCalls
from tracker.harness.fingerprint.launch_settings import SETTING_CALLS
from tracker.harness.fingerprint.launches import Launch

_DRIVER_API, _RESOURCE, _MODULE_LOADED = 1, 3, 6
_MOST_CALLBACK_ID = 1200
_ALWAYS = re.compile(
    r"cuModuleGetFunction|cuStream(Begin|End)Capture|cuGraphInstantiate|cuGraphExec(Update|.*Set)|"
    + "|".join(SETTING_CALLS)
)
_WORK = re.compile(r"cuLaunch(Cooperative)?Kernel|cuGraphLaunch|cuMem(cpy|set)|cuStreamWaitEvent")
_SUFFIX = re.compile(r"(_v\d+)?(_pt[sd][zs])?$")


def _start_profiler() -> None:
    with warnings.catch_warnings(action="ignore"):
        profile = torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True)
    with contextlib.suppress(AssertionError, RuntimeError), profile:  # the timer will say what is wrong
        pass


class CuptiRecorder:
    """Must be made before any kernel runs, to see every module. Raises OSError where CUPTI cannot be had."""

    def __init__(self) -> None:
        loaded = re.search(r"/\S*libcupti\.so\S*", Path("/proc/self/maps").read_text())
        if not loaded:
            raise OSError("this torch has no CUPTI")
        self._cupti, self._calls = ctypes.CDLL(loaded[0]), DriverCalls(ctypes.CDLL("libcuda.so.1"))
        _start_profiler()
        self._cupti.cuptiFinalize()
        self.escaped = self._calls.escaped
        kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p)
        self._callback, self._subscriber = kind(self._on_callback), ctypes.c_void_p()
        if code := self._cupti.cuptiSubscribe(ctypes.byref(self._subscriber), self._callback, None):
            raise OSError(f"CUPTI refused to subscribe, with error {code}")
        self._names = dict(self._callback_names())
        self._listeners: dict[int, Callable[[str, int], None] | None] = {}
        self._numbers_of = functools.cache(self._find_numbers)
        self._cupti.cuptiEnableCallback(1, self._subscriber, _RESOURCE, _MODULE_LOADED)
        self._enable(_ALWAYS, True)

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Launch]]:
        self._calls.launches = []
        self._watch_work()
        try:
            yield self._calls.launches
        finally:
            self._calls.launches = None
            self._watch_work()

    def listen(self, names: re.Pattern[str], listener: Callable[[str, int], None] | None) -> None:
        """For calls that are no work. It gets the name of each that succeeds, and its arguments' address."""
        for number in self._numbers_of(names):
            self._listeners[number] = listener
        self._enable(names, listener is not None)

    def _callback_names(self) -> Iterator[tuple[int, str]]:
        name = ctypes.c_char_p()
        for number in range(1, _MOST_CALLBACK_ID):
            if not self._cupti.cuptiGetCallbackName(_DRIVER_API, number, ctypes.byref(name)) and name.value:
                yield number, _SUFFIX.sub("", name.value.decode())

    def _enable(self, names: re.Pattern[str], enabled: bool) -> None:
        for number in self._numbers_of(names):
            self._cupti.cuptiEnableCallback(int(enabled), self._subscriber, _DRIVER_API, number)

    def _find_numbers(self, names: re.Pattern[str]) -> list[int]:
        return [number for number, name in self._names.items() if names.match(name)]

    def _watch_work(self) -> None:
        """Only while it is needed: a callback on each launch would spoil an autotuner's race."""
        self._enable(_WORK, self._calls.wants_work)

    def _on_callback(self, _: int, domain: int, number: int, data: int) -> None:
        try:
            wanted_work = self._calls.wants_work
            if domain == _RESOURCE:
                self._calls.on_module(data)
            elif listener := self._listeners.get(number):
                if (call := CallbackData.from_address(data)).has_succeeded:
                    listener(self._names[number], call.functionParams)
            else:
                self._calls.on_call(self._names[number], data)
            if self._calls.wants_work != wanted_work:  # a capture has begun or ended
                self._watch_work()
        except Exception as error:  # it cannot be raised through the driver
            self._calls.add(Launch(repr(error), None))
