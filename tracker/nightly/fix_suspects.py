"""Where a confirmed slowdown looks undone, though its series is too short or noisy to show a step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tracker.history.history import History
from tracker.history.series_view import Point
from tracker.model.changes import Change, Incident
from tracker.model.facts import WORSE_SIGN
from tracker.nightly.slow_suspects import TouchedAt
from tracker.thresholds import SCREEN_THRESHOLD


def fix_suspects(
    history: History, target: str, incidents: Sequence[Incident], touched_at: TouchedAt
) -> list[Change]:
    """Each is a slowdown, with the ends of a later step in place of its own. Oldest first."""
    suspects: list[Change] = []
    for incident in incidents:
        for slowdown in incident.unrecovered[1]:
            if slowdown.confirmed and slowdown.target == target:
                suspects += _gains_since(history, slowdown, touched_at)
    return sorted(suspects, key=lambda suspect: history.trunk.positions[suspect.commit])


def _gains_since(history: History, slowdown: Change, touched_at: TouchedAt) -> Iterator[Change]:
    view = history.series(slowdown.case, slowdown.target, slowdown.metric, slowdown.timer)
    if view is None:
        return
    start = history.trunk.positions[slowdown.commit]
    shown = [change.reach for change in view.changes if change.verdict == "improved"]
    for earlier, later in pairwise(point for point in view.points if point.position >= start):
        if not _regains_half(slowdown, earlier, later) or any(reach.holds(later.position) for reach in shown):
            continue
        # Separate runs differ a little by themselves, so a small gain needs an edit to explain it.
        is_clear = abs(later.value - earlier.value) > SCREEN_THRESHOLD * abs(earlier.value)
        if is_clear or slowdown.case in touched_at(later.commit):
            yield replace(slowdown, previous=earlier.commit, commit=later.commit)


def _regains_half(slowdown: Change, earlier: Point, later: Point) -> bool:
    """Of the slowdown, or of what an earlier gain has left of it."""
    worse = WORSE_SIGN[slowdown.better]
    gain = (earlier.value - later.value) * worse
    left = min(abs(slowdown.after - slowdown.before), (earlier.value - slowdown.before) * worse)
    return left > 0 and 2 * gain > max(left, slowdown.threshold * abs(slowdown.before))
