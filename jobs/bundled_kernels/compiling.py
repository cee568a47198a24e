"""torch.compile that never runs eagerly in silence."""

import functools
from collections.abc import Callable
from typing import Any

import torch


@functools.cache
def compiled(function: Callable[..., Any], dynamic: bool = False, **options: Any) -> Callable[..., Any]:
    """`function` as one Inductor graph. Cached, because a benchmark is built again for each round."""

    def traced(*args: Any, **kwargs: Any) -> Any:
        # `fullgraph` alone misses a disabled Dynamo and the `force_eager` stance.
        if not torch.compiler.is_dynamo_compiling():
            raise RuntimeError(f"{function.__name__} fell back to eager mode")
        return function(*args, **kwargs)

    return torch.compile(traced, fullgraph=True, dynamic=dynamic, options=options or None)
