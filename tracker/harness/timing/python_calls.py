"""Counts the Python functions that a call runs. Unlike its time, the count is the same in every process."""

import functools
import re
from collections.abc import Callable
from types import FrameType
from typing import Any

from tracker.harness.footprint.call_hook import CallHook
from tracker.model.python_calls import PythonCall

_TOOL = 3  # Python assigns it to nobody
_MOST_FUNCTIONS, _LONGEST_NAME = 500, 160
_HASH_OF_GENERATED_CODE = re.compile(r"(?<=compile_tasks)\.\w+")


def count_python_calls(run: Callable[[], Any], *, gpu: bool) -> dict[str, PythonCall]:
    return _counter(gpu).count(run)


class _Counter:
    def __init__(self, gpu: bool) -> None:
        self._calls: dict[str, PythonCall] | None = None
        self._hook = CallHook(self._note, tool=_TOOL, gpu=gpu)

    def count(self, run: Callable[[], Any]) -> dict[str, PythonCall]:
        calls: dict[str, PythonCall] = {}
        self._hook.switch_on()
        try:
            self._calls = calls
            run()
        finally:
            self._calls = None
            self._hook.switch_off()
        return calls

    def _note(self, frame: FrameType) -> bool:
        calls = self._calls
        if calls is not None and (name := _name_of(frame)):
            if known := calls.get(name):
                calls[name] = PythonCall(known.times + 1, known.caller)
            elif len(calls) < _MOST_FUNCTIONS:
                calls[name] = PythonCall(1, _caller_of(frame, calls))
        return True


_counter = functools.cache(_Counter)


def _name_of(frame: FrameType) -> str:
    """Empty for our own functions."""
    module = str(frame.f_globals.get("__name__", ""))
    if module.startswith("tracker."):
        return ""
    module = _HASH_OF_GENERATED_CODE.sub("", module).removeprefix("tracker_suite_")
    function = frame.f_code.co_qualname.replace(".<locals>", "")
    return f"{module}.{function}".lstrip(".")[:_LONGEST_NAME]


def _caller_of(frame: FrameType, calls: dict[str, PythonCall]) -> str:
    caller = frame.f_back
    while caller and not _name_of(caller):
        caller = caller.f_back
    name = _name_of(caller) if caller else ""
    return name if name in calls else ""
