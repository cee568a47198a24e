"""Gives a call the same values with other strides."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tracker.harness.checking.backward_passes import watching_backward
from tracker.harness.checking.held import graph_nodes
from tracker.harness.checking.outputs import is_plain
from tracker.harness.process.own_operators import own_operators

_PADDING = 64  # elements, so that rows stay aligned

Layout = Callable[[torch.Tensor], torch.Tensor]


@own_operators
def _with_wider_rows(tensor: torch.Tensor) -> torch.Tensor:
    """As a slice of a wider tensor has."""
    if tensor.dim() == 1:
        return tensor.new_zeros(2 * len(tensor))[::2].copy_(tensor)
    *rows, width = tensor.shape
    return tensor.new_zeros(*rows, width + _PADDING)[..., :width].copy_(tensor)


@own_operators
def _transposed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.mT.contiguous().mT if tensor.dim() > 1 else tensor


LAYOUTS: dict[str, Layout] = {
    "a slice of a wider tensor": _with_wider_rows,
    "transposed in memory": _transposed,
}


def has_layout(tensor: Any) -> bool:
    return (
        isinstance(tensor, torch.Tensor)
        and is_plain(tensor)
        and tensor.numel() > 1
        and tensor.is_contiguous()
    )


@contextlib.contextmanager
def laying_out(tensor: torch.Tensor, layout: Layout) -> Iterator[None]:
    original = tensor.data
    tensor.data = layout(original)
    try:
        yield
    finally:
        tensor.data = original


@contextlib.contextmanager
def laying_out_gradients(layout: Layout) -> Iterator[None]:
    """Those that each custom `autograd.Function` is handed. A benchmark's are mostly contiguous."""

    def hook(gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(layout(gradient) if has_layout(gradient) else gradient for gradient in gradients)

    def watched(real: Callable[..., Any], given: inspect.BoundArguments) -> Any:
        roots = next(iter(given.arguments.values()))
        with contextlib.ExitStack() as hooks:
            for node in _custom_nodes([roots] if isinstance(roots, torch.Tensor) else roots):
                hooks.enter_context(node.register_prehook(hook))
            return real(*given.args, **given.kwargs)

    with watching_backward(watched):
        yield


def _custom_nodes(roots: Any) -> list[Any]:
    nodes = graph_nodes(getattr(root, "grad_fn", None) for root in roots)
    return [node for node in nodes if isinstance(node, torch.autograd.function.BackwardCFunction)]
