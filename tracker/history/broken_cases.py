"""Turns the trunk's outcomes into breakages."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, partial

import numpy as np

from tracker.failures.signatures import labels_of
from tracker.history.coverage import CoverageIndex
from tracker.history.index.points import OUTCOMES, PASSED, Matrix, OutcomeField
from tracker.history.index.series_index import SeriesIndex
from tracker.model.changes import Breakage, Span
from tracker.model.facts import Attempt, Outcome
from tracker.names.aliases import aliased
from tracker.project.project import Project
from tracker.project.trunk import Trunk
from tracker.series.batch import Integers
from tracker.series.breakages import WINDOW, find_breakages


def _often_failing(index: SeriesIndex, last_result: Integers) -> Integers:
    """The cases worth a closer look: one failed attempt, with a pass after it, is never a breakage."""
    weights = np.zeros(len(last_result), np.int64)
    for block in index.outcomes.blocks.values():
        cases, commits, _, passes, failures = block[:, np.flatnonzero(block[OutcomeField.FAILURES])]
        newest = index.positions[commits] >= last_result[cases]
        np.add.at(weights, cases, (failures + newest) * (passes == 0))
    return np.flatnonzero(weights > 1)


def _with_placeholders_passing(rows: Matrix, index: SeriesIndex, coverage: CoverageIndex) -> Matrix:
    """No pass is ever stored for one. It passes wherever a later run has listed its cases without it."""
    cases = np.unique(rows[OutcomeField.CASE])
    passes = []
    for case in cases[coverage.is_placeholder[cases]].tolist():
        _, planned, _, _, failures = rows[:, rows[OutcomeField.CASE] == case]
        first_failure = index.positions[planned[failures.astype(bool).argmax()]]
        # Where it was planned, the listing had failed, even if the run ended before saying so.
        listed = np.setdiff1d(coverage.commits_that_listed(case), planned).astype(int)
        later = listed[index.positions[listed] > first_failure]
        passes += [(case, commit, PASSED, 1, 0) for commit in later.tolist()]
    if not passes:
        return rows
    rows = np.hstack([rows, np.array(passes, np.int32).T])
    return rows[:, np.lexsort((index.positions[rows[OutcomeField.COMMIT]], rows[OutcomeField.CASE]))]


class _RecentFailures:
    """The index has no messages, so the window's failures are read if a signature has to decide."""

    def __init__(self, project: Project, trunk: Trunk) -> None:
        self._project, self._trunk = project, trunk

    @cached_property
    def _by_case(self) -> dict[tuple[str, ...], list[Attempt]]:
        commits = [commit.id for commit in self._trunk.commits[-WINDOW:]]
        outcomes = [outcome.value for outcome in Outcome if outcome.is_failure]
        found: dict[tuple[str, ...], list[Attempt]] = defaultdict(list)
        for attempt in self._project.store.attempts(commits=commits, outcomes=outcomes):
            if self._trunk.holds(attempt) and not attempt.known:
                found[aliased(attempt.case, self._project.aliases), attempt.target].append(attempt)
        return found

    def by_signature(self, key: tuple[str, ...], positions: Integers) -> Iterable[Integers]:
        """How often the case failed in each way, at each of those trunk positions."""
        places = {position: place for place, position in enumerate(positions.tolist())}
        counts: dict[str, Integers] = defaultdict(lambda: np.zeros(len(positions), int))
        for attempt in self._by_case[key]:
            place = places.get(self._trunk.positions[attempt.commit])
            if place is not None:  # or else it was stored after the index was read
                for label in labels_of(attempt):
                    counts[label][place] += 1
        return counts.values()


def build_breakages(
    project: Project, index: SeriesIndex, trunk: Trunk, coverage: CoverageIndex
) -> list[Breakage]:
    recent_failures = _RecentFailures(project, trunk)
    suspects = _often_failing(index, coverage.last_result)
    rows = np.array(index.outcomes.of_keys(suspects, index.positions, list(OutcomeField)))
    rows = _with_placeholders_passing(rows, index, coverage)
    decided = (rows[OutcomeField.PASSES] | rows[OutcomeField.FAILURES]) > 0
    cases, commits, outcomes, passes, failures = rows[:, decided]
    positions = index.positions[commits]
    numbers, starts, counts = np.unique(cases, return_index=True, return_counts=True)
    breakages = []
    for number, start, end in zip(numbers.tolist(), starts.tolist(), (starts + counts).tolist(), strict=True):
        case, target = index.names.cases.names[number]
        signatures = partial(recent_failures.by_signature, (case, target), positions[start:end])
        recent = int(np.searchsorted(positions[start:end], len(trunk.commits) - WINDOW))
        for stretch in find_breakages(passes[start:end], failures[start:end], signatures, recent):
            first, after = start + stretch.first, start + stretch.end
            position = int(positions[first])
            previous = int(positions[first - 1]) if stretch.first else position - 1
            breakages.append(
                Breakage(
                    case=case,
                    target=target,
                    suite=index.names.suites[number],
                    outcome=OUTCOMES[outcomes[first]],
                    commit=trunk.commits[position].id,
                    previous=trunk.commits[previous].id if stretch.first else None,
                    last_bad=trunk.commits[positions[after - 1]].id,
                    fixed_by=trunk.commits[positions[after]].id if after < end else None,
                    failures=stretch.failures,
                    provisional=stretch.provisional,
                    span=Span.between(previous, position),
                )
            )
    return breakages
