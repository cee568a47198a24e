"""The one door to the trunk's history, for the commands, the dashboard, the bot and the scheduler."""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from tracker.analysis.aliases import aliased, former_names
from tracker.analysis.changes import Change, Incident, State
from tracker.config import FILE_NAME
from tracker.errors import InputError, suggestion
from tracker.history import commit_view, decisions
from tracker.history.commit_view import CommitSummary, Grid
from tracker.history.coverage import Alarm, Coverage, build_alarms
from tracker.history.digest import Series
from tracker.history.incidents import identity
from tracker.history.project import Project
from tracker.history.series_view import SeriesView, case_mishaps, series_points
from tracker.history.survey import Memory, Survey
from tracker.history.trunk import Trunk
from tracker.model import Attempt, Outcome, Record
from tracker.patterns import matches

_log = logging.getLogger(__name__)
_NOT_PASSED = [outcome for outcome in Outcome if outcome is not Outcome.PASSED]
_SHORTEST_PREFIX = 4

Patterns = Sequence[str] | None
Targets = Collection[str] | None


class History:
    """Answers as of the last `refresh`, which making one includes. Threads may share it."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._lock = threading.RLock()
        self._memory = Memory(project)
        self._version: object = None
        self._survey: Survey | None = None
        self.refresh()

    def refresh(self) -> bool:
        """Takes in what is new, and says whether there was any. With none, it costs a listing."""
        with self._lock:
            repository = self.project.repository
            branches = repository and repository.ask("for-each-ref", "refs/heads", "refs/remotes/origin")
            version = self.project.store.version(), branches
            if self._survey and version == self._version:
                return False
            try:
                self._survey, self._version = Survey(self.project, self._memory), version
            except BaseException:
                # The ledger may be half updated.
                self._survey, self._memory = None, Memory(self.project)
                raise
            return True

    @contextlib.contextmanager
    def _current(self) -> Iterator[Survey]:
        with self._lock:
            if self._survey is None:
                self.refresh()
            assert self._survey is not None
            yield self._survey

    @property
    def trunk(self) -> Trunk:
        with self._current() as survey:
            return survey.trunk

    def changes(self, patterns: Patterns = None, targets: Targets = None) -> list[Change]:
        """Newest first, and worst first within a commit."""
        with self._current() as survey:
            chosen = [c for c in survey.changes if _is_chosen(c.case, c.target, patterns, targets)]
        return sorted(chosen, key=lambda c: (-c.span.high, c.verdict != "regressed", -c.severity, c.case))

    def suspicions(self) -> list[Change]:
        """The regressions that a paired measurement should settle: provisional, or put down to a card."""
        return [
            change
            for change in self.changes()
            if change.blocks and change.verdict == "regressed" and (change.provisional or change.by_card)
            if change.commit != change.previous and not (change.refuted or change.accepted)
        ]

    def incidents(self, patterns: Patterns = None, targets: Targets = None) -> list[Incident]:
        """In every state: the open ones first, worst first. A filter keeps an incident whole."""
        with self._current() as survey:
            return [
                incident
                for incident in survey.incidents
                if any(_is_chosen(m.case, m.target, patterns, targets) for m in incident.members)
            ]

    def incident(self, id_: str) -> Incident | None:
        """By its id, or a beginning of it that no other has."""
        incidents = self.incidents()
        found = [i for i in incidents if len(id_) >= _SHORTEST_PREFIX and i.id.startswith(id_)]
        found = found or [incident for incident in incidents if incident.other_id == id_]
        return found[0] if len(found) == 1 else None

    def coverage(self) -> list[Coverage]:
        with self._current() as survey:
            return survey.coverage

    def alarms(
        self,
        patterns: Patterns = None,
        targets: Targets = None,
        *,
        now: float | None = None,
        dismissed: bool = False,
    ) -> list[Alarm]:
        with self._current() as survey:
            now = time.time() if now is None else now
            alarms = build_alarms(survey.census, survey.coverage, survey.records, now)
        return [
            alarm
            for alarm in alarms
            if (dismissed or not alarm.dismissed) and (not targets or alarm.target in targets)
            if not alarm.cases or any(matches(case, patterns) for case in alarm.cases)
        ]

    def find(self, id_: str) -> Incident | Alarm:
        if found := self.incident(id_) or next((a for a in self.alarms(dismissed=True) if a.id == id_), None):
            return found
        raise InputError(f"No incident or alarm has the id '{id_}'. `tracker regressions --all` lists them.")

    def has_results(self, patterns: Patterns = None, targets: Targets = None) -> bool:
        with self._current() as survey:
            names = survey.ledger.names.cases.names
            ran = (names[number] for number in np.flatnonzero(survey.census.last_result >= 0))
            return any(_is_chosen(case, target, patterns, targets) for case, target in ran)

    def warn_of_typos(self, targets: Targets) -> None:
        """A mistyped store, branch or target must not read as a healthy one."""
        project, branch = self.project, self.trunk.branch
        if len(self.trunk.commits) <= 1 and not project.store.commits():
            _log.warning("The store %s is empty.", project.store.location)
        elif not self.trunk.commits and project.repository and not project.repository.branch_tip(branch):
            _log.warning("git has no branch %r. `branch` in %s names the trunk.", branch, FILE_NAME)
        known = {own.target for own in self.coverage()} if targets else set()
        for target in set(targets or ()) - known:
            _log.warning("The trunk has no results for the target %r. %s", target, suggestion(target, known))

    def grid(
        self,
        limit: int = 50,
        *,
        until: str | None = None,
        measured_only: bool = False,
        by_benchmark: bool = False,
    ) -> Grid:
        """The newest `limit` commits, up to `until`, against suites (or benchmarks) and targets."""
        with self._current() as survey:
            commits = survey.trunk.commits[: None if until is None else self._position(until) + 1]
            commits = [c for c in commits if not measured_only or c.id in survey.ledger.entries][-limit:]
            return commit_view.build_grid(
                commits, survey.ledger, survey.changes, survey.breakages, by_benchmark=by_benchmark
            )

    def commit(self, id_: str) -> CommitSummary:
        with self._current() as survey:
            position = self._position(id_)
            commit, ledger = survey.trunk.commits[position], survey.ledger
            parent = commit_view.measured_parent(commit, ledger, survey.trunk)
            movements, shifts = commit_view.commit_movements(parent.id, id_, ledger) if parent else ([], {})
            unpassed: dict[tuple[str, ...], list[Attempt]] = {}
            for attempt in filter(
                survey.trunk.holds, self.project.store.attempts(commits=[id_], outcomes=_NOT_PASSED)
            ):
                case = aliased(attempt.case, self.project.config.aliases)
                unpassed.setdefault((case, attempt.target), []).append(attempt)
            near = [c for c in survey.changes if c.commit == id_ or (c.untested and c.span.holds(position))]
            near.sort(key=lambda change: (change.verdict != "regressed", -change.severity))
            return CommitSummary(
                commit=commit,
                parent=parent,
                cells={column: cell for (_, column), cell in self.grid(1, until=id_).cells.items()},
                changes=[change for change in near if change.commit == id_],
                suspected=[change for change in near if change.commit != id_],
                incidents=[i for i in survey.incidents if i.first_bad == id_ or i.span.holds(position)],
                fixed=[incident for incident in survey.incidents if incident.fixed_by == id_],
                problems=commit_view.commit_problems(id_, ledger, survey.breakages, unpassed),
                movements=movements,
                shifts=shifts,
            )

    def search(self, text: str = "", *, targets: Targets = None, metric: str | None = None) -> list[Series]:
        """The series whose case, target and metric hold every word, in any capitals. `*` is special."""
        words = [[word] for word in text.lower().split()]
        with self._current() as survey:
            names = survey.ledger.names.series.names
            return sorted(
                series
                for series in itertools.compress(names, survey.ledger.points.held(len(names)))
                if metric in (None, series.metric) and (not targets or series.target in targets)
                if all(matches(" ".join(series[:3]).lower(), word) for word in words)
            )

    def series(
        self, case: str, target: str, metric: str = "time", timer: str | None = None
    ) -> SeriesView | None:
        """Without a timer, the one that was used last."""
        with self._current() as survey:
            names, case = survey.ledger.names, aliased(case, self.project.config.aliases)
            views = []
            for number, series in enumerate(names.series.names):
                if (
                    series.case != case
                    or series[1:3] != (target, metric)
                    or timer not in (None, series.timer)
                ):
                    continue
                if scanned := survey.scanner.scan(np.array([number]), self._memory.solved_of(number)):
                    points = series_points(scanned, survey.ledger, survey.trunk)
                    mishaps = case_mishaps(names.cases.numbers[case, target], survey.ledger, survey.trunk)
                    views.append(SeriesView(series, points, survey.changes_of(number), mishaps))
            return max(views, key=lambda view: view.points[-1].position, default=None)

    def attempts(self, case: str, target: str, commit: str) -> list[Attempt]:
        """What lies behind one point, with samples and logs."""
        aliases = self.project.config.aliases
        found = self.project.store.attempts(
            commits=[commit], targets=[target], cases=former_names(case, aliases), samples=True
        )
        return list(filter(self.trunk.holds, found))

    def triage(self, id_: str, state: State, *, author: str, reason: str) -> Incident | Alarm:
        """Records a decision on an incident or an alarm, and returns it as it now stands."""
        if state is State.FIXED:
            raise InputError("An incident is fixed when its results recover. Accept it, or call it noise.")
        if not reason.strip():
            raise InputError("Give a reason: the next reader will want to know why.")
        found = self.find(id_)
        kind, data = (
            (decisions.INCIDENT, identity(found)) if isinstance(found, Incident) else (decisions.ALARM, {})
        )
        data["state"] = state.value
        self.project.store.add_record(
            Record(kind=kind, subject=found.id, author=author, reason=reason, data=data)
        )
        self.refresh()
        return self.find(found.id)

    def pin(self, incidents: Iterable[Incident]) -> None:
        """Stores their ids, so that every reader keeps them. Do it before announcing or bisecting."""
        with self._current() as survey:
            pinned = {record.subject for record in survey.records if record.kind == decisions.INCIDENT}
        self.project.store.add_records(
            Record(kind=decisions.INCIDENT, subject=incident.id, data=identity(incident))
            for incident in incidents
            if incident.id not in pinned
        )

    def _position(self, commit: str) -> int:
        if commit not in self.trunk.positions:
            raise InputError(f"{commit} is not on the trunk, {self.trunk.branch}.")
        return self.trunk.positions[commit]


def _is_chosen(case: str, target: str, patterns: Patterns, targets: Targets) -> bool:
    return (not targets or target in targets) and matches(case, patterns)
