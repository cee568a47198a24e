"""Names the Python functions that a call now runs, or runs more often."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

from tracker.model.facts import Attempt
from tracker.model.python_calls import PythonCall, python_calls_of

Calls = Mapping[str, PythonCall]

_MOST_NAMED = 3
_MOST_CALLEES = 2  # named after each


def python_call_changes(base: Sequence[Attempt], head: Sequence[Attempt]) -> list[str]:
    """A function that gained only because its caller did is named under that caller."""
    before, after = _usual_calls(base), _usual_calls(head)
    if before is None or after is None:
        return []
    gains = {}
    for name, call in after.items():
        if (gain := call.times - _times(before, name)) > 0:
            gains[name] = gain
    weights = Counter(gains)  # with the gains of all that it calls
    for name in reversed(gains):
        if (caller := after[name].caller) in gains:
            weights[caller] += weights[name]
    ranked = [name for name, _ in weights.most_common()]
    outermost = [name for name in ranked if after[name].caller not in gains]
    reasons = []
    for name in outermost[:_MOST_NAMED]:
        reasons.append(_gain(name, before, after) + _callees(name, ranked, after) + ".")
    old, new = _total(before), _total(after)
    if old != new:
        reasons.append(f"Python functions run in each call: {old:,} → {new:,}.")
    return reasons


def _usual_calls(attempts: Sequence[Attempt]) -> Calls | None:
    """Medians, since another thread may have run something in one attempt."""
    counted = [calls for attempt in attempts if (calls := python_calls_of(attempt.facts)) is not None]
    if not counted:
        return None
    usual: dict[str, PythonCall] = {}
    for calls in counted:
        for name, call in calls.items():
            if name not in usual:
                times = statistics.median_low(_times(other, name) for other in counted)
                usual[name] = PythonCall(times, call.caller)
    return usual


def _times(calls: Calls, name: str) -> int:
    return calls[name].times if name in calls else 0


def _total(calls: Calls) -> int:
    return sum(call.times for call in calls.values())


def _gain(name: str, before: Calls, after: Calls) -> str:
    old, new = _times(before, name), _times(after, name)
    if old:
        return f"Runs {name} more often ({old:,} → {new:,})"
    return f"Now runs {name}" + f" ({new:,}×)" * (new > 1)


def _callees(name: str, ranked: Sequence[str], after: Calls) -> str:
    words = ""
    for _ in range(_MOST_CALLEES):
        callees = [callee for callee in ranked if after[callee].caller == name]
        if not callees:
            break
        name = callees[0]
        words += f", which calls {name}"
    return words
