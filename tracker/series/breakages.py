"""Finds the stretches of the trunk in which a case was broken, rather than flaky.

A stretch is a run of commits at which the case failed and never passed. It is a breakage if the case's other
failures make so many in a row unlikely. A flake explains only its own kind of failure, so the same test is
made again for each signature alone.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from tracker.series.batch import Integers

WINDOW = 500  # the trunk's newest commits, which are the evidence on how a case fails today
STEADY_ATTEMPTS = 3  # with fewer failures in a row, a breakage is only provisional
UNLIKELY = 0.01

# Gives each signature's failures at every point. It may have to read logs, so it is called only if need be.
Signatures = Callable[[], Iterable[Integers]]


@dataclass(frozen=True)
class Stretch:
    first: int
    end: int  # the next point that passed, or the number of points
    failures: int
    provisional: bool


def find_breakages(
    passes: Integers, failures: Integers, signatures: Signatures = tuple, recent: int = 0
) -> list[Stretch]:
    """The counts are of attempts, at each commit that has either. `recent` is the first point in the window.

    What begins in the window is judged by the window alone, so a reader of only that gets the same answer.
    """
    found = {}
    for stretch in _beyond_chance(passes[recent:], failures[recent:]):
        found[stretch.first] = stretch
    doubtful = np.zeros(len(passes) - recent, bool)
    unexplained = np.ones(len(passes) - recent, bool)
    for first, end, count in zip(*_stretches(passes[recent:], failures[recent:]), strict=True):
        if first in found:
            unexplained[first:end] = False
        elif count > 1 or end == len(doubtful):
            doubtful[first:end] = True
    for counts in signatures() if doubtful.any() else ():
        if counts[recent:][doubtful].any():
            for stretch in _beyond_chance(passes[recent:], counts[recent:] * unexplained):
                found.setdefault(stretch.first, stretch)

    breakages = []
    if recent:
        breakages = [stretch for stretch in _beyond_chance(passes, failures) if stretch.first < recent]
        if not passes[recent - 1]:
            found.pop(0, None)  # it began before the window
    for stretch in found.values():
        breakages.append(replace(stretch, first=stretch.first + recent, end=stretch.end + recent))
    return sorted(breakages, key=lambda stretch: stretch.first)


def _stretches(passes: Integers, failures: Integers) -> tuple[Integers, Integers, Integers]:
    """Each one's first point, its end, and its number of failures."""
    edges = np.flatnonzero(np.diff(passes == 0, prepend=False, append=False))
    firsts, ends = edges[::2], edges[1::2]
    sums = np.append(0, np.cumsum(failures))
    return firsts, ends, sums[ends] - sums[firsts]


def _beyond_chance(passes: Integers, failures: Integers) -> list[Stretch]:
    firsts, ends, counts = _stretches(passes, failures)
    passed = int(passes.sum())
    # The longest stretches are judged first, each by the failures that are not yet explained.
    unexplained = int(failures.sum())
    stretches = []
    for place in np.argsort(-counts, kind="stable").tolist():
        count, first, end = int(counts[place]), int(firsts[place]), int(ends[place])
        is_ongoing = end == len(passes)
        if count == 0 or (count == 1 and not is_ongoing):
            continue
        # Stretches of a similar length may be breakages too, so their failures do not count as flakes.
        is_peer = (counts <= count) & (counts >= max(STEADY_ATTEMPTS, count / 2))
        peers = int(counts[is_peer].sum()) or count
        others = max(unexplained - min(peers, 3 * count), 0)
        chance = _chance_of_streak(count, others, passed)
        is_certain = chance * (passed + 1) < UNLIKELY  # unlikely anywhere, and not only just now
        if is_certain or (is_ongoing and chance < UNLIKELY):
            unexplained -= count
            is_young = is_ongoing and count < STEADY_ATTEMPTS
            stretches.append(Stretch(first, end, count, provisional=is_young or not is_certain))
    return stretches


def _chance_of_streak(length: int, failed: int, passed: int) -> float:
    """The flake's rate is only estimated, so each further failure makes the next one likelier."""
    if not failed:
        return 0.0
    attempts = failed + passed + 1
    numerator = math.lgamma(failed + length) - math.lgamma(failed)
    denominator = math.lgamma(attempts + length) - math.lgamma(attempts)
    return math.exp(numerator - denominator)
