"""Takes the place of the `benchmark` fixture's methods, in pytest-benchmark and in pytest-codspeed."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from tracker.harness.cases.scripts.case import TimedCall

FIXTURES = ("pytest_benchmark.fixture.BenchmarkFixture", "pytest_codspeed.plugin.BenchmarkFixture")
_ONE_ROUND = {"rounds": 1, "iterations": 1, "warmup_rounds": 0}


def call_fixture(fixture: Any, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Its own calibration would make another number of calls in each process."""
    return fixture.pedantic(target, args=args, kwargs=kwargs)


def call_pedantically(
    time_call: Callable[[TimedCall], object], real: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """One round of the fixture's own follows, which gives the test its result and its `stats`."""
    bound = inspect.signature(real).bind(*args, **kwargs)
    rounds = _Rounds(bound.arguments)
    time_call(TimedCall(rounds.call, set_up=rounds.set_up if rounds.has_chores else None))
    rounds.tear_down()
    bound.arguments.update(_ONE_ROUND)
    return real(*bound.args, **bound.kwargs)


class _Rounds:
    """Each call has its own `setup`, which may give it new arguments, and its own `teardown`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._setup, self._teardown = given.get("setup"), given.get("teardown")
        self._arguments = [given.get("args", ()), given.get("kwargs") or {}]
        self._is_set_up = False
        self.has_chores = bool(self._setup or self._teardown)
        # The tensors in a partial count as the benchmark's inputs, and those in an object would not.
        self.call = functools.partial(_call_with, given["target"], self._arguments)

    def set_up(self) -> None:
        self.tear_down()
        if self._setup and (arguments := self._setup()):
            self._arguments[:] = arguments
        self._is_set_up = True

    def tear_down(self) -> None:
        if self._is_set_up and self._teardown:
            _call_with(self._teardown, self._arguments)
        self._is_set_up = False


def _call_with(function: Callable[..., Any], arguments: list[Any]) -> Any:
    args, kwargs = arguments
    return function(*args, **kwargs)
