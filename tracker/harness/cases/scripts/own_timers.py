"""Watches the timers that `timers` names. They run as written, and give their own times and results.

We measure inside one, at the first call that it makes once its clock is running. A backward pass that it
starts itself is a second case. A timer that goes on to `do_bench` is measured there.
"""

import contextlib
import functools
import inspect
import math
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from tracker.harness.cases.scripts.answers import Answers
from tracker.harness.cases.scripts.case import TimedCall
from tracker.harness.cases.scripts.clocks import Clocks
from tracker.harness.cases.scripts.program import ScriptError
from tracker.harness.cases.scripts.timers import Timer
from tracker.harness.checking.backward_passes import watching_backward
from tracker.harness.process.process_state import ProcessState

_UNSEEN_CLOCK = (
    "its timer changes a setting around the call, and reads no clock of `time` and no CUDA event there, "
    "so the call cannot be measured under that setting. Make the setting inside the call"
)
_OTHER_WORK = (
    "its timer makes the call only before it starts its clock, so it times something else. "
    "Hand it a call that does the timed work"
)


class PassedOver(Exception):
    """The call has failed, and the script is to go on without its time."""


class Watcher(Protocol):
    answers: Answers

    def is_outside_calls(self) -> bool: ...

    def entering_timer(self) -> contextlib.AbstractContextManager[tuple[str, bool]]:
        """Yields a key for this use of the timer, and whether it is a tuner's."""

    def stop_in(self, call: TimedCall) -> str:
        """Has the call measured. Returns its fingerprint."""

    def hold_device(self) -> contextlib.AbstractContextManager[None]: ...

    def repeating(self) -> contextlib.AbstractContextManager[None]: ...


class OwnTimers:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._clocks = watcher, Clocks()
        self.use: TimerUse | None = None  # the one that is running

    def wrap(self, real: Timer) -> Timer:
        @functools.wraps(real)
        def timer(*args: Any, **kwargs: Any) -> Any:
            if self.use or not self._watcher.is_outside_calls():
                return real(*args, **kwargs)
            with self._watcher.entering_timer() as (key, is_tuning):
                self.use = TimerUse(self._watcher, self._clocks, key, is_tuning=is_tuning)
                try:
                    return self.use.run(real, inspect.signature(real).bind(*args, **kwargs))
                except PassedOver:
                    return math.inf
                finally:
                    self.use = None
                    self._clocks.catch_up()

        return timer


class TimerUse:
    def __init__(self, watcher: Watcher, clocks: Clocks, key: str, *, is_tuning: bool) -> None:
        self._watcher, self._clocks, self._key, self._is_tuning = watcher, clocks, key, is_tuning
        self._first_reading = clocks.readings
        self._held = contextlib.ExitStack()
        self._gradients: list[torch.Tensor] = []
        self._measured: set[str] = set()  # "call", "backward" or "inner timer"
        self._fingerprints: list[str] = []
        self._is_calling = False
        self._untimed: tuple[TimedCall, ProcessState] | None = None  # a call before any clock
        self._was_captured = False
        self._results: list[float] = []  # the floats in the call's last result, which are no times

    def run(self, real: Timer, given: inspect.BoundArguments) -> Any:
        name = next((name for name in given.arguments if name not in ("self", "cls")), "")
        if (gradients := given.arguments.get("grad_to_none")) is not None:
            self._gradients = list(gradients)
        if callable(function := given.arguments.get(name)) and not self._is_tuning:
            given.arguments[name] = _WatchedFunction(function, self._on_call)
        with self._held, watching_backward(self._on_backward):
            self._hold_device()
            answer = real(*given.args, **given.kwargs)
        if not self._measured:
            self._measure_afterwards()
        return answer if "inner timer" in self._measured else self._with_settled_times(answer)

    def leave_to_inner_timer(self) -> None:
        self._measured |= {"call", "backward", "inner timer"}
        self._held.close()

    def _hold_device(self) -> None:
        """Its times count only the first time, and then no other process may disturb them."""
        if self._watcher.answers.recall(self._key) is None:
            self._held.enter_context(self._watcher.hold_device())

    def _is_timing(self) -> bool:
        return self._clocks.readings > self._first_reading and not _is_capturing()

    def _on_call(self, call: functools.partial[Any]) -> Any:
        if self._is_calling or not self._watcher.is_outside_calls():
            return call()
        self._was_captured |= _is_capturing()
        if self._is_timing():
            self._measure_once("call", TimedCall(call, self._gradients))
        elif not (self._untimed or self._measured or self._was_captured):
            self._untimed = TimedCall(call, self._gradients), ProcessState(list)
        readings, self._is_calling = self._clocks.readings, True
        try:
            with self._watcher.repeating():
                result = call()
        finally:
            self._clocks.readings, self._is_calling = readings, False
        self._results = [leaf for leaf in tree_leaves(result) if isinstance(leaf, float)]
        return result

    def _measure_once(self, part: str, call: TimedCall) -> None:
        if part in self._measured:
            return
        self._measured.add(part)
        with self._clocks.standing_still():
            self._held.close()
            self._fingerprints.append(self._watcher.stop_in(call))
            self._hold_device()

    def _on_backward(self, real: Timer, given: inspect.BoundArguments) -> Any:
        is_timers_own = not (self._is_calling or self._is_tuning) and self._watcher.is_outside_calls()
        as_given = functools.partial(real, *given.args, **given.kwargs)
        if is_timers_own and self._is_timing():
            given.arguments["retain_graph"] = True
            repeatable = functools.partial(real, *given.args, **given.kwargs)
            self._measure_once(
                "backward", TimedCall(repeatable, self._gradients, labels={"pass": "backward"})
            )
        return as_given()

    def _measure_afterwards(self) -> None:
        """For a timer that replays a graph, or reads a clock that we do not see, such as the profiler."""
        if not self._untimed:
            return
        call, state = self._untimed
        call.as_graph = self._was_captured
        if not state.is_unchanged():
            call = _refused(_UNSEEN_CLOCK)
        elif self._is_timing() and not self._was_captured:
            call = _refused(_OTHER_WORK)
        with contextlib.suppress(ScriptError, PassedOver):  # the timer itself has done its work
            self._fingerprints.append(self._watcher.stop_in(call))

    def _with_settled_times(self, answer: Any) -> Any:
        leaves, structure = tree_flatten(answer)
        places = [
            at for at, leaf in enumerate(leaves) if isinstance(leaf, float) and leaf not in self._results
        ]
        if not places:
            return answer
        fingerprint = " ".join(self._fingerprints) if all(self._fingerprints) else ""
        settled = self._watcher.answers.settle(self._key, [leaves[at] for at in places], fingerprint)
        if len(settled) != len(places):
            return answer
        for at, time in zip(places, settled, strict=True):
            leaves[at] = type(leaves[at])(time)
        return tree_unflatten(leaves, structure)


class _WatchedFunction:
    """A timer may also read the attributes of what it is given, such as a module's parameters."""

    def __init__(self, function: Timer, on_call: Callable[[functools.partial[Any]], Any]) -> None:
        self._function = function
        self._on_call = weakref.WeakMethod(on_call)  # a search for the call's inputs ends here

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return self._function(*args, **kwargs)
        call, on_call = functools.partial(self._function, *args, **kwargs), self._on_call()
        return on_call(call) if on_call else call()


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _refused(why: str) -> TimedCall:
    def refuse() -> None:
        raise ScriptError(why)

    return TimedCall(refuse)
