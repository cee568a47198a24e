"""One commit's results: each case's attempts, summed up."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tracker.errors import ExitCode
from tracker.history.project import Project
from tracker.model import Attempt, Measurement, Outcome, Plan
from tracker.store import Store


@dataclass(frozen=True)
class Result:
    """A case on a target at a commit. With no attempts, it is missing."""

    case: str
    suite: str
    target: str
    commit: str
    snapshot: str
    attempts: Sequence[Attempt]

    @property
    def passes(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome is Outcome.PASSED]

    @property
    def failures(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome.is_failure]

    @property
    def deciding(self) -> Attempt | None:
        """The attempt that speaks for the case: a pass, else an unexpected failure, else any."""
        unexpected = [attempt for attempt in self.failures if not attempt.known]
        skips = [attempt for attempt in self.attempts if attempt.outcome is Outcome.SKIPPED]
        candidates = self.passes or unexpected or self.failures or skips or self.attempts
        return candidates[-1] if candidates else None

    @property
    def outcome(self) -> Outcome:
        return deciding.outcome if (deciding := self.deciding) else Outcome.MISSING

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
        by_timer: dict[str, dict[tuple[str, str], list[Measurement]]] = defaultdict(lambda: defaultdict(list))
        for attempt in self.passes:
            for found in attempt.measurements:
                by_timer[found.metric][found.timer, found.unit].append(found)
        metrics = {}
        for metric, groups in by_timer.items():
            # Of compile times, only a cold one says anything.
            chosen = groups.get(("cold", "s")) or max(reversed(groups.values()), key=len)
            figures = [found.value for found in chosen]
            metrics[metric] = replace(chosen[-1], value=statistics.median(figures), samples=figures)
        return metrics


def summarise(attempts: Iterable[Attempt], plans: Iterable[Plan] = ()) -> list[Result]:
    """Results in the order of the plans, then of the attempts."""
    suites: dict[tuple[str, str, str, str], str] = {}
    grouped: dict[tuple[str, str, str, str], list[Attempt]] = defaultdict(list)
    for plan in plans:
        for case, suite in zip(plan.cases, plan.suites, strict=True):
            suites[plan.commit, plan.snapshot, plan.target, case] = suite
    for attempt in sorted(attempts, key=lambda attempt: attempt.started):
        key = attempt.commit, attempt.snapshot, attempt.target, attempt.case
        suites.setdefault(key, attempt.suite)
        grouped[key].append(attempt)
    return [
        Result(case, suite, target, commit, snapshot, grouped[commit, snapshot, target, case])
        for (commit, snapshot, target, case), suite in suites.items()
    ]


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
    return [result for result in results if result.snapshot == wanted]


def exit_code_of(results: Sequence[Result]) -> ExitCode:
    if any(result.blocks for result in results):
        return ExitCode.BLOCKED
    nothing_ran = all(result.outcome is Outcome.SKIPPED for result in results)
    return (
        ExitCode.NO_VERDICT if nothing_ran or any(r.outcome.is_absence for r in results) else ExitCode.CLEAN
    )


def _latest_commit(store: Store) -> str | None:
    plans = store.plans()
    return plans[-1].commit if plans else next(reversed(store.commits()), None)


def _last_started(result: Result) -> float:
    return result.attempts[-1].started if result.attempts else 0.0
