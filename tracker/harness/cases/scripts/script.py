"""One script in one process: lists its timing calls, or stops at the ones that are wanted."""

import contextlib
import functools
import gc
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any, NamedTuple, NoReturn

import torch

from tracker.harness.cases.scripts.callers import Caller, callers_up_to
from tracker.harness.cases.scripts.case import ScriptCase
from tracker.harness.cases.scripts.names import (
    CallName,
    maker_of,
    name_call,
    name_point,
    source_hash,
    spare_params,
)
from tracker.harness.cases.scripts.new_inputs import MOST_CALLS, call_again, on_new_inputs, situation_of
from tracker.harness.cases.scripts.program import Program, ScriptError
from tracker.harness.cases.scripts.timers import StandIns, TimedCall
from tracker.harness.process.compiler_state import compilations, forget_compilations
from tracker.harness.process.faults import outcome_of
from tracker.harness.process.messages import ScriptSettings
from tracker.harness.process.process_state import ProcessState
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.rounds import keeping_random_state, seed_generators
from tracker.model.facts import Outcome

MAX_CASES = 20_000
_LARGE_INPUTS = 2 << 30  # bytes. A second set would crowd the device, and where they lie hardly matters
_SPARE_WHILE_LISTING = 1 << 30  # bytes. The next point then need not ask the driver for memory
_AUTOTUNERS = ("triton.runtime.autotuner", "torch._inductor")

# Is given the way to the case, and returns the locator of the next that is wanted; None to leave the script.
AtCase = Callable[[Callable[[], ScriptCase]], str | None]


def is_inside_autotuner() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(_AUTOTUNERS):
        frame = frame.f_back
    return frame is not None


class StaleProcessError(ScriptError):
    """This process cannot go on with the script as a new one would."""


class UnreachedCaseError(ScriptError):
    pass


class _Leave(BaseException):
    """Unwinds the script's stack."""


class Locator(NamedTuple):
    """A name may depend on calls that come later, so a running script knows its cases by this."""

    position: int
    number: int  # among the calls with this key
    key: str

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> "Locator":
        position, number, key = text.split(" ", 2)
        return cls(int(position), int(number), key)


class ListedCall(NamedTuple):
    name: CallName
    locator: Locator
    benchmark_hash: str
    memory: int


@dataclass(frozen=True)
class _Point:
    name: CallName
    key: str
    call: Callable[[], Any]
    frame: FrameType


class Script:
    _frame: FrameType

    def __init__(
        self,
        program: Program,
        settings: ScriptSettings,
        device: Hardware,
        own_modules: Callable[[], list[str]],
    ) -> None:
        self._program, self._settings, self._device, self._own_modules = (
            program,
            settings,
            device,
            own_modules,
        )
        self._stand_ins = StandIns(self, settings.timers)
        self._owner = os.getpid(), threading.get_ident()
        self._handle: Callable[[TimedCall], None] | None = None  # None while a case is measured
        self._point: _Point | None = None
        self._seen: Counter[str] = Counter()
        self._compiled = 0
        self._first_state: ProcessState | None = None
        self._is_stale = self._makes_each_call = False
        self._wanted: Locator | None = None
        self._at_case: AtCase | None = None  # None while listing
        self.listed: list[ListedCall] = []

    def list_calls(self) -> None:
        """Fills `listed`, even if it then raises what the script died of."""
        self._at_case = None
        self._run_either_way()
        if not self.listed:
            unused = set(filter(self._stand_ins.is_missing, self._settings.timers)) - self._program.own_timers
            usual = (
                "Name its timing function under `timers`; calls in other processes or threads are not seen"
            )
            hint = f"It never imports {min(unused)}" if unused else usual
            raise ScriptError(f"it times nothing. {hint}")

    def visit(self, locator: str, at_case: AtCase) -> None:
        """Returns once `at_case` wants no more. Raises what keeps the script from a case."""
        self._wanted, self._at_case = Locator.parse(locator), at_case
        while wanted := self._wanted:
            is_new = self._first_state is None
            try:
                with contextlib.suppress(_Leave):
                    self._run_either_way()
                    # By identity: a script that swallows `_Leave` may end with this case wanted anew.
                    if self._wanted is wanted:
                        raise UnreachedCaseError("its script gives other cases each time that it runs")
            except Exception as error:
                if is_new and self._wanted is wanted:
                    raise
                raise StaleProcessError from error
            gc.collect()
            if self._is_stale and self._wanted:
                raise StaleProcessError

    def _run_either_way(self) -> None:
        """Timed calls are not made, which is quick and safe, unless the script needs their effects."""
        try:
            self._run()
        except Exception as error:
            if self._makes_each_call or not self._seen or outcome_of(error) is not Outcome.FAILED:
                raise
            self._makes_each_call, self._first_state, listed = True, None, self.listed
            try:
                self._run()
            except Exception:
                if len(self.listed) >= len(listed):
                    raise
                self.listed = listed
                raise error from None

    def _run(self) -> None:
        self._seen, self.listed, self._frame = Counter(), [], sys._getframe()
        with self._listening(self._arrive):
            self._program.run(self._stand_ins.users_timer)

    @contextlib.contextmanager
    def _listening(self, handle: Callable[[TimedCall], None] | None) -> Iterator[None]:
        earlier, self._handle = self._handle, handle
        try:
            yield
        finally:
            self._handle = earlier

    def is_listening(self) -> bool:
        if self._handle is None or (os.getpid(), threading.get_ident()) != self._owner:
            return False
        return not is_inside_autotuner()

    def on_call(self, call: TimedCall) -> None:
        assert self._handle
        self._handle(call)

    def on_point(self, function: Callable[..., Any], arguments: dict[str, Any], plot: str) -> None:
        """A point is named before it runs, so unwanted ones are passed over, and a failure costs only it."""
        self._check_progress()
        name = name_point(self._settings, function, arguments, plot)
        self._seen[point := f"point {name}"] += 1
        key = f"{name}{'+' * (self._seen[point] - 1)}"
        if self._wanted and self._wanted.key != key:
            return
        state = ProcessState(self._own_modules) if self._wanted else None
        self._device.release(0 if self._wanted else _SPARE_WHILE_LISTING)
        self._point = _Point(name, key, functools.partial(function, **arguments), sys._getframe())
        try:
            with keeping_random_state():
                seed_generators(0)
                self._point.call()
        except Exception as error:
            if self._seen[key]:
                raise
            self._reach(name, key, "", functools.partial(_raise, error))
        finally:
            self._point = None
        self._is_stale |= bool(state and not state.restore())

    def _check_progress(self) -> None:
        """A script that changes a setting halfway would begin its next run with that change."""
        if not self._seen:
            self._first_state = self._first_state or ProcessState(self._own_modules)
            self._is_stale |= not self._first_state.is_unchanged()
        if self._at_case and (self._is_stale or not self._wanted):
            raise _Leave

    def _arrive(self, call: TimedCall) -> None:
        if not (point := self._point):
            self._check_progress()
        callers = callers_up_to(point.frame if point else self._frame)
        name = point.name if point else name_call(self._settings, callers, call)
        key, benchmark_hash = point.key if point else str(name), ""
        if self._at_case is None and callers:
            name = replace(name, spares=[*name.spares, *spare_params(callers, call)])
            benchmark_hash = source_hash(callers)
        with _threads(call.threads):
            self._reach(name, key, benchmark_hash, lambda: self._case(callers, call))
        if self._makes_each_call:
            with self._listening(None), contextlib.suppress(Exception):  # that case will show its failure
                call.set_up()()
        if compilations() != self._compiled:  # every process must reach a case with nothing compiled
            forget_compilations()
            self._compiled = compilations()

    def _reach(self, name: CallName, key: str, benchmark_hash: str, case: Callable[[], ScriptCase]) -> None:
        self._seen[key] += 1
        if self._at_case is None:
            locator = Locator(len(self.listed), self._seen[key], key)
            self.listed.append(ListedCall(name, locator, benchmark_hash, self._device.allocated()[1]))
            if len(self.listed) > MAX_CASES:
                raise ScriptError(f"it has more than {MAX_CASES:,} cases")
            return
        while (here := self._wanted) and (here.number, here.key) == (self._seen[key], key):
            with self._listening(None), keeping_random_state():
                wanted = self._at_case(case)
            self._wanted = Locator.parse(wanted) if wanted else None
            if not self._wanted or self._wanted.position < here.position:
                raise _Leave

    def _case(self, callers: list[Caller], call: TimedCall) -> ScriptCase:
        make: Callable[[], Any] | None
        if self._point:
            make, number = self._point.call, self._seen[self._point.key]
        else:
            callers = callers[: maker_of(callers) + 1]
            make, number = call_again(callers[-1]), callers[-1].timing_calls
        again: Callable[[], TimedCall] | None = (lambda: call) if call.statement else None
        if make and number <= MOST_CALLS and self._device.allocated()[0] < _LARGE_INPUTS:
            again = functools.partial(
                on_new_inputs, make, number, situation_of(callers, call), self._listening
            )
        return ScriptCase(call, again, self._device.torch_device)


def _raise(error: Exception) -> NoReturn:
    raise error


@contextlib.contextmanager
def _threads(count: int | None) -> Iterator[None]:
    earlier = torch.get_num_threads()
    torch.set_num_threads(count or earlier)
    try:
        yield
    finally:
        torch.set_num_threads(earlier)
