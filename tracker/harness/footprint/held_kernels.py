"""Finds the Triton kernels that a function is handed, in its arguments, its closure or its `self`.

A library's own launcher may keep a compiled kernel, or generate code from a kernel's source. Triton's
launcher then never sees the kernel that is in the repository.
"""

import inspect
import itertools
import sys
from collections import Counter
from types import CodeType, FrameType
from typing import Any

from tracker.harness.footprint.repository import Function, Repository
from tracker.harness.footprint.unseen_callees import parts_of

_DEPTH = 3  # as far as `self.kernels[dtype]`
_MOST_VALUES = 2000  # at each depth
_MOST_MISSES = 100  # a function that has so often had none is no launcher, and looking is slow


class HeldKernels:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._misses: Counter[Function] = Counter()

    def of_call(self, function: Function, frame: FrameType) -> list[Any]:
        """As the call starts."""
        triton = sys.modules.get("triton")
        if not (triton and _is_plain_function(function.code)) or self._misses[function] >= _MOST_MISSES:
            return []
        kernels, values = [], list(frame.f_locals.values())
        for _ in range(_DEPTH):
            kernels += [value for value in values if issubclass(type(value), triton.KernelInterface)]
            parts = itertools.chain.from_iterable(map(parts_of, filter(self._may_hold_kernels, values)))
            values = list(itertools.islice(parts, _MOST_VALUES))
        self._misses[function] += not kernels
        return kernels

    def _may_hold_kernels(self, value: Any) -> bool:
        kind = type(value)
        return kind in (list, tuple, dict) or self._repository.defines(kind)


def _is_plain_function(code: CodeType) -> bool:
    """Before Python 3.13, a look at a generator's variables would keep its earlier inputs alive."""
    is_function = code.co_flags & inspect.CO_OPTIMIZED  # not a module's or a class's statements
    return bool(is_function) and not code.co_flags & inspect.CO_GENERATOR
