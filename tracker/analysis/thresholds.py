"""The smallest change that matters in each metric, and whether a slowdown in it blocks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from tracker.config import MetricConfig
from tracker.targets import target_named

GPU_THRESHOLD = 0.01
CPU_THRESHOLD = 0.05
# The harness's other metrics are reported and never block. Those that the host's CPU decides are noisier.
_REPORTED = {"wall_time": CPU_THRESHOLD, "compile_time": 0.5, "peak_memory": 0.01, "launches": 0.01}


@dataclass(frozen=True)
class Rule:
    threshold: float  # 0.01 is 1%
    blocks: bool


def rule_for(metric: str, target: str, better: str, overrides: Mapping[str, MetricConfig]) -> Rule:
    """`better` is the measurement's direction; a metric without one never blocks."""
    override = overrides.get(metric, MetricConfig())
    threshold = _REPORTED.get(metric, GPU_THRESHOLD if target_named(target).is_gpu else CPU_THRESHOLD)
    blocks = metric not in _REPORTED if override.blocks is None else override.blocks
    return Rule(threshold if override.threshold is None else override.threshold, blocks and bool(better))


def least_comparable(metric: str, timer: str) -> float:
    """Figures below this say nothing. An imported compile time names no timer, and always counts.

    Ours need cold caches. Even then cases share compiled code and start-up work, and whichever comes first
    pays for it: on an H100 one case took 5 ms or 500 ms. So only a long compilation is its own.
    """
    if metric != "compile_time" or not timer:
        return -math.inf
    return 1.0 if timer == "cold" else math.inf
