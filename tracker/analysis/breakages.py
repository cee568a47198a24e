"""Finds the stretches of the trunk in which a case was broken, as against flaky."""

from dataclasses import dataclass

import numpy as np

from tracker.analysis.series_batch import Integers

_CHANCE = 0.01  # that the case's own flakiness fails so many attempts in a row, anywhere in its history
_PROVISIONAL_POINTS = 5


@dataclass(frozen=True)
class Stretch:
    first: int
    end: int  # the next point that passed, or the number of points
    failures: int
    provisional: bool


def find_breakages(passes: Integers, failures: Integers) -> list[Stretch]:
    """The counts are of attempts, at each commit that has either."""
    edges = np.flatnonzero(np.diff(passes == 0, prepend=False, append=False))
    firsts, ends = edges[::2], edges[1::2]
    sums = np.append(0, np.cumsum(failures))
    counts = sums[ends] - sums[firsts]
    passed = int(passes.sum())
    # The longest stretches are judged first, each by the failures that are not yet explained.
    unexplained = int(sums[-1])
    stretches = []
    for place in np.argsort(-counts, kind="stable").tolist():
        count, first, end = int(counts[place]), int(firsts[place]), int(ends[place])
        # Stretches about as long as this are breakages if it is one, and so are no evidence against it.
        peers = int(counts[(counts <= count) & (counts >= max(3, count / 2))].sum()) or count
        others = max(unexplained - min(peers, 3 * count), 0)
        rate = others / (others + passed + 1)
        ongoing = end == len(passes)
        if rate**count * (1 if ongoing else passed + 1) >= _CHANCE or (count == 1 and not ongoing):
            continue
        unexplained -= count
        stretches.append(
            Stretch(first, end, count, count < 3 and ongoing and end - first <= _PROVISIONAL_POINTS)
        )
    return sorted(stretches, key=lambda stretch: stretch.first)
