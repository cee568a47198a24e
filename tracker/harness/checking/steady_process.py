"""Takes chance out of a process that examines results. Such a process times nothing."""

import contextlib
import functools
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch

from tracker.harness.cases.random_state import RandomState, seed_generators
from tracker.harness.process.own_operators import own_operators

_ALLOCATORS = ((torch, ("empty", "empty_like", "empty_strided")), (torch.Tensor, ("new_empty",)))
_DRAWS = ("rand", "rand_like", "randn", "randn_like", "randint", "randint_like", "randperm")


@functools.cache
def fill_new_tensors() -> None:
    """From now on, what nobody writes is NaN, or zero in a type that has none."""
    for owner, names in _ALLOCATORS:
        for name in names:
            setattr(owner, name, _filling(getattr(owner, name)))


def _filling(allocate: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def filled(*args: Any, **kwargs: Any) -> torch.Tensor:
        tensor = allocate(*args, **kwargs)
        if torch.compiler.is_compiling() or sys._getframe(1).f_globals.get("__name__", "").startswith(
            "torch."
        ):
            return tensor
        with contextlib.suppress(RuntimeError), own_operators:  # a packed type cannot be filled
            tensor.data.fill_(float("nan") if tensor.is_floating_point() else 0)
        return tensor

    return filled


@contextlib.contextmanager
def fixing_own_draws(own_files: Collection[str]) -> Iterator[None]:
    """What the benchmark draws inside its call, such as a gradient, is an input, whatever the seed."""
    count = 0

    def fixed(draw: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        def drawing(*args: Any, **kwargs: Any) -> torch.Tensor:
            nonlocal count
            if torch.compiler.is_compiling() or sys._getframe(1).f_code.co_filename not in own_files:
                return draw(*args, **kwargs)
            state, count = RandomState(), count + 1
            seed_generators(count + (1 << 20))
            try:
                return draw(*args, **kwargs)
            finally:
                state.restore()

        return drawing

    real = {name: getattr(torch, name) for name in _DRAWS}
    for name, draw in real.items():
        setattr(torch, name, fixed(draw))
    try:
        yield
    finally:
        for name, draw in real.items():
            setattr(torch, name, draw)
