"""Finds each timed call's kernels in a device trace."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Activity(NamedTuple):
    """A kernel, copy or fill. Times are whole nanoseconds: floats cannot hold a date that finely."""

    start: int
    end: int
    name: str


def split_calls(
    activities: Iterable[Activity], opening: str, closing: str, pacing: Sequence[str]
) -> list[list[Activity]]:
    """What ran between each opening and closing marker, less one of each pacing kernel.

    Where the profiler dropped a marker or the pacing, that call is left out.
    """
    calls = []
    span: list[Activity] | None = None
    for activity in activities:
        if activity.name == opening:
            span = []
        elif span is not None and activity.name != closing:
            span.append(activity)
        elif span is not None:
            if (call := _without(span, pacing)) is not None:
                calls.append(call)
            span = None
    return calls


def _without(span: Sequence[Activity], names: Sequence[str]) -> list[Activity] | None:
    unseen, rest = list(names), []
    for activity in span:
        if activity.name in unseen:
            unseen.remove(activity.name)
        else:
            rest.append(activity)
    return None if unseen else rest
