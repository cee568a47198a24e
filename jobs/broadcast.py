"""Two spellings of one broadcast add, eager and compiled. They should reach the same GB/s."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from bundled_kernels import needs
from bundled_kernels.compiling import compiled
from torch import Tensor

from tracker import Target, Workload, benchmark


def add_by_new_axis(x: Tensor, addend: Tensor, axis: int) -> Tensor:
    return x + addend.unsqueeze(axis).expand(x.shape)


def add_by_broadcast_in_dim(x: Tensor, addend: Tensor, axis: int) -> Tensor:
    kept = [dimension for dimension in range(x.dim()) if dimension != axis]
    if not torch.compiler.is_compiling():
        return torch.add(x, torch.ops.prims.broadcast_in_dim(addend, x.shape, kept))
    # torch.compile cannot functionalise that primitive, so it gets the view that the primitive stands for.
    strides = dict(zip(kept, addend.stride(), strict=True))
    return x + addend.as_strided(x.shape, [strides.get(dimension, 0) for dimension in range(x.dim())])


def workload(
    device: torch.device, add: Callable[..., Tensor], shape: tuple[int, ...], axis: int, mode: str
) -> Workload:
    """Adds to a tensor of `shape` one that lacks `axis`."""
    x = torch.randn(shape, device=device)
    addend = torch.randn(shape[:axis] + shape[axis + 1 :], device=device)
    function = compiled(add) if mode == "compiled" else add
    return Workload(
        run=lambda: function(x, addend, axis),
        reference=lambda: x + torch.stack([addend] * shape[axis], axis),
        bytes=2 * x.nbytes + addend.nbytes,
        tolerance=1e-6,
    )


def layouts(target: Target) -> list[dict[str, Any]]:
    if not target.is_gpu:
        return [{"shape": (1024, 1024), "axis": 0}]
    return [
        {"shape": (4096, 4096), "axis": 0},
        {"shape": (4096, 4096), "axis": 1},
        {"shape": (61, 509, 1021), "axis": 1},
    ]


def skip(target: Target, params: Mapping[str, Any]) -> str | None:
    return needs.inductor(target) if params["mode"] == "compiled" else None


MODES = {"mode": ["eager", "compiled"]}


@benchmark(grid=MODES, cases=layouts, quick=lambda params: params["axis"] == 0, skip=skip)
def broadcast_new_axis(device: torch.device, **params: Any) -> Workload:
    return workload(device, add_by_new_axis, **params)


@benchmark(grid=MODES, cases=layouts, quick=lambda params: params["axis"] == 0, skip=skip)
def broadcast_in_dim(device: torch.device, **params: Any) -> Workload:
    return workload(device, add_by_broadcast_in_dim, **params)
