"""The driver's calls in the order of cudnn-frontend's `time_sorted_plan`, made up on a CPU."""

import contextlib
import ctypes
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tracker.harness.fingerprint import cupti_structures as structures
from tracker.harness.fingerprint.launches import Launch
from tracker.harness.tuning.cudnn_races import CudnnRaces
from tracker.harness.tuning.kept_times import KeptTimes

START, STOP, INNER = 11, 12, 13


class Process:
    def __init__(self, folder):
        self.listeners, self.launches, self.is_held, self.holds = {}, None, False, 0
        CudnnRaces(KeptTimes(Path(folder), "card", self.hold), self).pin()

    def listen(self, names, listener):
        self.listeners[names] = listener

    @contextlib.contextmanager
    def recording(self):
        self.launches = []
        yield self.launches
        self.launches = None

    @contextlib.contextmanager
    def hold(self):
        self.is_held, self.holds = True, self.holds + 1
        self.call("cuCtxSynchronize")
        yield
        self.is_held = False

    def call(self, name, arguments=None):
        for names, listener in list(self.listeners.items()):
            if listener and names.match(name):
                listener(name, ctypes.addressof(arguments) if arguments else 0)

    def create(self, event, flags=0):
        self.call("cuEventCreate", structures.EventCreate(ctypes.pointer(ctypes.c_uint64(event)), flags))

    def elapsed(self, milliseconds):
        time = ctypes.c_float(milliseconds)
        self.call("cuEventElapsedTime", structures.EventElapsedTime(ctypes.pointer(time), START, STOP))
        return time.value

    def launch(self, plan):
        self.create(INNER, flags=2)  # some plans order their own streams
        if self.launches is not None:
            self.launches.append(Launch("conv", bytes([plan]), grid=(1, 1, 1)))
        self.call("cuEventDestroy", structures.EventDestroy(INNER))

    def race(self, times):
        """`times` are by plan. Returns what cuDNN is told, and whether the card was held for each."""
        self.create(START)
        self.create(STOP)
        self.call("cuCtxSynchronize")
        told, held = {}, []
        for plan, time in times.items():
            self.launch(plan)
            self.call("cuCtxSynchronize")
            assert self.launches is None
            held.append(self.is_held)
            self.launch(plan)
            told[plan] = self.elapsed(time)
        for event in (START, STOP):
            self.call("cuEventDestroy", structures.EventDestroy(event))
        assert not self.is_held and self.launches is None
        return told, held


@contextlib.contextmanager
def new_process(folder, *, is_on=True):
    with pytest.MonkeyPatch.context() as patches:
        setting = vars(type(torch.backends.cudnn))["benchmark"]
        patches.setattr(setting, "setter", setting.setter)
        patches.setattr(torch._C, "_set_cudnn_benchmark", torch._C._set_cudnn_benchmark)
        process = Process(folder)
        torch.backends.cudnn.benchmark = is_on
        try:
            yield process
        finally:
            torch.backends.cudnn.benchmark = False


TIMES = st.dictionaries(st.integers(0, 9), st.integers(1, 1000), min_size=1)


def ratios(times):
    first = next(iter(times.values()))
    return [time / first for time in times.values()]


@given(TIMES, st.randoms(use_true_random=False))
def test_the_first_race_is_true_and_quiet_and_later_ones_get_its_ratios(times, random):
    with tempfile.TemporaryDirectory() as folder:
        with new_process(folder) as first:
            told, held = first.race(times)
            assert told == pytest.approx(times, rel=1e-5) and all(held) and first.holds == 1
            assert sum(map(bool, first.listeners.values())) == 1  # only for the next race's events
        noisy = {plan: random.randint(1, 1000) for plan in times}
        with new_process(folder) as second:
            assert ratios(second.race(noisy)[0]) == pytest.approx(ratios(times), rel=1e-5)
            shares_the_first_plan = {next(iter(times)): 5000, 10: 7000}
            assert second.race(shares_the_first_plan)[0] == pytest.approx(shares_the_first_plan)
        with new_process(folder, is_on=False) as third:
            assert third.race(noisy)[0] == noisy


def test_events_that_are_never_read_do_not_keep_the_card(tmp_path):
    with new_process(tmp_path) as process:
        process.create(START)
        process.create(STOP)
        for _ in range(3):
            process.launch(0)
            process.call("cuCtxSynchronize")
        assert not process.is_held and process.launches is None


def test_another_native_timer_keeps_its_times(tmp_path):
    with new_process(tmp_path) as process:
        for time in (1, 2):
            process.create(START)
            process.launch(0)
            process.create(STOP)
            process.call("cuCtxSynchronize")
            assert process.elapsed(time) == time
        assert process.holds == 0 and process.launches is None
