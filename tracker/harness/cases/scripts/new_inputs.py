"""Gets a timing call on new inputs, by calling again the function that made them, up to that call."""

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from tracker.harness.cases.scripts.callers import Caller, callers_up_to
from tracker.harness.cases.scripts.timers import TimedCall
from tracker.harness.cases.scripts.values import spare_params_of

MOST_CALLS = 4  # timing calls up to the wanted one; with more, a script's cost would grow as their square

Listen = Callable[[Callable[[TimedCall], None]], contextlib.AbstractContextManager[None]]


class _Reached(BaseException):
    pass


def situation_of(callers: Sequence[Caller], call: TimedCall) -> object:
    """Equal for one call on any inputs. It shows a function that has changed its own arguments."""
    values = [{k: v for k, v in own.variables.items() if not isinstance(v, float)} for own in callers]
    return [own.site for own in callers], list(map(spare_params_of, values)), call.labels, call.statement


def on_new_inputs(make: Callable[[], Any], number: int, situation: object, listen: Listen) -> TimedCall:
    """The `number`th timing call that `make` makes. Raises LookupError if that is another one this time."""
    calls: list[TimedCall | None] = []
    start = [sys._getframe()]

    def note(call: TimedCall) -> None:
        is_wanted = len(calls) + 1 == number and situation_of(callers_up_to(start[0]), call) == situation
        calls.append(call if is_wanted else None)
        if len(calls) >= number:
            raise _Reached

    try:
        with listen(note), contextlib.suppress(_Reached):
            make()
    finally:
        start.clear()  # a frame that holds itself would keep the inputs until the next collection
    if (found := calls[number - 1]) is None:
        raise LookupError("it made another call")
    return found


def call_again(caller: Caller) -> Callable[[], Any] | None:
    """None for what is no plain function. Its arguments may have been changed since it began."""
    code, values = caller.code, caller.variables
    names, rest, keywords = inspect.getargs(code)
    is_plain = code.co_flags & inspect.CO_OPTIMIZED and not code.co_flags & (
        inspect.CO_GENERATOR | inspect.CO_COROUTINE
    )
    if not is_plain or not values.keys() >= {*names, *code.co_freevars}:
        return None
    cells = tuple(types.CellType(values[name]) for name in code.co_freevars)
    return functools.partial(
        types.FunctionType(code, caller.module, closure=cells),
        *(values[name] for name in names[: code.co_argcount]),
        *values.get(rest or "", ()),
        **{name: values[name] for name in names[code.co_argcount :]} | values.get(keywords or "", {}),
    )
