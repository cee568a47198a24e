"""Recognises steps that no commit caused: a new series that settles, and a machine's slow wander."""

import numpy as np

from tracker.series.batch import Flags, Floats, Integers, SeriesBatch, gathered

_SETTLING_POINTS = 15
_STEADY_POINTS, _STEADY_NOISE = 4, 2.5
_FAINT_THRESHOLDS, _FAINT_NOISE = 2.5, 1.5
_FLAT_POINTS, _SIDE = 32, 96  # on each side of a faint step: at least, and at most
_FLAT_VARIANCE, _FLAT_NOISE = 1.15, 1.2


def is_settling(batch: SeriesBatch, noise: Floats, lefts: Integers, cuts: Integers, sizes: Floats) -> Flags:
    """An improvement on a series' first points, where those were too few or too scattered to be a level."""
    series = batch.series_of(cuts)
    opening = np.minimum(np.diff(batch.offsets)[series] // 10, _SETTLING_POINTS)
    early = (lefts == batch.offsets[series]) & (cuts - lefts <= opening) & (sizes * batch.worse[series] < 0)
    scatter = np.nanstd(gathered(batch.scaled, lefts, cuts, _SETTLING_POINTS), axis=1)
    settling: Flags = early & ((cuts - lefts < _STEADY_POINTS) | (scatter > _STEADY_NOISE * noise[cuts]))
    return settling


def is_wander(
    batch: SeriesBatch, noise: Floats, lefts: Integers, cuts: Integers, rights: Integers, sizes: Floats
) -> Flags:
    """A step near both the threshold and the noise, unless it lies between two long, flat stretches."""
    thresholds = batch.thresholds[batch.series_of(cuts)]
    faint: Flags = np.abs(sizes) < np.minimum(_FAINT_THRESHOLDS * thresholds, _FAINT_NOISE * noise[cuts])
    long = np.flatnonzero(faint & (np.minimum(cuts - lefts, rights - cuts) >= _FLAT_POINTS))
    lefts, cuts, rights = lefts[long], cuts[long], rights[long]
    before = gathered(batch.scaled, np.maximum(lefts, cuts - _SIDE), cuts, _SIDE)
    after = gathered(batch.scaled, cuts, rights, _SIDE)
    residuals = np.hstack([side - np.nanmean(side, axis=1, keepdims=True) for side in (before, after)])
    variance = np.nanmean(residuals**2, axis=1)
    # Without wander, points stray from their level no further than their neighbours' differences predict.
    predicted = np.nanmean(np.diff(residuals) ** 2, axis=1) / 2
    faint[long] = variance >= np.minimum(_FLAT_VARIANCE * predicted, (_FLAT_NOISE * noise[cuts]) ** 2)
    return faint
