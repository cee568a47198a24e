"""Whether one output agrees with another's, where neither is a reference. `check.py` does the checking."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch

from tracker.harness.cases.definition import dtype_name
from tracker.harness.checking.check import check_output, default_tolerance
from tracker.harness.process.faults import WrongResultError
from tracker.harness.process.own_operators import own_operators

_ONLY_NOISE = 0.7  # an output that moves so far by itself says nothing


class Allowance(NamedTuple):
    error: float  # relative; the output's own type may allow more
    is_spread: bool = False  # single elements may be far off, as with dropout


def rounding_of(inputs: Iterable[torch.Tensor]) -> float:
    """A result in fp32 may have passed through its inputs' narrower type."""
    types = {tensor.dtype for tensor in inputs if tensor.is_floating_point()}
    narrow = (default_tolerance(dtype) for dtype in types if dtype.itemsize < 4)
    return min(max(narrow, default=0.0), default_tolerance(torch.bfloat16))


@own_operators
def is_unwritten(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.numel() and (tensor != tensor).all())


def disagrees(result: torch.Tensor, reference: torch.Tensor, allowance: Allowance) -> bool:
    return bool(disagreement(result, reference, allowance, ""))


def disagreement(result: torch.Tensor, reference: torch.Tensor, allowance: Allowance, name: str) -> str:
    """Says where and by how much, or is empty."""
    if result.dtype != reference.dtype:
        return f"{name} is {dtype_name(result.dtype)}, and was {dtype_name(reference.dtype)}"
    if result.shape != reference.shape:
        return f"{name} has the shape {tuple(result.shape)}, and had {tuple(reference.shape)}"
    if allowance.error > _ONLY_NOISE:
        allowance = Allowance(math.inf, is_spread=True)  # only a new NaN still counts
    try:
        _check(result, reference, allowance, name)
    except WrongResultError as error:
        return str(error).replace("and should be", "and was")
    return ""


def allowance_from(known: Allowance, variant: torch.Tensor, reference: torch.Tensor) -> Allowance:
    """Widened so that it holds this variant of the same side's output, with room for chance."""
    try:
        error = _check(variant, reference, Allowance(math.inf, is_spread=True), "")
    except WrongResultError:  # a nudge made it overflow
        return known
    room = 1.25 + min(3, 6 / math.sqrt(max(1, reference.numel())))
    widened = known._replace(error=max(known.error, room * error))
    try:
        _check(variant, reference, widened, "")
    except WrongResultError:
        return widened._replace(is_spread=True)
    return widened


@own_operators
def _check(result: torch.Tensor, reference: torch.Tensor, allowance: Allowance, name: str) -> float:
    """Where the reference is NaN, nobody wrote it. With no `name`, nobody reads where the error lies."""
    result = result.to(reference.device)
    is_inexact = reference.is_floating_point() or reference.is_complex()
    bound = max(default_tolerance(reference.dtype), allowance.error)
    if reference.is_floating_point() and result.shape == reference.shape:
        unwritten = reference != reference
        if unwritten.any():
            wide = torch.float32 if reference.element_size() == 1 else reference.dtype
            result, reference = (side.to(wide).masked_fill(unwritten, 0) for side in (result, reference))
    # Beside nothing but zeros, any rounding is a large local error.
    is_spread = allowance.is_spread or (is_inexact and not reference.bool().any())
    return check_output(
        result, reference, bound, each_element=not is_spread, where=f" in {name}", locates=bool(name)
    )
