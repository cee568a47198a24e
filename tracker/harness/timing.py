"""What all timers share: rounds of samples, and the figure that a process draws from them."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

Call = Callable[[], Any]
FreshCall = Callable[[], Call]  # builds new inputs, and returns the call on them

_TRIMMED_SHARE = 0.2


@dataclass
class Turn:
    """What a process measured while it had the device to itself."""

    rounds: list[list[float]] = field(default_factory=list)  # each round's samples, on one set of inputs
    launches: list[list[tuple[str, float]]] = field(default_factory=list)  # each sample's kernels and times


def figure_of(rounds: Sequence[Sequence[float]]) -> float:
    """The geometric mean of the rounds' medians, less the highest and lowest fifth.

    Where the inputs lie in memory moves a whole round, so rounds are averaged. A few are far
    slower, such as the first on newly mapped memory, so the ends are trimmed.
    """
    medians = sorted(statistics.median(samples) for samples in rounds)
    cut = round(len(medians) * _TRIMMED_SHARE)
    kept = medians[cut : len(medians) - cut]
    return statistics.geometric_mean(kept) if kept[0] > 0 else statistics.fmean(kept)


def busy_time(intervals: Iterable[tuple[int, int]]) -> int:
    """The length of the union: kernels that overlap on two streams count once, and gaps do not count."""
    total, reached = 0, 0
    for start, end in sorted(intervals):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
