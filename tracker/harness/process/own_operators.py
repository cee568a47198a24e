"""Keeps torch's own operators for our work, where a library replaces them through `torch.library`.

We mark calls, flush the cache and compare results with torch's operators. With the library's in their place,
the profiler would not know our markers, and the code under test would check itself.
"""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

import torch

from tracker.harness.tuning.wrapped_methods import wrap_method

_KEYS = ("CPU", "CUDA", "AutogradCPU", "AutogradCUDA")  # ROCm's torch uses these names too
_NUMBER_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


class _OwnOperators(threading.local, contextlib.ContextDecorator):
    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


own_operators = _OwnOperators()  # for a block or function that runs none of a benchmark's code


@functools.cache
def keep_own_operators() -> None:
    """Before a library can replace any."""
    if hasattr(torch.library, "get_kernel"):  # since torch 2.9
        wrap_method(torch.library.Library, "impl", _register)


def _register(real: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    given = inspect.signature(real).bind(*args, **kwargs)
    given.apply_defaults()
    library, operator, kernel, key, *_ = given.arguments.values()
    is_for_shapes = (key or library.dispatch_key) == "Meta"
    is_kernel = callable(kernel) and kernel is not torch.library.fallthrough_kernel
    if library.ns == "aten" and is_kernel and not is_for_shapes:
        name = operator.name() if isinstance(operator, torch._ops.OpOverload) else str(operator)
        takes_keys = given.arguments["with_keyset"]
        given.arguments["fn"] = _either(name.removeprefix("aten::"), kernel, takes_keys=takes_keys)
        given.arguments["with_keyset"] = True
    real(*given.args, **given.kwargs)


def _either(name: str, replacement: Callable[..., Any], *, takes_keys: bool) -> Callable[..., Any]:
    originals = _original_kernels(name)

    def kernel(keys: torch.DispatchKeySet, /, *args: Any, **kwargs: Any) -> Any:
        if own_operators.depth and (original := originals.get(keys.highestPriorityTypeId().name)):
            return original.call_boxed(keys, *_with_tensors_for_numbers(name, args), **kwargs)
        if takes_keys:
            return replacement(keys, *args, **kwargs)
        return replacement(*args, **kwargs)

    return kernel


@functools.cache
def _original_kernels(name: str) -> dict[str, Any]:
    kernels = {}
    for key in _KEYS:
        with contextlib.suppress(RuntimeError):  # torch has none
            kernels[key] = torch.library.get_kernel(f"aten::{name}", key)
    return kernels


def _with_tensors_for_numbers(name: str, args: tuple[Any, ...]) -> list[Any]:
    """A kernel in Python gets the 2 of `x * 2` as a number, and torch's own wants a tensor."""
    packet, _, overload = name.partition(".")
    parameters = getattr(getattr(torch.ops.aten, packet), overload or "default")._schema.arguments
    values = list(args)
    for place, (value, parameter) in enumerate(zip(args, parameters, strict=False)):
        if type(value) in _NUMBER_TYPES and isinstance(parameter.type, torch.TensorType):
            values[place] = torch.tensor(value, dtype=_NUMBER_TYPES[type(value)], device="cpu")
    return values
