"""Writes the store as the plain CSV, so that importing it gives the same results."""

import csv
import logging
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TextIO

from tracker.importers.formats.plain_csv import COLUMNS
from tracker.importers.parsing.names import clean_text, guard_formula
from tracker.model.facts import Attempt, Commit, Measurement, Outcome, Purpose
from tracker.names.patterns import matches
from tracker.project.project import Project
from tracker.project.results import Result, summarise
from tracker.project.trunk import load_trunk

_log = logging.getLogger(__name__)


def export_csv(
    project: Project, out: TextIO, patterns: Sequence[str] | None = None, targets: Sequence[str] | None = None
) -> int:
    """Returns the number of rows."""
    writer = csv.DictWriter(out, COLUMNS, lineterminator="\n")
    writer.writeheader()
    store, commits, count = project.store, _commits_in_order(project), 0
    # Small enough to fit in memory, and large enough that no file is read often.
    step = max(200, len(commits) // 20)
    for start in range(0, len(commits), step):
        some = {commit.id: commit for commit in commits[start : start + step]}
        # Leave out attempts made for a fork: the CSV cannot mark them, and they must not become history.
        attempts = store.attempts(commits=some, targets=targets or None, samples=True)
        plans = store.plans(commits=some, targets=targets or None)
        results = defaultdict(list)
        for result in summarise(
            (attempt for attempt in attempts if attempt.purpose is not Purpose.FORK),
            (plan for plan in plans if plan.purpose is not Purpose.FORK),
        ):
            if matches(result.case, patterns):
                results[result.commit].append(result)
        for commit in some.values():
            for result in results[commit.id]:
                rows = list(_rows(commit, result))
                writer.writerows(rows)
                count += len(rows)
    if not count:
        _log.warning(
            "The store %s has no results%s.", store.location, " that match" * bool(patterns or targets)
        )
    return count


def _commits_in_order(project: Project) -> list[Commit]:
    """The trunk's, then the others, with branches that keep them on or off the trunk when imported."""
    trunk, stored = load_trunk(project), project.store.commits()
    measured = project.store.commit_versions()
    commits, latest, branched = [], -math.inf, not measured.keys() <= trunk.positions.keys()
    for commit in trunk.commits:
        # A reader without git orders commits by time, so the times must not go backwards.
        time = None if commit.time is None else (latest := max(latest, commit.time))
        commits.append(
            Commit(id=commit.id, time=time, branch=trunk.branch if branched or commit.branch else "")
        )
    for name in dict.fromkeys([*stored, *measured]):
        if name not in trunk.positions:
            known = stored.get(name, Commit(id=name))
            branch = known.branch if known.branch not in ("", trunk.branch) else "(other)"
            commits.append(Commit(id=name, time=known.time, branch=branch))
    return [commit for commit in commits if commit.id in measured]


def _rows(commit: Commit, result: Result) -> Iterator[dict[str, str]]:
    shared = _guarded(
        commit=commit.id,
        case=result.case,
        target=result.target,
        branch=commit.branch,
        snapshot=result.snapshot,
    )
    if commit.time is not None:
        shared["timestamp"] = datetime.fromtimestamp(commit.time, UTC).isoformat()
    attempts = result.attempts or [Attempt(case=result.case, outcome=Outcome.MISSING, message=result.message)]
    for process, attempt in enumerate(attempts, 1):
        row = (
            shared | _guarded(message=attempt.message) | {"process": str(process), "outcome": attempt.outcome}
        )
        measurements = attempt.measurements if attempt.outcome is Outcome.PASSED else ()
        for found in measurements:
            about = _guarded(unit=found.unit, metric=found.metric, timer=found.timer)
            about["better"] = found.better or "unknown"
            yield from (row | about | {"value": repr(value)} for value in _values(found))
        if not measurements:
            yield row


def _values(measurement: Measurement) -> Sequence[float]:
    """An import takes the median of an attempt's rows, so samples are used only if that gives the value."""
    samples = measurement.samples
    return samples if samples and statistics.median(samples) == measurement.value else [measurement.value]


def _guarded(**cells: str) -> dict[str, str]:
    return {column: guard_formula(clean_text(text)) for column, text in cells.items()}
