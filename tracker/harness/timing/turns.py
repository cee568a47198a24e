"""What all timers share: a turn's samples, and the value that a process draws from them."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

_TRIMMED_SHARE = 0.1

Launches = list[tuple[str, float]]  # one call's kernels, with their times


@dataclass
class Turn:
    """What a process measured while it had the device to itself."""

    rounds: list[list[float]] = field(default_factory=list)  # each round's samples, on one set of inputs
    launches: list[Launches] = field(default_factory=list)  # for each sample
    syncs: list[int] = field(default_factory=list)  # for each sample
    first_calls: list[float] = field(default_factory=list)  # each round's, which is no sample
    first_launches: list[Launches] = field(default_factory=list)


def value_of(samples: Sequence[float]) -> float:
    """The geometric mean, less the highest and lowest tenth.

    A median would jump between the steps of the device's clock, and a plain mean would follow the
    few rounds that something disturbed.
    """
    cut = min(math.ceil(len(samples) * _TRIMMED_SHARE), (len(samples) - 1) // 2)
    kept = sorted(samples)[cut : len(samples) - cut]
    return statistics.geometric_mean(kept) if kept[0] > 0 else statistics.fmean(kept)


def relative_error(rounds: Sequence[Sequence[float]]) -> float:
    """The standard error of a process's value, as a share of it, going by how its rounds differ."""
    means = [statistics.fmean(samples) for samples in rounds]
    return statistics.stdev(means) / math.sqrt(len(means)) / (statistics.fmean(means) or 1)


def busy_time(intervals: Iterable[tuple[int, int]]) -> int:
    """The length of the union: kernels that overlap on two streams count once, and gaps do not count."""
    total, reached = 0, 0
    for start, end in sorted(intervals):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
