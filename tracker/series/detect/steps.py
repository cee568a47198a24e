"""Finds the changes in a batch of series, and measures them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker.series.batch import (
    Flags,
    Floats,
    Integers,
    SeriesBatch,
    gathered,
    level_after,
    level_before,
    row_medians,
)
from tracker.series.detect.drift import Ramps, find_ramps
from tracker.series.detect.false_steps import is_settling, is_wander
from tracker.series.detect.segmentation import DetectionSettings, segment
from tracker.series.detect.short_steps import find_jumps, find_opening_jumps, find_separations
from tracker.series.detect.small_steps import add_up
from tracker.series.detect.step_position import at_code_change, plausible_range, relocated

_PROVISIONAL_POINTS = 5
_DEVICE_POINTS = 12
_BETWEEN_RUNS = 0.01  # the noise to allow for, however well a few points agree
_DEVICE_TOLERANCE = 3  # two devices of one model may differ by this many thresholds

FOUND = np.dtype(
    [
        ("series", "i4"),
        ("previous", "i8"),  # the last point at the old level; points are counted through the batch
        ("at", "i8"),  # the first at the new level
        ("earliest", "i8"),  # the range in which `at` may lie, given the noise
        ("latest", "i8"),
        ("before", "f4"),
        ("after", "f4"),
        ("now", "f4"),  # the series' newest level
        ("noise", "f4"),
        ("drift", "?"),
        ("summed", "?"),  # a drift that is made of small steps
        ("provisional", "?"),
        ("by_device", "?"),  # a move to another device explains it
    ]
)


@dataclass(frozen=True)
class Detection:
    found: NDArray[Any]  # of FOUND, in order; each is confirmed, or at least its series' threshold
    cuts: Integers  # every boundary between levels, however small
    noise: Floats  # for each point
    solved: NDArray[Any]  # speeds up the next detection, and never changes its result


def detect(
    batch: SeriesBatch,
    cached: NDArray[Any] | None = None,
    settings: DetectionSettings | None = None,
) -> Detection:
    settings = settings or DetectionSettings()
    segments = segment(batch, settings, cached)
    noise = segments.noise
    jumps = find_jumps(batch, noise, settings.jump)
    cuts = np.union1d(jumps, _apart_from(batch, segments.cuts, jumps))
    cuts = relocated(batch, noise, cuts, ~np.isin(cuts, jumps))
    jumps = np.union1d(jumps, find_opening_jumps(batch, noise, cuts, settings.jump))
    cuts = np.union1d(cuts, jumps)
    cuts = np.union1d(cuts, find_separations(batch, cuts))
    moved = at_code_change(batch, cuts)
    jumps, cuts = moved[np.isin(cuts, jumps)], np.unique(moved)
    lefts, rights = batch.neighbours(cuts)
    sizes = level_after(batch.scaled, cuts, rights) - level_before(batch.scaled, lefts, cuts)
    ramps = find_ramps(batch, noise, cuts, sizes, np.isin(cuts, jumps))

    steps = _steps(batch, noise, lefts, cuts, rights, sizes)
    suppressed = is_settling(batch, noise, lefts, cuts, sizes) | is_wander(
        batch, noise, lefts, cuts, rights, sizes
    )
    found = np.concatenate([steps[~ramps.explained & ~suppressed], _drifts(batch, ramps)])
    small = found[~_matters(batch, found, batch.blocking) & ~found["by_device"]]
    found = found[_matters(batch, found, batch.thresholds)]
    found = _with_confirmed(batch, found, batch.confirmed, are_worse=True)
    found = _with_confirmed(batch, found, batch.gains, are_worse=False)
    is_confirmed = np.isin(found["at"], np.concatenate([batch.confirmed[:, 1], batch.gains[:, 1]]))
    is_large = _matters(batch, found, batch.blocking) | is_confirmed
    sums = add_up(batch, small, found[is_large])
    found = np.concatenate([found, sums[_matters(batch, sums, batch.blocking)]])
    cuts = np.union1d(cuts, found["at"][~found["drift"]])
    found["series"] = series = batch.series_of(found["at"])
    found["noise"] = np.minimum(noise[found["at"]], _most_noise(batch, found["at"])[series])
    ends = batch.offsets[series + 1]
    edges = np.union1d(batch.offsets, cuts)
    found["now"] = level_before(batch.values, edges[np.searchsorted(edges, ends) - 1], ends)
    found["provisional"] = ~found["drift"] & (found["at"] >= ends - _PROVISIONAL_POINTS)
    return Detection(found[np.argsort(found["at"], kind="stable")], cuts, noise, segments.solved)


def _most_noise(batch: SeriesBatch, steps: Integers) -> Floats:
    """For each series, its largest difference that is no step.

    A few points may be mostly steps. Those then pass for noise, in which half a fix would pass for a whole.
    """
    differences = np.abs(np.diff(batch.scaled, prepend=np.float32(0)))
    differences[batch.offsets[:-1]] = differences[steps] = 0
    most: Floats = np.maximum.reduceat(differences, batch.offsets[:-1]).clip(_BETWEEN_RUNS)
    return most


def _matters(batch: SeriesBatch, found: NDArray[Any], thresholds: Floats) -> Flags:
    # What undoes a regression of just the threshold is smaller as a share, and must show too.
    before, after = np.abs(found["before"]), np.abs(found["after"])
    level = np.where(_is_worse(batch, found), before, np.minimum(before, after))
    least = level * thresholds[batch.series_of(found["at"])]
    # A change of exactly the threshold must not be lost to rounding.
    matters: Flags = np.abs(found["after"].astype(float) - found["before"]) > least * (1 - 1e-4)
    return matters


def _is_worse(batch: SeriesBatch, found: NDArray[Any]) -> Flags:
    worse: Flags = (found["after"] - found["before"]) * batch.worse[batch.series_of(found["at"])] > 0
    return worse


def _with_confirmed(
    batch: SeriesBatch, found: NDArray[Any], ends: Integers, *, are_worse: bool
) -> NDArray[Any]:
    """Adds the steps that paired measurements found, where noise hides or misplaces them."""
    steps = np.zeros(len(ends), FOUND)
    firsts, lasts = ends[np.argsort(np.diff(ends).ravel(), kind="stable")].T
    steps["previous"], steps["earliest"], steps["at"], steps["latest"] = firsts, firsts + 1, lasts, lasts
    steps["before"], steps["after"] = batch.values[firsts], batch.values[lasts]
    # The points include unpaired attempts, which may shrink a step, so half the threshold is enough. If the
    # step is no longer in the data, its run was removed with `tracker forget`.
    steps = steps[(_is_worse(batch, steps) == are_worse) & _matters(batch, steps, batch.thresholds / 2)]
    is_alike = _is_worse(batch, found) == are_worse
    others, known = found[~is_alike], found[is_alike]
    for step in steps:  # the narrowest first, so that a bisect's answer stands for its whole range
        near = (known["earliest"] <= step["at"]) & (step["previous"] < known["latest"])
        within = (step["previous"] < known["at"]) & (known["at"] <= step["at"]) & ~known["drift"]
        for edge in ("earliest", "latest"):
            known[edge][within] = known[edge][within].clip(step["earliest"], step["latest"])
        if not np.any(within | (near & known["drift"])):
            known = np.append(known[~near], step)  # a detected step nearby is this one, misplaced
    return np.concatenate([others, known])


def _apart_from(batch: SeriesBatch, cuts: Integers, jumps: Integers) -> Integers:
    """Drops the cuts within two points of a jump, and those that would make a segment of one point."""
    lefts, rights = batch.neighbours(cuts)
    close = np.searchsorted(jumps, cuts + 2, side="right") > np.searchsorted(jumps, cuts - 2)
    return cuts[~close & (cuts - lefts > 1) & (rights - cuts > 1)]


def _steps(
    batch: SeriesBatch, noise: Floats, lefts: Integers, cuts: Integers, rights: Integers, sizes: Floats
) -> NDArray[Any]:
    steps = np.zeros(len(cuts), FOUND)
    steps["previous"], steps["at"] = cuts - 1, cuts
    steps["before"] = level_before(batch.values, lefts, cuts)
    steps["after"] = level_after(batch.values, cuts, rights)
    steps["by_device"] = _by_device(batch, lefts, cuts, rights, sizes)

    steps["earliest"], steps["latest"] = plausible_range(batch, noise, cuts)
    return steps


def _by_device(batch: SeriesBatch, lefts: Integers, cuts: Integers, rights: Integers, sizes: Floats) -> Flags:
    """Whether a small step vanishes when each device is compared with itself, or none ran both sides."""
    thresholds = batch.thresholds[batch.series_of(cuts)]
    small = np.flatnonzero(np.abs(sizes) < _DEVICE_TOLERANCE * thresholds)
    before = np.maximum(lefts, cuts - _DEVICE_POINTS)[small], cuts[small], _DEVICE_POINTS
    after = cuts[small], rights[small], _DEVICE_POINTS
    old_devices, new_devices = gathered(batch.devices, *before), gathered(batch.devices, *after)
    same = old_devices[:, :, None] == new_devices[:, None, :]
    pairs = gathered(batch.scaled, *after)[:, None, :] - gathered(batch.scaled, *before)[:, :, None]
    within = row_medians(np.where(same, pairs, np.nan).reshape(len(small), _DEVICE_POINTS**2))
    old_count, new_count = (
        1 + np.count_nonzero(np.diff(np.sort(devices, axis=1)) > 0, axis=1)
        for devices in (old_devices, new_devices)
    )
    gone = (within * np.sign(sizes[small]) < np.abs(sizes[small]) / 2) & (old_count + new_count > 2)
    # Where every commit has a new host, their differences are already part of the noise.
    moved = np.isnan(within) & (np.minimum(old_count, new_count) <= 2)
    by_device = np.zeros(len(cuts), bool)
    by_device[small] = gone | moved
    return by_device


def _drifts(batch: SeriesBatch, ramps: Ramps) -> NDArray[Any]:
    drifts = np.zeros(len(ramps.starts), FOUND)
    drifts["drift"] = True
    drifts["previous"], drifts["earliest"] = ramps.starts, ramps.starts + 1
    drifts["at"] = drifts["latest"] = ramps.ends
    drifts["before"] = batch.unscaled(ramps.before, ramps.starts)
    drifts["after"] = batch.unscaled(ramps.after, ramps.starts)
    return drifts
