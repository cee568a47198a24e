"""Measuring on a GPU: cold caches, and inputs that lie somewhere else in every round."""

import contextlib
import time
from collections.abc import Iterator
from functools import cached_property

import torch

from tracker.errors import InfraError
from tracker.harness.gpu_timers import DroppedRecordsError, EventTimer, Pacer, TraceTimer, best_timer
from tracker.harness.hardware import Hardware
from tracker.harness.placement import Placement
from tracker.harness.sensors import sensors_of
from tracker.harness.timing import Call, FreshCall, Turn
from tracker.model import Measurement
from tracker.targets import name_of_device, target_named

_MB = 1 << 20
_SAMPLES = 3  # rounds differ far more than the samples within one, so time goes to rounds
_MOST_ROUNDS = 10
_TURN_SECONDS = 0.022
# An interruption on the host slows the next five calls or so, by enough to matter where they are short.
_FEW_WALL_SAMPLES, _MOST_WALL_SAMPLES = 7, 21
_WALL_SECONDS = 0.006
_TRACE_RETRIES = 4


class Gpu(Hardware):
    torch_device = torch.device("cuda")  # ROCm's torch uses this name too

    def __init__(self) -> None:
        try:
            torch.cuda.init()
            self._card = torch.cuda.get_device_properties(0)
            # ROCm reports the small L2, not the last-level cache behind it.
            cache = max(self._card.L2_cache_size, target_named(name_of_device(self._card.name)).cache)
            self._pacer = Pacer(flush_bytes=max(256 * _MB, 4 * cache))
        except (AssertionError, RuntimeError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InfraError(f"torch {torch.__version__} cannot use this node's GPU: {reason}") from None
        self._placement = Placement()
        self.sensors = sensors_of(self._card)

    @cached_property
    def _timer(self) -> TraceTimer | EventTimer:
        """Chosen late: starting the profiler takes a while, and slows the launches of an autotuner's race."""
        return best_timer(self._pacer)

    def start_timer(self) -> str:
        return self._timer.name

    def environment(self) -> dict[str, str]:
        card = self._card
        return {
            "device": card.name,
            "gpu_id": str(card.uuid),
            "arch": card.gcnArchName.split(":")[0] if torch.version.hip else f"sm_{card.major}{card.minor}",
            "driver": self.sensors.driver,
            "runtime": f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}",
        }

    def memory(self) -> tuple[int, int]:
        return torch.cuda.mem_get_info()

    def is_contended(self) -> bool:
        return self._pacer.is_contended()

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def release(self) -> None:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    def footprint(self) -> int:
        return torch.cuda.max_memory_reserved()

    def rehearse(self, fresh_call: FreshCall) -> list[Measurement]:
        idle = _requested("current")
        call = fresh_call()
        before = _requested("current")
        torch.cuda.reset_peak_memory_stats()
        call()
        torch.cuda.synchronize()
        peak = _requested("peak")
        del call
        self._placement.reserve(peak - idle)
        return [Measurement("peak_memory", peak - before, "B")]

    def take_turn(self, fresh_call: FreshCall) -> Turn:
        for _ in range(_TRACE_RETRIES):
            with contextlib.suppress(DroppedRecordsError):
                return self._timer.measure(self._rounds(fresh_call), _SAMPLES)
        return self._timer.measure(self._rounds(fresh_call), _SAMPLES)

    def _rounds(self, fresh_call: FreshCall) -> Iterator[tuple[Call, float]]:
        """Calls on fresh inputs, each with the pause that it needs, until the turn is over."""
        deadline = time.perf_counter() + _TURN_SECONDS
        for _ in range(_MOST_ROUNDS):
            padding = self._placement.shuffle()
            call = fresh_call()
            yield call, _wall_time(call)
            del call, padding
            if time.perf_counter() > deadline:
                return

    def wall_times(self, fresh_call: FreshCall) -> list[float]:
        call = fresh_call()
        pause = _wall_time(call)
        count = min(max(_FEW_WALL_SAMPLES, int(_WALL_SECONDS / pause)), _MOST_WALL_SAMPLES)
        samples = []
        for _ in range(count if pause < 0.01 else 1):
            self._pacer.cool(pause)
            samples.append(_wall_time(call))
        return samples


def _wall_time(call: Call) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def _requested(statistic: str) -> int:
    """Bytes asked for: the allocator's rounding depends on what ran before."""
    return int(torch.cuda.memory_stats().get(f"requested_bytes.all.{statistic}", 0))
