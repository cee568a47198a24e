"""Which kernels a call launched, with the registers and spills of Triton's."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tracker.model.facts import Kernel
from tracker.model.kernel_code import LONGEST_NAME

_MOST_KERNELS = 50

Resources = dict[str, tuple[int | None, int | None]]


@contextlib.contextmanager
def watching_triton(note: Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], None]) -> Iterator[None]:
    """Calls `note(function, compiled, args, kwargs)` for each `triton.jit` kernel launched in the block."""
    try:
        from triton.runtime.jit import JITFunction
    except ImportError:
        yield
        return
    launch = JITFunction.run

    def watched(function: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = launch(function, *args, **kwargs)
        if hasattr(compiled, "n_regs") and not kwargs.get("warmup"):
            note(function, compiled, args, kwargs)
        return compiled

    JITFunction.run = watched
    try:
        yield
    finally:
        JITFunction.run = launch


@contextlib.contextmanager
def triton_resources() -> Iterator[Resources]:
    """Collects registers and spills by name."""
    resources: Resources = {}
    with watching_triton(
        lambda _, kernel, *__: resources.update({kernel.name: (kernel.n_regs, kernel.n_spills)})
    ):
        yield resources


def kernel_breakdown(calls: Sequence[Sequence[tuple[str, float]]], resources: Resources) -> list[Kernel]:
    """Each kernel's median time and launches per call, slowest first."""
    times: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(calls))
    counts: dict[str, list[int]] = defaultdict(lambda: [0] * len(calls))
    for index, call in enumerate(calls):
        for name, seconds in call:
            times[name[:LONGEST_NAME]][index] += seconds
            counts[name[:LONGEST_NAME]][index] += 1
    kernels = [
        Kernel(
            name, statistics.median(times[name]), statistics.median(counts[name]), *resources.get(name, ())
        )
        for name in times
    ]
    return sorted(kernels, key=lambda kernel: -kernel.time)[:_MOST_KERNELS]
