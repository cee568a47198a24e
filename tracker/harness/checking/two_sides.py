"""Sets the head's outputs beside the base's."""

from pathlib import Path

import torch

from tracker.harness.checking.agreement import Allowance, disagreement, is_unwritten
from tracker.harness.checking.examination import Outputs
from tracker.harness.process.channel import decode, encode
from tracker.harness.process.messages import Examined
from tracker.harness.process.own_operators import own_operators
from tracker.model.outputs import Agreement, OutputsCompared


@own_operators
def save_outputs(outputs: Outputs, path: Path) -> None:
    allowances = {name: tuple(allowance) for name, allowance in outputs.allowances.items()}
    torch.save([encode(outputs.examined), outputs.tensors, allowances, outputs.layout_faults], path)


@own_operators
def load_outputs(path: Path) -> Outputs:
    examined, tensors, allowances, layouts = torch.load(path, weights_only=True)
    allowances = {name: Allowance(*values) for name, values in allowances.items()}
    return Outputs(decode(examined), tensors, allowances, layouts)


def compare_outputs(base: Outputs, head: Outputs) -> OutputsCompared:
    found = _compare_values(base, head)
    found.fault = _fault_of_head(base, head)
    found.keeps_its_answer = head.examined.keeps_its_answer and not base.examined.keeps_its_answer
    return found


def _compare_values(base: Outputs, head: Outputs) -> OutputsCompared:
    before, after = base.examined, head.examined
    shared = [name for name in before.digests if name in after.digests]
    unequal = [name for name in shared if before.digests[name] != after.digests[name]]
    complaint = _missing_output(before, after)
    for name in unequal:
        complaint = complaint or disagreement(
            head.tensors[name], base.tensors[name], base.allowances[name], name
        )
    if complaint and (other := _other_input(before, after)):
        return OutputsCompared(None, f"the sides' inputs differ, in {other}")
    if complaint:
        return OutputsCompared(Agreement.DIFFERS, complaint)
    if not shared or (unequal == shared and all(is_unwritten(base.tensors[name]) for name in shared)):
        return OutputsCompared(None, "its outputs cannot be reached")
    return OutputsCompared(Agreement.CLOSE if unequal else Agreement.IDENTICAL)


def _missing_output(before: Examined, after: Examined) -> str:
    """What the head returns beside the base's outputs is its own affair."""
    is_backward = before.has_gradients  # a backward pass may or may not work in its incoming gradient
    for name in before.digests.keys() - after.digests.keys() - set(before.returned):
        if name in before.written:
            if name in after.held and not is_backward:
                return f"{name} is no longer written"
        elif name in after.gradients or name not in before.gradients:
            return f"{name} is missing"
    for name in after.written - before.digests.keys():
        if name in before.held and before.digests and not is_backward:
            return f"{name} is overwritten, and was not"
    return ""


def _other_input(before: Examined, after: Examined) -> str:
    shared = (name for name in before.inputs if name in after.inputs)
    return next((name for name in shared if before.inputs[name] != after.inputs[name]), "")


def _fault_of_head(base: Outputs, head: Outputs) -> str:
    """Each side is held against itself here, so these count whatever the inputs."""
    if base.examined.follows_inputs and head.examined.follows_inputs is False:
        return "it gives the same answer when its inputs change, and did not"
    for trial, fault in head.layout_faults.items():
        if fault and base.layout_faults.get(trial) == "":
            return f"its answer changes when {trial}, and the base's does not: {fault}"
    return ""
