"""Classifies a trunk commit's failures. Each case is held against the last commit at which it ran."""

import threading
from collections.abc import Collection, Mapping, Sequence

from tracker.compare.report.phrases import FailureGroup, failure_groups
from tracker.failures.classify_results import classify_failures
from tracker.history.commit_view import CommitSummary, Problem, positions_of_cases
from tracker.history.state import HistoryState
from tracker.model.comparison import Comparison, Failure, Side
from tracker.names.aliases import aliased
from tracker.project.project import Project
from tracker.project.results import CaseKey, summarise
from tracker.project.trunk import Trunk
from tracker_dashboard.data import DashboardData, cached

_CLASSIFYING = threading.Lock()  # one at a time, to limit the memory that several visitors take


def last_commits_before(state: HistoryState, head: str, keys: set[CaseKey]) -> dict[CaseKey, str]:
    """Empty for a case that has not run on its target before."""
    trunk, bases = state.trunk, {}
    for (case, target), ran in positions_of_cases(keys, state.index).items():
        earlier = ran[ran < trunk.positions[head]]
        bases[case, target] = trunk.commits[earlier[-1]].id if len(earlier) else ""
    return bases


def failures_at(
    project: Project, trunk: Trunk, head: str, bases: Mapping[CaseKey, str], stored_names: Collection[str]
) -> list[Failure]:
    stored = project.store.attempts(commits={head, *bases.values()}, cases=stored_names)
    results = [
        result
        for result in summarise(filter(trunk.holds, stored))
        if (base := bases.get((aliased(result.case, project.config.aliases), result.target))) is not None
        if result.commit in (base, head)
    ]
    # The first base bounds the evidence.
    results.sort(key=lambda result: -trunk.positions[result.commit])
    before = [result for result in results if result.commit != head]
    after = [result for result in results if result.commit == head]
    return [failure for failure in classify_failures(project, before, after) if failure.side == "head"]


@cached
def failure_classes(
    data: DashboardData, summary: CommitSummary, _problems: Sequence[Problem]
) -> list[FailureGroup]:
    """Classifies some of the commit's problems. Streamlit leaves `_problems` out of the cache's key."""
    head = summary.commit.id
    with data.state() as state:
        trunk = state.trunk
        bases = last_commits_before(state, head, {(p.case, p.target) for p in _problems})
    with _CLASSIFYING:
        cases = data.stored_names({case for case, _ in bases})
        failures = failures_at(data.project, trunk, head, bases, cases)
    found = data.as_on_trunk(failures, head)
    data.classified.add(head)
    return failure_groups(Comparison(base=Side(commit=""), head=Side(commit=head), failures=tuple(found)))
