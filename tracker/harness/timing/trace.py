"""Finds each call's kernels and host waits in a device trace."""

import bisect
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Activity(NamedTuple):
    """A kernel, copy or fill. Times are whole nanoseconds: floats cannot hold a date that finely."""

    start: int
    end: int
    name: str
    call_number: int = 0  # of the runtime call that launched it; these rise in the order of calling


class Span(NamedTuple):
    activities: list[Activity]
    first_call: int
    last_call: int

    def count(self, call_numbers: Sequence[int]) -> int:
        """How many of these sorted runtime calls were made within it."""
        return bisect.bisect(call_numbers, self.last_call) - bisect.bisect(call_numbers, self.first_call)


def split_calls(activities: Iterable[Activity], opening: str, closing: str) -> list[Span]:
    """What ran between each opening and closing marker. One whose marker was dropped is left out."""
    spans, inside = [], list[Activity]()
    opened: Activity | None = None
    for activity in activities:
        if activity.name == opening:
            opened, inside = activity, []
        elif activity.name != closing:
            inside.append(activity)
        elif opened:
            spans.append(Span(inside, opened.call_number, activity.call_number))
            opened, inside = None, []
    return spans


def without(activities: Sequence[Activity], names: Sequence[str]) -> list[Activity] | None:
    """Less the first of each name. None where the profiler dropped one of them."""
    unseen, rest = list(names), []
    for activity in activities:
        if activity.name in unseen:
            unseen.remove(activity.name)
        else:
            rest.append(activity)
    return None if unseen else rest
