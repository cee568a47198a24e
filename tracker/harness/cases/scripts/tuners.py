"""Tells a tuner's timing calls, whose candidates are no cases, from a benchmark's.

To take a benchmark for a tuner would lose its cases, so every doubt makes a case. A function is a tuner if it
picks a winner by its times, uses the winner, and keeps the times to itself.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from types import FrameType

from tracker.harness.cases.scripts.callers import Caller, CallSite
from tracker.harness.tuning import kept_times
from tracker.source.time_flow import Use, has_a_tuners_name, use_of_time

_PINNED_ELSEWHERE = ("triton.runtime.autotuner", "torch._inductor", kept_times.__name__)


def is_in_pinned_autotuner(frames: Iterator[FrameType]) -> bool:
    return any(frame.f_globals.get("__name__", "").startswith(_PINNED_ELSEWHERE) for frame in frames)


def is_tuning(frames: Iterable[FrameType], callers: Sequence[Caller], script: str) -> bool:
    """Both are innermost first. Names in the `script` file do not count: it may benchmark a tuner."""
    for frame in frames:
        module = frame.f_globals.get("__name__", "")
        is_library = module != "__main__" and not module.startswith("tracker.")
        is_library = is_library and frame.f_code.co_filename != script
        if is_library and has_a_tuners_name(module, frame.f_code.co_name):
            return True
    for caller in callers:
        if (use := _use_at(caller.site)) is not Use.RETURNS:
            return use is Use.CHOOSES
    return False


@cache
def _use_at(site: CallSite) -> Use:
    if site.definition is None or site.call is None:
        return Use.OTHER
    return use_of_time(site.definition, site.call)
