"""The stored comparisons of commits and pull requests, for the Compare page."""

import threading
from typing import NamedTuple

from tracker.bot.pr_state import PullRequestState
from tracker.compare.stored import compare_stored
from tracker.model.comparison import Comparison
from tracker.model.records import PullRequestCompared
from tracker_dashboard.data import DashboardData, cached

_COMPARING = threading.Lock()  # one at a time, to limit the memory that several visitors take


class PullRequestComparison(NamedTuple):
    """Names a comparison that `tracker pr` stored."""

    name: str  # owner/repository#number
    status: str
    base: str
    head: str


@cached
def pull_requests(data: DashboardData) -> list[PullRequestComparison]:
    """Newest first."""
    records = reversed(data.project.store.records(PullRequestCompared))
    return list(
        dict.fromkeys(PullRequestComparison(r.pull_request, r.status, r.base, r.head) for r in records)
    )


@cached
def comparison_of(
    data: DashboardData, base: str, head: str, text: str, pull: PullRequestComparison | None, target: str = ""
) -> Comparison:
    """Prefers the pull request's own comparison, so that the page agrees with its comment."""
    with _COMPARING:
        if pull and not (text or target):
            repository, _, number = pull.name.rpartition("#")
            state = PullRequestState(data.project.store, repository, int(number), pull.status, keep=False)
            if stored := state.comparison(head, base):
                return stored
        only = (lambda case, target: data.finds(text, case, target)) if text else None
        return compare_stored(data.project, base, head, only=only, targets=[target] if target else None)
