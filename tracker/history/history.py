"""Answers questions about the trunk's history, for the commands and the dashboard."""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from tracker.config import FILE_NAME
from tracker.errors import InputError, suggestion
from tracker.history import commit_view
from tracker.history.alarms import Alarm
from tracker.history.commit_view import CommitSummary, Grid
from tracker.history.coverage import Coverage
from tracker.history.index.points import Series
from tracker.history.series_view import SeriesView, failed_points_of, series_points
from tracker.history.state import HistoryCache, HistoryState
from tracker.history.trunk_failures import with_hindsight
from tracker.model.changes import Change, Incident
from tracker.model.comparison import Failure
from tracker.model.facts import Attempt, Outcome
from tracker.names.aliases import aliased, former_names
from tracker.names.commit_ids import short_commit
from tracker.names.patterns import has_words, is_chosen, matches
from tracker.project.project import Project
from tracker.project.trunk import Trunk
from tracker.units import counted

_log = logging.getLogger(__name__)
_NOT_PASSED = [outcome for outcome in Outcome if outcome is not Outcome.PASSED]
_SHORTEST_PREFIX = 4

Patterns = Sequence[str] | None
Targets = Collection[str] | None


class History:
    """Answers from the store as it was at the last `refresh`, or at creation. Threads may share it."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._lock = threading.RLock()
        self._cached = HistoryCache(project)
        self._version: object = None
        self._state: HistoryState | None = None
        self.refresh()

    def refresh(self) -> bool:
        """Reads what is new, and returns whether there was any. If not, it only lists the store's files."""
        with self._lock:
            repository = self.project.repository
            branches = repository and repository.ask("for-each-ref", "refs/heads", "refs/remotes/origin")
            version = self.project.store.version(), branches
            if version != self._version:
                self.project.aliases.read_again()
            if self._cached.was_overwritten() or self._cached.aliases != self.project.aliases:
                self._state, self._cached = None, HistoryCache(self.project)
            if self._state and version == self._version:
                return False
            try:
                self._state, self._version = HistoryState(self.project, self._cached), version
            except BaseException:
                # The index may be half updated.
                self._state, self._cached = None, HistoryCache(self.project)
                raise
            return True

    @contextlib.contextmanager
    def _current(self) -> Iterator[HistoryState]:
        with self._lock:
            if self._state is None:
                self.refresh()
            assert self._state is not None
            yield self._state

    @property
    def trunk(self) -> Trunk:
        with self._current() as state:
            return state.trunk

    def changes(self, patterns: Patterns = None, targets: Targets = None) -> list[Change]:
        """Newest first, and worst first within a commit."""
        with self._current() as state:
            chosen = [c for c in state.changes if is_chosen(c.case, c.target, patterns, targets)]
        return sorted(chosen, key=lambda c: (-c.span.high, c.verdict != "regressed", -c.severity, c.case))

    def suspicions(self) -> list[Change]:
        """The regressions to check by a paired measurement: the provisional, and those that await one."""
        return [
            change
            for change in self.changes()
            if change.blocks and change.verdict == "regressed" and (change.provisional or change.awaits_pairs)
            if change.commit != change.previous and not (change.refuted or change.accepted)
        ]

    def incidents(self, patterns: Patterns = None, targets: Targets = None) -> list[Incident]:
        """In every state: the open ones first, worst first. A filter keeps an incident whole."""
        with self._current() as state:
            return [
                incident
                for incident in state.incidents
                if any(is_chosen(m.case, m.target, patterns, targets) for m in incident.members)
            ]

    def incident(self, id_: str) -> Incident | None:
        """By its id, or a unique prefix of it."""
        incidents = self.incidents()
        found = [i for i in incidents if len(id_) >= _SHORTEST_PREFIX and i.id.startswith(id_)]
        found = found or [incident for incident in incidents if incident.other_id == id_]
        return found[0] if len(found) == 1 else None

    def coverage(self) -> list[Coverage]:
        with self._current() as state:
            return state.coverage

    def alarms(
        self,
        patterns: Patterns = None,
        targets: Targets = None,
        *,
        now: float | None = None,
        dismissed: bool = False,
    ) -> list[Alarm]:
        with self._current() as state:
            now = time.time() if now is None else now
            alarms = state.alarms(now)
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

    def with_parts(self, whole: Incident | Alarm) -> list[Incident | Alarm]:
        """It, and then the parts that triage has taken from it."""
        everything: list[Incident | Alarm] = [*self.incidents(), *self.alarms(dismissed=True)]
        return [whole, *(found for found in everything if found.part_of == whole.id)]

    def has_results(self, patterns: Patterns = None, targets: Targets = None) -> bool:
        with self._current() as state:
            names = state.index.names.cases.names
            ran = (names[number] for number in np.flatnonzero(state.coverage_index.last_result >= 0))
            return any(is_chosen(case, target, patterns, targets) for case, target in ran)

    def warn_of_typos(self, targets: Targets) -> None:
        """A mistyped store, branch or target, or a rewritten trunk, must not read as a healthy one."""
        project, branch = self.project, self.trunk.branch
        if len(self.trunk.commits) <= 1 and not project.store.commits():
            _log.warning("The store %s is empty.", project.store.location)
        elif not self.trunk.commits and project.repository and not project.repository.branch_tip(branch):
            _log.warning("git has no branch %r. `branch` in %s names the trunk.", branch, FILE_NAME)
        if dropped := self._measured(self.trunk.dropped):
            _log.warning(
                "%s has been rewritten. It has lost %s, up to %s, and any incident that began there.",
                *(branch, counted(len(dropped), "measured commit"), short_commit(dropped[-1])),
            )
        known = {coverage.target for coverage in self.coverage()} if targets else set()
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
        with self._current() as state:
            commits = state.trunk.commits[: None if until is None else self._position(until) + 1]
            visits = state.coverage_index.visits
            known = set(state.index.entries).union(*visits.values())
            commits = [commit for commit in commits if not measured_only or commit.id in known][-limit:]
            lost = state.coverage_index.lost([commit.id for commit in commits], state.accepted)
            build = partial(commit_view.build_grid, index=state.index, by_benchmark=by_benchmark)
            grid = build(commits, changes=state.changes, breakages=state.breakages, lost=lost)
            if not any(visits.values()):
                return grid
            whole = [
                state.trunk.commits[self._position(coverage.commit)]
                for coverage in state.coverage
                if coverage.commit
            ]
            return commit_view.with_untouched(
                grid, build(whole, changes=(), breakages=(), lost=()).columns, visits
            )

    def commit(self, id_: str) -> CommitSummary:
        with self._current() as state:
            position = self._position(id_)
            commit, index = state.trunk.commits[position], state.index
            lost = state.coverage_index.lost([id_], state.accepted)
            unpassed: dict[tuple[str, ...], list[Attempt]] = {}
            for attempt in filter(
                state.trunk.holds, self.project.store.attempts(commits=[id_], outcomes=_NOT_PASSED)
            ):
                case = aliased(attempt.case, self.project.aliases)
                unpassed.setdefault((case, attempt.target), []).append(attempt)
            near = [c for c in state.changes if c.commit == id_ or (c.untested and c.span.holds(position))]
            near.sort(key=lambda change: (change.verdict != "regressed", -change.severity))
            return CommitSummary(
                commit=commit,
                steps=commit_view.commit_steps(id_, index, state.trunk),
                cells={column: cell for (_, column), cell in self.grid(1, until=id_).cells.items()},
                changes=[change for change in near if change.commit == id_],
                suspected=[change for change in near if change.commit != id_],
                incidents=[i for i in state.incidents if i.first_bad == id_ or i.span.holds(position)],
                fixed=[incident for incident in state.incidents if incident.fixed_by == id_],
                problems=commit_view.commit_problems(id_, index, state.breakages, lost, unpassed),
            )

    def as_on_trunk(self, failures: Sequence[Failure], commit: str) -> list[Failure]:
        """A trunk commit's failures, with the same answer to "flake or breakage?" as the incidents give."""
        with self._current() as state:
            positions, aliases = state.trunk.positions, self.project.aliases
            broken = {}
            for breakage in state.breakages:
                if positions[breakage.commit] <= positions[commit] <= positions[breakage.last_bad]:
                    broken[breakage.case, breakage.target] = breakage
        return [with_hindsight(f, commit, broken.get((aliased(f.case, aliases), f.target))) for f in failures]

    def search(self, text: str = "", *, targets: Targets = None, metric: str | None = None) -> list[Series]:
        """The series whose case, target and metric hold every word, in any capitals. `*` is special."""
        with self._current() as state:
            names = state.index.names.series.names
            return sorted(
                series
                for series in itertools.compress(names, state.index.points.held(len(names)))
                if metric in (None, series.metric) and (not targets or series.target in targets)
                if has_words(series[:3], text)
            )

    def series(
        self, case: str, target: str, metric: str = "time", timer: str | None = None
    ) -> SeriesView | None:
        """Without a timer, the one that was used last."""
        with self._current() as state:
            name = aliased(case, self.project.aliases), target, metric
            named = (s for s in state.index.names.series.names if s[:3] == name and timer in (None, s.timer))
            views = filter(None, map(self.view_of, named))
            return max(views, key=lambda view: view.points[-1].position, default=None)

    def view_of(self, series: Series, changes: Sequence[Change] | None = None) -> SeriesView | None:
        """`changes` saves working them out again."""
        with self._current() as state:
            names = state.index.names
            number = names.series.numbers[series]
            if not (scanned := state.scanner.scan(np.array([number]), self._cached.solved_of(number))):
                return None
            points = series_points(scanned, state.index, state.trunk)
            failed_points = failed_points_of(names.cases.numbers[series[:2]], state.index, state.trunk)
            changes = state.changes_of(number) if changes is None else changes
            return SeriesView(series, points, changes, failed_points)

    def attempts(self, case: str, target: str, commit: str, *, samples: bool = True) -> list[Attempt]:
        """The attempts behind one point, with their logs."""
        aliases = self.project.aliases
        found = self.project.store.attempts(
            commits=[commit], targets=[target], cases=former_names(case, aliases), samples=samples
        )
        return list(filter(self.trunk.holds, found))

    def _measured(self, commits: Sequence[str]) -> list[str]:
        return list(filter(self.project.store.commit_versions().__contains__, commits)) if commits else []

    def _position(self, commit: str) -> int:
        if commit not in self.trunk.positions:
            raise InputError(f"{commit} is not on the trunk, {self.trunk.branch}.")
        return self.trunk.positions[commit]
