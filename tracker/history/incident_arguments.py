"""The arguments with which `run`, `compare` and `bisect` measure an incident again."""

import contextlib

from tracker.errors import InfraError
from tracker.history.history import History
from tracker.model.changes import Incident
from tracker.names.commit_ids import short_commit


def incident_ends(history: History, incident: Incident) -> list[str]:
    """Its last good and first bad commits, or the one of them. Empty if a plain label is among them."""
    trunk = history.trunk
    ends = [end for end in dict.fromkeys([incident.last_good, incident.first_bad]) if end]
    return ends if all(trunk.commits[trunk.positions[end]].in_git for end in ends) else []


def incident_arguments(history: History, incident: Incident) -> list[str]:
    """For its worst case. An end that has run only another commit's benchmark may have none of its own."""
    worst, ends = incident.members[0], incident_ends(history, incident)
    words = [*map(short_commit, ends), "-k", worst.case, "--target", worst.target]
    with contextlib.suppress(InfraError):  # a store that has just gone away must not end a schedule
        for end in ends:
            attempts = history.attempts(worst.case, worst.target, end, samples=False)
            if attempts and all(attempt.facts.suites_from for attempt in attempts):
                return [*words, "--suites-from", short_commit(attempts[-1].facts.suites_from)]
    return words
