"""Measuring on the CPU: wall time, with warm caches."""

import contextlib
import platform
import re
import resource
import secrets
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from tracker.harness.process.own_operators import own_operators
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.rounds import Round
from tracker.harness.timing.turns import Turn

_ROUND_SECONDS = 0.008
_MOST_SAMPLES = 8
_SHORTEST_SAMPLE = 200e-6  # quicker calls are repeated, so that reading the clock does not count
_CHEAPER_RATIO, _CHEAPER_SECONDS = 3, 200e-6  # cold caches and page faults slow a first call too


class Cpu(Hardware):
    torch_device = torch.device("cpu")
    turn_seconds = brief_turn_seconds = 20 * _ROUND_SECONDS
    most_rounds = 2

    def __init__(self) -> None:
        self._resident_at_start = _peak_resident()

    def environment(self) -> dict[str, str]:
        with contextlib.suppress(OSError):
            if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
                return {"device": model[1]}
        return {"device": platform.machine()}

    def start_timer(self) -> str:
        return "wall_clock"

    def memory_need(self) -> int:
        return _peak_resident() - self._resident_at_start

    @own_operators
    def shuffle_memory(self) -> list[torch.Tensor]:
        return [torch.empty(1 + secrets.randbelow(1 << 16), dtype=torch.uint8, device="cpu")]

    def take_turn(
        self, new_rounds: Callable[[], Iterator[Round]], *, first_calls_only: bool, brief: bool = False
    ) -> Turn:
        turn = Turn()
        for round_ in new_rounds():
            first = _seconds_per_call(round_, 1)
            turn.first_calls.append(first)
            repeats = 1 if round_.workload.reset else max(1, min(1000, int(_SHORTEST_SAMPLE / first)))
            count = max(1, min(_MOST_SAMPLES, int(_ROUND_SECONDS / (first * repeats))))
            turn.rounds.append([first] if first_calls_only else _samples(round_, count, repeats))
            del round_  # its inputs go before the next round's come
        return turn

    def repeats_are_cheaper(self, turn: Turn) -> bool:
        first, later = min(turn.first_calls), statistics.median(map(min, turn.rounds))
        return first > _CHEAPER_RATIO * later + _CHEAPER_SECONDS


def _samples(round_: Round, count: int, repeats: int) -> list[float]:
    return [_seconds_per_call(round_, repeats) for _ in range(count)]


def _seconds_per_call(round_: Round, repeats: int) -> float:
    run = round_.run
    round_.before_call()
    start = time.perf_counter()
    for _ in range(repeats - 1):
        run()
    result = run()
    seconds = max(time.perf_counter() - start, 1e-9) / repeats
    round_.after_call(result if repeats == 1 else round_.call())  # a repeat has another random state
    return seconds


def _peak_resident() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
