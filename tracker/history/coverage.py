"""What each target has measured and when, and which of its cases are missing."""

import statistics
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tracker.history.expected_cases import placeholders_in, routine_cases_in
from tracker.history.index.points import OUTCOME_KINDS, SKIPPED, OutcomeField
from tracker.history.index.series_index import SeriesIndex
from tracker.model.records import CasesSpared, CommitVisited
from tracker.project.trunk import Trunk
from tracker.series.batch import Flags, Integers
from tracker.series.missing import ROUNDS, USUAL, Schedule

DAY = 86_400
_SILENCE = 2 * DAY  # or three of the target's usual intervals, if that is longer
_CI_JOBS = "ci"  # the target of ordinary CI jobs, which run only for the commits that concern them


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """When a target last reported, and its counts of cases at the newest commit that stands for it."""

    target: str
    commit: str | None  # None for a configured target that has never reported
    behind: int  # trunk commits since that one, or since the last that was visited
    newest: float | None  # when a result last came
    allowed_silence: float  # seconds
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    missing: int = 0  # planned, with no result
    lost: Sequence[str] = ()  # missing too, though not planned: they ran before, and nobody has let them go
    latest: str | None = None  # the newest commit with any case, however few
    lost_at_latest: Sequence[str] = ()
    measured: Sequence[str] = ()  # the commits with any result, oldest first
    visits: Mapping[str, CommitVisited] = field(default_factory=dict)  # by commit
    complete: Collection[str] = ()  # those with a full plan, of which nothing is missing

    def is_silent(self, now: float) -> bool:
        return self.newest is None or (self.newest > 0 and now - self.newest > self.allowed_silence)


class Lost(NamedTuple):
    """The cases that are missing at a commit, though it did not plan them, by number."""

    cases: Integers
    skipped: Flags  # for each; the others were not reported at all
    is_turn: bool = False  # the commit stands for its target, as a bisection's does not


class CoverageIndex:
    """One pass over the outcomes: how many cases of each suite and target ran at each commit."""

    def __init__(self, index: SeriesIndex, trunk: Trunk, spared: Sequence[CasesSpared] = ()) -> None:
        self._index, self._trunk = index, trunk
        self._spared = {(record.target, record.commit) for record in spared}
        self.visits: dict[str, dict[str, CommitVisited]] = defaultdict(dict)  # by target and commit
        for record in spared:
            if isinstance(record, CommitVisited) and record.commit in trunk.positions:
                self.visits[record.target][record.commit] = record
        names = index.names
        columns = [(names.suites[number], target) for number, (_, target) in enumerate(names.cases.names)]
        self.columns = sorted(set(columns), key=lambda column: column[::-1])
        places = {column: place for place, column in enumerate(self.columns)}
        self.column_of = np.array([places[column] for column in columns], np.int32)
        targets = np.array([target for _, target in self.columns], object)
        self._targets: dict[str, Flags] = {target: targets == target for target in dict.fromkeys(targets)}
        # By commit number and column: missing, skipped, failed, passed.
        self.counts = np.zeros((len(names.commits.names), len(self.columns), 4), np.int32)
        self.last_result = np.full(len(columns), -1)  # by case: a position
        self.last_listed = np.full(len(columns), -1)  # the same, counting what was planned and is missing
        first_result = np.full(len(columns), -1, np.int32).view(np.uint32)  # unsigned, so -1 comes last
        for block in index.outcomes.blocks.values():
            if not block.shape[1]:
                continue
            cases, commits, kind = block[0], block[1], OUTCOME_KINDS.take(block[OutcomeField.OUTCOME])
            part = self.counts[commits.min() : commits.max() + 1]
            cells = ((commits - commits.min()) * len(self.columns) + self.column_of.take(cases)) * 4 + kind
            part += np.bincount(cells, minlength=part.size).reshape(part.shape)
            positions = index.positions.astype(np.int32).take(commits)
            firsts = np.append(0, np.flatnonzero(cases[1:] != cases[:-1]) + 1)
            for last, counts in ((self.last_result, kind > 1), (self.last_listed, kind != 1)):
                newest = np.maximum.reduceat(np.where(counts, positions, -1), firsts)
                last[cases[firsts]] = np.maximum(last[cases[firsts]], newest)
            oldest = np.minimum.reduceat(np.where(kind > 1, positions, -1).view(np.uint32), firsts)
            first_result[cases[firsts]] = np.minimum(first_result[cases[firsts]], oldest)
        self._first_result = first_result.view(np.int32)
        self.is_placeholder = placeholders_in(index)
        self._is_expected = routine_cases_in(index) & ~self.is_placeholder
        self._expected_counts = self.counts.sum(axis=2)  # by commit number and column
        cases, commits = index.outcomes.of_keys(
            np.flatnonzero(~self._is_expected), index.positions, [OutcomeField.CASE, OutcomeField.COMMIT]
        )
        np.subtract.at(self._expected_counts, (commits, self.column_of[cases]), 1)
        self._schedules = {}
        for target in self._targets:
            if numbers := self._commits_of(target):
                self._schedules[target] = self._schedule(target, numbers)

    def _commits_of(self, target: str) -> list[int]:
        return self._in_order(self.counts[:, self._targets[target]].sum(axis=(1, 2)) > 0)

    def _schedule(self, target: str, numbers: Sequence[int]) -> Schedule:
        commits = [self._index.names.commits.names[number] for number in numbers]
        entries = [self._index.entries[commit] for commit in commits]
        is_spared = np.array([(target, commit) in self._spared for commit in commits])
        is_full = np.array([target in entry.complete for entry in entries])
        is_filtered = np.array([target in entry.filtered for entry in entries]) & ~is_full
        listed = self._expected_counts[:, self._targets[target]][numbers]
        return Schedule(self._index.positions[numbers], listed, is_full, is_filtered, is_spared)

    def _owed(self, target: str) -> tuple[Integers, Integers]:
        """The cases that the target is expected to run, and each one's place among its suites."""
        cases = np.flatnonzero(self._targets[target][self.column_of] & self._is_expected)
        if target == _CI_JOBS:
            cases = cases[:0]
        return cases, self.column_of[cases] - self._targets[target].argmax()

    def commits_that_listed(self, placeholder: int) -> list[int]:
        """The commits, by number, at which a run passed some of the cases that the placeholder stands for."""
        suite, target = self.columns[column := self.column_of[placeholder]]
        passes = self.counts[:, [column] if suite else self._targets[target], -1].sum(axis=1)
        entries, named = self._index.entries, self._index.names.commits.names
        return [number for number in self._in_order(passes > 0) if target in entries[named[number]].planned]

    def coverage(self, configured: Collection[str], accepted: Flags) -> list[Coverage]:
        """`accepted` has a flag for each case whose going someone has accepted."""
        # The index still names a target whose only results were removed with `tracker forget`.
        return [self._coverage(target, accepted) for target in sorted({*self._schedules, *configured})]

    def _coverage(self, target: str, accepted: Flags) -> Coverage:
        if target not in self._schedules:
            return Coverage(target=target, commit=None, behind=0, newest=None, allowed_silence=_SILENCE)
        index = self._index
        counts = self.counts[:, self._targets[target]].sum(axis=1)
        entries = {index.names.commits.names[number]: number for number in self._commits_of(target)}
        planned = [c for c in entries if target in index.entries[c].complete]
        times = {c: index.entries[c].newest[target] for c in entries if target in index.entries[c].newest}
        # A result that a wrong clock dated in the future would keep the alarm off until then.
        past = sorted(when for when in times.values() if when < time.time() + DAY) or sorted(times.values())
        gaps = [later - earlier for earlier, later in pairwise(past[-USUAL:])]
        commit = self._trunk.commits[self._schedules[target].turns[-1]].id
        latest = next(reversed(entries))
        sure = [visit.commit for visit in self.visits[target].values() if not visit.is_in_doubt]
        missing, skipped, failed, passed = counts[entries[commit]].tolist()
        lost = self._lost_on(target, [commit, latest], accepted)
        return Coverage(
            target=target,
            commit=commit,
            behind=len(self._trunk.commits) - 1 - max(self._trunk.positions[c] for c in (commit, *sure)),
            newest=max(past, default=None),
            allowed_silence=max(_SILENCE, ROUNDS * statistics.median(gaps) if len(gaps) > 2 else 0),
            passed=passed,
            failed=failed,
            skipped=skipped - int(lost[commit].skipped.sum()),
            missing=missing,
            lost=self._named(lost[commit].cases),
            latest=latest,
            lost_at_latest=self._named(lost[latest].cases),
            measured=list(times),
            visits=self.visits[target],
            complete=frozenset(c for c in planned if not counts[entries[c], 0]),
        )

    def stopped(self) -> set[tuple[str, ...]]:
        """The cases that have no result where they were last due, whether or not that was accepted."""
        names = self._index.names.cases.names
        stopped: set[tuple[str, ...]] = set()
        for target, schedule in self._schedules.items():
            owed, suites = self._owed(target)
            newest = int(schedule.turns[-1])
            first, last = self._first_result[owed], self.last_result[owed]
            is_stopped = (last < newest) & schedule.missing(newest, suites, first, last)
            stopped.update(names[number] for number in owed[is_stopped].tolist())
        return stopped

    def _named(self, cases: Integers) -> list[str]:
        return sorted(self._index.names.cases.names[number][0] for number in cases.tolist())

    def lost(self, commits: Sequence[str], accepted: Flags) -> list[tuple[str, Lost]]:
        """For each target that ran anything at each of the commits."""
        found: list[tuple[str, Lost]] = []
        for target in self._schedules:
            found += self._lost_on(target, commits, accepted).items()
        return found

    def _lost_on(self, target: str, commits: Sequence[str], accepted: Flags) -> dict[str, Lost]:
        index, schedule = self._index, self._schedules[target]
        owed, suites = self._owed(target)
        ran = set(self._commits_of(target))
        lost, numbers = {}, []
        for number in sorted(ran.intersection(map(index.names.commits.numbers.get, commits))):
            columns = self._targets[target]
            has_all = self._expected_counts[number, columns].sum() >= len(owed)
            if has_all and not self.counts[number, columns, 1].any():  # the usual case, and quick
                lost[index.names.commits.names[number]] = Lost(owed[:0], np.zeros(0, bool))
            else:
                numbers.append(number)
        cases, owners, outcomes = index.outcomes.of_commits(numbers, len(OutcomeField))[:3]
        outcome_of = np.full((len(numbers), len(self.column_of)), -1, np.int8)
        outcome_of[np.searchsorted(numbers, owners), cases] = outcomes
        for number, here in zip(numbers, outcome_of[:, owed], strict=True):
            position = int(index.positions[number])
            lacks = (here < 0) | (here == SKIPPED)
            lacks &= ~(accepted[owed] & (self.last_result[owed] < position))
            absent = owed[lacks]
            first, last = self._first_result[absent], self.last_result[absent]
            is_missing = schedule.missing(position, suites[lacks], first, last)
            is_skipped = here[lacks][is_missing] == SKIPPED
            is_turn = position in schedule.turns
            lost[index.names.commits.names[number]] = Lost(absent[is_missing], is_skipped, is_turn)
        return lost

    def _in_order(self, chosen: Flags) -> list[int]:
        """The numbers of the chosen commits that are on the trunk, oldest first."""
        numbers = np.flatnonzero(chosen & (self._index.positions >= 0))
        return [int(number) for number in numbers[np.argsort(self._index.positions[numbers])]]

    def vanished(self) -> dict[tuple[str, str], list[str]]:
        """By target and the last commit with a result: the cases that are no longer run, or now skipped."""
        gone: dict[tuple[str, str], list[str]] = {}
        for target, schedule in self._schedules.items():
            owed, suites = self._owed(target)
            is_gone = schedule.gone(suites, self.last_listed[owed]) & (self.last_result[owed] >= 0)
            for number in owed[is_gone].tolist():
                commit = self._trunk.commits[self.last_result[number]].id
                gone.setdefault((target, commit), []).append(self._index.names.cases.names[number][0])
        return gone
