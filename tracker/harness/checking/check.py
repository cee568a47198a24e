"""The default check of a result against its reference: the error as a whole, and each element."""

import math
from collections.abc import Iterator

import torch

from tracker.harness.cases.definition import dtype_name
from tracker.harness.process.faults import WrongResultError
from tracker.harness.process.own_operators import own_operators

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
# Among a billion elements, rounding alone takes some to six times the typical error.
_ELEMENT_FACTOR = 8
_MOST_ELEMENT_SHARE = 0.3  # one step of fp8 is at most a quarter
_CHUNK = 1 << 24  # elements widened at a time, so that checking needs little memory


def check(results: list[torch.Tensor], references: list[torch.Tensor], tolerance: float | None) -> float:
    """Returns the largest relative error, or raises WrongResultError."""
    if not references:
        raise WrongResultError("the reference returned no tensor or number to compare with")
    if len(results) != len(references):
        raise WrongResultError(
            f"the call returned {len(results)} tensors, and the reference {len(references)}"
        )
    errors = []
    for index, (result, reference) in enumerate(zip(results, references, strict=True)):
        bound = default_tolerance(result.dtype) if tolerance is None else tolerance
        where = f" in output {index}" if len(results) > 1 else ""
        errors.append(check_output(result, reference, bound, each_element=tolerance is None, where=where))
    return max(errors)


def default_tolerance(dtype: torch.dtype) -> float:
    is_inexact = dtype.is_floating_point or dtype.is_complex
    return _TOLERANCES.get(dtype_name(dtype), _NARROW_TOLERANCE) if is_inexact else 0.0


@own_operators
def check_output(
    result: torch.Tensor,
    reference: torch.Tensor,
    bound: float,
    *,
    each_element: bool,
    where: str,
    locates: bool = True,
) -> float:
    """Returns the relative error, or raises WrongResultError. Locating the wrong elements takes longest."""
    if result.shape != reference.shape:
        raise WrongResultError(f"shape {tuple(result.shape)}{where} should be {tuple(reference.shape)}")
    share = min(_ELEMENT_FACTOR * bound, _MOST_ELEMENT_SHARE)
    error, largest, typical = _errors(result, reference, share)
    if math.isnan(error):
        complaint = f"NaN or a stray infinity{where}"
    elif error > bound:
        complaint = f"relative error {error:.3g} exceeds {bound:g}{where}"
    elif each_element and largest > share * typical:
        complaint = ""
    else:
        return error
    if complaint and not locates:
        raise WrongResultError(complaint)
    wrong = _wrong_elements(result, reference, share, typical)
    if complaint or wrong:
        raise WrongResultError(": ".join(filter(None, [complaint or f"a local error{where}", wrong])))
    return error


def _chunks(result: torch.Tensor, reference: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """The sizes of the differences and of the reference, flat. Infinities that agree count as zero."""
    wide = torch.complex128 if result.is_complex() or reference.is_complex() else torch.float64
    integers = not any(tensor.is_floating_point() or tensor.is_complex() for tensor in (result, reference))
    for got, wanted in zip(
        result.reshape(-1).split(_CHUNK), reference.reshape(-1).split(_CHUNK), strict=True
    ):
        wanted = wanted.to(got.device)
        # Above 2⁵³, different integers are the same double.
        unequal = got.long() != wanted.long() if integers else None
        got, wanted = got.to(wide), wanted.to(wide)
        agreed = wanted.isinf() & (got == wanted)  # masks are made of these
        difference = (got - wanted).abs().masked_fill_(agreed, 0)
        yield (
            difference if unequal is None else difference.maximum(unequal),
            wanted.abs().masked_fill_(agreed, 0),
        )


def _errors(result: torch.Tensor, reference: torch.Tensor, share: float) -> tuple[float, float, float]:
    """The relative error; the most by which an element misses `share` of itself; the reference's RMS."""
    if not result.numel():
        return 0.0, 0.0, 0.0
    norm = torch.linalg.vector_norm
    rows = [
        torch.stack([norm(difference), norm(size), difference.sub_(size, alpha=share).max()]).tolist()
        for difference, size in _chunks(result, reference)
    ]
    difference, size = (math.hypot(*(row[column] for row in rows)) for column in (0, 1))
    error = (difference / size if size else difference) if math.isfinite(difference) else math.nan
    return (
        error,
        max(row[2] for row in rows),
        size / math.sqrt(result.numel()) if math.isfinite(size) else 0.0,
    )


def _wrong_elements(result: torch.Tensor, reference: torch.Tensor, share: float, typical: float) -> str:
    """Says where elements are further off than `share` of their own size plus that of their neighbours."""
    shape = tuple(result.shape) or (1,)
    neighbours = _NeighbourSizes(reference.to(result.device).reshape(shape))
    count, worst, worst_at = 0, -1.0, 0
    lowest, highest = list(shape), [0] * len(shape)
    for number, (difference, size) in enumerate(_chunks(result, reference)):
        excess = (difference - share * size).nan_to_num_(nan=math.inf, posinf=math.inf)
        at = (excess > share * typical).nonzero().squeeze(1)
        index = torch.unravel_index(at + number * _CHUNK, shape)
        wrong = excess[at] > share * neighbours.around(index, at + number * _CHUNK)
        if not wrong.any():
            continue
        count, at = count + int(wrong.sum()), at[wrong]
        lowest = [min(old, int(along[wrong].min())) for old, along in zip(lowest, index, strict=True)]
        highest = [max(old, int(along[wrong].max())) for old, along in zip(highest, index, strict=True)]
        if (most := float(excess[at].max())) > worst:
            worst, worst_at = most, int(at[excess[at].argmax()]) + number * _CHUNK
    if not count:
        return ""
    place = [int(coordinate) for coordinate in torch.unravel_index(torch.tensor(worst_at), shape)]
    got, wanted = (_spell(tensor.reshape(shape)[tuple(place)].item()) for tensor in (result, reference))
    return (
        f"wrong in {count:,} of {result.numel():,} elements, from {lowest} to {highest}; "
        f"at {place} it is {got} and should be {wanted}"
    )


class _NeighbourSizes:
    """An element that cancels to nearly nothing still carries the rounding errors of its row or column."""

    def __init__(self, reference: torch.Tensor) -> None:
        wide = reference if reference.dtype is torch.float64 or reference.is_complex() else reference.float()
        squares = wide.abs().nan_to_num_(0, 0, 0).square_()
        self._length = reference.shape[-1]
        self._rows = squares.mean(-1).reshape(-1)
        dims = range(reference.dim()) if reference.dim() > 1 else ()
        self._slices = [squares.mean([other for other in dims if other != dim]) for dim in dims]

    def around(self, index: tuple[torch.Tensor, ...], flat: torch.Tensor) -> torch.Tensor:
        """The largest RMS of each element's row, and of the slices through it."""
        largest = self._rows[flat // self._length]
        for means, along in zip(self._slices, index, strict=False):
            largest = largest.maximum(means[along])
        return largest.sqrt().nan_to_num_(0, 0, 0)


def _spell(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"
