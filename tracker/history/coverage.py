"""What each target has measured and when, and the alarms for what has stopped coming."""

import hashlib
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tracker.analysis.series_batch import Flags
from tracker.history.decisions import ALARM
from tracker.history.digest import OUTCOME_KINDS, OutcomeField
from tracker.history.ledger import Ledger
from tracker.history.trunk import Trunk
from tracker.model import Record
from tracker.units import counted

_DAY = 86_400
_SILENCE = 2 * _DAY  # or three of the target's usual intervals, if that is longer
_CI_JOBS = "ci"  # the target of ordinary CI jobs, which run only for the commits that concern them
_ROUNDS = 3  # of a suite's results without a case, where no plan says that it is gone


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """A target's freshness, and its counts of cases at the newest commit that it ran in earnest."""

    target: str
    commit: str | None  # None for a configured target that has never reported
    behind: int  # trunk commits since that one
    newest: float | None  # when a result last came
    allowed_silence: float  # seconds
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    missing: int = 0  # planned, with nothing learnt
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
    dismissed: Record | None = None


class Census:
    """One pass over the outcomes: how many cases of each suite and target ran at each commit."""

    def __init__(self, ledger: Ledger, trunk: Trunk) -> None:
        self._ledger, self._trunk = ledger, trunk
        names = ledger.names
        columns = [(names.suites[number], target) for number, (_, target) in enumerate(names.cases.names)]
        self.columns = sorted(set(columns), key=lambda column: column[::-1])
        places = {column: place for place, column in enumerate(self.columns)}
        self.column_of = np.array([places[column] for column in columns], np.int32)
        # By commit number and column: missing, skipped, failed, passed.
        self.counts = np.zeros((len(names.commits.names), len(self.columns), 4), np.int32)
        self.last_result = np.full(len(columns), -1)  # by case: a position
        self.last_listed = np.full(len(columns), -1)  # the same, counting what was planned and is missing
        for block in ledger.outcomes.blocks.values():
            if not block.shape[1]:
                continue
            cases, commits, kind = block[0], block[1], OUTCOME_KINDS.take(block[OutcomeField.OUTCOME])
            part = self.counts[commits.min() : commits.max() + 1]
            cells = ((commits - commits.min()) * len(self.columns) + self.column_of.take(cases)) * 4 + kind
            part += np.bincount(cells, minlength=part.size).reshape(part.shape)
            positions = ledger.positions.astype(np.int32).take(commits)
            firsts = np.append(0, np.flatnonzero(cases[1:] != cases[:-1]) + 1)
            for last, counts in ((self.last_result, kind > 1), (self.last_listed, kind != 1)):
                newest = np.maximum.reduceat(np.where(counts, positions, -1), firsts)
                last[cases[firsts]] = np.maximum(last[cases[firsts]], newest)

    def coverage(self, configured: Collection[str]) -> list[Coverage]:
        targets = sorted({target for _, target in self.columns}.union(configured))
        # The ledger still names a target whose only results were forgotten.
        return [own for own in map(self._coverage, targets) if own.commit or own.target in configured]

    def _coverage(self, target: str) -> Coverage:
        ledger = self._ledger
        counts = self.counts[:, [own == target for _, own in self.columns]].sum(axis=1)
        numbers = self._in_order(counts.sum(axis=1) > 0)
        if not numbers:
            return Coverage(target=target, commit=None, behind=0, newest=None, allowed_silence=_SILENCE)
        entries = {ledger.names.commits.names[n]: n for n in numbers}
        planned = [c for c in entries if target in ledger.entries[c].complete]
        times = {c: ledger.entries[c].newest[target] for c in entries if target in ledger.entries[c].newest}
        gaps = [later - earlier for earlier, later in pairwise(sorted(times.values())[-20:])]
        # A bisection or a filtered run measures a few cases; it does not stand for the target.
        totals = counts[numbers].sum(axis=1)
        earnest = [c for c, total in zip(entries, totals, strict=True) if 2 * total >= totals[-20:].max()]
        commit = max([*earnest[-1:], *planned[-1:]], key=self._trunk.positions.__getitem__)
        missing, skipped, failed, passed = counts[entries[commit]].tolist()
        return Coverage(
            target=target,
            commit=commit,
            behind=len(self._trunk.commits) - 1 - self._trunk.positions[commit],
            newest=max(times.values(), default=None),
            allowed_silence=max(_SILENCE, 3 * statistics.median(gaps) if len(gaps) > 2 else 0),
            passed=passed,
            failed=failed,
            skipped=skipped,
            missing=missing,
            measured=list(times),
            complete=frozenset(c for c in planned if not counts[entries[c], 0]),
        )

    def _in_order(self, chosen: Flags) -> list[int]:
        """The numbers of the chosen commits that are on the trunk, oldest first."""
        numbers = np.flatnonzero(chosen & (self._ledger.positions >= 0))
        return [int(number) for number in numbers[np.argsort(self._ledger.positions[numbers])]]

    def vanished(self) -> dict[tuple[str, str], list[str]]:
        """By target and the last commit with a result: the cases that are no longer run, or now skipped."""
        ledger = self._ledger
        full: dict[str, int] = {}
        for commit, entry in ledger.entries.items():
            for target in entry.complete:
                full[target] = max(full.get(target, -1), self._trunk.positions[commit])
        due = np.array([full.get(target, -1) for _, target in self.columns], int)
        for column in np.flatnonzero(due < 0):
            if self.columns[column][1] == _CI_JOBS:
                continue
            totals = self.counts[:, column].sum(axis=1)
            rounds = self._in_order(totals > 0)
            usual = np.median(totals[rounds[-20:]]) if rounds else 0
            rounds = [number for number in rounds if 3 * totals[number] >= usual]
            due[column] = ledger.positions[rounds[-_ROUNDS]] if len(rounds) > _ROUNDS else -1
        gone: dict[tuple[str, str], list[str]] = {}
        for number in np.flatnonzero((self.last_result >= 0) & (self.last_listed < due[self.column_of])):
            case, target = ledger.names.cases.names[number]
            gone.setdefault((target, self._trunk.commits[self.last_result[number]].id), []).append(case)
        return gone


def build_alarms(
    census: Census, coverage: Sequence[Coverage], records: Sequence[Record], now: float
) -> list[Alarm]:
    decisions = {record.subject: record for record in records if record.kind == ALARM}

    def alarm(kind: str, target: str, commit: str | None, message: str, cases: Sequence[str] = ()) -> Alarm:
        id_ = hashlib.sha256(f"{kind} {target} {commit}".encode()).hexdigest()[:8]
        decision = decisions.get(id_)
        dismissed = decision if decision and decision.data["state"] != "open" else None
        return Alarm(
            id=id_, kind=kind, target=target, commit=commit, message=message, cases=cases, dismissed=dismissed
        )

    alarms = []
    for own in coverage:
        if own.is_silent(now):
            silence = "yet" if own.newest is None else f"for {counted(int((now - own.newest) / _DAY), 'day')}"
            last = next(reversed(own.measured), None)
            alarms.append(alarm("silent", own.target, last, f"{own.target} has sent no result {silence}"))
    for (target, commit), cases in census.vanished().items():
        message = (
            f"{counted(len(cases), 'case')} no longer {'runs' if len(cases) == 1 else 'run'} on {target}"
        )
        alarms.append(alarm("vanished", target, commit, message, sorted(cases)))
    return alarms
