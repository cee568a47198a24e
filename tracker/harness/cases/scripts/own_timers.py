"""Watches the timers that `timers` names. They run as written, and give their own times and results.

We measure inside one, at the first call that it makes once its clock is running. Each call that it was handed
is a case, and so is a backward pass that it starts itself. A timer that goes on to `do_bench` is measured
there. One that replays a graph or runs the profiler is measured once it has returned.
"""

import contextlib
import functools
import inspect
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any, Protocol

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from tracker.harness.cases.scripts.answers import Answers
from tracker.harness.cases.scripts.callers import Caller
from tracker.harness.cases.scripts.case import TimedCall
from tracker.harness.cases.scripts.clocks import Clocks
from tracker.harness.cases.scripts.handed_calls import watch_handed_calls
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


@dataclass
class TimerSite:
    """Where a timer is used."""

    key: str  # the same in every process
    callers: Sequence[Caller]
    is_tuning: bool


class Watcher(Protocol):
    answers: Answers

    def is_outside_calls(self) -> bool: ...

    def entering_timer(self) -> contextlib.AbstractContextManager[TimerSite]: ...

    def stop_in(self, call: TimedCall) -> str:
        """Has the call measured. Returns its fingerprint."""

    def hold_device(self) -> contextlib.AbstractContextManager[None]: ...

    def repeating(self) -> contextlib.AbstractContextManager[None]: ...


class OwnTimers:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._clocks = watcher, Clocks()
        self.use: TimerUse | None = None  # the one that is running
        self.codes: set[CodeType] = set()  # of the timers

    def wrap(self, real: Timer) -> Timer:
        if code := getattr(inspect.unwrap(real), "__code__", None):
            self.codes.add(code)

        @functools.wraps(real)
        def timer(*args: Any, **kwargs: Any) -> Any:
            if self.use or not self._watcher.is_outside_calls():
                return real(*args, **kwargs)
            with self._watcher.entering_timer() as site:
                self.use = TimerUse(self._watcher, self._clocks, site)
                try:
                    return self.use.run(real, inspect.signature(real).bind(*args, **kwargs))
                except PassedOver:
                    return math.inf
                finally:
                    self.use = None
                    self._clocks.catch_up()

        return timer


@dataclass
class _HandedCall:
    """What a timer has done so far with one of the calls that it was handed."""

    provider: str
    first_reading: int  # of the clocks. Its own span begins with a later one
    is_called: bool = False
    measured: set[str] = field(default_factory=set)  # "call" and "backward"
    untimed: tuple[TimedCall, ProcessState] | None = None  # as it was first made, outside any span
    modes: tuple[bool, ...] = ()  # as it was last made
    was_captured: bool = False
    was_profiled: bool = False
    is_passed_over: bool = False


class TimerUse:
    def __init__(self, watcher: Watcher, clocks: Clocks, site: TimerSite) -> None:
        self._watcher, self._clocks, self._site = watcher, clocks, site
        self._first_reading = clocks.readings
        self._held = contextlib.ExitStack()
        self._gradients: list[torch.Tensor] = []
        self._calls: list[_HandedCall] = []
        self._last = _HandedCall("", clocks.readings)  # the one that was made last
        self._has_inner_timer = False
        self._fingerprints: list[str] = []
        self._is_calling = False
        self._results: list[float] = []  # the floats in the call's last result, which are no times

    def run(self, real: Timer, given: inspect.BoundArguments) -> Any:
        if (gradients := given.arguments.get("grad_to_none")) is not None:
            self._gradients = list(gradients)
        if not self._site.is_tuning:
            watch_handed_calls(real, given, self._site.callers, self._watch)
        with self._held, watching_backward(self._on_backward):
            self._hold_device()
            answer = real(*given.args, **given.kwargs)
        if self._has_inner_timer:
            return answer
        self._measure_afterwards()
        return self._with_settled_times(answer)

    def leave_to_inner_timer(self) -> None:
        self._has_inner_timer = True
        self._held.close()

    def _watch(self, function: Timer, provider: str) -> Timer:
        self._calls.append(_HandedCall(provider, self._first_reading))
        return _WatchedFunction(function, self._on_call, len(self._calls) - 1)

    def _hold_device(self) -> None:
        """Its times count only the first time, and then no other process may disturb them."""
        if self._watcher.answers.recall(self._site.key) is None:
            with self._clocks.not_counting():
                self._held.enter_context(self._watcher.hold_device())

    def _is_timing(self, handed: _HandedCall) -> bool:
        """Our timer can run neither in a capture nor under a profiler."""
        return self._clocks.readings > handed.first_reading and not (_is_capturing() or _is_profiling())

    def _timed_call(self, handed: _HandedCall, function: Callable[[], Any]) -> TimedCall:
        providers = [other.provider for other in self._calls]
        return TimedCall(function, self._gradients, provider=handed.provider, providers=providers)

    def _on_call(self, place: int, call: functools.partial[Any]) -> Any:
        if self._is_calling or not self._watcher.is_outside_calls():
            return call()
        self._last = handed = self._calls[place]
        self._note_call(handed)
        if self._is_timing(handed):
            self._measure_once(handed, "call", self._timed_call(handed, call))
        if handed.is_passed_over:
            return None
        self._is_calling = True
        try:
            with self._watcher.repeating(), self._clocks.not_counting():
                result = call()
        finally:
            self._is_calling = False
        if not (handed.untimed or handed.measured):  # after the call, which may set things as it compiles
            with _on_default_stream():
                handed.untimed = self._timed_call(handed, call), ProcessState(list)
        self._results = [leaf for leaf in tree_leaves(result) if isinstance(leaf, float)]
        return result

    def _note_call(self, handed: _HandedCall) -> None:
        if not handed.is_called and any(other.is_called for other in self._calls):
            # An earlier call's spans have ended, unless one more reading has begun this one's.
            is_between_spans = (self._clocks.readings - self._first_reading) % 2 == 0
            if is_between_spans:
                handed.first_reading = self._clocks.readings
        handed.is_called = True
        handed.was_captured |= _is_capturing()
        handed.was_profiled |= _is_profiling()
        if not handed.measured:
            handed.modes = _modes()

    def _measure_once(self, handed: _HandedCall, part: str, call: TimedCall) -> None:
        if self._has_inner_timer or part in handed.measured:
            return
        handed.measured.add(part)
        with self._clocks.standing_still():
            self._held.close()
            try:
                self._fingerprints.append(self._watcher.stop_in(call))
            except PassedOver:
                if len(self._calls) < 2:
                    raise
                handed.is_passed_over = True  # the timer's other calls are still wanted
            self._hold_device()

    def _on_backward(self, real: Timer, given: inspect.BoundArguments) -> Any:
        is_timers_own = not (self._is_calling or self._site.is_tuning) and self._watcher.is_outside_calls()
        as_given = functools.partial(real, *given.args, **given.kwargs)
        if is_timers_own and self._is_timing(self._last):
            given.arguments["retain_graph"] = True
            call = self._timed_call(self._last, functools.partial(real, *given.args, **given.kwargs))
            self._measure_once(self._last, "backward", replace(call, labels={"pass": "backward"}))
        return as_given()

    def _measure_afterwards(self) -> None:
        """For a timer that replays a graph, or reads a clock that we do not see, such as the profiler."""
        # All are judged first, since measuring one reads clocks and may change the process.
        calls = [
            self._as_it_can_be_measured(call) for call in self._calls if call.untimed and not call.measured
        ]
        for call in calls:
            with contextlib.suppress(Exception):  # the case has its failure, and the timer has done its work
                self._fingerprints.append(self._watcher.stop_in(call))

    def _as_it_can_be_measured(self, handed: _HandedCall) -> TimedCall:
        assert handed.untimed
        call, state = handed.untimed
        with _on_default_stream():
            is_unchanged = state.is_unchanged() and handed.modes == _modes()
        if not is_unchanged:
            return _refused(call, _UNSEEN_CLOCK)
        may_be_in_a_span = handed.first_reading > self._first_reading  # of a timer that reads laps
        is_explained = handed.was_captured or handed.was_profiled or may_be_in_a_span
        if self._is_timing(handed) and not is_explained:
            return _refused(call, _OTHER_WORK)
        return replace(call, as_graph=handed.was_captured)

    def _with_settled_times(self, answer: Any) -> Any:
        leaves, structure = tree_flatten(answer)
        places = [
            at for at, leaf in enumerate(leaves) if isinstance(leaf, float) and leaf not in self._results
        ]
        if not places:
            return answer
        fingerprint = " ".join(self._fingerprints) if all(self._fingerprints) else ""
        settled = self._watcher.answers.settle(self._site.key, [leaves[at] for at in places], fingerprint)
        if len(settled) != len(places):
            return answer
        for at, time in zip(places, settled, strict=True):
            leaves[at] = type(leaves[at])(time)
        return tree_unflatten(leaves, structure)


class _WatchedFunction:
    """A timer may also read the attributes of what it is given, such as a module's parameters."""

    def __init__(self, function: Timer, on_call: Callable[..., Any], place: int) -> None:
        self._function, self._place = function, place
        self._on_call = weakref.WeakMethod(on_call)  # a search for the call's inputs ends here

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return self._function(*args, **kwargs)
        call, on_call = functools.partial(self._function, *args, **kwargs), self._on_call()
        return on_call(self._place, call) if on_call else call()


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _on_default_stream() -> contextlib.AbstractContextManager[Any]:
    """A graph is warmed up and captured on a stream of its own, which is no setting of the call."""
    if not torch.cuda.is_initialized():
        return contextlib.nullcontext()
    return torch.cuda.stream(torch.cuda.default_stream())


def _is_profiling() -> bool:
    return bool(torch.autograd.profiler._is_profiler_enabled)


def _modes() -> tuple[bool, ...]:
    return torch.is_grad_enabled(), torch.is_autocast_enabled("cuda"), torch.is_autocast_enabled("cpu")


def _refused(call: TimedCall, why: str) -> TimedCall:
    def refuse() -> None:
        raise ScriptError(why)

    return TimedCall(refuse, provider=call.provider, providers=call.providers)
