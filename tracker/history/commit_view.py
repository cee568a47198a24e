"""The status of commits: a grid of many, and the summary of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tracker.analysis.changes import Breakage, Change, Incident, Shift
from tracker.history.changes import shifts_between, stored_figure
from tracker.history.coverage import Census
from tracker.history.digest import OUTCOMES, PASSED, Matrix, OutcomeField, PointField, Series
from tracker.history.ledger import Ledger
from tracker.history.trunk import Trunk
from tracker.model import Attempt, Commit, Outcome

Column = tuple[str, str]  # suite and target


@dataclass(slots=True)
class Cell:
    """Counts of cases, and of series for the changes."""

    missing: int = 0
    skipped: int = 0
    failed: int = 0
    passed: int = 0
    flaky: int = 0  # among the passed
    new_failures: int = 0  # among the failed
    regressed: int = 0
    improved: int = 0

    @property
    def status(self) -> str:
        """The most pressing of the names below, or `skipped`."""
        counts = {
            "new_failure": self.new_failures,
            "regressed": self.regressed,
            "failing": self.failed,
            "missing": self.missing,
            "flaky": self.flaky,
            "improved": self.improved,
            "passed": self.passed,
        }
        return next((status for status, count in counts.items() if count), "skipped")


@dataclass(frozen=True)
class Grid:
    commits: Sequence[Commit]  # oldest first
    columns: Sequence[Column]
    cells: Mapping[tuple[str, Column], Cell]  # by commit id; there is none where nothing was planned


@dataclass(frozen=True, slots=True)
class Movement:
    """A series' value beside the parent's. This is no verdict: see the summary's `changes`."""

    series: Series
    before: float
    after: float

    @property
    def change(self) -> float | None:
        return (self.after - self.before) / abs(self.before) if self.before else None


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A case that failed, flaked or did not run."""

    case: str
    target: str
    suite: str
    outcome: Outcome
    flaky: bool
    new: bool  # a breakage begins here
    attempts: Sequence[Attempt]  # those that did not pass, with their messages and logs


@dataclass(frozen=True, kw_only=True)
class CommitSummary:
    commit: Commit
    parent: Commit | None  # the nearest earlier trunk commit with results
    cells: Mapping[Column, Cell]
    changes: Sequence[Change]  # first seen here, worst first
    suspected: Sequence[Change]  # seen at a later commit, with this one among the untested
    incidents: Sequence[Incident]  # that it began, or may have
    fixed: Sequence[Incident]
    problems: Sequence[Problem]
    movements: Sequence[Movement]  # largest first
    shifts: Mapping[str, Sequence[Shift]]  # in the environment since the parent, by target


def build_grid(
    commits: Sequence[Commit],
    ledger: Ledger,
    census: Census,
    changes: Sequence[Change],
    breakages: Sequence[Breakage],
) -> Grid:
    numbers = {ledger.names.commits.numbers[c.id]: c.id for c in commits if c.id in ledger.entries}
    cells = {
        (commit, column): Cell(*counts)
        for number, commit in numbers.items()
        for column, counts in zip(census.columns, census.counts[number].tolist(), strict=True)
        if any(counts)
    }
    rows = ledger.outcomes.of_commits(list(numbers), len(OutcomeField))
    flaky = (rows[OutcomeField.PASSES] > 0) & (rows[OutcomeField.FAILURES] > 0)
    for case, number in rows[:2, flaky].T.tolist():
        cells[numbers[number], census.columns[census.column_of[case]]].flaky += 1
    for breakage in breakages:
        if cell := cells.get((breakage.commit, (breakage.suite, breakage.target))):
            cell.new_failures += 1
    for change in changes:
        cell = cells.get((change.commit, (change.suite, change.target)))
        if cell and change.blocks and not (change.by_card or change.refuted):
            cell.regressed += change.verdict == "regressed"
            cell.improved += change.verdict == "improved"
    used = {column for _, column in cells}
    return Grid(commits, [column for column in census.columns if column in used], cells)


def measured_parent(commit: Commit, ledger: Ledger, trunk: Trunk) -> Commit | None:
    earlier = reversed(trunk.commits[: trunk.positions[commit.id]])
    return next((c for c in earlier if c.id in ledger.entries and ledger.entries[c.id].newest), None)


def commit_problems(
    commit: str,
    ledger: Ledger,
    breakages: Sequence[Breakage],
    attempts: Mapping[tuple[str, ...], list[Attempt]],
) -> list[Problem]:
    """New failures first, then the other failures, the flakes, and what did not run."""
    names = ledger.names
    rows = ledger.outcomes.of_commits([names.commits.numbers.get(commit, -1)], len(OutcomeField))
    odd = (rows[OutcomeField.OUTCOME] != PASSED) | (rows[OutcomeField.FAILURES] > 0)
    new = {(breakage.case, breakage.target) for breakage in breakages if breakage.commit == commit}
    problems = [
        Problem(
            case=names.cases.names[case][0],
            target=names.cases.names[case][1],
            suite=names.suites[case],
            outcome=OUTCOMES[outcome],
            flaky=outcome == PASSED,
            new=names.cases.names[case] in new,
            attempts=attempts.get(names.cases.names[case], ()),
        )
        for case, _, outcome, _, _ in rows[:, odd].T.tolist()
    ]
    return sorted(
        problems, key=lambda p: (not p.new, not p.outcome.is_failure, not p.flaky, p.outcome, p.case)
    )


def commit_movements(
    parent: str, commit: str, ledger: Ledger
) -> tuple[list[Movement], dict[str, list[Shift]]]:
    names = ledger.names
    old, new = (
        ledger.points.of_commits([names.commits.numbers.get(own, -1)], len(PointField))
        for own in (parent, commit)
    )
    old = old[:, ::-1]  # the parent's last point, beside the commit's first
    _, in_old, in_new = np.intersect1d(old[0], new[0], return_indices=True)
    old, new = old.take(in_old, axis=1), new.take(in_new, axis=1)
    series = [names.series.names[number] for number in new[0].tolist()]
    movements = [Movement(*row) for row in zip(series, _values(old), _values(new), strict=True)]
    movements.sort(key=lambda movement: -abs(movement.change or 0))
    shifts: dict[str, dict[Shift, None]] = {}
    sides = (side[PointField.ENVIRONMENT].tolist() for side in (old, new))
    for target, before, after in dict.fromkeys(zip((own.target for own in series), *sides, strict=True)):
        shifts.setdefault(target, {}).update(dict.fromkeys(shifts_between(names, (before, after), (0, 0))))
    return movements, {target: list(found) for target, found in shifts.items() if found}


def _values(points: Matrix) -> list[float]:
    return list(map(stored_figure, points[PointField.VALUE].view(np.float32).tolist()))
