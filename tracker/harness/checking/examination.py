"""One side's part in comparing results: what its call computes, and how far that can be trusted.

A call is made again with its inputs nudged by one rounding, and with another seed. How far its own outputs
then move is the allowance for atomics, dropout and sums that cancel.
"""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch

from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.cases.random_state import seed_generators
from tracker.harness.checking.agreement import Allowance, allowance_from, disagreement, disagrees, rounding_of
from tracker.harness.checking.kept_answers import keeps_its_answer
from tracker.harness.checking.layouts import LAYOUTS, has_layout, laying_out, laying_out_gradients
from tracker.harness.checking.observation import Observation, gradient_name
from tracker.harness.checking.outputs import copy_of, digest_text
from tracker.harness.checking.snapshot import Snapshot, can_be_written
from tracker.harness.checking.steady_process import fixing_own_draws
from tracker.harness.process.faults import outcome_of
from tracker.harness.process.messages import Examined
from tracker.harness.process.own_operators import own_operators
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.rounds import OUTPUT_SEED, Round
from tracker.model.facts import Outcome

_FEW_VARIANTS, _MANY_VARIANTS, _FEW_ELEMENTS = 2, 8, 1000  # a small output says little of its noise
_MOST_LAID_OUT = 4  # inputs, the largest first
_GRADIENTS = "the incoming gradient"


@dataclass
class Outputs:
    """What one side hands to the other."""

    examined: Examined
    tensors: dict[str, torch.Tensor]  # those whose digests differ from the other side's
    allowances: dict[str, Allowance]  # the base's, for those
    layout_faults: dict[str, str]  # by trial, how the answer then differs. Empty text where it does not


class Examination:
    def __init__(self, case: CaseDefinition, device: Hardware, *, is_base: bool) -> None:
        self._case, self._device, self.is_base = case, device, is_base
        self._round = Round(case.as_written(), device.torch_device, OUTPUT_SEED)
        self._holdings = case.holdings(self._round.workload)
        self._held = self._holdings.tensors
        self._snapshot = Snapshot(self._held)
        self._first = self._observe()
        self._outputs, self._written = dict(self._first.tensors), list(self._first.written)
        self._rounding = rounding_of(self._held)
        self._buffers: set[str] = set()  # inputs whose contents do not matter
        digests = dict(self._first.digests)
        follows_inputs = self._try_other_inputs()
        digests |= {name: digest_text(self._outputs[name]) for name in self._outputs.keys() - digests.keys()}
        self.examined = Examined(
            digests=digests,
            inputs=self._input_digests(),
            held=list(self._holdings.inputs),
            written=self._written,
            returned=self._first.returned,
            gradients=list(map(gradient_name, self._first.leaves)),
            has_gradients=self._first.has_gradients,
            follows_inputs=follows_inputs,
            keeps_its_answer=not case.has_new_inputs
            and (follows_inputs is False or self._keeps_its_answer()),
        )
        self._head_layouts = {} if is_base else self._try_layouts(self._trials())
        self.examined.doubted_layouts = [trial for trial, fault in self._head_layouts.items() if fault]

    def outputs(self, other: Examined | None) -> Outputs:
        """`other` is the other side's, if that has got so far. Ends the examination."""
        digests = self.examined.digests
        names = [
            name for name in digests if not other or other.digests.get(name, digests[name]) != digests[name]
        ]
        tensors = {name: self._outputs[name] for name in names}
        allowances, layouts = {}, self._head_layouts
        if self.is_base:
            allowances = {name: self._allowances[name] for name in names}
            layouts = self._try_layouts(other.doubted_layouts if other else self._trials())
        self._observe()  # the script goes on as after one call
        return Outputs(self.examined, tensors, allowances, layouts)

    @contextlib.contextmanager
    def _afresh(self) -> Iterator[None]:
        self._snapshot.restore()
        self._round.before_call()
        with fixing_own_draws(self._case.own_files):
            yield

    def _call(self) -> Observation:
        seen = Observation(self._holdings, self._round.run, keeps=True)
        self._device.synchronize()
        seen.result = None
        return seen

    def _observe(self) -> Observation:
        with self._afresh():
            return self._call()

    def _try_other_inputs(self) -> bool | None:
        """Whether the outputs follow the inputs; None where that cannot be told.

        It also shows a buffer that the call writes, but that already held the answer.
        """
        changeable = self._holdings.changeable().values()
        floats = [tensor for tensor in changeable if tensor.is_floating_point() and can_be_written(tensor)]
        if not floats:
            return None
        seen = None
        with self._afresh(), torch.no_grad(), own_operators:
            # Each in its own way, or the buffer of a ReLU or a copy would hold the answer again.
            for number, tensor in enumerate(floats, start=1):
                tensor.copy_(tensor.roll(number).float() * (0.5 + 0.25 / number))
        with _unless_refused(), fixing_own_draws(self._case.own_files):
            seen = self._call()
        self._snapshot.restore()
        torch.autograd.graph.increment_version(floats)  # for a call that rightly remembers them
        if seen is None:
            return None
        self._buffers |= set(seen.changed_inputs) - set(self._first.changed_inputs)
        for name in sorted(set(seen.written) - self._outputs.keys()):
            self._written.append(name)
            self._outputs[name] = copy_of(self._holdings.inputs[name].tensor)
        computed = [name for name in self._first.tensors if name in seen.tensors and name not in seen.written]
        if any(disagrees(seen.tensors[name], self._outputs[name], self._plain) for name in computed):
            return True
        is_the_same = all(seen.digests[name] == self._first.digests[name] for name in computed)
        return False if computed and is_the_same else None

    @property
    def _plain(self) -> Allowance:
        return Allowance(self._rounding)

    def _input_digests(self) -> dict[str, str]:
        """Without the results of an earlier call, and without buffers whose contents do not matter."""
        if self._first.changed_inputs and self._is_idempotent():
            self._buffers.update(self._first.changed_inputs)
        inputs = self._holdings.inputs
        names = [name for name in inputs if inputs[name].tensor.grad_fn is None and name not in self._buffers]
        return {name: self._first.before[name] for name in names} | self._graph_digest()

    def _is_idempotent(self) -> bool:
        """Whether a second call, on what the first has left, gives the same."""
        self._observe()
        self._round.before_call()
        with fixing_own_draws(self._case.own_files):
            again = self._call().tensors
        again |= {name: self._holdings.inputs[name].tensor.detach() for name in self._written}
        shared = again.keys() & self._outputs.keys()
        return not any(disagrees(again[name], self._outputs[name], self._plain) for name in shared)

    def _graph_digest(self) -> dict[str, str]:
        """Unnamed leaves are known by their values, so their names are the digest."""
        return {"the graph's leaves": ascii(sorted(set(self._first.leaves) - self._holdings.inputs.keys()))}

    def _keeps_its_answer(self) -> bool:
        with self._afresh(), _unless_refused():
            return keeps_its_answer(self._round, self._device, is_suspected=False)
        return False

    @cached_property
    def _allowances(self) -> dict[str, Allowance]:
        is_small = any(tensor.numel() < _FEW_ELEMENTS for tensor in self._outputs.values())
        allowances = dict.fromkeys(self._outputs, self._plain)
        for number in range(_MANY_VARIANTS if is_small else _FEW_VARIANTS):
            with self._afresh(), _unless_refused():
                seed_generators(number + 1)
                _nudge(self._held)
                for name, variant in self._call().tensors.items():
                    if name in allowances:
                        allowances[name] = allowance_from(allowances[name], variant, self._outputs[name])
        return allowances

    def _trials(self) -> list[str]:
        changed = {tensor.data_ptr() for tensor in self._first.changed}
        inputs = self._holdings.changeable()
        names = [name for name, tensor in inputs.items() if has_layout(tensor) and name not in self._written]
        names.sort(key=lambda name: (inputs[name].data_ptr() in changed, -inputs[name].numel()))
        names = names[:_MOST_LAID_OUT] + [_GRADIENTS] * self._first.has_gradients
        return [f"{name} is {layout}" for name in names for layout in LAYOUTS]

    def _try_layouts(self, trials: Collection[str]) -> dict[str, str]:
        """A call that refuses a layout gives no answer, and so is left out."""
        faults = {}
        inputs = self._holdings.changeable()
        for trial in trials:
            name, _, layout = trial.rpartition(" is ")
            if name != _GRADIENTS and name not in inputs:
                continue
            with self._afresh(), _unless_refused():
                if name == _GRADIENTS:
                    other_strides = laying_out_gradients(LAYOUTS[layout])
                else:
                    other_strides = laying_out(inputs[name], LAYOUTS[layout])
                with other_strides:
                    seen = self._call()
                faults[trial] = self._fault_in(seen)
        return faults

    def _fault_in(self, seen: Observation) -> str:
        for name, tensor in seen.tensors.items():
            if name in seen.written or seen.digests[name] == self._first.digests.get(
                name, seen.digests[name]
            ):
                continue
            reference = self._outputs[name]
            if not disagrees(tensor, reference, self._plain):
                continue  # which spares working out the allowances
            if fault := disagreement(tensor, reference, self._allowances[name], name):
                return fault
        return ""


@contextlib.contextmanager
def _unless_refused() -> Iterator[None]:
    """A call may refuse inputs that its benchmark never gives it."""
    try:
        yield
    except Exception as error:
        if outcome_of(error) not in (Outcome.FAILED, Outcome.COMPILE_ERROR):
            raise


@own_operators
def _nudge(tensors: Collection[torch.Tensor]) -> None:
    """Moves each value up or down by about one rounding."""
    distinct = {tensor.data_ptr(): tensor.data for tensor in tensors}
    for tensor in distinct.values():
        is_rounded = tensor.is_floating_point() and tensor.element_size() > 1
        if is_rounded and can_be_written(tensor) and not tensor.is_inference():
            step = torch.finfo(tensor.dtype).eps
            tensor.mul_(torch.empty_like(tensor).uniform_(1 - step, 1 + step))
