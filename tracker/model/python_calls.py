"""The Python functions that one call runs, as an attempt's details keep them."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from tracker.model.details import Details


class PythonCall(NamedTuple):
    times: int
    caller: str  # the function that called it first; empty for none


def python_calls_text(calls: Mapping[str, PythonCall]) -> str:
    """A caller is given by its place, since names are long."""
    places = {name: place for place, name in enumerate(calls)}
    rows = [(name, call.times, places.get(call.caller, -1)) for name, call in calls.items()]
    return json.dumps(rows, separators=(",", ":"))


def python_calls_of(facts: Details) -> dict[str, PythonCall] | None:
    """In the order in which they first ran. None where they were not counted."""
    calls: dict[str, PythonCall] = {}
    names: list[str] = []
    try:
        for name, times, caller in json.loads(facts.python_calls):
            calls[str(name)] = PythonCall(int(times), names[caller] if 0 <= caller < len(names) else "")
            names.append(str(name))
    except (ValueError, TypeError):  # an imported file may use the name for something else
        return None
    return calls
