"""The one module through which pages get their data, and the record types that it returns.

All visitors share one `DashboardData`. Its slow answers are cached until the store changes.
"""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np
import streamlit as st

from tracker.baselines import Baselines
from tracker.bot.pr_state import PullRequestState
from tracker.compare.report.phrases import FailureGroup, failure_groups
from tracker.compare.stored import compare_stored
from tracker.errors import InputError, TrackerError
from tracker.failures.flaky import Flakiness, load_flakiness
from tracker.failures.flaky import FlakyCase as FlakyCase
from tracker.failures.flaky import StripMark as StripMark
from tracker.history import decisions
from tracker.history.alarms import Alarm as Alarm
from tracker.history.commit_view import CommitSummary as CommitSummary
from tracker.history.commit_view import Grid as Grid
from tracker.history.commit_view import Problem as Problem
from tracker.history.commit_view import positions_of_cases
from tracker.history.coverage import Coverage as Coverage
from tracker.history.history import History
from tracker.history.incident_arguments import incident_arguments, incident_ends
from tracker.history.incident_lines import incident_lines
from tracker.history.index.points import OutcomeField
from tracker.history.index.points import Series as Series
from tracker.history.series_view import SeriesView as SeriesView
from tracker.history.unsteady import unsteady_cases
from tracker.measure.throughput import Throughput as Throughput
from tracker.measure.throughput import throughput_of
from tracker.model.changes import Change, Incident, SeriesName, State, series_name
from tracker.model.comparison import Comparison, Side
from tracker.model.details import Details
from tracker.model.facts import Commit, Outcome
from tracker.model.records import PullRequestCompared
from tracker.model.source_lines import SourceLine
from tracker.names.aliases import aliased, former_names
from tracker.names.commit_ids import short_commit
from tracker.names.patterns import has_words
from tracker.output.text import printable
from tracker.project.project import Project
from tracker.project.results import CaseKey, summarise
from tracker.project.results import Result as Result
from tracker.series.breakages import WINDOW
from tracker_dashboard.access import Access
from tracker_dashboard.causes import Cause, cause_between, typical_commits
from tracker_dashboard.commit_failures import failures_at, last_commits_before
from tracker_dashboard.plot_names import benchmark_of
from tracker_dashboard.series_address import OfSeries, fits, series_query

FLAKY_CASES = 20
_OFFERED = 2000  # commits
_TIMED_CASES = 2000  # with more, finding the noisy ones reads too many attempts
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


class PullRequestComparison(NamedTuple):
    """Names a comparison that `tracker pr` stored."""

    name: str  # owner/repository#number
    status: str
    base: str
    head: str


class DashboardData(History):
    current: ClassVar["DashboardData"]

    def __init__(self, project: Project, access: Access, *, is_demo: bool = False) -> None:
        self.access, self.is_demo = access, is_demo
        self.baselines = Baselines(project.config.baselines)
        # Each kind of large read runs one at a time, to limit the memory that several visitors take.
        self._comparing, self._classifying, self._ranking = (threading.Lock() for _ in range(3))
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
            self._prefetched = False
            st.cache_resource.clear()
        return changed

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
    def series_by_benchmark(self) -> dict[str, list[Series]]:
        found: dict[str, list[Series]] = defaultdict(list)
        for (case, _), series in self.series_by_case.items():
            found[benchmark_of(case)] += series
        return dict(found)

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

    def all_cases(self) -> list[tuple[str, ...]]:
        with self._current() as state:
            return list(state.index.names.cases.names)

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

    @cached
    def benchmark_rounds(self, benchmark: str) -> dict[str, dict[int, int]]:
        """For each target, how many of the benchmark's cases ran at each trunk position."""
        with self._current() as state:
            keys = {(series.case, series.target) for series in self.series_by_benchmark()[benchmark]}
            by_target = defaultdict(list)
            for (_, target), positions in positions_of_cases(keys, state.index).items():
                by_target[target].append(positions)
        counted = {
            target: np.unique(np.concatenate(positions), return_counts=True)
            for target, positions in by_target.items()
        }
        return {
            target: dict(zip(*(a.tolist() for a in found), strict=True)) for target, found in counted.items()
        }

    @cached
    def benchmark_results(self, benchmark: str, commit: str) -> list[Result]:
        """Under the cases' present names. The commit need not be on the trunk."""
        cases = {series.case for series in self.series_by_benchmark()[benchmark]}
        if commit not in self.trunk.positions:
            cases |= {case for case, _ in self.cases_at((commit,)) if benchmark_of(case) == benchmark}
        stored = self.project.store.attempts(commits=[commit], cases=self._stored_names(cases))
        counts = self.trunk.holds if commit in self.trunk.positions else lambda attempt: not attempt.dirty
        results = summarise(replace(a, case=self.present_name(a.case)) for a in stored if counts(a))
        return [result.in_one_environment() for result in results]

    def _stored_names(self, cases: Collection[str]) -> set[str]:
        aliases = self.project.config.aliases
        if not aliases:
            return set(cases)
        return {name for case in cases for name in former_names(case, aliases)}

    def ends_and_arguments(self, incident: Incident) -> tuple[list[str], list[str]]:
        return incident_ends(self, incident), incident_arguments(self, incident)

    def throughput(self, view: SeriesView) -> Throughput | None:
        newest, is_time = view.points[-1], view.series.metric in ("time", "wall_time")
        return throughput_of(newest.value, Details(newest.details), view.series.target) if is_time else None

    def cause_of_change(self, change: Change) -> Cause:
        """By the commits that best stand for its two levels. Those beside the step have their own noise."""
        named = self.series_by_case[change.case, change.target]
        view = self.view_named(
            [series for series in named if series.metric == change.metric], self.query_of(change)
        )
        before, after = change.previous, change.commit
        if view and change.kind == "step":
            before, after = typical_commits(view.points, change)
        return self.cause(*series_name(change), before, after)

    @cached
    def source_lines(self, incident: Incident) -> tuple[SourceLine, ...]:
        return incident_lines(self, incident)

    @cached
    def cause(self, case: str, target: str, metric: str, before: str, after: str) -> Cause:
        sides = (self.attempts(case, target, commit) for commit in (before, after))
        return cause_between(
            *([a for a in side if a.outcome is Outcome.PASSED] for side in sides), metric=metric
        )

    @cached
    def failure_classes(self, summary: CommitSummary, _problems: Sequence[Problem]) -> list[FailureGroup]:
        """Classifies some of the commit's problems. Streamlit leaves `_problems` out of the cache's key."""
        head = summary.commit.id
        with self._current() as state:
            trunk = state.trunk
            bases = last_commits_before(state, head, {(p.case, p.target) for p in _problems})
        with self._classifying:
            cases = self._stored_names({case for case, _ in bases})
            failures = failures_at(self.project, trunk, head, bases, cases)
        found = self.as_on_trunk(failures, head)
        self.classified.add(head)
        return failure_groups(Comparison(base=Side(commit=""), head=Side(commit=head), failures=tuple(found)))

    @cached
    def unsteady(self, text: str) -> list[tuple[str, ...]]:
        """The cases that may be flaky, the likeliest first."""
        with self._current() as state:
            since = max(len(state.trunk.commits) - WINDOW, 0)
            found = unsteady_cases(state.index, state.coverage_index, since, state.breakages)
        return [key for key in found if self.finds(text, *key)]

    def lists_noisy_cases(self, text: str) -> bool:
        return sum(self.finds(text, *key) for key in self.series_by_case) <= _TIMED_CASES

    @cached
    def flakiness(self, text: str, limit: int) -> Flakiness:
        """Of the `limit` likeliest cases, and those that were quarantined by hand."""
        likeliest = self.unsteady(text)[:limit]
        among = {(name, target) for case, target in likeliest for name in self._stored_names([case])}
        with self._ranking:
            found = load_flakiness(self.project, among=among, noisy=self.lists_noisy_cases(text))
        return Flakiness(
            [flaky for flaky in found.cases if self.finds(text, flaky.case, flaky.target)],
            [node for node in found.nodes if any(self.finds(text, case, node.target) for case in node.cases)],
            [noisy for noisy in found.noisy if self.finds(text, noisy.case, noisy.target)],
        )

    def prefetch_flakiness(self) -> None:
        """In a large store the Flaky page takes seconds, so it is computed in the background."""

        def compute() -> None:
            with contextlib.suppress(TrackerError):  # the page itself will report it
                self.flakiness("", FLAKY_CASES)

        if not (self._prefetched or self._ranking.locked()):
            self._prefetched = True
            threading.Thread(target=compute, daemon=True).start()

    @cached
    def pull_requests(self) -> list[PullRequestComparison]:
        """Newest first."""
        records = reversed(self.project.store.records(PullRequestCompared))
        return list(
            dict.fromkeys(PullRequestComparison(r.pull_request, r.status, r.base, r.head) for r in records)
        )

    @cached
    def comparison(
        self, base: str, head: str, text: str, pull: PullRequestComparison | None, target: str = ""
    ) -> Comparison:
        """Prefers the pull request's own comparison, so that the page agrees with its comment."""
        with self._comparing:
            if pull and not (text or target):
                repository, _, number = pull.name.rpartition("#")
                state = PullRequestState(self.project.store, repository, int(number), pull.status, keep=False)
                if stored := state.comparison(head, base):
                    return stored
            only = (lambda case, target: self.finds(text, case, target)) if text else None
            return compare_stored(self.project, base, head, only=only, targets=[target] if target else None)
