"""One series, ready to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tracker.analysis.changes import Change, Shift
from tracker.analysis.series_batch import Floats
from tracker.history.changes import shifts_between, stored_figure
from tracker.history.digest import OUTCOMES, PASSED, OutcomeField, PointField, Series
from tracker.history.ledger import Ledger
from tracker.history.scan import Scanned
from tracker.history.trunk import Trunk
from tracker.model import Outcome

_BAND = 2  # units of noise on each side of the level


@dataclass(frozen=True, slots=True)
class Point:
    """A commit has a point for each set of software versions that it was measured under."""

    commit: str
    position: int
    started: float
    value: float
    attempts: int
    level: float
    low: float  # the noise band
    high: float
    environment: Mapping[str, str]
    details: Mapping[str, str]  # variant, autotune, source, throttled, flops, bytes, dtype
    shifts: Sequence[Shift]  # since the point before


@dataclass(frozen=True, slots=True)
class Mishap:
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
    mishaps: Sequence[Mishap]


def series_points(scanned: Scanned, ledger: Ledger, trunk: Trunk) -> list[Point]:
    levels, noise = _levels(scanned), scanned.detection.noise * _BAND
    everywhere = np.zeros(len(levels), int)
    bands = [scanned.batch.unscaled(levels + offset, everywhere).tolist() for offset in (0, -noise, noise)]
    names, fields = ledger.names, scanned.points
    environment, detail = cache(names.environment), cache(names.detail)
    contexts = list(
        zip(fields[PointField.ENVIRONMENT].tolist(), fields[PointField.DETAILS].tolist(), strict=True)
    )
    rows = zip(
        ledger.positions[fields[PointField.COMMIT]].tolist(),
        fields[PointField.STARTED].view(np.uint32).tolist(),
        scanned.batch.values.tolist(),
        fields[PointField.ATTEMPTS].tolist(),
        zip(*bands, strict=True),
        zip([contexts[0], *contexts], contexts, strict=False),
        strict=True,
    )
    return [
        Point(
            trunk.commits[position].id,
            position,
            started,
            stored_figure(value),
            attempts,
            level,
            low,
            high,
            environment(new[0]),
            detail(new[1]),
            shifts_between(names, (old[0], new[0]), (old[1], new[1])) if old != new else (),
        )
        for position, started, value, attempts, (level, low, high), (old, new) in rows
    ]


def _levels(scanned: Scanned) -> Floats:
    scaled = scanned.batch.scaled
    levels = np.concatenate([np.full(len(p), np.median(p)) for p in np.split(scaled, scanned.detection.cuts)])
    found = scanned.detection.found
    for drift in found[found["drift"]]:
        ramp = np.arange(drift["previous"], drift["at"] + 1)
        levels[ramp] = np.polynomial.Polynomial.fit(ramp, scaled[ramp], 1)(ramp)
    return levels


def case_mishaps(case: int, ledger: Ledger, trunk: Trunk) -> list[Mishap]:
    fields = [OutcomeField.COMMIT, OutcomeField.OUTCOME, OutcomeField.FAILURES]
    commits, outcomes, failures = ledger.outcomes.of_keys(np.array([case]), ledger.positions, fields)
    odd = (outcomes != PASSED) | (failures > 0)
    return [
        Mishap(trunk.commits[position].id, position, OUTCOMES[outcome], outcome == PASSED)
        for position, outcome in zip(
            ledger.positions[commits[odd]].tolist(), outcomes[odd].tolist(), strict=True
        )
    ]
