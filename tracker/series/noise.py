"""How noisy a series is: a robust standard deviation, from the differences between its points.

A step changes only one difference, so it adds next to nothing.
"""

from statistics import NormalDist

import numpy as np

from tracker.series.batch import Floats, Integers

FEWEST_POINTS = 3  # with fewer, nothing tells noise from a change
YOUNG = 48  # points; a shorter series cannot tell slow wander from steps
_QUANTILE = 0.7
_QUANTILE_OF_NORMAL = NormalDist().inv_cdf(0.5 + _QUANTILE / 2) * 2**0.5


def noise_of_rows(rows: Floats, lengths: Integers) -> Floats:
    """Each row is a series, padded with NaN. Longer lags add slow wander, up to a limit."""
    each = np.arange(len(rows))

    def spread(differences: Floats, counts: Integers) -> Floats:
        found: Floats = differences[each, (_QUANTILE * np.maximum(counts - 1, 0)).astype(int)]
        return found / _QUANTILE_OF_NORMAL

    one, two, six = (np.sort(np.abs(rows[:, lag:] - rows[:, :-lag]), axis=1) for lag in (1, 2, 6))
    adjacent = spread(one, lengths - 1)
    wander = np.fmin((spread(two, lengths - 2) + spread(six, lengths - 6)) / 2, 2 * adjacent)
    # In a short series a few steps affect many of the differences, so leave out the largest.
    calm = spread(one, np.count_nonzero(one <= 5 * adjacent[:, None], axis=1))
    age = np.clip(lengths / YOUNG - 1, 0, 1)
    return np.where(lengths >= FEWEST_POINTS, calm + age * (wander - calm), 0)
