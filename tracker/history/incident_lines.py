"""The source lines behind an incident."""

from tracker.history.history import History
from tracker.model.changes import Change, Incident
from tracker.model.facts import Attempt, Outcome
from tracker.model.source_lines import SourceLine
from tracker.project.slow_lines import SlowLines


def incident_lines(history: History, incident: Incident) -> tuple[SourceLine, ...]:
    """Those of its worst slowdown in other GPU code."""
    for change in incident.unrecovered[1] or incident.changes:
        if change.metric != "time" or change.kind != "step":
            continue
        # A reader with no git, such as a deployed dashboard, has only the lines that a comparison recorded.
        if change.confirmed and change.confirmed.lines:
            return change.confirmed.lines
        if change.same_code is False and history.project.repository:
            before = _passes(history, change, change.previous)
            after = _passes(history, change, change.commit)
            return SlowLines(history.project).between(before, after)
    return ()


def _passes(history: History, change: Change, commit: str) -> list[Attempt]:
    attempts = history.attempts(change.case, change.target, commit, samples=False)
    return [attempt for attempt in attempts if attempt.outcome is Outcome.PASSED]
