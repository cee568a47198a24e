"""Finds the steps that have too few points on one side for segmentation.

A jump is so large that a few points prove it, as in a quick revert or a step at the newest commit. A
separation is a smaller but clean step near either end of a series.
"""

import numpy as np

from tracker.series.batch import Flags, Floats, Integers, SeriesBatch, gathered, row_medians

_SIDE = 8  # points that stand for the level on each side
_MOST_BETWEEN = 3  # outliers between two levels; more are a ramp
_REACH = 96  # how far to look for outliers of the same size
_PEERS = 12  # and at how many, on each side
_CHANCE = 0.001  # the accepted probability that the series' own outliers produce such a jump
_MOST_ALIKE = 12  # more jumps of one size than this, within reach, are noise

_END_POINTS = 48  # looked at, from each end
_NEAR_END = 10  # points; segmentation needs no help further in
_LEAST_HEIGHT = 4.0  # standard deviations
_LEAST_SCORE = 3.4  # as a normal deviate: one chance in 1,500 for each place
_LEAST_NOISE = 1 / 8  # thresholds, since rounded values may not vary at all


def find_jumps(batch: SeriesBatch, noise: Floats, height: float) -> Integers:
    """The first points of new levels that are `height` units of noise from the last."""
    values = batch.scaled
    # Half the height ends a piece, so that an outlier is set apart from both its neighbours.
    is_edge = np.ones(len(values) + 1, bool)
    is_edge[1:-1] = np.abs(np.diff(values)) > noise[1:] * np.float32(height / 2)
    is_edge[batch.offsets] = True
    edges = np.flatnonzero(is_edge)
    starts, ends = edges[:-1], edges[1:]
    series = batch.series_of(starts)
    newest = ends == batch.offsets[series + 1]
    lone = (ends - starts == 1) & ~newest & ~np.isin(starts, batch.trusted)
    # A series' first point can be an outlier only once at least three more follow it.
    lone &= ~((starts == batch.offsets[series]) & (np.diff(batch.offsets)[series] <= 3))
    outliers = starts[lone]
    starts, ends, series = starts[~lone], ends[~lone], series[~lone]

    pairs = np.flatnonzero(series[1:] == series[:-1])
    cuts = starts[pairs + 1]
    before = gathered(values, np.maximum(starts[pairs], ends[pairs] - _SIDE), ends[pairs], _SIDE)
    after = gathered(values, cuts, ends[pairs + 1], _SIDE)
    new = row_medians(after)
    sizes = np.abs(new - row_medians(before))
    scatter = np.maximum(*(np.nanmax(side, axis=1) - np.nanmin(side, axis=1) for side in (before, after)))
    slack = np.maximum(sizes / 4, 5 * noise[cuts])
    clean = (sizes > height * noise[cuts]) & (scatter < slack) & (cuts - ends[pairs] <= _MOST_BETWEEN)
    # Noise may have set the new level's first points apart too.
    moved = cuts.copy()
    for _ in range(_MOST_BETWEEN):
        moved -= (moved > ends[pairs]) & (np.abs(values[moved - 1] - new) < np.minimum(slack, sizes / 2))
    moved = np.where(clean, moved, cuts)
    outliers = np.setdiff1d(outliers, np.concatenate([moved[moved < cuts], cuts[moved < cuts] - 1]))
    shortest = np.minimum(ends[pairs] - starts[pairs], ends[pairs + 1] - moved)[clean]
    jumps, heights = moved[clean], sizes[clean]

    following = np.searchsorted(starts, outliers)
    preceding = np.maximum(following - 1, 0)
    same_series = (following > 0) & (series[preceding] == batch.series_of(outliers))
    beside = np.where(same_series, ends[preceding] - 1, starts.take(following, mode="clip"))
    strays = _ratios(batch, jumps, heights, outliers, np.abs(values[outliers] - values[beside]))
    # A level of three or more points could only be made of outliers of this size, so only those count.
    is_stray = np.where(shortest[:, None] < 3, strays > 1 / 2, (strays > 1 / 2) & (strays < 2))
    seen = np.minimum(np.diff(batch.offsets)[batch.series_of(jumps)], 2 * _REACH)
    believed = seen * (is_stray.sum(axis=1) / seen) ** np.minimum(shortest, _SIDE) < _CHANCE
    believed &= (_ratios(batch, jumps, heights, cuts, sizes) > 1 / 2).sum(axis=1) <= _MOST_ALIKE
    trusted = np.isin(jumps, batch.trusted) | np.isin(jumps - 1, batch.trusted)
    return np.compress(believed | trusted, jumps)


def _ratios(batch: SeriesBatch, cuts: Integers, sizes: Floats, places: Integers, heights: Floats) -> Floats:
    """A row for each cut: the heights at the places within reach, over its own size."""
    if not len(places):
        return np.zeros((len(cuts), 0))
    series = batch.series_of(cuts)
    first = np.searchsorted(places, np.maximum(cuts - _REACH, batch.offsets[series]))
    last = np.searchsorted(places, np.minimum(cuts + _REACH, batch.offsets[series + 1]))
    first = np.maximum(first, np.searchsorted(places, cuts) - _PEERS)
    return gathered(heights, first, last, 2 * _PEERS) / sizes[:, None]


def find_opening_jumps(batch: SeriesBatch, noise: Floats, cuts: Integers, height: float) -> Integers:
    """The jumps from a trusted first point to a level that only segmentation found, since it is noisier."""
    seconds = np.intersect1d(batch.offsets, batch.trusted) + 1
    edges = np.union1d(batch.offsets, cuts)
    seconds = np.setdiff1d(seconds, edges)
    level = gathered(batch.scaled, seconds, edges[np.searchsorted(edges, seconds)], _SIDE)
    sizes = np.abs(row_medians(level) - batch.scaled[seconds - 1])
    scatter = np.nanmax(level, axis=1) - np.nanmin(level, axis=1)
    return np.compress((sizes > height * noise[seconds]) & (scatter < sizes / 4), seconds)


def find_separations(batch: SeriesBatch, cuts: Integers) -> Integers:
    """Splits each series' first and last segment where the values before and after do not overlap.

    The noise is estimated within the two sides, so the step itself does not inflate it.
    """
    edges = np.union1d(batch.offsets, cuts)
    firsts, ends = batch.offsets[:-1], batch.offsets[1:]
    first_ends = edges[np.searchsorted(edges, firsts) + 1]
    last_starts = np.maximum(edges[np.searchsorted(edges, ends) - 1], ends - _END_POINTS)
    starts = np.concatenate([firsts, last_starts])
    rows = gathered(batch.scaled, starts, np.concatenate([first_ends, ends]), _END_POINTS)
    scores = _scores(rows, np.tile(batch.thresholds, 2) * _LEAST_NOISE)
    places = starts[:, None] + np.arange(1, _END_POINTS)
    scores[np.abs(places - np.concatenate([firsts, ends])[:, None]) > _NEAR_END] = 0
    return np.unique((starts + 1 + scores.argmax(axis=1))[scores.max(axis=1) > _LEAST_SCORE])


def _scores(rows: Floats, least_noise: Floats) -> Floats:
    """For the split after each point but the last: Student's t as a normal deviate, or 0 if it is no step."""
    count = np.count_nonzero(~np.isnan(rows), axis=1)[:, None]
    before = np.arange(1, _END_POINTS)
    after, dof = np.maximum(count - before, 1), np.maximum(count - 2, 1)
    values = np.nan_to_num(rows - rows[:, :1]).astype(float)
    sums = np.cumsum(values, axis=1)
    old, new = sums[:, :-1] / before, (sums[:, -1:] - sums[:, :-1]) / after
    squares = (values**2).sum(axis=1, keepdims=True) - before * old**2 - after * new**2
    heights = (new - old) ** 2 / np.maximum(squares / dof, least_noise[:, None] ** 2 + 1e-12)
    # Wallace's approximation (1959) avoids importing SciPy, which is slow.
    scores = np.sqrt((dof - 0.5) * np.log1p(heights * before * after / count / dof))
    apart = _all_lower(rows) | _all_lower(-rows)
    return np.where(apart & (before > 1) & (after > 1) & (heights > _LEAST_HEIGHT**2), scores, 0)


def _all_lower(rows: Floats) -> Flags:
    lower: Flags = (
        np.fmax.accumulate(rows, axis=1)[:, :-1] < np.fmin.accumulate(rows[:, :0:-1], axis=1)[:, ::-1]
    )
    return lower
