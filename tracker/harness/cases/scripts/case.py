"""A script's timing call, as a case."""

import functools
import time
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import torch

from tracker.api import Workload
from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.cases.scripts.timers import TimedCall
from tracker.harness.process.compiler_state import compilations

_NEW_INPUT_SECONDS = 0.3  # for each attempt; a slower set-up goes on with the script's own inputs
_GRAPH_WARM_UPS = 2


class ScriptCase(CaseDefinition):
    details = MappingProxyType({"reference": "none"})

    def __init__(self, own: TimedCall, again: Callable[[], TimedCall] | None, device: torch.device) -> None:
        """`again` makes the same call on new inputs, or raises."""
        self._own, self._again = own, again
        self._as_graph = own.as_graph and device.type == "cuda"
        self._builds, self._seconds = 0, 0.0

    def build(self, device: torch.device) -> Workload:
        self._builds += 1
        if self._builds > 1 and self._again and not self._as_graph and self._seconds < _NEW_INPUT_SECONDS:
            start = time.perf_counter()
            try:
                return self._on_new_inputs(self._again)
            except Exception:  # the script's own call says whether the case is sound
                self._again = None
            finally:
                self._seconds += time.perf_counter() - start
        return self._own_workload

    def _on_new_inputs(self, again: Callable[[], TimedCall]) -> Workload:
        compiled = compilations()
        workload = _workload(again())
        if self._builds == 2:
            workload.run()
            if compilations() > compiled:
                raise RuntimeError("each new call would be compiled anew")
        return workload

    @functools.cached_property
    def _own_workload(self) -> Workload:
        workload = _workload(self._own)
        return _replaying(workload) if self._as_graph else workload


def _workload(call: TimedCall) -> Workload:
    def clear_gradients() -> None:
        for tensor in call.grad_to_none:
            tensor.grad = None

    return Workload(call.set_up(), reset=clear_gradients if call.grad_to_none else None)


def _replaying(workload: Workload) -> Workload:
    """Whoever times a graph has no launch overhead to pay, so `wall_time` must not count it."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_GRAPH_WARM_UPS):
            workload.run()
    if workload.reset:
        workload.reset()
    with torch.cuda.graph(graph, stream=stream):
        result = workload.run()

    def replay() -> Any:
        graph.replay()
        return result

    return Workload(replay)
