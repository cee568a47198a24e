"""Cuts series into segments of similar values, by exact kernel change-point detection.

The cost (Arlot, Celisse and Harchaoui, 2019) compares distributions, so outliers and two-level noise need no
special care. Series are solved in overlapping windows: the noise is estimated locally, and a new point
changes only the last window, so the others can be cached. The solver is ours because it must run over
thousands of windows at once, with nothing but NumPy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tracker.series.batch import Floats, Integers, SeriesBatch, gathered, row_medians
from tracker.series.noise import YOUNG, noise_of_rows

WINDOW = 192
_STRIDE = WINDOW // 2
_MARGIN = WINDOW // 4  # a window decides only on points with this much context on both sides
_SEAM = 4  # two windows may place one cut this far apart
_SHORT = 12  # with fewer points, the spread between a commit's attempts helps to tell the noise
_WINDOWS_AT_ONCE = 640  # more would not fit in the processor's cache
_BLOCK = 8
_MIXERS = np.random.default_rng(0).integers(2**63, size=WINDOW // 2 + 2, dtype=np.uint64) * 2 + 1

SOLVED = np.dtype([("key", "u8"), ("series", "i4"), ("noise", "f4"), ("cuts", "u1", WINDOW // 8)])


@dataclass(frozen=True)
class DetectionSettings:
    """The same settings serve every series. tests/benchmarks/detection.py cross-validates them."""

    bandwidth: float = 6.0  # of the kernel, in units of noise
    penalty: float = 0.54  # for a cut, times the logarithm of the window's length
    jump: float = 7.0  # in units of noise: a step this large needs only a few points


@dataclass(frozen=True)
class Segmentation:
    cuts: Integers  # the first point of each new stretch
    noise: Floats  # for each point, a robust standard deviation on the batch's scale
    solved: NDArray[Any]  # of SOLVED, to be passed to the next call


def segment(
    batch: SeriesBatch, settings: DetectionSettings, cached: NDArray[Any] | None = None
) -> Segmentation:
    series, starts, lengths, firsts = _windows(batch.offsets)
    padded = np.concatenate([batch.scaled, np.zeros(WINDOW, np.float32)])
    rows = sliding_window_view(padded, WINDOW)[starts]
    short = np.flatnonzero(lengths < WINDOW)
    rows[short] = np.where(np.arange(WINDOW) < lengths[short, None], rows[short], np.nan)
    floors, inflation = _prior_noise(batch, series, lengths)

    solved = np.zeros(len(rows), SOLVED)
    solved["key"] = _keys(rows, floors, inflation)
    fresh = np.arange(len(rows))
    if cached is not None and len(cached):
        order = np.argsort(cached["key"])
        found = cached[order.take(np.searchsorted(cached["key"][order], solved["key"]), mode="clip")]
        known = found["key"] == solved["key"]
        solved[known], fresh = found[known], np.flatnonzero(~known)
    solved["series"] = series
    fresh = fresh[np.argsort(lengths[fresh], kind="stable")]
    for first in range(0, len(fresh), _WINDOWS_AT_ONCE):
        some = fresh[first : first + _WINDOWS_AT_ONCE]
        estimate = noise_of_rows(rows[some], lengths[some]) * inflation[some]
        noise = np.maximum(estimate, floors[some]).astype(np.float32)
        units = (rows[some] - rows[some, :1]) / (noise[:, None] * np.float32(settings.bandwidth))
        penalties = settings.penalty * np.log(np.maximum(lengths[some], YOUNG), dtype=np.float32)
        solved["noise"][some] = noise
        solved["cuts"][some] = np.packbits(_solve(units, lengths[some], penalties), axis=1)

    lasts = np.append(firsts[1:], batch.offsets[-1])
    cut = np.flatnonzero(solved["cuts"].any(axis=1))
    windows, places = np.nonzero(np.unpackbits(solved["cuts"][cut], axis=1))
    cuts = _stitched(starts[cut[windows]] + places, cut[windows], firsts, lasts)
    return Segmentation(cuts, np.repeat(solved["noise"], lasts - firsts), solved)


def _windows(offsets: Integers) -> tuple[Integers, Integers, Integers, Integers]:
    """Each window's series, start and length, and the first point that it decides on."""
    sizes = np.diff(offsets)
    counts = 1 + -(-np.maximum(sizes - WINDOW, 0) // _STRIDE)
    series = np.repeat(np.arange(len(sizes)), counts)
    steps = (np.arange(len(series)) - np.repeat(np.cumsum(counts) - counts, counts)) * _STRIDE
    lengths = np.minimum(sizes[series], WINDOW)
    starts = offsets[series] + np.minimum(steps, sizes[series] - lengths)
    return series, starts, lengths, offsets[series] + np.where(steps, steps + _MARGIN, 0)


def _stitched(cuts: Integers, windows: Integers, firsts: Integers, lasts: Integers) -> Integers:
    near = (cuts >= firsts[windows] - _SEAM) & (cuts < lasts[windows] + _SEAM)
    order = np.argsort(cuts[near], kind="stable")
    cuts, windows = cuts[near][order], windows[near][order]
    seam = np.abs(cuts - firsts[windows]) <= _SEAM
    seam |= np.abs(cuts - lasts[windows]) <= _SEAM
    repeated = np.zeros(len(cuts), bool)
    repeated[1:] = (np.diff(cuts) <= _SEAM) & (np.diff(windows) != 0) & seam[1:] & seam[:-1]
    return cuts[~repeated]


def _keys(rows: Floats, floors: Floats, inflation: Floats) -> Integers:
    words = rows.view(np.uint64)
    keys: Integers = (words ^ words >> 32) @ _MIXERS[2:]
    for extra, mixer in zip((floors, inflation), _MIXERS, strict=False):
        keys += extra.astype(np.float32).view(np.uint32) * mixer
    return keys


def _prior_noise(batch: SeriesBatch, series: Integers, lengths: Integers) -> tuple[Floats, Floats]:
    """The least noise to assume, and a factor that inflates the estimate from a short history."""
    dof = lengths - 2.0
    errors = np.zeros(len(series))
    short = np.flatnonzero(lengths < _SHORT)
    span = batch.offsets[series[short]], batch.offsets[series[short] + 1], _SHORT
    repeats = gathered(batch.attempts, *span) - 1
    errors[short] = np.nan_to_num(row_medians(np.where(repeats > 0, gathered(batch.errors, *span), np.nan)))
    dof[short] += np.nansum(repeats, axis=1)
    inflation = 1 + 4 / np.maximum(dof, 1)
    # A constant series has no noise. The floor makes a change of one threshold a clear jump in it.
    floors = np.maximum(batch.thresholds[series], 1e-4) * np.maximum(1 / 12, 1 / np.maximum(dof, 1e-6))
    return np.maximum(floors, errors * inflation), inflation


def _solve(rows: Floats, lengths: Integers, penalties: Floats) -> NDArray[np.bool_]:
    """Optimal partitioning under the kernel 1 / (1 + distance). Marks the first point of each new segment."""
    size, count = int(lengths.max()), len(rows)
    points = np.ascontiguousarray(np.nan_to_num(rows[:, :size]).T)
    best = np.zeros((size + 1, count), np.float32)  # the least cost of the first so many points
    kernel_sum = np.zeros((size, count), np.float32)  # half the kernel's sum, from each start to this end
    scratch = np.zeros((size + _BLOCK, count), np.float32)
    weights = (-2 / np.arange(size, 0, -1, dtype=np.float32))[:, None]
    origins = np.zeros((size + 1, count), np.intp)
    for end in range(1, size + 1):
        work = scratch[:end]
        np.subtract(points[:end], points[end - 1], out=work)
        np.abs(work, out=work)
        work += 1
        np.reciprocal(work, out=work)
        work[-1] = 0.5
        _sum_upwards(scratch, end)
        kernel_sum[:end] += work
        np.multiply(kernel_sum[:end], weights[-end:], out=work)
        work += best[:end]
        least = work.min(axis=0)
        cut = np.flatnonzero(least < work[0])  # few windows have a cut, and `argmin` is slow
        origins[end, cut] = work[:, cut].argmin(axis=0)
        best[end] = least + penalties
    cuts = np.zeros((count, WINDOW), bool)
    places = lengths
    while places.any():
        places = origins[places, np.arange(count)]
        cuts[np.arange(count), places] = places > 0
    return cuts


def _sum_upwards(rows: Floats, end: int) -> None:
    """Adds to each of the first rows all that follow it, in blocks: `cumsum` does not vectorise this way.

    The rows after `end` must be zero.
    """
    blocks = rows[: -(-end // _BLOCK) * _BLOCK].reshape(-1, _BLOCK, rows.shape[1])
    for row in range(_BLOCK - 1, 0, -1):
        blocks[:, row - 1] += blocks[:, row]
    for block in range(len(blocks) - 1, 0, -1):
        blocks[block - 1] += blocks[block, 0]
