"""Steps in where a backward pass is started."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

Function = Callable[..., Any]


@contextlib.contextmanager
def watching_backward(run: Callable[[Function, inspect.BoundArguments], Any]) -> Iterator[None]:
    """`run` gets `torch.autograd.backward` or `grad` with its arguments, and calls it."""

    def watched(real: Function) -> Function:
        @functools.wraps(real)
        def start(*args: Any, **kwargs: Any) -> Any:
            return run(real, inspect.signature(real).bind(*args, **kwargs))

        return start

    backward, grad = torch.autograd.backward, torch.autograd.grad
    torch.autograd.backward, torch.autograd.grad = watched(backward), watched(grad)
    try:
        yield
    finally:
        torch.autograd.backward, torch.autograd.grad = backward, grad
