"""Finds steps so large that a few points prove them: quick reverts, and a step in the newest commit."""

import numpy as np

from tracker.analysis.series_batch import Floats, Integers, SeriesBatch, gathered, row_medians

_SIDE = 8  # points that stand for the level on each side
_MOST_BETWEEN = 3  # outliers between two levels; more are a ramp
_REACH = 96  # how far to look for outliers of the same size
_PEERS = 12  # and at how many, on each side
_CHANCE = 0.001  # that the series' own outliers would line up so, somewhere within reach
_MOST_ALIKE = 12  # more jumps of one size than this, within reach, are a series' way of being noisy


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
    lone = (ends - starts == 1) & ~newest & ~np.isin(starts, batch.vouched)
    # The first point is an outlier only when enough follow to say so; until then it is all that we know.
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
    own = (following > 0) & (series[preceding] == batch.series_of(outliers))
    beside = np.where(own, ends[preceding] - 1, starts.take(following, mode="clip"))
    strays = _ratios(batch, jumps, heights, outliers, np.abs(values[outliers] - values[beside]))
    # Three outliers of other sizes would not agree with each other, so only those of this size count then.
    is_stray = np.where(shortest[:, None] < 3, strays > 1 / 2, (strays > 1 / 2) & (strays < 2))
    seen = np.minimum(np.diff(batch.offsets)[batch.series_of(jumps)], 2 * _REACH)
    believed = seen * (is_stray.sum(axis=1) / seen) ** np.minimum(shortest, _SIDE) < _CHANCE
    believed &= (_ratios(batch, jumps, heights, cuts, sizes) > 1 / 2).sum(axis=1) <= _MOST_ALIKE
    vouched = np.isin(jumps, batch.vouched) | np.isin(jumps - 1, batch.vouched)
    return np.compress(believed | vouched, jumps)


def _ratios(batch: SeriesBatch, cuts: Integers, sizes: Floats, places: Integers, heights: Floats) -> Floats:
    """A row for each cut: the heights at the places within reach, over its own size."""
    if not len(places):
        return np.zeros((len(cuts), 0))
    series = batch.series_of(cuts)
    first = np.searchsorted(places, np.maximum(cuts - _REACH, batch.offsets[series]))
    last = np.searchsorted(places, np.minimum(cuts + _REACH, batch.offsets[series + 1]))
    first = np.maximum(first, np.searchsorted(places, cuts) - _PEERS)
    return gathered(heights, first, last, 2 * _PEERS) / sizes[:, None]
