"""A script's timing call, as a case."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tracker.api import Workload
from tracker.garbage_collection import without_garbage_collection
from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.cases.random_state import RandomState
from tracker.harness.cases.scripts.values import Params
from tracker.model.details import Details

_GRAPH_WARM_UPS = 2


@dataclass
class TimedCall:
    """What a timer was asked to time."""

    function: Callable[[], Any]
    grad_to_none: Sequence[torch.Tensor] = ()
    as_graph: bool = False
    labels: Params = field(default_factory=dict)
    statement: str = ""  # a `Timer`'s
    timer: Any = None  # the `Timer` itself, whose last use is its case
    holds: Any = None  # where its inputs are, if `function` does not lead to them


class ScriptCase(CaseDefinition):
    has_new_inputs = False

    def __init__(self, call: TimedCall, inputs: str = "") -> None:
        self.call, self._inputs = call, inputs
        self._random_before = RandomState()
        self._random_after: RandomState | None = None
        # What became of the call while the script was stopped in it.
        self.error: Exception | None = None
        self.fingerprint = ""
        self.samples: Sequence[float] = ()

    def facts(self) -> Details:
        facts = Details()
        facts.reference, facts.inputs = "none", self._inputs
        return facts

    def seed(self, seed: int) -> None:
        """Every call draws the numbers that the script's own next call would."""
        self._random_before.restore()

    def build(self, device: torch.device) -> Workload:
        if self.call.as_graph and device.type == "cuda":
            return self._replayed
        return self._plain

    def call_first(self) -> Any:
        """As it is written, and never as a graph."""
        self._random_before.restore()
        if self._plain.reset:
            self._plain.reset()
        result = self.call.function()
        self._random_after = RandomState()
        return result

    def take_error(self) -> Exception | None:
        error, self.error = self.error, None
        return error

    def leave_as_called_once(self) -> None:
        """The script's later inputs must not depend on how long we measured."""
        (self._random_after or self._random_before).restore()

    @functools.cached_property
    def _plain(self) -> Workload:
        gradients = self.call.grad_to_none

        def clear_gradients() -> None:
            for tensor in gradients:
                tensor.grad = None

        return Workload(self.call.function, reset=clear_gradients if gradients else None)

    @functools.cached_property
    def _replayed(self) -> Workload:
        return _replaying(self._plain)


def _replaying(workload: Workload) -> Workload:
    """Whoever times a graph has no launch overhead to pay, so `wall_time` must not count it."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_GRAPH_WARM_UPS):
            workload.run()
    if workload.reset:
        workload.reset()
    # A collection may unload a kernel, which would spoil the capture.
    with without_garbage_collection(), torch.cuda.graph(graph, stream=stream):
        result = workload.run()

    def replay() -> Any:
        graph.replay()
        return result

    return Workload(replay)
