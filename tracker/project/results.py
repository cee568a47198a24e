"""One commit's results: each case's attempts, summed up."""

import logging
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from operator import attrgetter, is_not

from tracker.errors import ExitCode
from tracker.model.facts import Attempt, Measurement, Outcome, Plan
from tracker.names.aliases import aliased
from tracker.project.one_environment import in_one_environment
from tracker.project.project import Project
from tracker.store import Store
from tracker.units import counted

_log = logging.getLogger(__name__)
CaseKey = tuple[str, str]  # case and target


@dataclass(slots=True)  # not frozen, which would treble the cost of making 100,000
class Result:
    """A case on a target at a commit. With no attempts, it is missing."""

    case: str
    suite: str
    target: str
    commit: str
    snapshot: str
    attempts: Sequence[Attempt]
    passes: list[Attempt] = field(init=False)
    failures: list[Attempt] = field(init=False)
    # The attempt that speaks for the case: a pass, else an unexpected failure, else any.
    deciding: Attempt | None = field(init=False)
    outcome: Outcome = field(init=False)

    def __post_init__(self) -> None:
        self.passes = candidates = [attempt for attempt in self.attempts if attempt.outcome is Outcome.PASSED]
        self.failures = []
        if len(self.passes) < len(self.attempts):
            self.failures = [attempt for attempt in self.attempts if attempt.outcome.is_failure]
            unexpected = [attempt for attempt in self.failures if not attempt.known]
            skips = [attempt for attempt in self.attempts if attempt.outcome is Outcome.SKIPPED]
            candidates = self.passes or unexpected or self.failures or skips or list(self.attempts)
        self.deciding = candidates[-1] if candidates else None
        self.outcome = self.deciding.outcome if self.deciding else Outcome.MISSING

    def in_one_environment(self, like: "Result | None" = None) -> "Result":
        """The latest that `like` has too, or else the latest."""
        kept = in_one_environment(self.attempts, like.attempts if like else ())
        return self if kept is self.attempts else replace(self, attempts=kept)

    @property
    def flaky(self) -> bool:
        return bool(self.passes and self.failures)

    @property
    def known(self) -> bool:
        return bool((deciding := self.deciding) and deciding.known)

    @property
    def blocks(self) -> bool:
        return self.outcome.is_failure and not self.known

    @property
    def message(self) -> str:
        deciding = self.deciding
        if deciding is None:
            return "planned, but the run stored no attempt"
        if self.flaky:
            return f"passed on retry, after {self.failures[-1].outcome}: {self.failures[-1].message}"
        if self.passes and deciding.expected_failure:
            return f"now passes, but is listed as a known failure ({deciding.expected_failure})"
        return deciding.message

    @property
    def metrics(self) -> dict[str, Measurement]:
        """The median over the passing attempts, whose figures are the `samples`. Timers are not mixed."""
        by_timer: dict[str, dict[tuple[str, str], list[Measurement]]] = {}
        for attempt in self.passes:
            for found in attempt.measurements:
                by_timer.setdefault(found.metric, {}).setdefault((found.timer, found.unit), []).append(found)
        metrics = {}
        for metric, groups in by_timer.items():
            chosen, *others = groups.values()
            if others:  # of compile times, only a cold one says anything
                chosen = groups.get(("cold", "s")) or max(reversed(groups.values()), key=len)
            figures, last = [found.value for found in chosen], chosen[-1]
            middle = statistics.median(figures) if figures[1:] else last.value
            metrics[metric] = Measurement(metric, middle, last.unit, last.better, last.timer, figures)
        return metrics


def summarise(attempts: Iterable[Attempt], plans: Iterable[Plan] = ()) -> list[Result]:
    """Results in the order of the plans, then of the attempts."""
    grouped: dict[tuple[str, str, str, str], tuple[str, list[Attempt]]] = {}
    for plan in plans:
        for case, suite in zip(plan.cases, plan.suites, strict=True):
            grouped[plan.commit, plan.snapshot, plan.target, case] = suite, []
    place = attrgetter("commit", "snapshot", "target", "case")
    for attempt in sorted(attempts, key=attrgetter("started")):
        grouped.setdefault(place(attempt), (attempt.suite, []))[1].append(attempt)
    return [
        Result(case, suite, target, commit, snapshot, of_case)
        for (commit, snapshot, target, case), (suite, of_case) in grouped.items()
    ]


def narrowed(plan: Plan, is_chosen: Callable[[str, str], bool]) -> Plan:
    """`is_chosen` is given a case and the target."""
    kept = [is_chosen(case, plan.target) for case in plan.cases]
    return replace(plan, cases=list(compress(plan.cases, kept)), suites=list(compress(plan.suites, kept)))


def by_case(results: Sequence[Result], aliases: Mapping[str, str]) -> dict[CaseKey, Result]:
    """Keys results by each case's present name. A commit that has the old name and the new keeps both."""
    present = {(result.case, result.target) for result in results}
    keyed: dict[CaseKey, Result] = {}
    for result in results:
        stored, renamed = (result.case, result.target), (aliased(result.case, aliases), result.target)
        keyed[stored if renamed in present or renamed in keyed else renamed] = result
    return keyed


def stored_results(store: Store, commit: str, *, samples: bool = False) -> list[Result]:
    """Everything stored for a commit, dirty trees included: tell them apart by `snapshot`."""
    return summarise(store.attempts(commits=[commit], samples=samples), store.plans(commits=[commit]))


def results_to_show(project: Project, revision: str | None) -> list[Result]:
    """A commit's results. With none named: the working tree's, or the latest run's outside git."""
    store, repository = project.store, project.repository
    head = repository.lookup("HEAD") if repository else None
    commit = project.resolve_stored(revision) if revision else head or _latest_commit(store)
    results = stored_results(store, commit) if commit else []
    if not results and not revision and (latest := _latest_commit(store)):
        results = stored_results(store, latest)
    snapshots = {result.snapshot for result in results}
    wanted = repository.snapshot() if repository and not revision and any(snapshots) else ""
    if wanted not in snapshots and results:
        wanted = "" if "" in snapshots else max(results, key=_last_started).snapshot
    whole = [result for result in results if result.snapshot == wanted]
    shown = [result.in_one_environment() for result in whole]
    if mixed := sum(map(is_not, whole, shown)):
        words = "This commit has run with other software or variables too, in %s. Only the latest are shown."
        _log.info(words, counted(mixed, "case"))
    return shown


def exit_code_of(results: Sequence[Result]) -> ExitCode:
    if any(result.blocks for result in results):
        return ExitCode.BLOCKED
    nothing_ran = all(result.outcome is Outcome.SKIPPED for result in results)
    if nothing_ran or any(result.outcome.is_absence for result in results):
        return ExitCode.NO_VERDICT
    return ExitCode.CLEAN


def _latest_commit(store: Store) -> str | None:
    plans = store.plans()
    return plans[-1].commit if plans else next(reversed(store.commits()), None)


def _last_started(result: Result) -> float:
    return result.attempts[-1].started if result.attempts else 0.0
