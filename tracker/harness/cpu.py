"""Measuring on the CPU: wall time, with warm caches."""

import contextlib
import platform
import random
import re
import resource
import time
from pathlib import Path

import torch

from tracker.harness.hardware import Hardware
from tracker.harness.timing import Call, FreshCall, Turn

_ROUNDS = 2
_ROUND_SECONDS = 0.008
_MOST_SAMPLES = 8
_SHORTEST_SAMPLE = 200e-6  # quicker calls are repeated, so that reading the clock does not count


class Cpu(Hardware):
    torch_device = torch.device("cpu")

    def __init__(self) -> None:
        self._resident_at_start = _peak_resident()

    def environment(self) -> dict[str, str]:
        with contextlib.suppress(OSError):
            if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
                return {"device": model[1]}
        return {"device": platform.machine()}

    def start_timer(self) -> str:
        return "wall_clock"

    def footprint(self) -> int:
        return _peak_resident() - self._resident_at_start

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


def _seconds_per_call(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return max(time.perf_counter() - start, 1e-9) / repeats


def _peak_resident() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
