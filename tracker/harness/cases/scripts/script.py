"""One script in one process. It runs once, and stops in each timing call."""

import contextlib
import functools
import importlib.util
import math
import os
import sys
import threading
import time
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, Protocol

from tracker.harness.cases.scripts.after_import import Replacements
from tracker.harness.cases.scripts.answers import Answers
from tracker.harness.cases.scripts.call_names import CallName
from tracker.harness.cases.scripts.callers import Caller, callers_up_to, frames_up_to
from tracker.harness.cases.scripts.case import ScriptCase, TimedCall
from tracker.harness.cases.scripts.inputs import describe_inputs, function_names_among, tensors_among
from tracker.harness.cases.scripts.names import FormerNaming, Naming, name_point
from tracker.harness.cases.scripts.own_timers import OwnTimers, PassedOver, TimerSite
from tracker.harness.cases.scripts.program import Program, ScriptError
from tracker.harness.cases.scripts.pytest_names import RunningTest, name_in_test
from tracker.harness.cases.scripts.timers import built_in_timers
from tracker.harness.cases.scripts.tuners import is_in_pinned_autotuner, is_tuning
from tracker.harness.checking.outputs import objects_reachable_from
from tracker.harness.process.messages import GoOn, Reached, ScriptSettings
from tracker.source.known_timers import is_built_in

MAX_CASES = 20_000
_NO_TIME = [math.inf]  # as Triton's autotuner has it for a candidate that fails


class Host(Protocol):
    """What a script needs of its worker."""

    def stop_at(self, reached: Reached, case: ScriptCase) -> GoOn:
        """Obeys the node, until that lets the script go on."""

    def call(self, case: ScriptCase, *, needs_time: bool) -> None:
        """Makes the call. With `needs_time`, the case gets a few samples and its fingerprint."""

    def hold_device(self) -> contextlib.AbstractContextManager[None]: ...

    def repeating(self) -> contextlib.AbstractContextManager[None]:
        """While a library's timer makes a call that has been measured."""

    def synchronize(self) -> None: ...

    def keep_set_up(self) -> None:
        """What has run since the last call is a part of every later case."""

    def depend_on(self, files: Iterable[Path], variables: Iterable[str]) -> None:
        """Every case depends on these, though no code of the repository may read them."""


@dataclass
class _Point:
    """One combination of a `perf_report`'s axes, while it runs."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    plot: str
    frame: FrameType
    calls: int = 0


class Script:
    def __init__(self, program: Program, settings: ScriptSettings, answers: Answers, host: Host) -> None:
        self._program, self._settings, self._host = program, settings, host
        self.answers, self.hold_device, self.repeating = answers, host.hold_device, host.repeating
        self._owner = os.getpid(), threading.get_ident()
        self._root: FrameType | None = None
        self._point: _Point | None = None
        self._test: RunningTest | None = None
        self._own_timer: TimerSite | None = None  # the one that is running
        self._is_in_call = False  # a timed call is running, or being measured
        self._is_being_timed = False
        self._seen: Counter[str] = Counter()
        self._last_uses: weakref.WeakKeyDictionary[Any, dict[str, str]] = weakref.WeakKeyDictionary()
        self._stops = self._candidates = 0
        self._raised: type[Exception] | None = None  # by the last timed call

        self.keep_set_up = host.keep_set_up
        own_timers = [name for name in settings.timers if not is_built_in(name)]
        self._own_timers = OwnTimers(self) if own_timers else None
        self.replacements = Replacements()
        self.replacements.add(built_in_timers(self))
        self.replacements.add(dict.fromkeys(own_timers, self._wrap_own_timer))

    def run(self) -> None:
        """Raises what the script dies of."""
        self._root = sys._getframe()
        self._program.enter_copy()
        if self._settings.runner == "pytest":
            self._run_pytest()
        else:
            self._program.run(self._wrap_own_timer)
        if not self._stops:
            raise ScriptError(f"it times nothing. {self._why_nothing_is_timed()}")

    def _run_pytest(self) -> None:
        if not importlib.util.find_spec("pytest"):
            raise ScriptError(f"its runner is pytest, which is not installed for {sys.executable}")
        from tracker.harness.cases.scripts import pytest_runner

        program = self._program
        self._host.depend_on(
            pytest_runner.settings_files(program.file, program.copy), pytest_runner.VARIABLES
        )
        pytest_runner.run_tests(program.file, self._settings.args, self)

    def _why_nothing_is_timed(self) -> str:
        if self._candidates:
            return "Its timing calls only choose among a tuner's candidates; time the winner too"
        if self._settings.runner == "python" and self._program.file.name.startswith("test_"):
            return 'If it holds tests, set `runner = "pytest"`. Otherwise it may need `args` or `timers`'
        return (
            "It may need `args`, or its timing function named under `timers`. "
            "Calls in other processes or threads are not seen"
        )

    def _wrap_own_timer(self, real: Callable[..., Any]) -> Callable[..., Any]:
        return self._own_timers.wrap(real) if self._own_timers else real

    def is_listening(self) -> bool:
        is_owner = (os.getpid(), threading.get_ident()) == self._owner
        return is_owner and not is_in_pinned_autotuner(frames_up_to(self._root))

    def is_outside_calls(self) -> bool:
        return not self._is_in_call and self.is_listening()

    @contextlib.contextmanager
    def being_timed(self) -> Iterator[None]:
        """A timer inside the timed call then makes its call once, since our timers cannot be nested."""
        earlier, self._is_being_timed = self._is_being_timed, True
        try:
            yield
        finally:
            self._is_being_timed = earlier

    def time_call(self, call: TimedCall) -> Sequence[float]:
        if self._is_being_timed:
            return [self._by_the_clock(call)]
        callers = self._callers()
        own_timer = self._own_timer
        if self._is_in_call or (own_timer and own_timer.is_tuning) or self._is_tuning(callers):
            return self._time_candidate(call, callers)
        if self._own_timers and self._own_timers.use:
            self._own_timers.use.leave_to_inner_timer()
        try:
            locator, case = self._stop(call, (own_timer and own_timer.callers) or callers)
        except PassedOver:
            return _NO_TIME
        return self._answer(locator, case)

    @contextlib.contextmanager
    def entering_timer(self) -> Iterator[TimerSite]:
        callers = self._callers()
        key = self._numbered(f"timer in {_functions(callers)}")
        self._own_timer = TimerSite(key, callers, self._is_tuning(callers))
        self._candidates += self._own_timer.is_tuning
        try:
            yield self._own_timer
        finally:
            self._own_timer = None

    def _is_tuning(self, callers: Sequence[Caller]) -> bool:
        """A timer is no tuner, though it may lie in a tuner's package."""
        timers = self._own_timers.codes if self._own_timers else set()
        frames = (frame for frame in frames_up_to(self._root) if frame.f_code not in timers)
        return is_tuning(frames, callers, str(self._program.file))

    def needs_time(self, reached: Reached) -> bool:
        """Asked as the call is made: another process of this side may have timed it since we stopped."""
        return not reached.is_called_by_timer and self.answers.recall(reached.locator) is None

    def stop_in(self, call: TimedCall) -> str:
        assert self._own_timer
        return self._stop(call, self._own_timer.callers, gives_own_time=True)[1].fingerprint

    def begin_test(self, test: RunningTest) -> None:
        self._test = test

    def end_test(self, error: Exception | None) -> None:
        """A test that failed or was skipped is a case, unless one of its timed calls has told of that."""
        if error and self._test and not self._test.has_failed_call:
            with contextlib.suppress(type(error), PassedOver):
                self._stop(TimedCall(functools.partial(_raise, error)), [])
        self._test = None

    def run_point(self, function: Callable[..., Any], arguments: dict[str, Any], plot: str) -> Any:
        """A failure costs only its point."""
        if self._is_in_call:
            return function(**arguments)
        self._point = point = _Point(function, arguments, plot, sys._getframe())
        self._raised = None
        try:
            return function(**arguments)
        except Exception as error:
            if not point.calls:
                with contextlib.suppress(type(error), PassedOver):
                    self._stop(TimedCall(functools.partial(_raise, error)), [])
            elif type(error) is not self._raised:
                raise
            return math.nan
        finally:
            self._point = None

    def _callers(self) -> list[Caller]:
        return callers_up_to(self._point.frame if self._point else self._root)

    def _own_files(self, callers: Sequence[Caller]) -> set[str]:
        return {str(self._program.file), *(caller.code.co_filename for caller in callers)}

    def _numbered(self, key: str) -> str:
        self._seen[key] += 1
        return f"{self._seen[key]} {key}"

    def _stop(
        self, call: TimedCall, callers: Sequence[Caller], *, gives_own_time: bool = False
    ) -> tuple[str, ScriptCase]:
        """Raises the call's own error, or PassedOver."""
        self._stops += 1
        if self._stops > MAX_CASES:
            raise ScriptError(f"it has more than {MAX_CASES:,} cases")
        reached = self._describe(call, callers)
        reached.is_called_by_timer = gives_own_time
        case = ScriptCase(call, self._own_files(callers), reached.inputs)
        if self._test:
            self._test.has_failed_call = False
        with self._in_call():
            go_on = self._host.stop_at(reached, case)
        if gives_own_time:
            case.leave_as_not_called()
        else:
            case.leave_as_called_once()
        if go_on.passes_over:
            raise PassedOver
        if error := case.take_error():
            self._raised = type(error)
            if self._test:
                self._test.has_failed_call = True
            raise error
        return reached.locator, case

    def _describe(self, call: TimedCall, callers: Sequence[Caller]) -> Reached:
        held = objects_reachable_from(call.function, call.holds)
        inputs = tensors_among(held)
        name, former_name, source = self._names(call, callers, inputs)
        if self._test:
            self._test.calls += 1
        reached = Reached(self._numbered(str(name)), name, former_name, source, describe_inputs(inputs))
        if self._stops == 1:
            reached.neighbours = self._program.neighbours()
        reached.functions = function_names_among(held)
        reached.callers = [caller.code.co_name for caller in callers]
        reached.site = " ".join(str(frame.f_lineno) for frame in frames_up_to(self._root))
        if call.timer is not None:
            uses = self._last_uses.setdefault(call.timer, {})
            reached.replaces, uses[str(name)] = uses.get(str(name), ""), reached.locator
        return reached

    def _names(
        self, call: TimedCall, callers: Sequence[Caller], inputs: Sequence[Any]
    ) -> tuple[CallName, CallName, str]:
        """Its name, its former name, and the hash of its benchmark's source."""
        if point := self._point:
            point.calls += 1
        elif self._test:
            name, source = name_in_test(self._settings, self._test, callers, call, inputs)
            return name, name, source
        if not callers:
            function, arguments, plot = (
                (point.function, point.arguments, point.plot) if point else (None, {}, "")
            )
            name = name_point(self._settings, function, arguments, plot)
            return name, name, ""
        naming, former = (kind(self._settings, callers, call, inputs) for kind in (Naming, FormerNaming))
        if point:
            name = naming.name_point(point.function, point.arguments, point.plot)
            former_name = former.name_point(point.function, point.arguments, point.plot)
        else:
            name, former_name = naming.name(), former.name()
        if "pass" in call.labels or call.provider:  # no release measured it
            name = former_name = replace(name, params=name.params | call.labels)
        return name, former_name, former.source_hash()

    @contextlib.contextmanager
    def _in_call(self) -> Iterator[None]:
        earlier, self._is_in_call = self._is_in_call, True
        try:
            with self._harmless_warnings():
                yield
        finally:
            self._is_in_call = earlier

    def _harmless_warnings(self) -> contextlib.AbstractContextManager[Any]:
        """pytest's settings may make errors of them, and our own work must not fail of that."""
        return warnings.catch_warnings(action="default") if self._test else contextlib.nullcontext()

    def _time_candidate(self, call: TimedCall, callers: Sequence[Caller]) -> Sequence[float]:
        self._candidates += 1
        key, case = (
            self._numbered(f"candidate in {_functions(callers)}"),
            ScriptCase(call, self._own_files(callers)),
        )
        with self._in_call():
            self._host.call(case, needs_time=self.answers.recall(key) is None)
        case.leave_as_called_once()
        return self._answer(key, case)

    def _answer(self, key: str, case: ScriptCase) -> Sequence[float]:
        if known := self.answers.recall(key):
            return known
        if not case.samples:  # it ran nothing on the device
            with self._in_call():
                case.samples = [self._by_the_clock(case.call)]
            case.leave_as_called_once()
        return self.answers.settle(key, case.samples, case.fingerprint)

    def _by_the_clock(self, call: TimedCall) -> float:
        start = time.perf_counter()
        call.function()
        self._host.synchronize()
        return time.perf_counter() - start


def _functions(callers: Sequence[Caller]) -> str:
    return " ".join(caller.code.co_name for caller in callers)


def _raise(error: Exception) -> NoReturn:
    raise error
