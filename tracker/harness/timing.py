"""What all timers share: rounds of samples, and the figure that a process draws from them."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

Call = Callable[[], Any]
FreshCall = Callable[[], Call]  # builds new inputs, and returns the call on them

_TRIMMED_SHARE = 0.1


@dataclass
class Turn:
    """What a process measured while it had the device to itself."""

    rounds: list[list[float]] = field(default_factory=list)  # each round's samples, on one set of inputs
    launches: list[list[tuple[str, float]]] = field(default_factory=list)  # each sample's kernels and times


def figure_of(samples: Sequence[float]) -> float:
    """The geometric mean, less the highest and lowest tenth.

    A median would jump between the steps of the device's clock, and a plain mean would follow the
    few rounds that something disturbed.
    """
    cut = min(math.ceil(len(samples) * _TRIMMED_SHARE), (len(samples) - 1) // 2)
    kept = sorted(samples)[cut : len(samples) - cut]
    return statistics.geometric_mean(kept) if kept[0] > 0 else statistics.fmean(kept)


def relative_error(rounds: Sequence[Sequence[float]]) -> float:
    """The standard error of a process's figure, as a share of it, going by how its rounds differ."""
    means = [statistics.fmean(samples) for samples in rounds]
    return statistics.stdev(means) / math.sqrt(len(means)) / (statistics.fmean(means) or 1)


def busy_time(intervals: Iterable[tuple[int, int]]) -> int:
    """The length of the union: kernels that overlap on two streams count once, and gaps do not count."""
    total, reached = 0, 0
    for start, end in sorted(intervals):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
