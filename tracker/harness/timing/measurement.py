"""One process's try at one case: compile, check, then time it turn by turn."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tracker.api import Workload
from tracker.harness.cases.definition import CaseDefinition, dtype_name
from tracker.harness.checking.kept_answers import keeps_its_answer
from tracker.harness.checking.observation import Observation
from tracker.harness.checking.outputs import tensors_in
from tracker.harness.checking.result_checker import ResultChecker
from tracker.harness.process.messages import Measured, TurnTaken
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.host_turns import HostTurns
from tracker.harness.timing.kernels import Resources, kernel_breakdown, triton_resources
from tracker.harness.timing.python_calls import count_python_calls
from tracker.harness.timing.rounds import OUTPUT_SEED, Round
from tracker.harness.timing.turns import Turn, relative_error, value_of
from tracker.machine.garbage_collection import without_garbage_collection
from tracker.model.facts import HOST_CLOCK, Measurement
from tracker.model.python_calls import python_calls_text

_LEAST_TURNS, _MOST_TURNS, _FEW_TURNS = 4, 8, 2
_WANTED_ERROR, _WANTED_BRIEF_ERROR = 0.001, 0.005
_STEADY_CALL = 1e-3  # seconds. Where its tensors lie hardly moves so long a call
_STEADY_RANGE = 0.005  # of all its samples
_LONGEST_COUNTED_CALL = 0.05  # seconds. Counting takes two more calls
_LEAST_WARM_CALLS, _MOST_WARM_CALLS, _WARM_SECONDS = 8, 256, 0.004
_EXTRA_TURNS_SECONDS = 0.25  # a case that has used this much gets no more than the least
_SLOW_SECONDS = 3.0  # a case that has used this much stops after a few turns
_LONGEST_MATCHED_TURN = 0.5  # seconds; a side that is far slower makes fewer rounds than the other
_THROTTLE_RETRIES = 2
_THROTTLE_REST = 0.05
# Every use of an attempt's seed adds its own offset, so that no two share inputs by accident.
_COMPILE_SEED, _REHEARSAL_SEED, _KEPT_ANSWER_SEED, _LAST_CHECK_SEED, _WALL_SEED, _TURN_SEED = (
    1,
    2,
    3,
    4,
    10,
    100,
)


class CaseMeasurement:
    _checker: ResultChecker

    def __init__(self, case: CaseDefinition, device: Hardware, seed: int) -> None:
        self._case, self._device, self._seed = case, device, seed
        # Not a method: the checker holds it, and a cycle would keep a script's inputs alive.
        self.build: Callable[[int], Round] = functools.partial(Round, case, device.torch_device)
        self._brief = False
        self._turns: list[Turn] = []
        self._host = HostTurns()
        self._seconds = 0.0
        self._first_calls_only = False
        self._clocks: list[int] = []
        self._throttled: set[str] = set()
        self._retries_left = _THROTTLE_RETRIES
        self._resources: Resources = {}
        self._measurements: list[Measurement] = []
        self.facts = case.facts()
        self.memory_need = 0

    def compile(
        self,
        enter_phase: Callable[[str], None],
        *,
        as_checked: bool = False,
        has_tuned: Callable[[], bool] = bool,
    ) -> None:
        """`as_checked` gives the first call the inputs of the check, for someone who is watching it.

        A call in which an autotuner ran its kernel more than once is checked too.
        """
        enter_phase("setup")
        round_ = self.build(self._seed + (0 if as_checked else _COMPILE_SEED))
        enter_phase("first_call")
        result = round_.call()
        self.note_first_call(round_.workload, result)
        if has_tuned() and self._checker.has_check:
            self._checker.check_first_call(round_, result)

    def note_first_call(self, workload: Workload, result: Any) -> None:
        self._device.synchronize()
        facts, outputs = self.facts, tensors_in(result)
        variant = workload.variant() if callable(workload.variant) else workload.variant
        facts.variant = "" if variant is None else str(variant)
        facts.flops, facts.bytes = workload.flops, workload.bytes
        if dtype := workload.dtype or (outputs[0].dtype if outputs else None):
            facts.dtype = dtype_name(dtype)
        facts.output_types = ",".join(dtype_name(output.dtype) for output in outputs[:16])
        sizes = [output.nbytes for output in outputs if output.layout is torch.strided]
        self._checker = ResultChecker(self.build, self._device, sizes)
        self._checker.has_check = bool(workload.reference or workload.check)

    def check(self) -> None:
        with triton_resources() as self._resources:
            if self._checker.has_check:
                self._checker.check_before_timing(self._seed)
            elif self._case.has_new_inputs:
                self._observe()
            else:
                self.build(self._seed).call()
        self._device.synchronize()
        if (error := self._checker.error) is not None:
            self.facts.error = float(f"{error:.3g}")
            self._measurements.append(Measurement("error", error, ""))
        self.memory_need = self._device.memory_need()

    def _observe(self) -> None:
        round_ = self.build(OUTPUT_SEED)
        round_.before_call()
        self.facts.outputs = Observation(self._case.holdings(round_.workload), round_.run).digest

    def rehearse(self) -> None:
        # Freeing an earlier round's tensors would hide what this call allocates.
        with without_garbage_collection():
            self._measurements += self._device.rehearse(lambda: self.build(self._seed + _REHEARSAL_SEED))

    def take_turn(self, rounds: int | None = None, *, brief: bool = False) -> TurnTaken:
        """`rounds` is how many the other side of a pair made, so that both are timed on the same inputs.

        `brief` asks for only a turn or two.
        """
        self._brief = brief
        if len(self._turns) >= _FEW_TURNS and self._seconds > _SLOW_SECONDS:
            return TurnTaken()
        while True:
            turn = self._timed_turn(rounds)
            reading = self._device.sensors.read()
            if reading.throttled and self._retries_left:
                self._retries_left -= 1
                time.sleep(_THROTTLE_REST)
            elif not self._turns and not self._first_calls_only and self._keeps_its_answer(turn):
                self._first_calls_only, self.facts.timed = True, "first calls only"
            else:
                break
        self._turns.append(turn)
        self._throttled.update(reading.throttled)
        if reading.clock_mhz:
            self._clocks.append(reading.clock_mhz)
        if not self._host.is_long:
            self._time_on_host()
        taken = TurnTaken(self._wants_more(), len(turn.rounds), wants_host_turn=self._wants_host_turn())
        taken.times = [value_of(list(itertools.chain(*turn.rounds))) for turn in self._turns]
        if self._brief and self._affords_a_turn():
            taken.screened_time = value_of(self._samples)
            taken.screened_wall_time = self._host.value
        return taken

    def take_host_turn(self) -> TurnTaken:
        """For `wall_time` alone."""
        self._time_on_host()
        return TurnTaken(wants_host_turn=self._wants_host_turn())

    def _time_on_host(self) -> None:
        start = time.perf_counter()
        with without_garbage_collection():
            samples = self._device.wall_times(self._wall_rounds(), brief=self._brief)
        self._host.add(samples, time.perf_counter() - start)

    def _wants_host_turn(self) -> bool:
        return not self._brief and self._host.wants_more(value_of(self._samples))

    def _timed_turn(self, count: int | None) -> Turn:
        start = self._clock()
        with without_garbage_collection():
            turn = self._device.take_turn(
                lambda: self._new_rounds(count), first_calls_only=self._first_calls_only, brief=self._brief
            )
        self._seconds += self._clock() - start
        return turn

    def _clock(self) -> float:
        """It stands still during checks, so that they cost no samples."""
        return time.perf_counter() - self._checker.seconds

    def _new_rounds(self, count: int | None) -> Iterator[Round]:
        device, turn = self._device, len(self._turns)
        on_result = self._checker.check_timed if self._checker.is_repeatable else None
        seconds = device.brief_turn_seconds if self._brief else device.turn_seconds
        deadline = self._clock() + (_LONGEST_MATCHED_TURN if count else seconds)
        for number in range(count or device.most_rounds):
            # Once, the inputs are those whose result was checked in full, so that a digest proves it right.
            is_known = (turn, number) == (0 if self._brief else 1, 0) and not self._first_calls_only
            seed = self._seed + (0 if is_known else _TURN_SEED * (turn + 1) + number)
            padding = device.shuffle_memory()
            yield Round(self._case, device.torch_device, seed, on_result)
            del padding
            if self._clock() > deadline:
                return

    def _keeps_its_answer(self, turn: Turn) -> bool:
        suspected = self._device.repeats_are_cheaper(turn)
        return suspected and keeps_its_answer(self.build(self._seed + _KEPT_ANSWER_SEED), self._device)

    def _wants_more(self) -> bool:
        if self._brief:
            is_steady = len(self._rounds) > 1 and relative_error(self._rounds) <= _WANTED_BRIEF_ERROR
            return len(self._turns) < _FEW_TURNS and not (is_steady or self._is_long_and_steady())
        needs_few_turns = self._seconds > _SLOW_SECONDS or self._is_long_and_steady()
        if len(self._turns) < (_FEW_TURNS if needs_few_turns else _LEAST_TURNS):
            return True
        return self._affords_a_turn() and relative_error(self._rounds) > _WANTED_ERROR

    def _is_long_and_steady(self) -> bool:
        shortest, longest = min(self._samples), max(self._samples)
        return shortest > _STEADY_CALL and longest < shortest * (1 + _STEADY_RANGE)

    def _affords_a_turn(self) -> bool:
        spent = self._seconds + self._checker.seconds
        return len(self._turns) < _MOST_TURNS and spent < _EXTRA_TURNS_SECONDS

    @property
    def _rounds(self) -> list[list[float]]:
        return [samples for turn in self._turns for samples in turn.rounds]

    @property
    def _samples(self) -> list[float]:
        return [sample for round_ in self._rounds for sample in round_]

    def count_python_calls(self) -> None:
        """After the timing, which the counting would slow down."""
        if value_of(self._samples) > _LONGEST_COUNTED_CALL:
            return
        rounds = self._wall_rounds()
        next(rounds).call()  # as in timing, the first call on new inputs is no sample
        round_ = next(rounds)
        round_.before_call()
        with without_garbage_collection():
            calls = count_python_calls(round_.run, gpu=self._device.torch_device.type != "cpu")
        self._device.synchronize()
        self.facts.python_calls = python_calls_text(calls)

    def warm_round(self) -> Round:
        """Inputs that have had about as many calls as any that were timed."""
        round_ = next(self._wall_rounds())
        if self._first_calls_only or not self._case.has_new_inputs:
            return round_
        seconds = max(value_of(self._samples), self._host.value, _WARM_SECONDS / _MOST_WARM_CALLS)
        least = _LEAST_WARM_CALLS if seconds <= _LONGEST_COUNTED_CALL else 0
        for _ in range(max(least, int(_WARM_SECONDS / seconds))):
            round_.call()
        return round_

    def finish(self) -> Measured:
        samples, device = self._samples, self._device
        found = [Measurement("time", value_of(samples), "s", timer=device.start_timer(), samples=samples)]
        if wall := self._host.samples:
            found.append(Measurement("wall_time", self._host.value, "s", timer=HOST_CLOCK, samples=wall))
        if self._first_calls_only or not self._checker.is_repeatable:
            self._checker.check_new_inputs(self._seed + _LAST_CHECK_SEED)
        calls = [call for turn in self._turns for call in turn.launches]
        if calls:
            found.append(Measurement("launches", statistics.median(map(len, calls)), ""))
        syncs = [count for turn in self._turns for count in turn.syncs]
        if syncs:
            found.append(Measurement("syncs", statistics.median(syncs), ""))
        self.facts.rounds = len(self._rounds)
        if self._clocks:
            self.facts.clock_mhz = min(self._clocks)
        if self._throttled:
            self.facts.throttled = ", ".join(sorted(self._throttled))
        kernels = kernel_breakdown(calls, self._resources)
        # A screen is over too soon to need this: the device was quiet as it began, and the sides must agree.
        is_contended = not self._brief and device.is_contended()
        return Measured(
            found + self._measurements,
            kernels,
            dict(self.facts.stored),
            is_contended,
            self._checker.has_check,
        )

    def _wall_rounds(self) -> Iterator[Round]:
        """The inputs for one call after another."""
        seed = self._seed + _WALL_SEED
        while self._first_calls_only:
            yield self.build(seed := seed + 1)
        round_ = self.build(seed)
        while True:
            yield round_
