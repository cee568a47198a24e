"""Inductor's combo kernels, on and off. Losing the fusion raises no error: `launches` is the signal."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from bundled_kernels import needs
from bundled_kernels.compiling import compiled
from torch import Tensor

from tracker import Target, Workload, benchmark

Graph = Callable[[list[Tensor]], list[Tensor]]

ON_AND_OFF = {"combo": [False, True]}
POINTWISE = (torch.relu, torch.sigmoid, torch.tanh, torch.sin, torch.cos, torch.exp, torch.abs, torch.erf)


def pointwise(inputs: list[Tensor]) -> list[Tensor]:
    return [POINTWISE[index % len(POINTWISE)](x) for index, x in enumerate(inputs)]


def reductions(inputs: list[Tensor]) -> list[Tensor]:
    return [x.amax(-1) if index % 2 else x.sum(-1) for index, x in enumerate(inputs)]


def pointwise_and_reductions(inputs: list[Tensor]) -> list[Tensor]:
    return pointwise(inputs[::2]) + reductions(inputs[1::2])


def foreach_and_pointwise(inputs: list[Tensor]) -> list[Tensor]:
    """An optimiser-like step over four weights and their gradients, beside independent operations."""
    return [*torch._foreach_add(inputs[:4], inputs[4:8], alpha=-0.1), *pointwise(inputs[8:])]


def group_first_two(nodes: list[Any]) -> list[Any]:
    """A scheduler pass like those that keep communication and its copies together."""
    from torch._inductor.scheduler import GroupedSchedulerNode

    if len(nodes) < 4:
        raise RuntimeError(f"only {len(nodes)} scheduler nodes: none would be combined beside the group")
    return [GroupedSchedulerNode.create(nodes[:2]), *nodes[2:]]


def uneven_shapes(count: int) -> list[tuple[int, int]]:
    return [(256 * (index + 1), 257 + index) for index in range(count)]


def workload(
    device: torch.device, graph: Graph, shapes: Sequence[tuple[int, ...]], combo: bool, **options: Any
) -> Workload:
    inputs = [torch.randn(shape, device=device) for shape in shapes]
    function = compiled(graph, combo_kernels=combo, **options)
    return Workload(
        run=lambda: function(inputs),
        reference=lambda: graph([x.double() for x in inputs]),
        bytes=sum(x.nbytes for x in inputs + graph(inputs)),
        tolerance=1e-5,
    )


def gpu_only(target: Target, params: Mapping[str, Any]) -> str | None:
    if not target.is_gpu:
        return "needs a GPU: Inductor makes no combo kernels on the CPU"
    return needs.inductor(target)


def gpu_only_when_on(target: Target, params: Mapping[str, Any]) -> str | None:
    return gpu_only(target, params) if params["combo"] else needs.inductor(target)


@benchmark(
    grid=lambda target: ON_AND_OFF | {"operations": [4, 8] if target.is_gpu else [4]},
    quick=lambda params: params["operations"] == 4,
    skip=gpu_only_when_on,
)
def combo_kernels_pointwise(device: torch.device, combo: bool, operations: int) -> Workload:
    return workload(device, pointwise, uneven_shapes(operations), combo)


@benchmark(grid=ON_AND_OFF, quick=lambda params: params["combo"], skip=gpu_only)
def combo_kernels_reduction(device: torch.device, combo: bool) -> Workload:
    return workload(device, reductions, [(256 * (index + 1), 1024) for index in range(6)], combo)


@benchmark(grid=ON_AND_OFF, quick=False, skip=gpu_only)
def combo_kernels_mixed_size(device: torch.device, combo: bool) -> Workload:
    shapes = [(1000,), (64, 100), (333, 77), (1024, 512), (2048, 2048), (128, 4096)]
    return workload(device, pointwise_and_reductions, shapes, combo)


@benchmark(grid=ON_AND_OFF, quick=False, skip=gpu_only)
def combo_kernels_foreach(device: torch.device, combo: bool) -> Workload:
    return workload(device, foreach_and_pointwise, 3 * uneven_shapes(4), combo)


@benchmark(grid=ON_AND_OFF, quick=lambda params: params["combo"], skip=gpu_only)
def combo_kernels_grouped_scheduler_node(device: torch.device, combo: bool) -> Workload:
    """Crashed the compiler before pytorch/pytorch#168109. A cached graph would bypass the scheduler."""
    options = {"_pre_fusion_custom_pass": group_first_two, "fx_graph_cache": False}
    return workload(device, pointwise, uneven_shapes(6), combo, **options)
