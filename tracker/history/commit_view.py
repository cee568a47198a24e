"""The status of commits: a grid of many, and the summary of one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tracker.history.changes import rounded_as_indexed, shifts_between
from tracker.history.coverage import Lost
from tracker.history.index.points import (
    OUTCOME_KINDS,
    OUTCOMES,
    PASSED,
    SKIPPED,
    SOFTWARE,
    Matrix,
    Names,
    Numbering,
    OutcomeField,
    PointField,
    Series,
)
from tracker.history.index.series_index import SeriesIndex
from tracker.model.changes import Breakage, Change, Incident, Shift
from tracker.model.facts import Attempt, Commit, Outcome
from tracker.model.records import CommitVisited
from tracker.names.case_names import benchmark_of
from tracker.project.trunk import Trunk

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
    lost: int = 0  # they ran before, and not here
    untouched: bool = False  # none was run, since the commit cannot touch them

    @property
    def status(self) -> str:
        """The most pressing of the names below, or `skipped`."""
        counts = {
            "new_failure": self.new_failures,
            "regressed": self.regressed,
            "failing": self.failed,
            "missing": self.missing,
            "partial": self.lost,
            "flaky": self.flaky,
            "improved": self.improved,
            "passed": self.passed,
            "untouched": self.untouched,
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
    lost: bool = False  # it ran before, and nobody has accepted that it is gone

    @property
    def has_failed(self) -> bool:
        """At least once. Otherwise it did not run."""
        return self.flaky or self.outcome.is_failure


@dataclass(frozen=True, kw_only=True)
class TargetStep:
    """A commit on one target, against the last commit that the same target measured."""

    parent: Commit
    movements: Sequence[Movement]
    shifts: Sequence[Shift]  # in the environment
    same_code: Mapping[str, bool]  # by case, where both sides have a fingerprint
    environment_known: bool  # both sides name their software


@dataclass(frozen=True, kw_only=True)
class CommitSummary:
    commit: Commit
    steps: Mapping[str, TargetStep]  # by target; there is none for a target's first commit
    cells: Mapping[Column, Cell]
    changes: Sequence[Change]  # first seen here, worst first
    suspected: Sequence[Change]  # seen at a later commit, with this one among the untested
    incidents: Sequence[Incident]  # that it began, or may have
    fixed: Sequence[Incident]
    problems: Sequence[Problem]

    @property
    def movements(self) -> list[Movement]:
        """Largest first."""
        found = (movement for step in self.steps.values() for movement in step.movements)
        return sorted(found, key=lambda movement: -abs(movement.change or 0))


def build_grid(
    commits: Sequence[Commit],
    index: SeriesIndex,
    changes: Sequence[Change],
    breakages: Sequence[Breakage],
    lost: Sequence[tuple[str, Lost]],
    *,
    by_benchmark: bool,
) -> Grid:
    names = index.names
    columns: Numbering[Column] = Numbering()
    column_of = [
        columns.number((benchmark_of(case) if by_benchmark else names.suites[number], target))
        for number, (case, target) in enumerate(names.cases.names)
    ]
    numbers = [names.commits.numbers[commit.id] for commit in commits if commit.id in index.entries]
    cases, owners, outcomes, passes, failures = index.outcomes.of_commits(numbers, len(OutcomeField))
    keys = owners.astype(np.int64) << 32 | np.array(column_of, np.int32)[cases]
    keys, groups = np.unique(keys, return_inverse=True)
    counts = np.bincount(groups * 4 + OUTCOME_KINDS[outcomes], minlength=4 * len(keys)).reshape(-1, 4)
    flaky = np.bincount(groups[(passes > 0) & (failures > 0)], minlength=len(keys))
    cells = {
        (names.commits.names[key >> 32], columns.names[key & 0xFFFFFFFF]): Cell(*row)
        for key, row in zip(keys.tolist(), np.column_stack([counts, flaky]).tolist(), strict=True)
    }
    shown = {commit for commit, _ in cells}
    for commit, (gone, skipped, is_turn) in lost:
        places = np.array(column_of, np.int32)[gone] if len(gone) else gone
        for place in np.unique(places).tolist():
            key = commit, columns.names[place]
            count = int(np.count_nonzero(places == place))
            if key in cells:
                cells[key].lost = count
                cells[key].skipped -= int(np.count_nonzero(skipped[places == place]))
            elif is_turn:  # a bisection leaves the suites that it does not need without a cell
                cells[key] = Cell(missing=count)

    def cell_of(member: Change | Breakage) -> Cell:
        return cells[member.commit, columns.names[column_of[names.cases.numbers[member.case, member.target]]]]

    for breakage in breakages:
        if breakage.commit in shown:
            cell_of(breakage).new_failures += 1
    for change in changes:
        if change.commit in shown and change.blocks and not (change.awaits_pairs or change.refuted):
            cell_of(change).regressed += change.verdict == "regressed"
            cell_of(change).improved += change.verdict == "improved"
    return Grid(commits, sorted({column for _, column in cells}, key=lambda column: column[::-1]), cells)


def with_untouched(
    grid: Grid, columns: Sequence[Column], visits: Mapping[str, Mapping[str, CommitVisited]]
) -> Grid:
    """`columns` are those of the targets' last whole runs. `visits` are by target and commit."""
    cells = dict(grid.cells)
    for column in {*columns, *grid.columns}:
        for commit in grid.commits:
            if (visit := visits.get(column[1], {}).get(commit.id)) and not visit.is_in_doubt:
                cells.setdefault((commit.id, column), Cell(untouched=True))
    return Grid(grid.commits, sorted({column for _, column in cells}, key=lambda column: column[::-1]), cells)


def commit_problems(
    commit: str,
    index: SeriesIndex,
    breakages: Sequence[Breakage],
    lost: Sequence[tuple[str, Lost]],
    attempts: Mapping[tuple[str, ...], list[Attempt]],
) -> list[Problem]:
    """New failures first, then the other failures, the flakes, and what did not run."""
    names = index.names
    rows = index.outcomes.of_commits([names.commits.numbers.get(commit, -1)], len(OutcomeField))
    not_clean = (rows[OutcomeField.OUTCOME] != PASSED) | (rows[OutcomeField.FAILURES] > 0)
    new = {(breakage.case, breakage.target) for breakage in breakages if breakage.commit == commit}
    gone = {case for _, found in lost for case in found.cases.tolist()}
    outcomes = dict.fromkeys(gone, OUTCOMES.index(Outcome.MISSING))
    outcomes |= rows[[OutcomeField.CASE, OutcomeField.OUTCOME]][:, not_clean].T.tolist()
    problems = [
        Problem(
            case=names.cases.names[case][0],
            target=names.cases.names[case][1],
            suite=names.suites[case],
            outcome=OUTCOMES[outcome],
            flaky=outcome == PASSED,
            new=names.cases.names[case] in new,
            attempts=attempts.get(names.cases.names[case], ()),
            lost=case in gone,
        )
        for case, outcome in outcomes.items()
    ]
    return sorted(
        problems, key=lambda p: (not p.new, not p.outcome.is_failure, not p.flaky, p.outcome, p.case)
    )


def commit_steps(commit: str, index: SeriesIndex, trunk: Trunk) -> dict[str, TargetStep]:
    waiting = set(index.entries[commit].newest) if commit in index.entries else set()
    steps = {}
    for parent in reversed(trunk.commits[: trunk.positions[commit]]):
        if parent.id in index.entries and (targets := waiting & index.entries[parent.id].newest.keys()):
            old, new = _paired_points(parent.id, commit, index)
            series = [index.names.series.names[number] for number in new[0].tolist()]
            for target in sorted(targets):
                of_target = np.array([found.target == target for found in series], bool)
                steps[target] = _step(parent, old[:, of_target], new[:, of_target], index.names)
            waiting -= targets
    return steps


def _paired_points(parent: str, commit: str, index: SeriesIndex) -> tuple[Matrix, Matrix]:
    old, new = (
        index.points.of_commits([index.names.commits.numbers[id_]], len(PointField))
        for id_ in (parent, commit)
    )
    old = old[:, ::-1]  # the parent's last point, beside the commit's first
    _, in_old, in_new = np.intersect1d(old[0], new[0], return_indices=True)
    return old.take(in_old, axis=1), new.take(in_new, axis=1)


def _step(parent: Commit, old: Matrix, new: Matrix, names: Names) -> TargetStep:
    series = [names.series.names[number] for number in new[0].tolist()]
    code_of = cache(names.fingerprint)
    codes = (map(code_of, side[PointField.DETAILS].tolist()) for side in (old, new))
    pairs = dict.fromkeys(zip(*(side[PointField.ENVIRONMENT].tolist() for side in (old, new)), strict=True))
    named = [[names.environment(side).keys() & SOFTWARE for side in pair] for pair in pairs]
    return TargetStep(
        parent=parent,
        movements=[Movement(*row) for row in zip(series, _values(old), _values(new), strict=True)],
        shifts=list(dict.fromkeys(shift for pair in pairs for shift in shifts_between(names, pair, (0, 0)))),
        same_code={
            s.case: one == other for s, one, other in zip(series, *codes, strict=True) if one and other
        },
        environment_known=bool(named) and all(before and before == after for before, after in named),
    )


def positions_of_cases(
    keys: Collection[tuple[str, str]], index: SeriesIndex
) -> dict[tuple[str, ...], Matrix]:
    """For each case and target, the trunk positions at which it passed or failed, in order."""
    numbers = np.array(sorted(index.names.cases.numbers[key] for key in keys), np.int32)
    fields = [OutcomeField.CASE, OutcomeField.COMMIT, OutcomeField.OUTCOME]
    cases, commits, outcomes = index.outcomes.of_keys(numbers, index.positions, fields)
    cases, positions = cases[outcomes > SKIPPED], index.positions[commits[outcomes > SKIPPED]]
    parts = np.split(positions.astype(np.int32), np.searchsorted(cases, numbers[1:]))
    return {index.names.cases.names[n]: part for n, part in zip(numbers.tolist(), parts, strict=False)}


def _values(points: Matrix) -> list[float]:
    return list(map(rounded_as_indexed, points[PointField.VALUE].view(np.float32).tolist()))
