"""Where exactly a step lies, and how far noise may have misplaced it."""

import numpy as np

from tracker.series.batch import (
    LEVEL_POINTS,
    Flags,
    Floats,
    Integers,
    SeriesBatch,
    gathered,
    level_after,
    level_before,
    row_medians,
)

_NEAR = 4  # points by which noise may misplace a step
_MOVES = np.arange(-_NEAR, _NEAR + 1)
_SMOOTHING = 0.5  # of the noise's own distribution, in units of noise
_OUTLIER_DENSITY = 0.05
_PLAUSIBLE = 6.0  # how much worse another place may fit, in squared units of noise
_OFF_LEVEL = 0.2  # of a step: a point this far towards the other level may belong to it


def relocated(batch: SeriesBatch, noise: Floats, cuts: Integers, movable: Flags) -> Integers:
    """Moves each cut to its likeliest place, given the shape of the noise on both sides of it."""
    lefts, rights = (edge[movable] for edge in batch.neighbours(cuts))
    movers = cuts[movable]
    before = gathered(batch.scaled, np.maximum(lefts, movers - LEVEL_POINTS), movers, LEVEL_POINTS)
    after = gathered(batch.scaled, movers, rights, LEVEL_POINTS)
    old, new = row_medians(before)[:, None], row_medians(after)[:, None]
    residuals = np.hstack([before - old, after - new])[:, None, :]
    near = batch.scaled.take(movers[:, None] + _MOVES[:-1], mode="clip")

    def likelihood(level: Floats) -> Floats:
        distances = ((near - level)[:, :, None] - residuals) / (_SMOOTHING * noise[movers, None, None])
        density = np.nansum(1 / np.square(1 + np.square(distances)), axis=2)
        density -= (distances == 0).any(axis=2)  # leave out the point's own residual
        logs: Floats = np.log(density + _OUTLIER_DENSITY)
        return logs

    scores = np.pad(np.cumsum(likelihood(old) - likelihood(new), axis=1), ((0, 0), (1, 0)))
    # Less than half the way to a neighbour, so that two cuts never meet.
    allowed = (np.abs(2 * _MOVES) + 1) < np.where(
        _MOVES < 0, (movers - lefts)[:, None], (rights - movers)[:, None]
    )
    scores = np.where(allowed, scores, -np.inf)
    scores[:, _NEAR] += 0.1  # on a tie, the cut stays where it is
    moved = cuts.copy()
    moved[movable] += np.where(allowed.any(axis=1), _MOVES[scores.argmax(axis=1)], 0)
    return moved


def plausible_range(batch: SeriesBatch, noise: Floats, cuts: Integers) -> tuple[Integers, Integers]:
    """The earliest and the latest point that could be the first at the new level."""
    lefts, rights = batch.neighbours(cuts)
    near = batch.scaled.take(cuts[:, None] + _MOVES[:-1], mode="clip")
    as_old, as_new = (
        np.minimum(((near - level[:, None]) / noise[cuts, None]) ** 2, 2 * _PLAUSIBLE)
        for level in (level_before(batch.scaled, lefts, cuts), level_after(batch.scaled, cuts, rights))
    )
    earlier = np.cumsum((as_new - as_old)[:, _NEAR - 1 :: -1], axis=1) < _PLAUSIBLE
    later = np.cumsum((as_old - as_new)[:, _NEAR:], axis=1) < _PLAUSIBLE
    distances = _MOVES[_NEAR + 1 :]
    earliest = np.maximum(cuts - (earlier * distances).max(axis=1), lefts + 1)
    return earliest, np.minimum(cuts + (later * distances).max(axis=1), rights - 1)


def at_code_change(batch: SeriesBatch, cuts: Integers) -> Integers:
    """Moves each cut to the nearest change of GPU code, if the points on the way are off their level.

    The card's own speed moves too. That can hide most of a small step at its first commit, or fake it early.
    """
    if not len(batch.recoded):
        return cuts
    lefts, rights = batch.neighbours(cuts)
    old = level_before(batch.scaled, lefts, cuts)[:, None]
    new = level_after(batch.scaled, cuts, rights)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = (batch.scaled.take(cuts[:, None] + _MOVES[:-1], mode="clip") - old) / (new - old)
    earlier = np.logical_and.accumulate(shares[:, _NEAR - 1 :: -1] > _OFF_LEVEL, axis=1).sum(axis=1)
    later = np.logical_and.accumulate(shares[:, _NEAR:] < 1 - _OFF_LEVEL, axis=1).sum(axis=1)
    earliest, latest = np.maximum(cuts - earlier, lefts + 1), np.minimum(cuts + later, rights - 1)
    places = cuts[:, None] + _MOVES[np.argsort(np.abs(_MOVES), kind="stable")]
    fits = np.isin(places, batch.recoded) & (earliest[:, None] <= places) & (places <= latest[:, None])
    moved: Integers = places[np.arange(len(cuts)), fits.argmax(axis=1)]  # the cut itself where none fits
    return moved
