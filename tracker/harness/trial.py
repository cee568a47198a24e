"""One process's go at one case: compile, check, then time it turn by turn."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import torch

from tracker.api import Workload
from tracker.harness.cases import SuiteCase, dtype_name
from tracker.harness.check import check, tensors_in
from tracker.harness.hardware import Hardware
from tracker.harness.kernels import Resources, kernel_breakdown, triton_resources
from tracker.harness.timing import Call, Turn, figure_of, relative_error
from tracker.model import Measurement

_LEAST_TURNS, _MOST_TURNS = 4, 8
_WANTED_ERROR = 0.001
_EXTRA_TURNS_SECONDS = 0.25  # a case that has used this much gets no more than the least
_SLOW_SECONDS = 3.0  # a case that has used this much stops after two turns
_THROTTLE_RETRIES = 2
_THROTTLE_REST = 0.05


class Trial:
    def __init__(self, case: SuiteCase, device: Hardware) -> None:
        self._case, self._device = case, device
        self._turns: list[Turn] = []
        self._seconds = 0.0
        self._clocks: list[int] = []
        self._throttled: set[str] = set()
        self._retries_left = _THROTTLE_RETRIES
        self._resources: Resources = {}
        self._measurements: list[Measurement] = []
        self.details: dict[str, str] = {}
        self.footprint = 0

    def compile(self, enter_phase: Callable[[str], None]) -> list[int]:
        """Makes the first call, and returns the sizes of its outputs."""
        enter_phase("setup")
        workload = self._build()
        enter_phase("first_call")
        outputs = tensors_in(workload.run())
        self._device.synchronize()
        variant = workload.variant() if callable(workload.variant) else workload.variant
        dtype = workload.dtype or (outputs[0].dtype if outputs else None)
        facts = {"variant": variant, "flops": workload.flops, "bytes": workload.bytes}
        self.details |= {name: str(fact) for name, fact in facts.items() if fact is not None}
        if dtype is not None:
            self.details["dtype"] = dtype_name(dtype)
        return [output.nbytes for output in outputs if output.layout is torch.strided]

    def check(self, output_sizes: list[int]) -> None:
        """On new inputs, so that nothing left by the first call or by autotuning can pass for a result."""
        workload = self._build()
        references = None
        if workload.reference is not None:
            references = [tensor.clone() for tensor in tensors_in(workload.reference())]
            self._device.poison(output_sizes)
        with triton_resources() as self._resources:
            results = tensors_in(workload.run())
        self._device.synchronize()
        if references is not None:
            self.details["error"] = f"{check(results, references, workload.tolerance):.3g}"
        self.footprint = self._device.footprint()

    def rehearse(self) -> None:
        self._measurements += self._device.rehearse(self._fresh_call)

    def take_turn(self) -> bool:
        """Returns whether another turn is wanted."""
        start = time.perf_counter()
        gc.disable()
        try:
            turn = self._device.take_turn(self._fresh_call)
        finally:
            gc.enable()
        reading = self._device.sensors.read()
        self._seconds += time.perf_counter() - start
        if reading.throttled and self._retries_left:
            self._retries_left -= 1
            time.sleep(_THROTTLE_REST)
            return True
        self._turns.append(turn)
        self._throttled.update(reading.throttled)
        if reading.clock_mhz:
            self._clocks.append(reading.clock_mhz)
        return self._wants_more()

    def _wants_more(self) -> bool:
        if len(self._turns) < (2 if self._seconds > _SLOW_SECONDS else _LEAST_TURNS):
            return True
        affordable = len(self._turns) < _MOST_TURNS and self._seconds < _EXTRA_TURNS_SECONDS
        return affordable and relative_error(self._rounds) > _WANTED_ERROR

    @property
    def _rounds(self) -> list[list[float]]:
        return [samples for turn in self._turns for samples in turn.rounds]

    def finish(self) -> dict[str, Any]:
        rounds = self._rounds
        samples = [sample for round_ in rounds for sample in round_]
        found = [
            Measurement("time", figure_of(samples), "s", timer=self._device.start_timer(), samples=samples)
        ]
        if wall := self._device.wall_times(self._fresh_call):
            found.append(
                Measurement("wall_time", statistics.median(wall), "s", timer="wall_clock", samples=wall)
            )
        calls = [call for turn in self._turns for call in turn.launches]
        if calls:
            found.append(Measurement("launches", statistics.median(map(len, calls)), ""))
        self.details["rounds"] = str(len(rounds))
        if self._clocks:
            self.details["clock_mhz"] = str(min(self._clocks))
        if self._throttled:
            self.details["throttled"] = ", ".join(sorted(self._throttled))
        return {
            "measurements": [asdict(measurement) for measurement in found + self._measurements],
            "kernels": [asdict(kernel) for kernel in kernel_breakdown(calls, self._resources)],
        }

    def _build(self) -> Workload:
        workload = self._case.declaration.function(self._device.torch_device, **self._case.params)
        if not isinstance(workload, Workload) or not callable(workload.run):
            raise TypeError(f"{self._case.declaration.name} must return Workload(run=<a function>)")
        return workload

    def _fresh_call(self) -> Call:
        return self._build().run
