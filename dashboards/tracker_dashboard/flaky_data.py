"""Finds and ranks the cases that may be flaky, for the Flaky page."""

import contextlib
import threading

from tracker.errors import TrackerError
from tracker.failures.flaky import Flakiness, load_flakiness
from tracker.failures.flaky import FlakyCase as FlakyCase
from tracker.failures.flaky import StripMark as StripMark
from tracker.history.unsteady import unsteady_cases
from tracker.series.breakages import WINDOW
from tracker_dashboard.data import DashboardData, cached

FLAKY_CASES = 20
_TIMED_CASES = 2000  # with more, finding the noisy ones reads too many attempts
_RANKING = threading.Lock()  # one at a time, to limit the memory that several visitors take


def all_cases(data: DashboardData) -> list[tuple[str, ...]]:
    with data.state() as state:
        return list(state.index.names.cases.names)


@cached
def unsteady(data: DashboardData, text: str) -> list[tuple[str, ...]]:
    """The cases that may be flaky, the likeliest first."""
    with data.state() as state:
        since = max(len(state.trunk.commits) - WINDOW, 0)
        found = unsteady_cases(state.index, state.coverage_index, since, state.breakages)
    return [key for key in found if data.finds(text, *key)]


def lists_noisy_cases(data: DashboardData, text: str) -> bool:
    return sum(data.finds(text, *key) for key in data.series_by_case) <= _TIMED_CASES


@cached
def flakiness(data: DashboardData, text: str, limit: int) -> Flakiness:
    """Of the `limit` likeliest cases, and those that were quarantined by hand."""
    likeliest = unsteady(data, text)[:limit]
    among = {(name, target) for case, target in likeliest for name in data.stored_names([case])}
    with _RANKING:
        found = load_flakiness(data.project, among=among, noisy=lists_noisy_cases(data, text))
    return Flakiness(
        [flaky for flaky in found.cases if data.finds(text, flaky.case, flaky.target)],
        [node for node in found.nodes if any(data.finds(text, case, node.target) for case in node.cases)],
        [noisy for noisy in found.noisy if data.finds(text, noisy.case, noisy.target)],
    )


def prefetch_flakiness(data: DashboardData) -> None:
    """In a large store the Flaky page takes seconds, so it is computed in the background."""

    def compute() -> None:
        with contextlib.suppress(TrackerError):  # the page itself will report it
            flakiness(data, "", FLAKY_CASES)

    if not (data.is_prefetched or _RANKING.locked()):
        data.is_prefetched = True
        threading.Thread(target=compute, daemon=True).start()
