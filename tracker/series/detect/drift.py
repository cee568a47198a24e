"""Finds gradual drifts. Segmentation cuts one into small steps, which would blame the wrong commits."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tracker.series.batch import Flags, Floats, Integers, SeriesBatch, row_medians
from tracker.series.detect.segmentation import WINDOW

_BINS = 48
_CONTEXT = 48  # points on each side of a staircase, at least
_SHORTEST = 10  # points; a quicker ramp is a step
_WANDER = 3.0  # a misfit this many times that of noise alone means that the series wanders
_SAMPLES = 31  # points that stand for a segment's level
_CLIP = 3.0  # units of noise, beyond which a point is an outlier
# By how much a ramp must fit better than steps, in squared units of noise; how much less for each further
# step; and by how much it must fit better than a level line where there is no step.
_ADVANTAGE, _PER_STEP, _OVER_LEVEL = 16.0, 8.0, 60.0


@dataclass(frozen=True)
class Ramps:
    starts: Integers  # the last point at the old level
    ends: Integers  # the first at the new one
    before: Floats  # the fitted levels, on the batch's scale
    after: Floats
    explained: Flags  # for each cut, whether it is part of a ramp


def find_ramps(batch: SeriesBatch, noise: Floats, cuts: Integers, sizes: Floats, sharp: Flags) -> Ramps:
    """Fits flat, slope, flat to each run of cuts in one direction, and to each long stretch without one."""
    lefts, rights = batch.neighbours(cuts)
    joined = np.zeros(len(cuts) + 1, bool)
    joined[1:-1] = (rights[:-1] == cuts[1:]) & (sizes[:-1] * sizes[1:] > 0) & ~sharp[:-1] & ~sharp[1:]
    firsts, lasts = np.flatnonzero(~joined[:-1] & ~sharp), np.flatnonzero(~joined[1:] & ~sharp)
    context = np.maximum(cuts[lasts] - cuts[firsts], _CONTEXT)
    edges = np.union1d(batch.offsets, cuts)
    long = np.flatnonzero(np.diff(edges) > WINDOW)
    starts = np.concatenate([np.maximum(lefts[firsts], cuts[firsts] - context), edges[long]])
    ends = np.concatenate([np.minimum(rights[lasts], cuts[lasts] + context), edges[long + 1]])
    needed = np.concatenate([_ADVANTAGE - _PER_STEP * (lasts - firsts), np.full(len(long), _OVER_LEVEL)])

    soft_sizes = np.zeros(len(edges))
    soft_sizes[np.searchsorted(edges, cuts[~sharp])] = np.abs(sizes[~sharp])
    observed, stairs = _binned(batch, noise, edges, soft_sizes, starts, ends)
    shapes, corners = _shapes()
    centred = observed - observed.mean(axis=1, keepdims=True)
    width = (ends - starts) / _BINS
    variance = noise[(starts + ends) // 2] ** 2
    stair_misfit = ((observed - stairs) ** 2).sum(axis=1)
    could_be_ramp = (
        stair_misfit * width > needed * variance
    )  # for the others, not even a perfect fit would do
    chosen = np.zeros(len(starts), int)
    # Not `@`, whose threads would spin against ours.
    fits = np.einsum("rb,sb->rs", centred[could_be_ramp].astype(np.float32), _unit(shapes))
    chosen[could_be_ramp] = np.abs(fits).argmax(axis=1)
    shape = shapes[chosen]
    heights = (centred * shape).sum(axis=1) / (shape.var(axis=1) * _BINS)
    before = observed.mean(axis=1) - heights * shape.mean(axis=1)
    ramp_misfit = ((observed - before[:, None] - heights[:, None] * shape) ** 2).sum(axis=1)
    advantage = (stair_misfit - ramp_misfit) * width
    wanders = ramp_misfit * width > _WANDER * _BINS * variance
    first, last = np.round(starts + corners[chosen].T * width - 0.5).astype(int)
    first, last = np.maximum(first, starts), np.minimum(last, ends - 1)
    is_ramp = (advantage > needed * np.maximum(variance, ramp_misfit * width / _BINS)) & (
        last - first >= _SHORTEST
    )
    # Where neither fits within the noise, the ramp has to explain most of what the steps leave.
    is_ramp &= ~wanders | (advantage > 2 * ramp_misfit * width)

    explained = np.zeros(len(cuts), bool)
    runs = np.flatnonzero(is_ramp[: len(firsts)])
    for run in runs:
        explained[firsts[run] : lasts[run] + 1] = True
    beside_ramp = np.isin(edges[long], cuts[explained]) | np.isin(edges[long + 1], cuts[explained])
    is_ramp[len(firsts) :] &= ~beside_ramp
    return Ramps(first[is_ramp], last[is_ramp], before[is_ramp], (before + heights)[is_ramp], explained)


def _binned(
    batch: SeriesBatch, noise: Floats, edges: Integers, heights: Floats, starts: Integers, ends: Integers
) -> tuple[Floats, Floats]:
    """Each range's means in equal bins: of the values with outliers clipped, and of their segments' means."""
    lengths = np.diff(edges)
    samples = edges[:-1, None] + (lengths[:, None] * (np.arange(_SAMPLES) + 0.5) / _SAMPLES).astype(int)
    centres = row_medians(batch.scaled[samples])
    # If a cut is part of a ramp, the points beside it stray from their level by about half its size.
    limits = _CLIP * noise[(edges[:-1] + edges[1:]) // 2] + np.maximum(heights[:-1], heights[1:]) / 2
    values = np.repeat((centres - limits).astype(np.float32), lengths)
    np.maximum(batch.scaled, values, out=values)
    np.minimum(values, np.repeat((centres + limits).astype(np.float32), lengths), out=values)
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, dtype=float, out=sums[1:])

    bounds = starts[:, None] + (ends - starts)[:, None] * np.linspace(0, 1, _BINS + 1)
    whole = bounds.astype(int)
    width = ((ends - starts) / _BINS)[:, None]
    observed = np.diff(sums[whole] + (bounds - whole) * values.take(whole, mode="clip")) / width
    return observed, np.diff(np.interp(bounds, edges, sums[edges])) / width


@cache
def _shapes() -> tuple[Floats, Integers]:
    """Every ramp from 0 to 1 whose corners lie on the bins' edges."""
    corners = np.array([(a, b) for a in range(_BINS) for b in range(a + 1, _BINS + 1)])
    rise = (np.arange(_BINS) + 0.5 - corners[:, :1]) / (corners[:, 1:] - corners[:, :1])
    return np.clip(rise, 0, 1), corners


def _unit(shapes: Floats) -> Floats:
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    unit: Floats = (centred / np.linalg.norm(centred, axis=1, keepdims=True)).astype(np.float32)
    return unit
