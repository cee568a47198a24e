"""Decides which of a case's calls can be checked, and checks them.

A repeatable call gives the same answer again on the same inputs. Its calls are compared with
each other by a digest, and with the reference where they differ. A call that changes its own inputs has a
known answer only the first time, so it is checked on many new inputs instead.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tracker.harness.checking.check import check
from tracker.harness.checking.outputs import Digest, copy_of, digest_of, reachable_from, tensors_in
from tracker.harness.process.faults import WrongResultError, headline, outcome_of
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.rounds import Round
from tracker.model.facts import Outcome

_REPEATS = 12  # calls checked in a row before timing
_REPEAT_SECONDS = 0.03
_TIMED_CHECK_SECONDS = 0.02  # for references during timing, where results always differ in their last bits


class ResultChecker:
    def __init__(self, build: Callable[[int], Round], device: Hardware, output_sizes: list[int]) -> None:
        self._build, self._device, self._output_sizes = build, device, output_sizes
        self.error: float | None = None
        self.is_repeatable = False
        self.seconds = 0.0  # spent on checks during timing
        self.has_check = self._is_bitwise_stable = False
        self._checked: dict[int, Digest] = {}  # by seed
        self._reference_seconds = 0.0

    def check_first_call(self, round_: Round, result: Any) -> None:
        """Its inputs may have changed, so the reference gets the same ones anew."""
        result = copy_of(result)
        reference = self._build(round_.seed).reference()
        _verify(round_, result, reference, "the call that autotunes")

    def check_before_timing(self, seed: int) -> None:
        """On new inputs, so that nothing left by compiling or by autotuning can pass for a result."""
        round_ = self._build(seed)
        reference = round_.reference()
        result = self._call(round_)
        self._checked[seed] = digest = digest_of(result)
        self.error = _verify(round_, result, reference)
        del result
        self.is_repeatable = self._is_bitwise_stable = True
        for number in _repeats():
            result = self._call(round_)
            # A digest is a sum, so it can miss a call that negates or reorders its inputs in place.
            if digest_of(result) != digest or not (number or _is_right(round_, result, reference)):
                self._is_bitwise_stable = False
                if self._changes_its_inputs(round_, copy_of(result), reference, is_second=not number):
                    self.is_repeatable = False
                    break
            del result
        del round_, reference
        for number in () if self.is_repeatable else _repeats():
            self.check_new_inputs(seed - 1 - number)

    def _changes_its_inputs(self, round_: Round, result: Any, reference: Any, *, is_second: bool) -> bool:
        """Explains a result that differs from the first, or raises WrongResultError."""
        if is_second and _moves_its_state(round_):
            again = self._build(round_.seed)
            if digest_of(again.call()) != digest_of(again.call()):  # a race would hardly strike there again
                return True
        try:
            _verify(round_, result, reference, "a later call")
        except WrongResultError:
            if _agree(round_.reference(), reference):
                raise
            return True
        return False

    def check_new_inputs(self, seed: int) -> None:
        if self.has_check:
            round_ = self._build(seed)
            reference = round_.reference()
            _verify(round_, self._call(round_), reference, "a later call")

    def check_timed(self, round_: Round, result: Any) -> None:
        """For a repeatable call only."""
        start, digest = time.perf_counter(), digest_of(result)
        round_.digest = round_.digest or self._checked.get(round_.seed) or digest
        if digest != round_.digest and (
            self._is_bitwise_stable or self._reference_seconds < _TIMED_CHECK_SECONDS
        ):
            _verify(round_, copy_of(result), round_.reference(), "a timed call")
            round_.digest, self._is_bitwise_stable = digest, False
            self._reference_seconds += time.perf_counter() - start
        self.seconds += time.perf_counter() - start

    def _call(self, round_: Round) -> Any:
        round_.before_call()
        self._device.poison(self._output_sizes)
        result = round_.run()
        self._device.synchronize()
        return result


def _repeats() -> Iterator[int]:
    deadline = time.perf_counter() + _REPEAT_SECONDS
    for number in range(_REPEATS):
        yield number
        if time.perf_counter() > deadline:
            return


def _moves_its_state(round_: Round) -> bool:
    held = reachable_from(round_.run)
    tensors = [value for value in held if isinstance(value, torch.Tensor)]
    before = digest_of(tensors)
    round_.call()
    return len(tensors) < len(held) or digest_of(tensors) != before


def _is_right(round_: Round, result: Any, reference: Any) -> bool:
    try:
        _verify(round_, result, reference)
    except WrongResultError:
        return False
    return True


def _agree(reference: Any, earlier: Any) -> bool:
    try:
        return reference is None or check(tensors_in(reference), tensors_in(earlier), None) >= 0
    except WrongResultError:
        return False


def _verify(round_: Round, result: Any, reference: Any, which: str = "") -> float | None:
    """Returns the relative error, where there is one."""
    workload, suffix = round_.workload, f" ({which})" if which else ""
    try:
        if workload.check is None:
            return check(tensors_in(result), tensors_in(reference), workload.tolerance)
        answer = workload.check(result, reference)
        if answer is not None and not (answer.all() if hasattr(answer, "all") else answer):
            raise WrongResultError("the workload's check returned false")
    except Exception as error:
        is_own_verdict = workload.check and outcome_of(error) is Outcome.FAILED
        if isinstance(error, WrongResultError) or is_own_verdict:
            raise WrongResultError(headline(error) + suffix) from error
        raise
    with contextlib.suppress(WrongResultError):  # its own check may allow other shapes, or NaN
        return check(tensors_in(result), tensors_in(reference), float("inf"))
    return None
