"""A sum of two vectors, whose speed the memory's bandwidth sets."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch

from tracker import Workload, benchmark

_ELEMENTS = {"cpu": 1 << 20, "cuda": 1 << 25}  # on a GPU, the three vectors fit in no card's cache
_TIMEOUT = 60
_HAS_TRITON = importlib.util.find_spec("triton") is not None

if _HAS_TRITON:
    import triton
    import triton.language as tl

    @triton.jit
    def add_kernel(x, y, out, n, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@functools.cache
def _tuned_kernel() -> Any:
    """Made late, since Triton 3.2's autotuner needs a GPU from the start."""
    return triton.autotune([triton.Config({"BLOCK": size}) for size in (1024, 2048)], key=["n"])(add_kernel)


def _add_with_triton(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    _tuned_kernel()[lambda config: (triton.cdiv(n, config["BLOCK"]),)](x, y, out, n)
    return out


def _sum_of_vectors(device: torch.device, add: Callable[[Any, Any], torch.Tensor]) -> Workload:
    x, y = (torch.randn(_ELEMENTS[device.type], device=device) for _ in range(2))
    return Workload(run=lambda: add(x, y), reference=lambda: y + x, bytes=3 * x.nbytes)


@benchmark(timeout=_TIMEOUT)
def torch_add(device: torch.device) -> Workload:
    return _sum_of_vectors(device, torch.add)


@benchmark(
    cases=lambda target: [{}] if target.is_gpu else [],
    timeout=_TIMEOUT,
    skip=lambda target, params: None if _HAS_TRITON else "Triton is not installed",
)
def triton_add(device: torch.device) -> Workload:
    return _sum_of_vectors(device, _add_with_triton)
