"""Times a call as the host sees it: back to back, with the process held to one core.

A backward pass wakes autograd's thread. On another core, which may be asleep, that takes a time that differs
from process to process by hundreds of microseconds.
"""

import contextlib
import ctypes
import os
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from tracker.harness.timing.rounds import Round

# After an interruption on the host, the next five calls or so are slower, by up to 300 µs.
_MOST_WARM_UPS, _WARM_UP_SECONDS = 7, 0.002
_MOST_SAMPLES, _SECONDS = 20, 0.004
_MOST_BRIEF_SAMPLES, _BRIEF_SECONDS = 9, 0.002
_LONG_CALL = 0.005


def host_times(rounds: Iterator[Round], *, brief: bool) -> list[float]:
    with _on_one_core():
        warm_ups = _samples(rounds, _MOST_WARM_UPS, _WARM_UP_SECONDS)
        if warm_ups[0] > _LONG_CALL:  # it needs no warm-up
            return warm_ups
        if brief:
            return _samples(rounds, _MOST_BRIEF_SAMPLES, _BRIEF_SECONDS)
        return _samples(rounds, _MOST_SAMPLES, _SECONDS)


def _samples(rounds: Iterator[Round], most: int, seconds: float) -> list[float]:
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while not samples or (len(samples) < most and time.perf_counter() < deadline):
        round_ = next(rounds)
        round_.before_call()
        torch.cuda.synchronize()
        start = time.perf_counter()
        round_.run()
        torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return samples


@contextlib.contextmanager
def _on_one_core() -> Iterator[None]:
    """Unless torch is to compute on several."""
    allowed = os.sched_getaffinity(0)
    _move_threads({ctypes.CDLL(None).sched_getcpu()} if torch.get_num_threads() == 1 else allowed)
    try:
        yield
    finally:
        _move_threads(allowed)


def _move_threads(cores: set[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended
            os.sched_setaffinity(int(thread.name), cores)
