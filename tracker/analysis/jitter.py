"""How far a case's figure moves from one process to the next."""

import itertools
import math
import statistics
from collections.abc import Sequence

_MIN_FIGURES = 8
_MEDIAN_DIFFERENCE = 0.9539  # of two draws from a normal distribution, in standard deviations


def jitter(figures: Sequence[float]) -> float | None:
    """A relative standard deviation, from neighbours' differences so that a real step adds nothing."""
    logs = [math.log(figure) for figure in figures if 0 < figure < math.inf]
    if len(logs) < _MIN_FIGURES:
        return None
    return statistics.median(abs(b - a) for a, b in itertools.pairwise(logs)) / _MEDIAN_DIFFERENCE
