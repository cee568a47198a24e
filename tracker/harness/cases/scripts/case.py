"""A script's timing call, as a case."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tracker.api import Workload
from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.cases.random_state import RandomState
from tracker.harness.cases.scripts.values import Params
from tracker.harness.checking.held import Holdings
from tracker.harness.checking.observation import Observation
from tracker.harness.checking.snapshot import Snapshot
from tracker.machine.garbage_collection import without_garbage_collection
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
    holds: Mapping[str, Any] = field(default_factory=dict)  # variables that `function` does not lead to
    provider: str = ""  # its name among several calls that one timer was handed
    providers: Sequence[str] = ()  # the names of them all
    set_up: Callable[[], None] | None = None  # runs before each call, untimed


class ScriptCase(CaseDefinition):
    has_new_inputs = False

    def __init__(self, call: TimedCall, own_files: Collection[str] = (), inputs: str = "") -> None:
        self.call, self.own_files, self._inputs = call, own_files, inputs
        self._random_before = RandomState()
        self._random_after: RandomState | None = None
        self._written = Snapshot([])  # the inputs that the call changes, as they were
        # What became of the call while the script was stopped in it.
        self.error: Exception | None = None
        self.outputs = self.fingerprint = ""
        self.seen = ""  # a digest of its inputs and outputs
        self.writes_inputs = False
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
            return Workload(self._replay, reset=self._written.restore if self._written else None)
        needs_reset = self._written or self.call.grad_to_none or self.call.set_up
        return Workload(self.call.function, reset=self._reset if needs_reset else None)

    def as_written(self) -> "ScriptCase":
        self.call.as_graph = False
        return self

    def holdings(self, workload: Workload | None = None) -> Holdings:
        call = self.call
        return Holdings(
            {**call.holds, "the call": call.function, "grad_to_none": call.grad_to_none}, self.own_files
        )

    def call_once(self) -> None:
        self._reset()
        self.call.function()
        self._random_after = RandomState()

    def call_first(self, most_bytes: int) -> Any:
        """For a call that will be repeated: so many bytes of its inputs can be put back each time."""
        self._reset()
        holdings = self.holdings()
        snapshot = Snapshot(holdings.tensors, most_bytes)
        seen = Observation(holdings, self.call.function)
        snapshot.keep_only(seen.changed)
        self._random_after, self._written, self.outputs = RandomState(), snapshot, seen.digest
        self.seen, self.writes_inputs = seen.inputs_digest + seen.digest, bool(seen.changed)
        return seen.result

    def take_error(self) -> Exception | None:
        error, self.error = self.error, None
        return error

    def leave_as_called_once(self) -> None:
        """The script's later inputs must not depend on how long we measured."""
        if self._random_after:
            self._random_after.restore()

    def forget_draws(self) -> None:
        """So that the sides' later inputs stay the same, even where one's call draws more numbers."""
        self._random_after = self._random_before

    def leave_as_not_called(self) -> None:
        """For a timer that is about to make the call itself."""
        self._random_before.restore()
        self._written.restore()

    def _reset(self) -> None:
        self._written.restore()
        for tensor in self.call.grad_to_none:
            tensor.grad = None
        if self.call.set_up:
            self.call.set_up()

    @functools.cached_property
    def _replay(self) -> Callable[[], Any]:
        return _replaying(Workload(self.call.function, reset=self._reset))


def _replaying(workload: Workload) -> Callable[[], Any]:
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

    return replay
