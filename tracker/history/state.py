"""The trunk's history at one moment. Each part is worked out when first asked for."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker.history.alarms import Alarm, AlarmBuilder
from tracker.history.broken_cases import build_breakages
from tracker.history.changed_results import build_result_changes
from tracker.history.changes import build_changes, checks_by_series
from tracker.history.coverage import Coverage, CoverageIndex
from tracker.history.incidents import build_incidents, incident_record
from tracker.history.index.cache import CacheFolder
from tracker.history.index.points import Series
from tracker.history.index.scan import SCANNED, Scanner
from tracker.history.index.series_index import LOST, SeriesIndex
from tracker.history.lost_metrics import lost_metrics
from tracker.model.changes import Breakage, Change, Incident, State
from tracker.model.records import (
    AlarmDecided,
    AlarmPartDecided,
    CasesSpared,
    ChangeConfirmed,
    ChangeRefuted,
    CommitVisited,
    IncidentPartDecided,
    IncidentSeen,
    PullRequestMerged,
    ResultChanged,
    ResultRestored,
    SkipRefuted,
    SlowdownAccepted,
)
from tracker.project.project import Project
from tracker.project.trunk import load_trunk
from tracker.series.batch import Flags
from tracker.series.detect.segmentation import SOLVED
from tracker.series.missing import ROUNDS
from tracker.store.record_rows import RecordRow, from_row, to_row

_DECISIONS = (
    *(ChangeConfirmed, ChangeRefuted, SlowdownAccepted, PullRequestMerged, ResultChanged, ResultRestored),
    *(IncidentSeen, IncidentPartDecided, AlarmDecided, AlarmPartDecided),
)
_MEMBERS_CACHED = 10


class HistoryCache:
    """What is kept from one `HistoryState` to the next, and on disk. Its keys are the cache's format."""

    def __init__(self, project: Project) -> None:
        self.aliases = dict(project.aliases)
        self._cache = CacheFolder(project.store.address, json.dumps(self.aliases, sort_keys=True))
        document, arrays = self._cache.load() or ({}, {})
        self.index = SeriesIndex(self._cache, document.get("index"))
        self.found = arrays.get("found", np.zeros(0, SCANNED))
        self.solved = arrays.get("solved", np.zeros(0, SOLVED))
        self.order: list[str] = document.get("order", [])  # of the measured commits
        self.basis: str = document.get("basis", "")  # whatever else detection depends on
        self.incidents: dict[str, dict[str, str]] = document.get("incidents", {})  # as last seen, by id

    def was_overwritten(self) -> bool:
        return self._cache.was_overwritten()

    def solved_of(self, series: int) -> NDArray[Any]:
        return np.compress(self.solved["series"] == series, self.solved)

    def save(self) -> None:
        document: dict[str, Any] = {"order": self.order, "basis": self.basis, "incidents": self.incidents}
        document["index"] = self.index.document()
        tables = self.index.points, self.index.outcomes
        blocks = {name for table in tables for name in table.files.values()}
        self._cache.save(document, {"found": self.found, "solved": self.solved}, blocks)
        for table in tables:
            while table.replaced:
                self._cache.discard(table.replaced.pop())


class HistoryState:
    def __init__(self, project: Project, cached: HistoryCache) -> None:
        self._project, self._cached = project, cached
        self.trunk = load_trunk(project)
        self.records = project.store_by_present_names.records(*_DECISIONS)
        self.index = index = cached.index
        lost = any(entry.version == LOST for entry in index.entries.values())
        changed, touched = index.update(project, self.trunk)
        evidence = self._reverted(), *self._confirmed()
        self.scanner = Scanner(index, project.config, *evidence)

        order = [commit.id for commit in self.trunk.commits if commit.id in index.entries]
        reordered = [c for c in order if c not in changed] != [c for c in cached.order if c not in changed]
        basis = repr((project.config.metrics, project.config.cases, evidence))
        if reordered or lost or (basis != cached.basis and order):
            touched = np.arange(len(index.names.series.names))
        if changed or len(touched):
            cached.found, cached.solved = self.scanner.rescan(touched, cached.found, cached.solved)
            cached.order, cached.basis = order, basis
            cached.save()

    def _reverted(self) -> list[int]:
        return sorted(
            self.index.names.commits.numbers[commit.id]
            for commit, following in pairwise(self.trunk.commits)
            if following.subject.startswith(f'Revert "{commit.subject}') and commit.id in self.index.entries
        )

    def _confirmed(self) -> tuple[list[tuple[int, int, int]], list[tuple[int, int, int]]]:
        """The slowdowns, and the gains."""
        names, measured = self.index.names, self.index.entries.keys()
        checks = checks_by_series(self.records, self._project.config.aliases)
        slowdowns: list[tuple[int, int, int]] = []
        gains: list[tuple[int, int, int]] = []
        for number, series in enumerate(names.series.names if checks else ()):
            for record in checks.get(series[:3], ()):
                if isinstance(record, ChangeConfirmed) and {record.previous, record.commit} <= measured:
                    ends = names.commits.numbers[record.previous], names.commits.numbers[record.commit]
                    (gains if record.is_gain else slowdowns).append((number, *ends))
        return sorted(slowdowns), sorted(gains)

    def changes_of(self, series: int | None = None) -> list[Change]:
        found = self._cached.found
        found = found if series is None else found[found["series"] == series]
        aliases = self._project.config.aliases
        return build_changes(found, self.index, self.scanner, self.trunk, self.records, aliases)

    @cached_property
    def changes(self) -> list[Change]:
        return self.changes_of()

    @cached_property
    def breakages(self) -> list[Breakage]:
        return build_breakages(self._project, self.index, self.trunk, self.coverage_index)

    @cached_property
    def coverage_index(self) -> CoverageIndex:
        return CoverageIndex(self.index, self.trunk, self._project.store.records(CasesSpared, CommitVisited))

    @cached_property
    def coverage(self) -> list[Coverage]:
        return self.coverage_index.coverage(self._project.config.targets, self.accepted)

    @cached_property
    def _alarm_builder(self) -> AlarmBuilder:
        return AlarmBuilder(self.records, cache(self._project.store.target_spellings))

    @cached_property
    def _vanished(self) -> list[Alarm]:
        alarms = []
        for (target, commit), cases in self.coverage_index.vanished().items():
            alarms += self._alarm_builder.of_cases(target, commit, cases)
        return alarms

    @cached_property
    def accepted(self) -> Flags:
        """For each case, whether someone has accepted that it no longer runs."""
        numbers = self.index.names.cases.numbers
        accepted = np.zeros(len(numbers), bool)
        for alarm in self._vanished:
            if alarm.dismissed:
                accepted[[numbers[case, alarm.target] for case in alarm.cases]] = True
        return accepted

    @cached_property
    def _unreported(self) -> list[Alarm]:
        cases: dict[tuple[str, str, str], list[str]] = {}
        for coverage in self.coverage:
            if coverage.commit is None or len(coverage.measured) <= ROUNDS:
                continue
            deadline = self.trunk.positions[coverage.measured[-ROUNDS]]
            for series, last in lost_metrics(coverage.commit, coverage.target, self.index).items():
                if last < deadline:
                    key = series.target, self.trunk.commits[last].id, series.metric
                    cases.setdefault(key, []).append(series.case)
        alarms = []
        for (target, commit, metric), names in cases.items():
            alarms += self._alarm_builder.of_cases(target, commit, names, metric)
        return alarms

    @cached_property
    def _unforeseen(self) -> list[Alarm]:
        refuted = self._project.store.records(SkipRefuted)
        return [alarm for record in refuted for alarm in self._alarm_builder.unforeseen(record)]

    def alarms(self, now: float) -> list[Alarm]:
        silent = [
            self._alarm_builder.silent(coverage, now) for coverage in self.coverage if coverage.is_silent(now)
        ]
        return silent + self._vanished + self._unreported + self._unforeseen

    def lost_metrics(self, commit: str, target: str) -> list[Series]:
        """Less those whose going someone has accepted."""
        accepted: set[tuple[str | None, ...]] = set()
        for alarm in self._unreported:
            if alarm.dismissed:
                accepted.update((case, alarm.target, alarm.metric, alarm.commit) for case in alarm.cases)
        lost = []
        for series, last in lost_metrics(commit, target, self.index).items():
            if (*series[:3], self.trunk.commits[last].id) not in accepted:
                lost.append(series)
        return lost

    @cached_property
    def incidents(self) -> Sequence[Incident]:
        cached = self._cached
        seen = [record for record in self.records if isinstance(record, IncidentSeen)]
        seen += [
            from_row(RecordRow(kind=IncidentSeen.kind, subject=id_, time=0, data=data), IncidentSeen)
            for id_, data in cached.incidents.items()
        ]
        arrivals = {commit: entry.arrived for commit, entry in self.index.entries.items()}
        incidents = build_incidents(
            self.changes,
            [
                breakage
                for breakage in self.breakages
                if not self.scanner.baselines.is_baseline(breakage.case)
            ],
            build_result_changes(self.records, self.trunk, self._project.config.aliases),
            self.trunk,
            arrivals,
            seen,
            self._project.config.aliases,
        )
        # Keeping the old order lets the older id win where two incidents merge.
        current = {
            i.id: dict(to_row(incident_record(i, _MEMBERS_CACHED)).data) for i in incidents if not i.part_of
        }
        ordered = {id_: current[id_] for id_ in (*cached.incidents, *current) if id_ in current}
        if ordered != cached.incidents:
            cached.incidents = ordered
            cached.save()
        return self._with_lapses(incidents)

    def _with_lapses(self, incidents: Sequence[Incident]) -> list[Incident]:
        """Marks the cases of open incidents that can no longer show a recovery."""
        failing = {(breakage.case, breakage.target) for breakage in self.breakages if not breakage.fixed_by}
        stopped = self.coverage_index.stopped()
        marked = []
        for incident in incidents:
            if incident.state is State.OPEN:
                breakages, changes = incident.unrecovered
                broken = frozenset((breakage.case, breakage.target) for breakage in breakages)
                slowed = frozenset((change.case, change.target) for change in changes)
                now_failing = (slowed & failing) - broken - stopped
                incident = replace(incident, failing=now_failing, stopped=(slowed | broken) & stopped)
            marked.append(incident)
        return marked
