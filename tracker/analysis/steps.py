"""Finds the changes in a batch of series, and measures them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker.analysis.drift import Ramps, find_ramps
from tracker.analysis.jumps import find_jumps
from tracker.analysis.location import plausible_range, relocated
from tracker.analysis.lookalikes import is_settling, is_wander
from tracker.analysis.segmentation import Setting, segment
from tracker.analysis.separation import find_separations
from tracker.analysis.series_batch import (
    Flags,
    Floats,
    Integers,
    SeriesBatch,
    gathered,
    level_after,
    level_before,
    row_medians,
)

PROVISIONAL_POINTS = 5
_CARD_POINTS = 12
_CARD_TOLERANCE = 3  # thresholds by which two cards of one model may differ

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
        ("provisional", "?"),
        ("by_card", "?"),  # moving to another card explains it
    ]
)


@dataclass(frozen=True)
class Detection:
    found: NDArray[Any]  # of FOUND, in order; each is confirmed, or at least its series' threshold
    cuts: Integers  # every boundary between levels, however small
    noise: Floats  # for each point
    solved: NDArray[Any]  # speeds up the next detection, and never changes its result


def detect(
    batch: SeriesBatch, remembered: NDArray[Any] | None = None, setting: Setting | None = None
) -> Detection:
    setting = setting or Setting()
    segments = segment(batch, setting, remembered)
    noise = segments.noise
    jumps = find_jumps(batch, noise, setting.jump)
    cuts = np.union1d(jumps, _apart_from(batch, segments.cuts, jumps))
    cuts = relocated(batch, noise, cuts, ~np.isin(cuts, jumps))
    cuts = np.union1d(cuts, find_separations(batch, cuts))
    lefts, rights = batch.neighbours(cuts)
    sizes = level_after(batch.scaled, cuts, rights) - level_before(batch.scaled, lefts, cuts)
    ramps = find_ramps(batch, noise, cuts, sizes, np.isin(cuts, jumps))

    steps = _steps(batch, noise, lefts, cuts, rights, sizes)
    dull = is_settling(batch, noise, lefts, cuts, sizes) | is_wander(batch, noise, lefts, cuts, rights, sizes)
    found = np.concatenate([steps[~ramps.explained & ~dull], _drifts(batch, ramps)])
    found = _with_confirmed(batch, found[_matters(batch, found)])
    cuts = np.union1d(cuts, found["at"][~found["drift"]])
    found["series"] = series = batch.series_of(found["at"])
    found["noise"] = noise[found["at"]]
    ends = batch.offsets[series + 1]
    edges = np.union1d(batch.offsets, cuts)
    found["now"] = level_before(batch.values, edges[np.searchsorted(edges, ends) - 1], ends)
    found["provisional"] = ~found["drift"] & (found["at"] >= ends - PROVISIONAL_POINTS)
    return Detection(found[np.argsort(found["at"], kind="stable")], cuts, noise, segments.solved)


def _matters(batch: SeriesBatch, found: NDArray[Any], share: float = 1) -> Flags:
    least = np.abs(found["before"]) * batch.thresholds[batch.series_of(found["at"])] * share
    # A change of exactly the threshold must not be lost to rounding.
    matters: Flags = np.abs(found["after"].astype(float) - found["before"]) > least * (1 - 1e-4)
    return matters


def _is_worse(batch: SeriesBatch, found: NDArray[Any]) -> Flags:
    worse: Flags = (found["after"] - found["before"]) * batch.worse[batch.series_of(found["at"])] > 0
    return worse


def _with_confirmed(batch: SeriesBatch, found: NDArray[Any]) -> NDArray[Any]:
    """Adds the regressions that paired measurements found, where noise hides or misplaces them."""
    steps = np.zeros(len(batch.confirmed), FOUND)
    firsts, lasts = batch.confirmed[np.argsort(np.diff(batch.confirmed).ravel(), kind="stable")].T
    steps["previous"], steps["earliest"], steps["at"], steps["latest"] = firsts, firsts + 1, lasts, lasts
    steps["before"], steps["after"] = batch.values[firsts], batch.values[lasts]
    # The points hold unpaired attempts too, which may shrink a step. One that is gone was forgotten.
    steps = steps[_is_worse(batch, steps) & _matters(batch, steps, share=1 / 2)]
    worse = _is_worse(batch, found)
    others, known = found[~worse], found[worse]
    for step in steps:  # the narrowest first, so that a bisect's answer stands for its whole range
        near = (known["earliest"] <= step["at"]) & (step["previous"] < known["latest"])
        within = (step["previous"] < known["at"]) & (known["at"] <= step["at"]) & ~known["drift"]
        for edge in ("earliest", "latest"):
            known[edge][within] = known[edge][within].clip(step["earliest"], step["latest"])
        if not np.any(within | (near & known["drift"])):
            known = np.append(known[~near], step)  # one that is only near is this step, misplaced
    return np.concatenate([others, known])


def _apart_from(batch: SeriesBatch, cuts: Integers, jumps: Integers) -> Integers:
    """Drops the cuts that are only another view of a jump, or that would set one point apart."""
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
    steps["by_card"] = _by_card(batch, lefts, cuts, rights, sizes)

    steps["earliest"], steps["latest"] = plausible_range(batch, noise, cuts)
    return steps


def _by_card(batch: SeriesBatch, lefts: Integers, cuts: Integers, rights: Integers, sizes: Floats) -> Flags:
    """Whether a small step is gone when each card is compared with itself, or no card saw both sides."""
    thresholds = batch.thresholds[batch.series_of(cuts)]
    small = np.flatnonzero(np.abs(sizes) < _CARD_TOLERANCE * thresholds)
    before = np.maximum(lefts, cuts - _CARD_POINTS)[small], cuts[small], _CARD_POINTS
    after = cuts[small], rights[small], _CARD_POINTS
    old_cards, new_cards = gathered(batch.cards, *before), gathered(batch.cards, *after)
    same = old_cards[:, :, None] == new_cards[:, None, :]
    pairs = gathered(batch.scaled, *after)[:, None, :] - gathered(batch.scaled, *before)[:, :, None]
    within = row_medians(np.where(same, pairs, np.nan).reshape(len(small), _CARD_POINTS**2))
    old_count, new_count = (
        1 + np.count_nonzero(np.diff(np.sort(cards, axis=1)) > 0, axis=1) for cards in (old_cards, new_cards)
    )
    gone = (within * np.sign(sizes[small]) < np.abs(sizes[small]) / 2) & (old_count + new_count > 2)
    # Where every commit has a new host, their differences are already part of the noise.
    moved = np.isnan(within) & (np.minimum(old_count, new_count) <= 2)
    by_card = np.zeros(len(cuts), bool)
    by_card[small] = gone | moved
    return by_card


def _drifts(batch: SeriesBatch, ramps: Ramps) -> NDArray[Any]:
    drifts = np.zeros(len(ramps.starts), FOUND)
    drifts["drift"] = True
    drifts["previous"], drifts["earliest"] = ramps.starts, ramps.starts + 1
    drifts["at"] = drifts["latest"] = ramps.ends
    drifts["before"] = batch.unscaled(ramps.before, ramps.starts)
    drifts["after"] = batch.unscaled(ramps.after, ramps.starts)
    return drifts
