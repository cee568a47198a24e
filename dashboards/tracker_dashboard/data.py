"""The history as pages share it: its commits, series and changes, and the record types that it returns.

All visitors share one `DashboardData`. Its slow answers are cached until the store changes.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import streamlit as st

from tracker.baselines import Baselines
from tracker.errors import InputError
from tracker.history import decisions
from tracker.history.alarms import Alarm as Alarm
from tracker.history.commit_view import CommitSummary as CommitSummary
from tracker.history.commit_view import Grid as Grid
from tracker.history.commit_view import Problem as Problem
from tracker.history.coverage import Coverage as Coverage
from tracker.history.history import History
from tracker.history.incident_arguments import incident_arguments, incident_ends
from tracker.history.incident_lines import incident_lines
from tracker.history.index.points import OutcomeField
from tracker.history.index.points import Series as Series
from tracker.history.series_view import SeriesView as SeriesView
from tracker.history.state import HistoryState
from tracker.measure.throughput import Throughput as Throughput
from tracker.measure.throughput import throughput_of
from tracker.model.changes import Change, Incident, SeriesName, State, series_name
from tracker.model.details import Details
from tracker.model.facts import Commit
from tracker.model.source_lines import SourceLine
from tracker.names.aliases import aliased, former_names
from tracker.names.commit_ids import short_commit
from tracker.names.patterns import has_words
from tracker.output.text import printable
from tracker.project.project import Project
from tracker.project.results import CaseKey
from tracker_dashboard.access import Access
from tracker_dashboard.series_address import OfSeries, fits, series_query

_OFFERED = 2000  # commits
_CACHE_KEYS: dict[Any, Callable[[Any], Any]] = {
    f"{__name__}.DashboardData": attrgetter("version"),
    Incident: attrgetter("id"),
    CommitSummary: attrgetter("commit.id"),
}
OfCase = TypeVar("OfCase", Series, Change)
Function = TypeVar("Function", bound=Callable[..., Any])


def cached(function: Function) -> Function:
    """For a function of the `DashboardData`: runs it once for each state of the store."""
    decorate = st.cache_resource(max_entries=32, show_spinner=False, hash_funcs=_CACHE_KEYS)
    return cast(Function, decorate(function))


def _by_case(everything: Sequence[OfCase]) -> dict[CaseKey, list[OfCase]]:
    found = defaultdict(list)
    for series in everything:
        found[series.case, series.target].append(series)
    return dict(found)


class DashboardData(History):
    current: ClassVar["DashboardData"]

    def __init__(self, project: Project, access: Access, *, is_demo: bool = False) -> None:
        self.access, self.is_demo = access, is_demo
        self.baselines = Baselines(project.config.baselines)
        super().__init__(project)
        self.incidents()  # so that the first visitor does not wait for them
        newest = max((coverage.newest or 0 for coverage in self.coverage()), default=0)
        self.recorded = newest if is_demo else None

    def refresh(self) -> bool:
        if changed := super().refresh():
            self.series_by_case = _by_case(self.search())
            with self._current() as state:
                self.changes_by_case = _by_case(state.changes)
            self.version = time.monotonic_ns()
            self.classified: set[str] = set()  # the commits whose `failure_classes` have been computed
            self.is_prefetched = False
            st.cache_resource.clear()
        return changed

    def state(self) -> contextlib.AbstractContextManager[HistoryState]:
        """No refresh changes it while it is held."""
        return self._current()

    def now(self) -> float:
        """The demo's clock stands at its last result, so that it raises no alarm about silence."""
        return self.recorded or time.time()

    def store_has_results(self) -> bool:
        return bool(self.project.store.commit_versions())

    def damaged_files(self) -> list[str]:
        return sorted(self.project.store.damaged)

    def without_paths(self, message: str) -> str:
        """Visitors need not know where the store and the project are kept."""
        places = {self.project.store.address, self.project.store.location, str(self.project.root)}
        for place in sorted((path for path in places if "/" in path.strip("/")), key=len, reverse=True):
            message = message.replace(f"{place}/", "").replace(f" {place}", "").replace(place, "")
        return message

    def local_user(self) -> str:
        try:
            return self.project.user_name()
        except (KeyError, OSError):  # a container's user may have no name
            return ""

    def triage(self, shown: Incident | Alarm, state: State, *, author: str, reason: str) -> None:
        with self._lock:  # so that of two visitors who decide at once, the second sees the first
            decisions.triage_as_shown(self, shown, state, author=author, reason=reason)

    @cached
    def commits(self) -> dict[str, Commit]:
        """The trunk's, and all others that are stored."""
        return self.project.store.commits() | {commit.id: commit for commit in self.trunk.commits}

    def resolve(self, revision: str) -> str:
        return revision if revision in self.commits() else self.project.resolve_stored(revision)

    def resolve_or_note(self, revision: str, problems: list[str]) -> str:
        """Empty for an unknown commit, so that the page can still offer its pickers."""
        try:
            return revision and self.resolve(revision)
        except InputError as error:
            problems.append(str(error))
            return ""

    def position(self, revision: str) -> int:
        return self._position(self.resolve(revision))

    def offered_commits(self, *chosen: str) -> dict[str, str]:
        """The labels for a picker, newest first. A link may name any other commit."""
        commits = self.commits()
        offered = sorted(commits, key=lambda id_: commits[id_].time or 0)[::-1][:_OFFERED]
        return self.commit_labels(list(dict.fromkeys([*offered, *filter(None, chosen)])))

    def commit_labels(self, ids: Sequence[str]) -> dict[str, str]:
        """Each commit's short id and title."""
        commits = self.commits()
        titles = {id_: commits[id_].subject if id_ in commits else "" for id_ in ids}
        return {id_: printable(f"{short_commit(id_)} {title}".rstrip()) for id_, title in titles.items()}

    def present_name(self, case: str) -> str:
        return aliased(case, self.project.config.aliases)

    @cached
    def open_changes(self) -> dict[SeriesName, tuple[str, Change]]:
        """Each series' worst regression that an open incident holds, with that incident's id."""
        opened = (incident for incident in self.incidents() if incident.state is State.OPEN)
        found = [(incident.id, change) for incident in opened for change in incident.unrecovered[1]]
        found.sort(key=lambda pair: pair[1].severity)
        return {series_name(change): (id_, change) for id_, change in found}

    def telling_changes(self, case: str, target: str) -> list[Change]:
        """For each metric, what is still open, or else the newest change that a commit probably made."""
        changes = sorted(self.changes_by_case.get((case, target), ()), key=lambda change: change.span.high)
        newest = {c.metric: c for c in changes if not (c.refuted or c.awaits_pairs)}
        opened = self.open_changes()
        shown = []
        for change in newest.values():
            name = series_name(change)
            shown.append(opened[name][1] if name in opened else change)
        return shown

    @cached
    def unconfirmed(self, commits: int) -> list[Change]:
        """Recent slowdowns that still stand, and are no incident only because the GPU code is the same."""
        if not any(change.same_code for changes in self.changes_by_case.values() for change in changes):
            return []
        trunk = self.trunk
        return [
            change
            for change in self.suspicions()
            if change.awaits_pairs and not change.by_device
            if trunk.positions[change.commit] >= len(trunk.commits) - commits
            if abs(change.now - change.after) < abs(change.now - change.before)
        ]

    @cached
    def lost_metrics(self, commit: str | None = None) -> list[Series]:
        """At one commit, or else at each target's newest."""
        found = []
        with self._current() as state:
            for coverage in state.coverage:
                if (at := commit or coverage.commit or "") in coverage.measured:
                    found += state.lost_metrics(at, coverage.target)
        return found

    def query_of(self, series: OfSeries) -> dict[str, str]:
        return series_query(series, self.series_by_case.get((series.case, series.target), ()))

    def view_named(self, candidates: Sequence[Series], query: Mapping[str, str]) -> SeriesView | None:
        """Of the candidates that fit the address, the one that was measured last."""
        views = (self._view(series) for series in candidates if fits(series, query))
        return max(filter(None, views), key=lambda view: view.points[-1].position, default=None)

    @cached
    def _view(self, series: Series) -> SeriesView | None:
        changes = self.changes_by_case.get((series.case, series.target), ())
        return self.view_of(
            series, [c for c in changes if (c.metric, c.timer, c.unit, c.better) == series[2:]]
        )

    def finds(self, text: str, case: str, target: str) -> bool:
        """Whether a search finds the case: as among series, by its name, its target and its metrics."""
        if not text:
            return True
        name = self.present_name(case)
        metrics = (series.metric for series in self.series_by_case.get((name, target), ()))
        return has_words([case, name, target, *metrics], text)

    @cached
    def cases_at(self, commits: tuple[str, ...]) -> set[tuple[str, ...]]:
        """Each case with its target."""
        with self._current() as state:
            names = state.index.names
            numbers = [names.commits.numbers[commit] for commit in commits if commit in state.index.entries]
            cases = np.unique(state.index.outcomes.of_commits(numbers, len(OutcomeField))[0])
            found = {names.cases.names[number] for number in cases.tolist()}
            others = [commit for commit in commits if commit not in state.index.entries]
        runs = self.project.store.cases_by_run(others) if others else {}
        return found | {(case, target) for (_, _, target), cases in runs.items() for case in cases}

    def stored_names(self, cases: Collection[str]) -> set[str]:
        aliases = self.project.config.aliases
        if not aliases:
            return set(cases)
        return {name for case in cases for name in former_names(case, aliases)}

    def ends_and_arguments(self, incident: Incident) -> tuple[list[str], list[str]]:
        return incident_ends(self, incident), incident_arguments(self, incident)

    def throughput(self, view: SeriesView) -> Throughput | None:
        newest, is_time = view.points[-1], view.series.metric in ("time", "wall_time")
        return throughput_of(newest.value, Details(newest.details), view.series.target) if is_time else None

    @cached
    def source_lines(self, incident: Incident) -> tuple[SourceLine, ...]:
        return incident_lines(self, incident)
