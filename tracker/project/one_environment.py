"""Keeps attempts that ran with different software or variables out of one figure."""

from collections.abc import Sequence
from operator import attrgetter

from tracker.model.facts import Attempt

_KEYS = ("torch", "triton", "python", "variables")


def is_alike(one: Attempt, other: Attempt) -> bool:
    """What either did not record is no difference."""
    ours, theirs = one.environment, other.environment
    return all(ours[key] == theirs[key] for key in _KEYS if key in ours and key in theirs)


def in_one_environment(attempts: Sequence[Attempt], like: Sequence[Attempt] = ()) -> Sequence[Attempt]:
    """Of one case's attempts, those in the latest environment that `like` has too, or else in the latest.

    A run's failures stay with its passes, even if a retry went to a node that is set up otherwise.
    """
    if all(attempt.environment == attempts[0].environment for attempt in attempts[1:]):
        return attempts
    telling = [attempt for attempt in attempts if not attempt.environment.keys().isdisjoint(_KEYS)]
    telling = [attempt for attempt in telling if not attempt.outcome.is_absence]
    if all(is_alike(attempt, telling[-1]) for attempt in telling):
        return attempts
    shared = [
        attempt
        for attempt in telling
        if any(is_alike(attempt, other) for other in like if other.measurements)
    ]
    chosen = max(shared or telling, key=attrgetter("started"))
    return [
        attempt
        for attempt in attempts
        if is_alike(attempt, chosen) or (attempt.run == chosen.run and attempt.outcome.is_failure)
    ]
