"""One series, ready to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tracker.history.changes import rounded_as_indexed, shifts_between
from tracker.history.index.points import OUTCOMES, PASSED, OutcomeField, PointField, Series
from tracker.history.index.scan import Scanned
from tracker.history.index.series_index import SeriesIndex
from tracker.model.changes import Change, Shift
from tracker.model.details import Details
from tracker.model.facts import Outcome
from tracker.project.trunk import Trunk
from tracker.series.batch import Floats
from tracker.series.noise import FEWEST_POINTS

_BAND = 2  # units of noise on each side of the level
_YOUNG = 12  # points; in so short a series, a band wider than the level is only a guess


@dataclass(frozen=True, slots=True)
class Point:
    """A commit has a point for each set of software versions that it was measured under."""

    commit: str
    position: int
    started: float
    value: float
    attempts: int
    level: float
    band: tuple[float, float] | None  # of noise; None while that is not known
    environment: Mapping[str, str]
    details: Mapping[str, str]  # variant, autotune, source, throttled, flops, bytes, dtype, fingerprint
    shifts: Sequence[Shift]  # since the point before
    code_changed: bool  # since the last point whose GPU code is known

    @property
    def fingerprint(self) -> str:
        return Details(self.details).fingerprint


@dataclass(frozen=True, slots=True)
class FailedPoint:
    """A commit at which the case did not simply pass."""

    commit: str
    position: int
    outcome: Outcome
    flaky: bool  # it passed and failed


@dataclass(frozen=True)
class SeriesView:
    series: Series
    points: Sequence[Point]
    changes: Sequence[Change]
    failed_points: Sequence[FailedPoint]


def series_points(scanned: Scanned, index: SeriesIndex, trunk: Trunk) -> list[Point]:
    levels, noise = _levels(scanned), scanned.detection.noise * _BAND
    everywhere = np.zeros(len(levels), int)
    values = scanned.batch.values
    level, low, high = (scanned.batch.unscaled(levels + by, everywhere) for by in (0, -noise, noise))
    # A time or a count is never negative, and a series that is always zero has no scale for its noise.
    low, high = low.clip(0 if values.min() >= 0 else -np.inf), high * values.any()
    is_known = len(values) >= _YOUNG or (len(values) >= FEWEST_POINTS and noise.max() < 1)
    bands = zip(low.tolist(), high.tolist(), strict=True) if is_known else [None] * len(values)
    names, fields = index.names, scanned.points
    environment, detail = cache(names.environment), cache(names.detail)
    contexts = list(
        zip(fields[PointField.ENVIRONMENT].tolist(), fields[PointField.DETAILS].tolist(), strict=True)
    )
    recoded = set(scanned.batch.recoded.tolist())
    rows = zip(
        index.positions[fields[PointField.COMMIT]].tolist(),
        fields[PointField.STARTED].view(np.uint32).tolist(),
        values.tolist(),
        fields[PointField.ATTEMPTS].tolist(),
        level.tolist(),
        bands,
        zip([contexts[0], *contexts], contexts, strict=False),
        strict=True,
    )
    return [
        Point(
            trunk.commits[position].id,
            position,
            started,
            rounded_as_indexed(value),
            attempts,
            level,
            band,
            environment(new[0]),
            detail(new[1]),
            shifts_between(names, (old[0], new[0]), (old[1], new[1])) if old != new else (),
            at in recoded,
        )
        for at, (position, started, value, attempts, level, band, (old, new)) in enumerate(rows)
    ]


def _levels(scanned: Scanned) -> Floats:
    scaled = scanned.batch.scaled
    levels = np.concatenate([np.full(len(p), np.median(p)) for p in np.split(scaled, scanned.detection.cuts)])
    found = scanned.detection.found
    for drift in found[found["drift"] & ~found["summed"]]:
        ramp = np.arange(drift["previous"], drift["at"] + 1)
        levels[ramp] = np.polynomial.Polynomial.fit(ramp, scaled[ramp], 1)(ramp)
    return levels


def failed_points_of(case: int, index: SeriesIndex, trunk: Trunk) -> list[FailedPoint]:
    fields = [OutcomeField.COMMIT, OutcomeField.OUTCOME, OutcomeField.FAILURES]
    commits, outcomes, failures = index.outcomes.of_keys(np.array([case]), index.positions, fields)
    not_clean = (outcomes != PASSED) | (failures > 0)
    return [
        FailedPoint(trunk.commits[position].id, position, OUTCOMES[outcome], outcome == PASSED)
        for position, outcome in zip(
            index.positions[commits[not_clean]].tolist(), outcomes[not_clean].tolist(), strict=True
        )
    ]
