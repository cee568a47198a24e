"""Writes the store as the plain CSV, so that importing it gives the same results."""

import csv
import logging
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TextIO

from tracker.importers.formats.plain_csv import COLUMNS
from tracker.importers.parsing.names import clean_text, guard_formula
from tracker.machine.garbage_collection import without_garbage_collection
from tracker.model.facts import Attempt, Commit, Measurement, Outcome, Purpose
from tracker.names.patterns import matches
from tracker.project.project import Project
from tracker.project.results import Result, narrowed, summarise
from tracker.project.trunk import load_trunk
from tracker.store import Store

_log = logging.getLogger(__name__)
_ATTEMPTS_AT_ONCE = 150_000  # few enough to fit in memory, and enough that no segment is read often
_VALUE = COLUMNS.index("value")


def export_csv(
    project: Project, out: TextIO, patterns: Sequence[str] | None = None, targets: Sequence[str] | None = None
) -> int:
    """Returns the number of rows."""
    out.write(_line(COLUMNS))
    store, count = project.store, 0
    for commits in _in_portions(store, _commits_in_order(project)):
        with without_garbage_collection():
            results = _results(store, [commit.id for commit in commits], patterns, targets)
            for commit in commits:
                for result in results.pop(commit.id, ()):
                    lines = list(_lines(commit, result))
                    out.write("".join(lines))
                    count += len(lines)
    if not count:
        _log.warning(
            "The store %s has no results%s.", store.location, " that match" * bool(patterns or targets)
        )
    return count


def _in_portions(store: Store, commits: Sequence[Commit]) -> Iterator[list[Commit]]:
    counts = store.attempt_counts()
    portion: list[Commit] = []
    size = 0
    for commit in commits:
        if portion and size + counts[commit.id] > _ATTEMPTS_AT_ONCE:
            yield portion
            portion, size = [], 0
        portion.append(commit)
        size += counts[commit.id]
    yield portion


def _results(
    store: Store, commits: Sequence[str], patterns: Sequence[str] | None, targets: Sequence[str] | None
) -> dict[str, list[Result]]:
    """By commit. Attempts made for a fork are left out: the CSV cannot mark them as no history."""
    cases = None
    if patterns:
        cases = [case for case in store.cases_at(commits) if matches(case, patterns)]
    attempts = store.attempts(commits=commits, cases=cases, targets=targets or None, samples=True)
    plans = store.plans(commits=commits, targets=targets or None)
    is_chosen = cache(lambda case, _: matches(case, patterns))
    results = defaultdict(list)
    for result in summarise(
        (attempt for attempt in attempts if attempt.purpose is not Purpose.FORK),
        (narrowed(plan, is_chosen) for plan in plans if plan.purpose is not Purpose.FORK),
    ):
        results[result.commit].append(result)
    return results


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


def _lines(commit: Commit, result: Result) -> Iterator[str]:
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
        row = dict.fromkeys(COLUMNS, "") | shared | _guarded(message=attempt.message)
        row |= {"process": str(process), "outcome": attempt.outcome}
        cells = list(row.values())
        measurements = attempt.measurements if attempt.outcome is Outcome.PASSED else ()
        if not measurements:
            yield _line(cells)
        # A measurement's rows differ only in their value, so the rest is quoted once.
        before = _line([*cells[:_VALUE], ""]).removesuffix("\n")
        for found in measurements:
            row |= _about(found.unit, found.metric, found.timer, found.better)
            after = _line(["", *list(row.values())[_VALUE + 1 :]])
            for value in _values(found):
                yield f"{before}{value!r}{after}"


@lru_cache
def _about(unit: str, metric: str, timer: str, better: str) -> dict[str, str]:
    return _guarded(unit=unit, metric=metric, timer=timer) | {"better": better or "unknown"}


class _Echo:
    """A file for `csv.writer`, whose `writerow` returns what `write` does."""

    def write(self, line: str) -> str:
        return line


_line: Callable[[Sequence[str]], str] = csv.writer(_Echo(), lineterminator="\n").writerow


def _values(measurement: Measurement) -> Sequence[float]:
    """An import takes the median of an attempt's rows, so samples are used only if that gives the value."""
    samples = measurement.samples
    return samples if samples and statistics.median(samples) == measurement.value else [measurement.value]


def _guarded(**cells: str) -> dict[str, str]:
    return {column: guard_formula(clean_text(text)) for column, text in cells.items()}
