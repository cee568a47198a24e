"""Measuring on a GPU: cold caches, and inputs that lie somewhere else in every round."""

import contextlib
import os
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import torch

from tracker.errors import InfraError
from tracker.gpus import kfd
from tracker.gpus.amd_names import name_by_shape, name_of_gpu
from tracker.gpus.nvidia_driver import too_old_for
from tracker.gpus.this_host import denied_access, is_amd_host, torch_advice
from tracker.harness.process.messages import MemoryUse
from tracker.harness.timing.gpu_timers import DroppedRecordsError, EventTimer, Pacer, TraceTimer, best_timer
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.host_time import host_times
from tracker.harness.timing.rounds import Round
from tracker.harness.timing.sensors import AmdSensors, nvidia_sensors
from tracker.harness.timing.tensor_placement import Placement
from tracker.harness.timing.timer_choice import chosen_timer
from tracker.harness.timing.turns import Turn
from tracker.model.facts import Measurement
from tracker.targets import name_of_device, target_named

_MB = 1 << 20
# Rounds differ far more than the samples within one, so time goes to rounds.
_SAMPLES, _BRIEF_SAMPLES = 3, 2
_CHEAPER_RATIO, _CHEAPER_SECONDS = 2, 5e-6
_TRACE_RETRIES = 4
_SNAPSHOT_PARTS = 16
_MOST_SPARE = 1024 * _MB


class Gpu(Hardware):
    torch_device = torch.device("cuda")  # ROCm's torch uses this name too
    turn_seconds, brief_turn_seconds, most_rounds = 0.022, 0.005, 10

    def __init__(self) -> None:
        try:
            torch.cuda.init()
            card = self._properties = torch.cuda.get_device_properties(0)
            self._name, amd = _amd_identity(card) if torch.version.hip else (card.name, None)
            # ROCm reports the small L2, not the last-level cache behind it.
            cache = target_named(name_of_device(self._name)).cache or (amd.last_level_cache if amd else 0)
            self._pacer = Pacer(flush_bytes=max(256 * _MB, 4 * max(card.L2_cache_size, cache)))
        except (AssertionError, RuntimeError) as error:
            raise InfraError(f"torch {torch.__version__} cannot use this node's GPU: {_why(error)}") from None
        self._placement = Placement()
        self.snapshot_bytes = card.total_memory // _SNAPSHOT_PARTS
        if amd:
            self.sensors = AmdSensors(amd)
        elif not torch.version.hip:
            self.sensors = nvidia_sensors(str(card.uuid))

    @cached_property
    def _timer(self) -> TraceTimer | EventTimer:
        """Chosen late: starting the profiler takes a while, and slows the launches of an autotuner's race."""
        return best_timer(self._pacer, chosen_timer(os.environ))

    def start_timer(self) -> str:
        return self._timer.name

    def environment(self) -> dict[str, str]:
        card = self._properties
        return {
            "device": self._name,
            "gpu_id": str(card.uuid),
            "arch": _amd_arch(card) if torch.version.hip else f"sm_{card.major}{card.minor}",
            "driver": self.sensors.driver,
            "runtime": f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}",
        }

    def memory(self) -> tuple[int, int]:
        return torch.cuda.mem_get_info()

    def memory_use(self) -> MemoryUse:
        return MemoryUse(
            held=_requested("current"),
            peak=_requested("peak"),
            reserved=_bytes("reserved_bytes", "current"),
            freed=_bytes("reserved_bytes", "freed"),
            shortages=int(torch.cuda.memory_stats_as_nested_dict().get("num_ooms", 0)),
        )

    def is_contended(self) -> bool:
        return self._pacer.is_contended()

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def release(self) -> None:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    def trim(self) -> None:
        if _bytes("reserved_bytes", "current") - _requested("current") > _MOST_SPARE:
            torch.cuda.empty_cache()

    def memory_need(self) -> int:
        return torch.cuda.max_memory_reserved()

    def shuffle_memory(self) -> list[torch.Tensor]:
        return self._placement.shuffle()

    def rehearse(self, new_round: Callable[[], Round]) -> list[Measurement]:
        idle = _requested("current")
        round_ = new_round()
        round_.before_call()
        before = _requested("current")
        torch.cuda.reset_peak_memory_stats()
        round_.run()
        torch.cuda.synchronize()
        peak = _requested("peak")
        del round_
        self._placement.reserve(peak - idle)
        return [Measurement("peak_memory", peak - before, "B")]

    def take_turn(
        self, new_rounds: Callable[[], Iterator[Round]], *, first_calls_only: bool, brief: bool = False
    ) -> Turn:
        repeats = _BRIEF_SAMPLES if brief else _SAMPLES
        if first_calls_only:
            repeats = 0
        for _ in range(_TRACE_RETRIES):
            with contextlib.suppress(DroppedRecordsError):
                return self._timer.measure(new_rounds(), repeats)
        return self._timer.measure(new_rounds(), repeats)

    def repeats_are_cheaper(self, turn: Turn) -> bool:
        repeated = Counter(name for name, _ in turn.launches[-1]) if turn.launches else Counter()
        if turn.first_launches and all(
            Counter(name for name, _ in launches) - repeated for launches in turn.first_launches
        ):
            return True
        first, later = statistics.median(turn.first_calls), statistics.median(map(min, turn.rounds))
        return first > _CHEAPER_RATIO * later + _CHEAPER_SECONDS

    def wall_times(self, rounds: Iterator[Round], *, brief: bool) -> list[float]:
        return host_times(rounds, brief=brief)


def _amd_arch(card: Any) -> str:
    return str(card.gcnArchName).partition(":")[0]  # "gfx942:sramecc+:xnack-"


def _amd_identity(card: Any) -> tuple[str, kfd.AmdGpu | None]:
    """Its name, and the driver's record of it where that can be read."""
    gpu = next(iter(kfd.visible_gpus().values()), None)
    if gpu and gpu.arch == _amd_arch(card):
        return name_of_gpu(gpu, card.name), gpu
    return name_by_shape(_amd_arch(card), card.multi_processor_count, card.total_memory, card.name), None


def _why(error: Exception) -> str:
    if is_amd_host() and not torch.version.hip:
        return f"the GPU is AMD's, and this torch is not built for ROCm. {torch_advice()}"
    if old_driver := too_old_for(torch.version.cuda or ""):
        return old_driver
    return denied_access() or str(error).strip().splitlines()[0]


def _requested(statistic: str) -> int:
    """Bytes asked for: the allocator's rounding depends on what ran before."""
    return _bytes("requested_bytes", statistic)


def _bytes(kind: str, statistic: str) -> int:
    """Not from `memory_stats`, which flattens and sorts all of them on each call."""
    return int(torch.cuda.memory_stats_as_nested_dict().get(kind, {}).get("all", {}).get(statistic, 0))
