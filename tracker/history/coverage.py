"""What each target has measured and when, and alarms for targets and cases whose results have stopped."""

import hashlib
import statistics
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tracker.history.detect.series_batch import Flags, Integers
from tracker.history.expected_cases import placeholders_in, routine_cases_in
from tracker.history.index.points import OUTCOME_KINDS, SKIPPED, OutcomeField
from tracker.history.index.series_index import SeriesIndex
from tracker.model.records import AlarmDecided, AlarmPartDecided, Record
from tracker.project.trunk import Trunk
from tracker.units import counted

_DAY = 86_400
_SILENCE = 2 * _DAY  # or three of the target's usual intervals, if that is longer
_CI_JOBS = "ci"  # the target of ordinary CI jobs, which run only for the commits that concern them
ROUNDS = 3  # with no full plan, a case has vanished once its suite has run this many times without it
_USUAL = 20  # a target's newest commits, which tell how much it usually runs, and how often


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """When a target last reported, and its counts of cases at the newest commit where it ran most of them."""

    target: str
    commit: str | None  # None for a configured target that has never reported
    behind: int  # trunk commits since that one
    newest: float | None  # when a result last came
    allowed_silence: float  # seconds
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    missing: int = 0  # planned, with no result
    lost: Sequence[str] = ()  # cases that ran just before, and have neither a result nor an alarm
    latest: str | None = None  # the newest commit with any case, however few
    lost_at_latest: Sequence[str] = ()
    measured: Sequence[str] = ()  # the commits with any result, oldest first
    complete: Collection[str] = ()  # those with a full plan, of which nothing is missing

    def is_silent(self, now: float) -> bool:
        return self.newest is None or (self.newest > 0 and now - self.newest > self.allowed_silence)


@dataclass(frozen=True, kw_only=True)
class Alarm:
    id: str
    kind: str  # "silent" or "vanished"
    target: str
    commit: str | None  # the last with results
    message: str
    cases: Sequence[str] = ()
    dismissed: AlarmDecided | None = None
    part_of: str | None = None  # the alarm from which triage took these cases


class Lost(NamedTuple):
    """The cases that a commit gives up, by number."""

    cases: Integers
    skipped: Flags  # for each; the others were not reported at all


class CoverageIndex:
    """One pass over the outcomes: how many cases of each suite and target ran at each commit."""

    def __init__(self, index: SeriesIndex, trunk: Trunk) -> None:
        self._index, self._trunk = index, trunk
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
        self.is_placeholder = placeholders_in(index)
        self._is_expected = routine_cases_in(index) & ~self.is_placeholder
        self._expected_counts = self.counts.sum(axis=2)  # by commit number and column
        cases, commits = index.outcomes.of_keys(
            np.flatnonzero(~self._is_expected), index.positions, [OutcomeField.CASE, OutcomeField.COMMIT]
        )
        np.subtract.at(self._expected_counts, (commits, self.column_of[cases]), 1)

    def _expected_on(self, target: str) -> Integers:
        """How many of the target's expected cases each commit has."""
        totals: Integers = self._expected_counts[:, self._targets[target]].sum(axis=1)
        return totals

    def commits_that_listed(self, placeholder: int) -> list[int]:
        """The commits, by number, at which a run passed some of the cases that the placeholder stands for."""
        suite, target = self.columns[column := self.column_of[placeholder]]
        passes = self.counts[:, [column] if suite else self._targets[target], -1].sum(axis=1)
        entries, named = self._index.entries, self._index.names.commits.names
        return [number for number in self._in_order(passes > 0) if target in entries[named[number]].planned]

    def coverage(self, configured: Collection[str]) -> list[Coverage]:
        targets, gone = sorted({*self._targets, *configured}), self.vanished()
        alarmed = {(case, target) for (target, _), cases in gone.items() for case in cases}
        found = (self._coverage(target, alarmed) for target in targets)
        # The index still names a target whose only results were removed with `tracker forget`.
        return [c for c in found if c.commit or c.target in configured]

    def _coverage(self, target: str, alarmed: Collection[tuple[str, str]]) -> Coverage:
        index = self._index
        counts = self.counts[:, self._targets.get(target, [])].sum(axis=1)
        numbers = self._in_order(counts.sum(axis=1) > 0)
        if not numbers:
            return Coverage(target=target, commit=None, behind=0, newest=None, allowed_silence=_SILENCE)
        entries = {index.names.commits.names[n]: n for n in numbers}
        planned = [c for c in entries if target in index.entries[c].complete]
        times = {c: index.entries[c].newest[target] for c in entries if target in index.entries[c].newest}
        # A result that a wrong clock dated in the future would keep the alarm off until then.
        past = sorted(when for when in times.values() if when < time.time() + _DAY) or sorted(times.values())
        gaps = [later - earlier for earlier, later in pairwise(past[-_USUAL:])]
        substantial = index.names.commits.names[_substantial(numbers, self._expected_on(target))[-1]]
        commit = max([substantial, *planned[-1:]], key=self._trunk.positions.__getitem__)
        missing, skipped, failed, passed = counts[entries[commit]].tolist()
        latest = index.names.commits.names[numbers[-1]]
        lost: dict[str, list[str]] = {commit: [], latest: []}
        for at, found in self._lost_on(target, list(lost)).items():
            for number, is_skipped in zip(found.cases.tolist(), found.skipped.tolist(), strict=True):
                if (key := index.names.cases.names[number]) not in alarmed:
                    lost[at].append(key[0])
                    skipped -= is_skipped and at == commit
        return Coverage(
            target=target,
            commit=commit,
            behind=len(self._trunk.commits) - 1 - self._trunk.positions[commit],
            newest=max(past, default=None),
            allowed_silence=max(_SILENCE, 3 * statistics.median(gaps) if len(gaps) > 2 else 0),
            passed=passed,
            failed=failed,
            skipped=skipped,
            missing=missing,
            lost=sorted(lost[commit]),
            latest=latest,
            lost_at_latest=sorted(lost[latest]),
            measured=list(times),
            complete=frozenset(c for c in planned if not counts[entries[c], 0]),
        )

    def lost(self, commits: Sequence[str]) -> list[tuple[str, Lost]]:
        """As in a comparison, a case is lost if its target's last rounds ran it, and this commit does not.

        A full plan says what exists, so nothing is lost beside one. An imported file or a filtered run does
        not say whether the rest was removed or its job ended early.
        """
        return [entry for target in self._targets for entry in self._lost_on(target, commits).items()]

    def _lost_on(self, target: str, commits: Sequence[str]) -> dict[str, Lost]:
        index, named = self._index, self._index.names.commits.names
        totals = self.counts[:, self._targets[target]].sum(axis=(1, 2))
        numbers, asked = self._in_order(totals > 0) if target != _CI_JOBS else [], set(commits)
        expected = self._expected_on(target)
        earlier: dict[int, list[int]] = {}
        full = -1  # the place of the last full plan
        for place, number in enumerate(numbers):
            if target in index.entries[named[number]].complete:
                full = place
            elif place and named[number] in asked:
                since = numbers[max(full, place - _USUAL, 0) : place]
                earlier[number] = _substantial(since, expected)[-ROUNDS:] + numbers[full : full + 1]
        needed = sorted({*earlier, *(number for rounds in earlier.values() for number in rounds)})
        cases, owners, outcomes = index.outcomes.of_commits(needed, len(OutcomeField))[:3]
        own = self._targets[target][self.column_of[cases]]
        states = np.zeros((len(needed), len(self.column_of)), np.int8)  # 0 absent, 1 skipped, 2 tried
        states[np.searchsorted(needed, owners[own]), cases[own]] = 1 + (outcomes[own] != SKIPPED)
        lost = {}
        for number, rounds in earlier.items():
            here, *before = states[np.searchsorted(needed, [number, *rounds])]
            gone = np.flatnonzero((np.max(before, axis=0) == 2) & (here < 2) & self._is_expected)
            lost[named[number]] = Lost(gone, here[gone] == 1)
        return lost

    def _in_order(self, chosen: Flags) -> list[int]:
        """The numbers of the chosen commits that are on the trunk, oldest first."""
        numbers = np.flatnonzero(chosen & (self._index.positions >= 0))
        return [int(number) for number in numbers[np.argsort(self._index.positions[numbers])]]

    def vanished(self) -> dict[tuple[str, str], list[str]]:
        """By target and the last commit with a result: the cases that are no longer run, or now skipped."""
        index = self._index
        full: dict[str, int] = {}
        for commit, entry in index.entries.items():
            for target in entry.complete:
                full[target] = max(full.get(target, -1), self._trunk.positions[commit])
        due = np.array([full.get(target, -1) for _, target in self.columns], int)

        @cache
        def rounds_of(target: str) -> Integers:
            return index.positions[self._in_order(self._expected_on(target) > 0)]

        for column in np.flatnonzero(due < 0):
            if self.columns[column][1] == _CI_JOBS:
                continue
            totals = self._expected_counts[:, column]
            rounds = self._in_order(totals > 0)
            usual = np.median(totals[rounds[-_USUAL:]]) if rounds else 0
            rounds = [number for number in rounds if 3 * totals[number] >= usual]
            if len(rounds) > ROUNDS:
                places = index.positions[rounds[-_USUAL:]]
                has_stopped = _has_stopped(places, rounds_of(self.columns[column][1]))
                due[column] = places[-1] + 1 if has_stopped else places[-ROUNDS]
        gone: dict[tuple[str, str], list[str]] = {}
        once_ran = (self.last_result >= 0) & self._is_expected
        for number in np.flatnonzero(once_ran & (self.last_listed < due[self.column_of])):
            case, target = index.names.cases.names[number]
            gone.setdefault((target, self._trunk.commits[self.last_result[number]].id), []).append(case)
        return gone


def _substantial(numbers: Sequence[int], totals: Integers) -> list[int]:
    """Leaves out the commits where only a few cases ran, as in a bisection or a filtered run."""
    most = totals[numbers[-_USUAL:]].max()
    return [number for number in numbers if 2 * totals[number] >= most]


def _has_stopped(suite: Integers, target: Integers) -> bool:
    """Whether a whole suite has missed several of its turns while its target went on. Both are positions."""
    turns = np.searchsorted(target, suite)
    return bool(len(target) - 1 - turns[-1] >= ROUNDS * np.diff(turns).max())


def build_alarms(
    coverage_index: CoverageIndex, coverage: Sequence[Coverage], records: Sequence[Record], now: float
) -> list[Alarm]:
    decisions = {record.id: record for record in records if isinstance(record, AlarmDecided)}
    parts = {
        (record.part_of, case): record.id
        for record in records
        if isinstance(record, AlarmPartDecided)
        for case in record.cases
    }

    def dismissal(id_: str) -> AlarmDecided | None:
        return decisions[id_] if id_ in decisions and decisions[id_].state != "open" else None

    alarms = []
    for known in coverage:
        if known.is_silent(now):
            days = int((now - (known.newest or 0)) / _DAY)
            silence = "yet" if known.newest is None else f"for {counted(days, 'day')}"
            target, last = known.target, next(reversed(known.measured), None)
            id_, message = alarm_id("silent", target, last), f"{target} has sent no result {silence}"
            alarms.append(
                Alarm(
                    id=id_,
                    kind="silent",
                    target=target,
                    commit=last,
                    message=message,
                    dismissed=dismissal(id_),
                )
            )
    for (target, commit), gone in coverage_index.vanished().items():
        whole = alarm_id("vanished", target, commit)
        by_id: dict[str, list[str]] = {}
        for case in sorted(gone):
            by_id.setdefault(parts.get((whole, case), whole), []).append(case)
        alarms += [
            Alarm(
                id=id_,
                kind="vanished",
                target=target,
                commit=commit,
                message=f"{counted(len(cases), 'case')} no longer run{'' if cases[1:] else 's'} on {target}",
                cases=cases,
                dismissed=dismissal(id_),
                part_of=None if id_ == whole else whole,
            )
            for id_, cases in by_id.items()
        ]
    return alarms


def alarm_id(*about: str | None) -> str:
    return hashlib.sha256(" ".join(map(str, about)).encode()).hexdigest()[:8]
