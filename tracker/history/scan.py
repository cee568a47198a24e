"""Runs change detection over the ledger, on those series alone that have new points."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker.analysis.segmentation import SOLVED
from tracker.analysis.series_batch import Integers, SeriesBatch
from tracker.analysis.steps import FOUND, Detection, detect
from tracker.analysis.thresholds import rule_for
from tracker.config import MetricConfig
from tracker.history.digest import ENVIRONMENT, Matrix, Numbering, PointField
from tracker.history.ledger import Ledger

_POINTS_AT_ONCE = 500_000
_MOST_THREADS = 4
_WORSE = {"lower": 1, "higher": -1}

# As FOUND, but with commit numbers in place of points, and what the two sides ran on.
SCANNED = np.dtype([*FOUND.descr, ("first_old", "i4"), ("environments", "i4", 2), ("details", "i4", 2)])


@dataclass(frozen=True)
class Scanned:
    """Some series' points, and what was found in them."""

    series: Integers
    points: Sequence[Matrix]  # by PointField
    batch: SeriesBatch
    detection: Detection


class Scanner:
    """Takes series and commits by number. `confirmed` holds a series, and the commits before and after."""

    def __init__(
        self,
        ledger: Ledger,
        metrics: Mapping[str, MetricConfig],
        reverted: Sequence[int],
        confirmed: Sequence[tuple[int, int, int]],
    ) -> None:
        self._ledger = ledger
        self.rule = cache(lambda metric, target, better: rule_for(metric, target, better, metrics))
        self._reverted, self._confirmed = reverted, np.array(confirmed, np.int64).reshape(-1, 3)
        cards: Numbering[str] = Numbering()
        places = [ENVIRONMENT.index(key) for key in ("gpu_id", "host", "node")]
        # A card is known by its id, under any host name; without one, the host stands for it.
        known_as = (
            next(filter(None, (own[p] for p in places)), "") for own in ledger.names.environments.names
        )
        self._cards = np.array(list(map(cards.number, known_as)), np.int32)

    def rescan(
        self, series: Integers, found: NDArray[Any], solved: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Replaces what is known of those series. `solved` holds the windows solved so far."""
        points = sum(block.shape[1] for block in self._ledger.points.blocks.values())
        portions = 1 + points * len(series) // max(len(self._ledger.names.series.names), 1) // _POINTS_AT_ONCE

        def work(some: Integers) -> tuple[NDArray[Any], NDArray[Any]]:
            scanned = self.scan(some, solved[np.isin(solved["series"], some)])
            if scanned is None:
                return np.zeros(0, SCANNED), np.zeros(0, SOLVED)
            windows = scanned.detection.solved
            windows["series"] = scanned.series[windows["series"]]
            return _by_commit(scanned), windows

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            results = list(pool.map(work, np.array_split(series, portions)))
        found = np.concatenate([found[~np.isin(found["series"], series)], *(new for new, _ in results)])
        solved = np.concatenate([solved[~np.isin(solved["series"], series)], *(new for _, new in results)])
        return found[np.argsort(found["series"], kind="stable")], solved

    def scan(self, series: Integers, solved: NDArray[Any] | None = None) -> Scanned | None:
        points = _in_order(self._ledger.points.of_keys(series, self._ledger.positions, list(PointField)))
        keys, commits = points[PointField.SERIES], points[PointField.COMMIT]
        if not len(keys):
            return None
        offsets = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
        series = keys[offsets[:-1]]
        named = [self._ledger.names.series.names[number] for number in series.tolist()]
        confirmed = self._confirmed_points(keys, commits)
        batch = SeriesBatch(
            offsets=offsets,
            thresholds=np.array([self.rule(s.metric, s.target, s.better).threshold for s in named]),
            worse=np.array([_WORSE.get(s.better, 0) for s in named]),
            values=points[PointField.VALUE].view(np.float32),
            attempts=points[PointField.ATTEMPTS],
            errors=points[PointField.ERROR].view(np.float32),
            cards=self._cards[points[PointField.ENVIRONMENT]],
            # A lone odd point is an outlier, unless it was confirmed or the next commit reverts it.
            vouched=np.union1d(np.flatnonzero(np.isin(commits, self._reverted)), confirmed[:, 1]),
            confirmed=confirmed,
        )
        return Scanned(series, points, batch, detect(batch, solved))

    def _confirmed_points(self, series: Integers, commits: Integers) -> Integers:
        """Where an upgrade gave a commit two points, the one that is nearer to the other end counts."""
        near = np.flatnonzero(np.isin(series, self._confirmed[:, 0]))
        near = near[np.isin(commits[near], self._confirmed[:, 1:])]
        points = list(zip(series[near].tolist(), commits[near].tolist(), near.tolist(), strict=True))
        last = {(own, commit): point for own, commit, point in points}
        first = {(own, commit): point for own, commit, point in reversed(points)}
        ends = [
            (last[own, old], first[own, new])
            for own, old, new in self._confirmed.tolist()
            if (own, old) in last and first.get((own, new), -1) > last[own, old]
        ]
        return np.array(ends, np.intp).reshape(-1, 2)


def _in_order(points: list[Matrix]) -> list[Matrix]:
    """Drops an old commit's second point, under other software, if later commits had been measured by then.

    A comparison or a bisection after an upgrade would otherwise put a spike into the past.
    """
    series, commits, started = points[0], points[1], points[PointField.STARTED].view(np.uint32)
    again = np.flatnonzero((commits[1:] == commits[:-1]) & (series[1:] == series[:-1])) + 1
    if not len(again):
        return points
    times = series.astype(np.int64) << 32 | started
    soonest = np.minimum.accumulate(times[::-1])[::-1]
    return [np.delete(field, again[times[again] > soonest[again]]) for field in points]


def _by_commit(scanned: Scanned) -> NDArray[Any]:
    found, points = scanned.detection.found, scanned.points
    rows = np.zeros(len(found), SCANNED)
    for name in FOUND.names or ():
        rows[name] = found[name]
    rows["series"] = scanned.series[found["series"]]
    for name in ("previous", "at", "earliest", "latest"):
        rows[name] = points[PointField.COMMIT][found[name]]
    rows["first_old"] = points[PointField.COMMIT][found["earliest"] - 1]
    sides = np.stack([found["previous"], found["at"]], axis=1)
    rows["environments"] = points[PointField.ENVIRONMENT][sides]
    rows["details"] = points[PointField.DETAILS][sides]
    return rows
