"""The smallest change that matters in each metric, and whether a slowdown in it blocks."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tracker.baselines import Baselines
from tracker.config import Config, MetricConfig
from tracker.model.facts import HOST_CLOCK
from tracker.names.patterns import matches
from tracker.targets import target_named

GPU_THRESHOLD = 0.01
CPU_THRESHOLD = 0.05
SCREEN_THRESHOLD = 0.02  # the finest change in time that the short screen of same-code cases sees
# The bits of precision in each type of output.
_PRECISION = {
    "fp64": 53,
    "complex128": 53,
    "fp32": 24,
    "complex64": 24,
    "fp16": 11,
    "bf16": 8,
    "fp8_e4m3": 4,
    "fp8": 3,
}


@dataclass(frozen=True)
class Rule:
    threshold: float  # 0.01 is 1%
    blocks: bool
    least: float = 0.0  # in the metric's own unit: a smaller difference does not matter either
    reported_from: float | None = None  # a smaller threshold, past which a change is shown and does not block

    def threshold_at(self, level: float) -> float:
        return max(self.threshold, self.least / abs(level)) if level else self.threshold


HOST_TIME = Rule(0.10, blocks=True, least=10e-6)
_UNSTEADY_HOST_THRESHOLD = 0.25  # by other timers, it wanders by 15% between processes
_SIDE_RULES = {
    "wall_time": HOST_TIME,
    "peak_memory": Rule(0.10, blocks=True, least=1e6, reported_from=0.01),
    "error": Rule(2.0, blocks=True),  # three times as large
    "compile_time": Rule(0.5, blocks=False),
    "launches": Rule(0.01, blocks=False),
    "syncs": Rule(0.01, blocks=False),
}
# Whoever writes `blocks = true` for one of these, with no threshold, asks for more than the default.
_STRICT_THRESHOLDS = {"wall_time": 0.05, "peak_memory": 0.01}
_NO_SETTINGS = MetricConfig()
_CHECK = re.compile(r"(?i)accuracy|determinism")  # these say nothing of speed
_AGAINST_BASELINE = re.compile(r"(?i)speed[ _-]?up|compression_ratio")


def case_settings(config: Config, case: str) -> MetricConfig:
    """What `[cases."PATTERN"]` and `baselines` say of a case. For each setting, the last match wins."""
    settings = _NO_SETTINGS
    for pattern, table in config.cases.items():
        if matches(case, [pattern]):
            settings = replace(
                settings, **{key: value for key, value in vars(table).items() if value is not None}
            )
    is_baseline = config.baselines and Baselines(config.baselines).is_baseline(case)
    return replace(settings, blocks=False) if is_baseline else settings


def rule_for(
    config: Config,
    case: str,
    target: str,
    metric: str,
    better: str,
    beside: Iterable[tuple[str, str]] = (),
    timer: str | None = None,
) -> Rule:
    return rule_with(config.metrics, case_settings(config, case), target, metric, better, beside, timer)


def rule_with(
    metrics: Mapping[str, MetricConfig],
    of_case: MetricConfig,
    target: str,
    metric: str,
    better: str,
    beside: Iterable[tuple[str, str]] = (),
    timer: str | None = None,
) -> Rule:
    """`of_case` has the case's settings. `better` is the direction, without which a metric never blocks.

    `beside` has the case's metrics, each with its direction. A ratio to a baseline also falls when the
    baseline gets faster, so it blocks only where the case has no time or rate of its own that does.
    """
    override = metrics.get(metric, _NO_SETTINGS)
    # A case's settings are about its main figures: 3% would be far too strict for `wall_time`.
    is_main = metric not in _SIDE_RULES
    if is_main and of_case.threshold is not None:
        override = replace(override, threshold=of_case.threshold)
    if of_case.blocks is False or (of_case.blocks and is_main):
        override = replace(override, blocks=of_case.blocks)
    rule = _SIDE_RULES.get(metric) or Rule(
        GPU_THRESHOLD if target_named(target).is_gpu else CPU_THRESHOLD, True
    )
    if _AGAINST_BASELINE.search(metric):
        others = (m for m in beside if m[0] not in _SIDE_RULES and not _AGAINST_BASELINE.search(m[0]))
        others = (m for m in others if not _CHECK.search(m[0]))
        rule = replace(rule, blocks=not any(rule_with(metrics, of_case, target, *m).blocks for m in others))
    if metric == "compile_time" and timer == "":  # imported, and so free of our caches' swings
        rule = replace(rule, threshold=CPU_THRESHOLD)
    if metric == "wall_time" and timer != HOST_CLOCK:
        rule = replace(rule, threshold=_UNSTEADY_HOST_THRESHOLD)
    blocks = (rule.blocks if override.blocks is None else override.blocks) and bool(better)
    threshold = override.threshold
    if threshold is None and override.blocks:
        threshold = _STRICT_THRESHOLDS.get(metric)
    return replace(rule, blocks=blocks) if threshold is None else Rule(threshold, blocks)


def precision_of(output_type: str) -> int:
    """In bits, for a name such as `bf16` or `int32`."""
    if known := next((bits for name, bits in _PRECISION.items() if output_type.startswith(name)), None):
        return known
    width = re.search(r"\d+", output_type)
    return int(width[0]) if width else 1


def rounding_error(output_types: str) -> float:
    """The relative error of rounding an exact answer to these outputs. A smaller `error` is luck."""
    inexact = [name for name in output_types.split(",") if name.startswith(tuple(_PRECISION))]
    return 2.0 ** -(1 + min(map(precision_of, inexact), default=_PRECISION["fp64"]))


def least_comparable(metric: str, timer: str) -> float:
    """The smallest value that can be compared. Only compile times that we measured ourselves have one.

    They need cold caches. Even then the first case to run pays for work that all cases share: on an H100 one
    case took 5 ms or 500 ms. So only a compilation of a second or more counts.
    """
    if metric != "compile_time" or not timer:
        return -math.inf
    return 1.0 if timer == "cold" else math.inf
