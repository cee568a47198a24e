"""Adds up the steps that are each under the threshold, so that a series cannot worsen by stairs unseen."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracker.series.batch import SeriesBatch


class _Move(NamedTuple):
    place: int  # among all the batch's changes
    before: float
    after: float
    is_small: bool
    is_drift: bool


def add_up(batch: SeriesBatch, small: NDArray[Any], large: NDArray[Any]) -> NDArray[Any]:
    """Takes and gives rows of `steps.FOUND`: a drift for each run of small changes in one direction.

    Its size is that of the small changes alone, without any large step among them.
    """
    steps = np.sort(large[~large["drift"]], order="at")
    if len(steps):  # a confirmed step may span small ones, and already counts them
        following = steps.take(np.searchsorted(steps["at"], small["at"]), mode="clip")
        small = small[(small["at"] <= following["previous"]) | (small["at"] > following["at"])]
    series, counts = np.unique(batch.series_of(small["at"]), return_counts=True)
    changes = np.concatenate([small, large])
    owners = batch.series_of(changes["at"])
    order = np.flatnonzero(np.isin(owners, series[counts > 1]))
    order = order[np.argsort(changes["at"][order], kind="stable")]
    sums: list[tuple[_Move, _Move, float]] = []
    for places in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else ():
        found = changes[places]
        fields = places, found["before"], found["after"], places < len(small), found["drift"]
        moves = list(map(_Move._make, zip(*(field.tolist() for field in fields), strict=True)))
        for direction in (1, -1):
            sums += _runs(moves, direction, float(batch.blocking[owners[places[0]]]))
    firsts, lasts = changes[[run[0].place for run in sums]], changes[[run[1].place for run in sums]]
    for name in ("previous", "earliest", "before"):
        lasts[name] = firsts[name]
    lasts["after"] = firsts["before"] + np.array([run[2] for run in sums])
    lasts["drift"] = lasts["summed"] = True
    return lasts


def _runs(moves: Sequence[_Move], direction: int, threshold: float) -> Iterator[tuple[_Move, _Move, float]]:
    """Each run's first move, the move at its peak, and its height there.

    A run ends once the series is back where it began, or small moves have taken back a threshold's worth.
    """
    run: tuple[_Move, _Move, float] | None = None
    height = 0.0
    for move in moves:
        size = (move.after - move.before) * direction
        if run is None:
            if move.is_small and size > 0:
                run, height = (move, move, size), size
            continue
        first, _, peak = run
        height += size * move.is_small
        if height > peak:
            run = first, move, height
        is_back = height <= 0 or (move.after - first.before) * direction <= 0
        # A large drift may have taken in small steps of its own.
        if is_back or peak - height >= threshold * abs(first.before) or (move.is_drift and not move.is_small):
            yield first, run[1], run[2] * direction
            run = None
    if run:
        yield run[0], run[1], run[2] * direction
