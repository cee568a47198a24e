"""Describes what a timed call holds: its tensors, and the functions that it may run."""

import types
from collections.abc import Sequence
from typing import Any

import torch

from tracker.harness.cases.definition import dtype_name
from tracker.harness.checking.held import names_in_code

_MOST_DESCRIBED = 8
_MOST_NAMED = 3


def tensors_among(objects: Sequence[Any]) -> list[torch.Tensor]:
    """Without gradients, which an earlier call may have left."""
    tensors = [item for item in objects if isinstance(item, torch.Tensor) and not item.is_nested]
    gradients = {id(tensor.grad) for tensor in tensors if tensor.is_leaf}
    return [tensor for tensor in tensors if id(tensor) not in gradients]


def describe_inputs(tensors: Sequence[torch.Tensor]) -> str:
    """Such as `bf16[4096,1024], fp32[1024]`, the largest first."""
    ordered = sorted(tensors, key=lambda tensor: (-tensor.numel(), tensor.shape, str(tensor.dtype)))
    texts = [f"{dtype_name(tensor.dtype)}[{','.join(map(str, tensor.shape))}]" for tensor in ordered]
    return ", ".join(texts[:_MOST_DESCRIBED])


def spell_shapes(tensors: Sequence[torch.Tensor]) -> str:
    """Such as `4096x1024+1024`, for a name."""
    shapes = dict.fromkeys("x".join(map(str, tensor.shape)) for tensor in tensors if tensor.dim())
    return "+".join(list(shapes)[:_MOST_NAMED])


def function_names_among(objects: Sequence[Any]) -> list[str]:
    """The functions' own names, and all that their code mentions."""
    names: set[str] = set()
    for item in objects:
        if isinstance(item, types.FunctionType):
            names.add(item.__name__)
            names.update(names_in_code(item.__code__))
        elif isinstance(item, types.GeneratorType):
            names.update(names_in_code(item.gi_code))
    return sorted(names)
