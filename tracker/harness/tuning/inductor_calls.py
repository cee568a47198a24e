"""Says what a call that Inductor times will do, in words that are the same in every process and checkout."""

import contextlib
import functools
import inspect
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any

import torch

_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device)
_DEEPEST = 12


class _UnknownError(Exception):
    """Two calls that differ only in this would get one time."""


def describe_call(*parts: Any) -> str | None:
    """None where a part cannot be told from another of its kind."""
    with contextlib.suppress(_UnknownError, AttributeError):
        return repr(_describe(parts, 0))
    return None


def matmul_precision() -> object:
    matmul = torch.backends.cuda.matmul
    # The older flag raises an error once the newer one has been set.
    return matmul.fp32_precision if hasattr(matmul, "fp32_precision") else matmul.allow_tf32


def _describe(value: Any, depth: int) -> object:
    if depth > _DEEPEST:
        raise _UnknownError
    describe = functools.partial(_describe, depth=depth + 1)
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, torch.Tensor):
        return value.dtype, value.device.type, str(value.shape), str(value.stride())
    if isinstance(value, list | tuple):
        return list(map(describe, value))
    if isinstance(value, Mapping):
        return {describe(key): describe(item) for key, item in value.items()}
    if isinstance(value, functools.partial):
        return describe((value.func, value.args, value.keywords))
    if isinstance(value, MethodType):
        return describe((value.__func__, value.__self__))
    if isinstance(value, FunctionType):
        return _name_of(value), describe((value.__defaults__, _closure_of(value)))
    if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return str(value)
    if inspect.isbuiltin(value) and (value.__module__ or "").startswith("torch"):
        return value.__qualname__
    if hasattr(value, "triton_meta"):
        return _describe_kernel(value)
    raise _UnknownError


def _describe_kernel(tuner: Any) -> object:
    """It holds nothing that Inductor's own cache lacks, or a checkout's first case would decide for the rest.

    The name is left out, since it counts the kernels that come before it in the graph.
    """
    if (
        tuner.custom_kernel
    ):  # a user's, which has helpers and candidates of its own, and no size in its source
        return tuner.kernel_hash
    source = tuner.fn.src.partition("(")[2]
    types = [tuner.triton_meta.get(part) for part in ("signature", "constants", "configs")]
    return source, tuner.size_hints, types


def _name_of(function: FunctionType) -> tuple[str, str, int]:
    """Only torch's code is known by its name. That of a module which it generated has a hash of the text."""
    module = function.__module__ or ""
    if not module.startswith("torch."):
        raise _UnknownError
    return module, function.__qualname__, function.__code__.co_firstlineno


def _closure_of(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that was never set
            values.append(cell.cell_contents)
    return values
