"""Compares a result with its reference."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from tracker.harness.cases import dtype_name
from tracker.harness.faults import WrongResultError

# A few roundings in each type. fp32 leaves room for TF32, which Triton's dot uses by default.
_TOLERANCES = {
    "fp64": 1e-9,
    "fp32": 2e-3,
    "fp16": 4e-3,
    "bf16": 1.5e-2,
    "complex64": 2e-3,
    "complex128": 1e-9,
}
_NARROW_TOLERANCE = 0.1
_CHUNK = 1 << 24  # elements widened at a time, so that checking needs little memory


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value.detach()]
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    if isinstance(value, float):
        return [torch.tensor(value, dtype=torch.float64)]
    return [torch.as_tensor(value)] if isinstance(value, int | complex) or hasattr(value, "__array__") else []


def check(results: list[torch.Tensor], references: list[torch.Tensor], tolerance: float | None) -> float:
    """Returns the largest relative error, or raises WrongResultError."""
    if not references:
        raise WrongResultError("the reference returned no tensor or number to compare with")
    if len(results) != len(references):
        raise WrongResultError(
            f"the call returned {len(results)} tensors, and the reference {len(references)}"
        )
    worst = 0.0
    for index, (result, reference) in enumerate(zip(results, references, strict=True)):
        where = f" in output {index}" if len(results) > 1 else ""
        if result.shape != reference.shape:
            raise WrongResultError(f"shape {tuple(result.shape)}{where} should be {tuple(reference.shape)}")
        error = _relative_error(result, reference)
        if math.isnan(error):
            raise WrongResultError(f"NaN or a stray infinity{where}")
        bound = _default_tolerance(result.dtype) if tolerance is None else tolerance
        if error > bound:
            raise WrongResultError(f"relative error {error:.3g} exceeds {bound:g}{where}")
        worst = max(worst, error)
    return worst


def _default_tolerance(dtype: torch.dtype) -> float:
    inexact = dtype.is_floating_point or dtype.is_complex
    return _TOLERANCES.get(dtype_name(dtype), _NARROW_TOLERANCE) if inexact else 0.0


def _relative_error(result: torch.Tensor, reference: torch.Tensor) -> float:
    wide = torch.complex128 if result.is_complex() or reference.is_complex() else torch.float64
    difference = size = 0.0
    for got, wanted in zip(
        result.reshape(-1).split(_CHUNK), reference.reshape(-1).split(_CHUNK), strict=True
    ):
        got, wanted = got.to(wide), wanted.to(got.device).to(wide)
        agreed_infinity = wanted.isinf() & (got == wanted)  # masks are made of these
        difference += float(torch.linalg.vector_norm((got - wanted).masked_fill(agreed_infinity, 0))) ** 2
        size += float(torch.linalg.vector_norm(wanted.masked_fill(agreed_infinity, 0))) ** 2
    if not math.isfinite(difference):
        return math.nan
    return math.sqrt(difference / size if size else difference)
