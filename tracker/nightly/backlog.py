"""What a target still lacks. It is worked out from stored results, so a killed round loses nothing."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from tracker.history.index.points import SOFTWARE
from tracker.measure.run import Selection
from tracker.model.facts import Attempt, Outcome, Plan, Purpose
from tracker.model.records import CommitVisited, ScheduleRound, SoftwareUpgraded
from tracker.names.patterns import matches
from tracker.project.project import Project

_KEPT_COMMITS = 2


def round_record(run: str, selection: Selection) -> ScheduleRound:
    return ScheduleRound(run, (sorted(selection.patterns or ()), selection.quick))


class Backlog:
    def __init__(self, project: Project, target: str, selection: Selection) -> None:
        self._store, self._retries = project.store, project.config.retries
        self._target, self._selection = target, selection
        # A round asks several things of the last whole run, which is large.
        self._attempts_as_of = lru_cache(_KEPT_COMMITS)(lambda commit, _version: self._read([commit]))

    def plans(self, commits: Collection[str]) -> dict[str, Plan]:
        """For each commit, the newest plan that holds all the chosen cases."""
        alike = self._rounds_alike()
        partial = {
            (visit.run, visit.commit) for visit in self._store.records(CommitVisited, keys=[self._target])
        }
        return {
            plan.commit: plan
            for plan in self._store.plans(commits=commits, targets=[self._target])
            if not plan.snapshot and plan.purpose is not Purpose.FORK
            if (plan.run in alike and plan.purpose is Purpose.RUN and (plan.run, plan.commit) not in partial)
            or (plan.complete and not self._selection.quick)
        }

    def visits(self, commits: Collection[str]) -> dict[str, CommitVisited]:
        """For each commit, the newest visit whose cases have all been run."""
        alike = self._rounds_alike() - self._store.forgotten_runs()
        visits = self._store.records(CommitVisited, keys=[self._target])
        newest = {visit.commit: visit for visit in visits if visit.run in alike and visit.commit in commits}
        done = {}
        for portion in self._store.in_portions(newest):
            by_commit = defaultdict(list)
            for attempt in self._read(portion, {case for commit in portion for case in newest[commit].cases}):
                by_commit[attempt.commit].append(attempt)
            for commit in portion:
                if not self.wanted(newest[commit].cases, by_commit[commit]):
                    done[commit] = newest[commit]
        return done

    def _rounds_alike(self) -> set[str]:
        selection = round_record("", self._selection).selection
        return {record.run for record in self._store.records(ScheduleRound) if record.selection == selection}

    def attempts(self, commit: str, since: float = 0) -> list[Attempt]:
        version = self._store.commit_versions().get(commit)
        return [attempt for attempt in self._attempts_as_of(commit, version) if attempt.started >= since]

    def _read(self, commits: Collection[str], cases: Collection[str] | None = None) -> list[Attempt]:
        stored = self._store.attempts(commits=commits, cases=cases, targets=[self._target])
        return [a for a in stored if not a.dirty and a.purpose not in (Purpose.FORK, Purpose.IMPORT)]

    def wanted(self, cases: Iterable[str], attempts: Iterable[Attempt]) -> dict[str, int]:
        """How many more passing processes each unfinished case needs."""
        by_case = defaultdict(list)
        for attempt in attempts:
            by_case[attempt.case].append(attempt)
        counts = ((case, self._lacks(by_case[case])) for case in cases)
        return {case: count for case, count in counts if count > 0}

    def _lacks(self, attempts: Sequence[Attempt]) -> int:
        passes = sum(attempt.outcome is Outcome.PASSED for attempt in attempts)
        failures = [attempt for attempt in attempts if attempt.outcome.is_failure]
        patience = self._retries + (self._selection.processes if passes else 0)
        hopeless = len(failures) > patience or any(a.known or not a.process for a in failures)
        unimportable = any(attempt.phase == "import" for attempt in failures)
        if hopeless or unimportable or any(attempt.outcome is Outcome.SKIPPED for attempt in attempts):
            return 0
        return self._selection.processes - passes

    def is_done(self, plan: Plan | None, since: float = 0) -> bool:
        if plan is None:
            return False
        cases = [c for c in plan.cases if not plan.complete or matches(c, self._selection.patterns)]
        return not self.wanted(cases, self.attempts(plan.commit, since))

    def upgrades(self) -> list[SoftwareUpgraded]:
        return [record for record in self._store.records(SoftwareUpgraded) if record.target == self._target]


def software_of(environment: Mapping[str, Any]) -> dict[str, str]:
    return {name: version for name, version in environment.items() if name in SOFTWARE and version}


def in_filling_order(line: Sequence[str], lacking: Collection[str]) -> Iterator[str]:
    """The middle of the widest gap first, so that a short night still leaves the line evenly covered."""
    gaps: list[tuple[int, int]] = []  # a gap's width and end, negated: the widest and newest is least
    end = 0
    for is_gap, run in itertools.groupby(line, lacking.__contains__):
        width = len(list(run))
        end += width
        if is_gap:
            heapq.heappush(gaps, (-width, -end))
    while gaps:
        width, end = (-number for number in heapq.heappop(gaps))
        # Nothing older is known before a gap that starts the line, so its far end says most.
        chosen = 0 if width == end else end - (width + 1) // 2
        yield line[chosen]
        for start, stop in ((end - width, chosen), (chosen + 1, end)):
            if stop > start:
                heapq.heappush(gaps, (start - stop, -stop))
