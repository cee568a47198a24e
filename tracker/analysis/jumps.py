"""Finds steps so large that a few points prove them: quick reverts, and a step in the newest commit."""

import numpy as np

from tracker.analysis.series_batch import Flags, Floats, Integers, SeriesBatch, gathered, row_medians

_SIDE = 8  # points that stand for the level on each side
_REACH = 96  # how far to look for outliers of the same size
_PEERS = 12  # and at how many, on each side
_CHANCE = 0.01  # that the series' own outliers would line up so, somewhere within reach
_MOST_ALIKE = 6  # more jumps of one size than this, within reach, are a series' way of being noisy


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
    old = row_medians(before)
    sizes = np.abs(row_medians(after) - old)
    scatter = np.maximum(*(np.nanmax(side, axis=1) - np.nanmin(side, axis=1) for side in (before, after)))
    clean = (sizes > height * noise[cuts]) & (scatter < np.maximum(sizes / 4, 5 * noise[cuts]))
    shortest = np.minimum(ends[pairs] - starts[pairs], ends[pairs + 1] - cuts)

    following = np.searchsorted(starts, outliers)
    nearest = np.where(following > 0, following - 1, 0)
    own = series[nearest] == batch.series_of(outliers)
    beside = np.where(own, ends[nearest] - 1, starts.take(following, mode="clip"))
    strays = _alike(batch, cuts[clean], sizes[clean], outliers, np.abs(values[outliers] - values[beside]))
    alike = _alike(batch, cuts[clean], sizes[clean], cuts, sizes)
    cuts, shortest = cuts[clean], shortest[clean]
    seen = np.minimum(np.diff(batch.offsets)[batch.series_of(cuts)], 2 * _REACH)
    believed: Flags = (seen * (strays / seen) ** np.minimum(shortest, _SIDE) < _CHANCE) & (
        alike <= _MOST_ALIKE
    )
    vouched = np.isin(cuts, batch.vouched) | np.isin(cuts - 1, batch.vouched)
    return np.compress(believed | vouched, cuts)


def _alike(batch: SeriesBatch, cuts: Integers, sizes: Floats, places: Integers, heights: Floats) -> Integers:
    """For each cut, how many of `places` lie within reach and have about its size."""
    if not len(places):
        return np.zeros(len(cuts), int)
    series = batch.series_of(cuts)
    first = np.searchsorted(places, np.maximum(cuts - _REACH, batch.offsets[series]))
    last = np.searchsorted(places, np.minimum(cuts + _REACH, batch.offsets[series + 1]))
    first = np.maximum(first, np.searchsorted(places, cuts) - _PEERS)
    ratios = gathered(heights, first, last, 2 * _PEERS) / sizes[:, None]
    counts: Integers = np.count_nonzero(ratios > 1 / 2, axis=1)
    return counts
