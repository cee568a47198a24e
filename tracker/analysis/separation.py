"""Finds plain steps that have too few points on one side for segmentation: near either end of a series."""

import numpy as np

from tracker.analysis.series_batch import Flags, Floats, Integers, SeriesBatch, gathered

_POINTS = 48  # looked at, from each end
_NEAR_END = 10  # points; segmentation needs no help further in
_LEAST_HEIGHT = 4.0  # standard deviations
_LEAST_SCORE = 3.4  # as a normal deviate: one chance in 1,500 for each place
_LEAST_NOISE = 1 / 8  # thresholds, since rounded values may not vary at all


def find_separations(batch: SeriesBatch, cuts: Integers) -> Integers:
    """Splits each series' first and last stretch where no value before overlaps any after.

    The noise is what the two sides leave, so a step cannot hide itself by inflating it, and an outlier
    on either side speaks against the step.
    """
    edges = np.union1d(batch.offsets, cuts)
    firsts, ends = batch.offsets[:-1], batch.offsets[1:]
    first_ends = edges[np.searchsorted(edges, firsts) + 1]
    last_starts = np.maximum(edges[np.searchsorted(edges, ends) - 1], ends - _POINTS)
    starts = np.concatenate([firsts, last_starts])
    rows = gathered(batch.scaled, starts, np.concatenate([first_ends, ends]), _POINTS)
    scores = _scores(rows, np.tile(batch.thresholds, 2) * _LEAST_NOISE)
    places = starts[:, None] + np.arange(1, _POINTS)
    scores[np.abs(places - np.concatenate([firsts, ends])[:, None]) > _NEAR_END] = 0
    return np.unique((starts + 1 + scores.argmax(axis=1))[scores.max(axis=1) > _LEAST_SCORE])


def _scores(rows: Floats, least_noise: Floats) -> Floats:
    """For the split after each point but the last: Student's t as a normal deviate, or 0 if it is no step."""
    count = np.count_nonzero(~np.isnan(rows), axis=1)[:, None]
    before = np.arange(1, _POINTS)
    after, freedom = np.maximum(count - before, 1), np.maximum(count - 2, 1)
    values = np.nan_to_num(rows - rows[:, :1]).astype(float)
    sums = np.cumsum(values, axis=1)
    old, new = sums[:, :-1] / before, (sums[:, -1:] - sums[:, :-1]) / after
    squares = (values**2).sum(axis=1, keepdims=True) - before * old**2 - after * new**2
    heights = (new - old) ** 2 / np.maximum(squares / freedom, least_noise[:, None] ** 2 + 1e-12)
    # Wallace's approximation (1959) spares every reader the import of SciPy.
    scores = np.sqrt((freedom - 0.5) * np.log1p(heights * before * after / count / freedom))
    apart = _all_lower(rows) | _all_lower(-rows)
    return np.where(apart & (before > 1) & (after > 1) & (heights > _LEAST_HEIGHT**2), scores, 0)


def _all_lower(rows: Floats) -> Flags:
    lower: Flags = (
        np.fmax.accumulate(rows, axis=1)[:, :-1] < np.fmin.accumulate(rows[:, :0:-1], axis=1)[:, ::-1]
    )
    return lower
