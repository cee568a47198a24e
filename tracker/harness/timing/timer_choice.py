"""Which timer a GPU's workers use, where that is not left to them."""

from collections.abc import Mapping

from tracker.errors import InputError, suggestion

TIMER = "TRACKER_TIMER"
DEVICE_TRACE, EVENTS = "device_trace", "events"


def chosen_timer(variables: Mapping[str, str]) -> str:
    """Empty for the best that works."""
    name = variables.get(TIMER, "").strip().lower()
    if name not in ("", DEVICE_TRACE, EVENTS):
        raise InputError(f"{TIMER} names no timer: '{name}'. {suggestion(name, [DEVICE_TRACE, EVENTS])}")
    return name
