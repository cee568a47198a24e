"""Measuring on the CPU: wall time, with warm caches."""

import contextlib
import platform
import random
import re
import resource
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from tracker.harness.sensors import Sensors
from tracker.harness.timing import Call, FreshCall, Turn
from tracker.model import Measurement

_ROUNDS = 2
_ROUND_SECONDS = 0.008
_MOST_SAMPLES = 8
_SHORTEST_SAMPLE = 200e-6  # quicker calls are repeated, so that reading the clock does not count


class Cpu:
    """Also the interface that `Gpu` fills in."""

    torch_device = torch.device("cpu")
    timer = "wall_clock"
    sensors = Sensors()

    def __init__(self) -> None:
        self._resident_at_start = _peak_resident()

    def environment(self) -> dict[str, str]:
        with contextlib.suppress(OSError):
            if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
                return {"device": model[1]}
        return {"device": platform.machine()}

    def is_contended(self) -> bool:
        """Whether a process that is not ours is using the device."""
        return False

    def synchronize(self) -> None:
        pass

    def release(self) -> None:
        """Gives back what the last case held."""

    def poison(self, outputs: Sequence[int]) -> None:
        """Fills free memory with NaN, so that an output which is never written cannot look right."""
        blocks = [torch.full((size,), 0xFF, dtype=torch.uint8, device=self.torch_device) for size in outputs]
        del blocks

    def footprint(self) -> int:
        """The most memory that the case has needed."""
        return _peak_resident() - self._resident_at_start

    def rehearse(self, fresh_call: FreshCall) -> list[Measurement]:
        """Gets ready to time a case, while other processes may be using the device."""
        return []

    def take_turn(self, fresh_call: FreshCall) -> Turn:
        turn = Turn()
        for _ in range(_ROUNDS):
            padding = torch.empty(random.randrange(1, 1 << 16), dtype=torch.uint8)
            call = fresh_call()
            first = _seconds_per_call(call, 1)
            repeats = max(1, min(1000, int(_SHORTEST_SAMPLE / first)))
            count = max(1, min(_MOST_SAMPLES, int(_ROUND_SECONDS / (first * repeats))))
            turn.rounds.append([_seconds_per_call(call, repeats) for _ in range(count)])
            del call, padding
            if first > 10 * _ROUND_SECONDS:
                break
        return turn

    def wall_times(self, fresh_call: FreshCall) -> list[float]:
        """Samples of `wall_time`, where that is not `time` itself."""
        return []


def _seconds_per_call(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return max(time.perf_counter() - start, 1e-9) / repeats


def _peak_resident() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
