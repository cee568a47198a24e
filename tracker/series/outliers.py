"""Tells an outlier from a new level, where there are too few commits for `detect/`."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from tracker.series.noise import FEWEST_POINTS

_OUTLYING = 8 * 1.4826  # median absolute deviations: eight robust standard deviations
_NEAR = 4  # commits: those before a value that show the usual level, or within which a jump is undone


def outlier_limit(distances: Iterable[float]) -> float:
    """Takes values' distances from their level, or from each other. One that is further is no noise."""
    return _OUTLYING * statistics.median(distances)


def moves_without_steps(levels: Sequence[float]) -> list[float]:
    """The differences between neighbours, less lasting steps, and a single change with its revert.

    Jumps that keep being undone are outliers, and so part of the noise.
    """
    moves = [later - earlier for earlier, later in pairwise(levels)]
    limit = outlier_limit(map(abs, moves))
    if not limit and sum(map(bool, moves)) > 2:  # with a coarse timer, most moves are zero
        limit = _OUTLYING * statistics.fmean(map(abs, moves))
    jumps = {at: move for at, move in enumerate(moves) if abs(move) > limit}
    kept = [move for at, move in enumerate(moves) if at not in jumps]
    undone = []
    for at, move in jumps.items():
        near = [jumps[other] for other in range(at - _NEAR, at + _NEAR + 1) if other in jumps]
        if any(abs(move + other) < abs(move) / 2 for other in near):
            undone.append(move)
    if len(undone) > 2:
        return kept + undone
    return kept


def stand_in_for_outlier(
    base: Sequence[float],
    head: Sequence[float],
    series: Mapping[str, Sequence[float]],
    base_commit: str,
    better: str,
    threshold: float,
) -> Sequence[float] | None:
    """The values of the commit before a lucky base, against which any head would look slower.

    `series` holds each commit's values, in the trunk's order.

    The base must be far better than the commits around it, the head must be nearer to them, and another lone
    commit must have been better in the same way. With no precedent, the head may have undone a real gain.
    """
    commits = list(series)
    at = commits.index(base_commit) if base_commit in series else len(commits)
    if at < FEWEST_POINTS or not better or min(*base, *head, *map(min, series.values())) <= 0:
        return None

    def goodness(values: Sequence[float]) -> float:
        return math.log(statistics.median(values)) * (1 if better == "higher" else -1)

    levels = [goodness(values) for values in series.values()]
    neighbours = levels[:at][-_NEAR - 1 :]
    usual = statistics.median(neighbours)
    gain = goodness(base) - usual
    limit = outlier_limit(abs(level - usual) for level in neighbours)
    halfway = usual + gain / 2
    is_lone = max(levels[at - 1], goodness(head), *levels[at + 1 : at + 2]) < halfway
    if gain <= max(math.log1p(threshold), limit) or not is_lone:
        return None
    others = [*levels[:at], *levels[at + 1 :]]
    peaks = (
        level - max(left, right) for left, level, right in zip(others, others[1:], others[2:], strict=False)
    )
    if not any(peak > gain / 2 for peak in peaks):
        return None
    return series[commits[at - 1]]
