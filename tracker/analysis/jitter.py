"""How far a case's figure moves from one process to the next."""

import numpy as np

from tracker.analysis.series_batch import Floats, Integers

_MIN_FIGURES = 8
_MEDIAN_DIFFERENCE = 0.9539  # of two draws from a normal distribution, in standard deviations


def jitters(series: Integers, figures: Floats) -> dict[int, float]:
    """Relative standard deviations, from neighbours' differences so that a real step adds nothing.

    `series` says whose each figure is. Each series' figures stand together, oldest first.
    """
    usable = (figures > 0) & np.isfinite(figures)
    series, logs = series[usable], np.log(figures[usable])
    within = series[1:] == series[:-1]
    series, differences = series[1:][within], np.abs(np.diff(logs))[within]
    differences = differences[np.lexsort((differences, series))]
    numbers, firsts, counts = np.unique(np.sort(series), return_index=True, return_counts=True)
    medians = (differences[firsts + (counts - 1) // 2] + differences[firsts + counts // 2]) / 2
    enough = counts + 1 >= _MIN_FIGURES
    return dict(zip(numbers[enough].tolist(), (medians[enough] / _MEDIAN_DIFFERENCE).tolist(), strict=True))
