"""The status of commits: a grid of many, and the summary of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tracker.analysis.changes import Breakage, Change, Incident, Shift
from tracker.history.changes import shifts_between, stored_figure
from tracker.history.digest import (
    OUTCOME_KINDS,
    OUTCOMES,
    PASSED,
    Matrix,
    Numbering,
    OutcomeField,
    PointField,
    Series,
)
from tracker.history.ledger import Ledger
from tracker.history.trunk import Trunk
from tracker.model import Attempt, Commit, Outcome

Column = tuple[str, str]  # suite or benchmark, and target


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
    changes: Sequence[Change],
    breakages: Sequence[Breakage],
    *,
    by_benchmark: bool,
) -> Grid:
    names = ledger.names
    columns: Numbering[Column] = Numbering()
    column_of = [
        columns.number((case.partition("[")[0] if by_benchmark else names.suites[number], target))
        for number, (case, target) in enumerate(names.cases.names)
    ]
    numbers = [names.commits.numbers[commit.id] for commit in commits if commit.id in ledger.entries]
    cases, owners, outcomes, passes, failures = ledger.outcomes.of_commits(numbers, len(OutcomeField))
    keys = owners.astype(np.int64) << 32 | np.array(column_of, np.int32)[cases]
    keys, groups = np.unique(keys, return_inverse=True)
    counts = np.bincount(groups * 4 + OUTCOME_KINDS[outcomes], minlength=4 * len(keys)).reshape(-1, 4)
    flaky = np.bincount(groups[(passes > 0) & (failures > 0)], minlength=len(keys))
    cells = {
        (names.commits.names[key >> 32], columns.names[key & 0xFFFFFFFF]): Cell(*row)
        for key, row in zip(keys.tolist(), np.column_stack([counts, flaky]).tolist(), strict=True)
    }
    shown = {commit for commit, _ in cells}

    def cell_of(member: Change | Breakage) -> Cell:
        return cells[member.commit, columns.names[column_of[names.cases.numbers[member.case, member.target]]]]

    for breakage in breakages:
        if breakage.commit in shown:
            cell_of(breakage).new_failures += 1
    for change in changes:
        if change.commit in shown and change.blocks and not (change.by_card or change.refuted):
            cell_of(change).regressed += change.verdict == "regressed"
            cell_of(change).improved += change.verdict == "improved"
    return Grid(commits, sorted({column for _, column in cells}, key=lambda column: column[::-1]), cells)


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
