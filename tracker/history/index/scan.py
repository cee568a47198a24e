"""Runs change detection over the series that have new points."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker.baselines import Baselines
from tracker.config import Config, MetricConfig
from tracker.history.index.points import Matrix, Numbering, PointField, Series
from tracker.history.index.series_index import SeriesIndex
from tracker.model.facts import GUARD_METRICS, WORSE_SIGN
from tracker.series.batch import Integers, SeriesBatch
from tracker.series.detect.segmentation import SOLVED
from tracker.series.detect.steps import FOUND, Detection, detect
from tracker.series.devices import device_in
from tracker.thresholds import Rule, case_settings, rule_with

_POINTS_AT_ONCE = 500_000
_MOST_THREADS = 4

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
    """Takes series and commits by number. A confirmed step is a series, and the commits before and after."""

    def __init__(
        self,
        index: SeriesIndex,
        config: Config,
        reverted: Sequence[int],
        confirmed: Sequence[tuple[int, int, int]],
        gains: Sequence[tuple[int, int, int]],
    ) -> None:
        self._index = index
        self._config, self.baselines = config, Baselines(config.baselines)
        self._rule = cache(partial(rule_with, config.metrics))
        # Those that block by default, and not because tracker.toml says so.
        self.guards = {name for name in GUARD_METRICS if not config.metrics.get(name, MetricConfig()).blocks}
        self._reverted = reverted
        self._confirmed = np.array(confirmed, np.int64).reshape(-1, 3)
        self._gains = np.array(gains, np.int64).reshape(-1, 3)
        devices: Numbering[str] = Numbering()
        environments = map(index.names.environment, range(len(index.names.environments.names)))
        known_as = map(device_in, environments)
        self._devices = np.array(list(map(devices.number, known_as)), np.int32)
        codes: Numbering[str] = Numbering()
        fingerprints = map(index.names.fingerprint, range(len(index.names.details.names)))
        self._codes = np.array([codes.number(digest) if digest else -1 for digest in fingerprints], np.int32)

    def rule(self, series: Series, beside: tuple[tuple[str, str], ...] = ()) -> Rule:
        settings = case_settings(self._config, series.case)
        return self._rule(settings, series.target, series.metric, series.better, beside, series.timer)

    def rescan(
        self, series: Integers, found: NDArray[Any], solved: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Replaces what is known of those series. `solved` holds the windows solved so far."""
        points = sum(block.shape[1] for block in self._index.points.blocks.values())
        portions = 1 + points * len(series) // max(len(self._index.names.series.names), 1) // _POINTS_AT_ONCE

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
        points = _in_order(self._index.points.of_keys(series, self._index.positions, list(PointField)))
        keys, commits = points[PointField.SERIES], points[PointField.COMMIT]
        if not len(keys):
            return None
        offsets = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
        series = keys[offsets[:-1]]
        named = [self._index.names.series.names[number] for number in series.tolist()]
        rules = list(map(self.rule, named))
        confirmed = _ends_of(self._confirmed, keys, commits)
        recoded = _recoded(keys, self._codes[points[PointField.DETAILS]])
        # A lone odd point is an outlier, unless it was confirmed or the next commit reverts it. Nor is a
        # first time, where the GPU code then changes: nothing else tells the level that the series began at.
        reverted = np.flatnonzero(np.isin(commits, self._reverted))
        first_times = offsets[:-1][[series.metric == "time" for series in named]]
        batch = SeriesBatch(
            offsets=offsets,
            thresholds=np.array([rule.reported_from or rule.threshold for rule in rules]),
            blocking=np.array([rule.threshold for rule in rules]),
            worse=np.array([WORSE_SIGN.get(s.better, 0) for s in named]),
            values=points[PointField.VALUE].view(np.float32),
            attempts=points[PointField.ATTEMPTS],
            errors=points[PointField.ERROR].view(np.float32),
            devices=self._devices[points[PointField.ENVIRONMENT]],
            trusted=np.concatenate([reverted, confirmed[:, 1], np.intersect1d(first_times, recoded - 1)]),
            confirmed=confirmed,
            gains=_ends_of(self._gains, keys, commits),
            recoded=recoded,
        )
        return Scanned(series, points, batch, detect(batch, solved))


def _ends_of(steps: Integers, series: Integers, commits: Integers) -> Integers:
    """The points at both ends of each confirmed step. Of a commit's two points, the inner one counts."""
    near = np.flatnonzero(np.isin(series, steps[:, 0]))
    near = near[np.isin(commits[near], steps[:, 1:])]
    points = list(zip(series[near].tolist(), commits[near].tolist(), near.tolist(), strict=True))
    last = {(number, commit): point for number, commit, point in points}
    first = {(number, commit): point for number, commit, point in reversed(points)}
    ends = [
        (last[number, old], first[number, new])
        for number, old, new in steps.tolist()
        if (number, old) in last and first.get((number, new), -1) > last[number, old]
    ]
    return np.array(ends, np.intp).reshape(-1, 2)


def _recoded(series: Integers, codes: Integers) -> Integers:
    known = np.flatnonzero(codes >= 0)
    recoded: Integers = known[1:][(np.diff(codes[known]) != 0) & (np.diff(series[known]) == 0)]
    return recoded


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
