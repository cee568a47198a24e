"""Which kernels a call launched, with the registers and spills of Triton's."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tracker.model import Kernel

_LONGEST_NAME = 200  # C++ templates run to thousands of characters
_MOST_KERNELS = 50

Resources = dict[str, tuple[int | None, int | None]]


@contextlib.contextmanager
def triton_resources() -> Iterator[Resources]:
    """Collects registers and spills by name, for the `triton.jit` kernels launched in the block."""
    resources: Resources = {}
    try:
        from triton.runtime.jit import JITFunction
    except ImportError:
        yield resources
        return
    launch = JITFunction.run

    def watched(function: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = launch(function, *args, **kwargs)
        if hasattr(compiled, "n_regs"):
            resources[compiled.name] = compiled.n_regs, compiled.n_spills
        return compiled

    JITFunction.run = watched
    try:
        yield resources
    finally:
        JITFunction.run = launch


def kernel_breakdown(calls: Sequence[Sequence[tuple[str, float]]], resources: Resources) -> list[Kernel]:
    """Each kernel's median time and launches per call, slowest first."""
    times: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(calls))
    counts: dict[str, list[int]] = defaultdict(lambda: [0] * len(calls))
    for index, call in enumerate(calls):
        for name, seconds in call:
            times[name[:_LONGEST_NAME]][index] += seconds
            counts[name[:_LONGEST_NAME]][index] += 1
    kernels = [
        Kernel(
            name, statistics.median(times[name]), statistics.median(counts[name]), *resources.get(name, ())
        )
        for name in times
    ]
    return sorted(kernels, key=lambda kernel: -kernel.time)[:_MOST_KERNELS]
