"""Moves a case's tensors to other addresses in every round.

Where a tensor lies decides which memory channels and cache slices serve it, and that moves a
kernel's time by up to a few percent. Left alone it is fixed for a process, and reads as a change.
"""

import random
from typing import Any

import torch

from tracker.harness.process.own_operators import own_operators

_MB = 1 << 20
_MOST_PADDING = 256 * _MB
_SMALL_BLOCKS = 32  # the allocator keeps blocks of up to 1 MB in a pool of their own


class Placement:
    def __init__(self) -> None:
        self._random = random.Random()  # the module's own is seeded for the benchmark
        self._graphs_exist = False
        begin_capture = torch.cuda.CUDAGraph.capture_begin

        def noted_capture(*args: Any, **kwargs: Any) -> None:
            self._graphs_exist = True
            begin_capture(*args, **kwargs)

        torch.cuda.CUDAGraph.capture_begin = noted_capture  # type: ignore[method-assign]

    def reserve(self, needed: int) -> None:
        """Leaves the allocator one free block for all rounds, so that none waits for the driver."""
        self._free_workspaces()
        torch.cuda.empty_cache()
        blocks = [_allocate(_MB) for _ in range(_SMALL_BLOCKS + 8)]
        blocks.append(_allocate(needed + _MOST_PADDING + 128 * _MB))

    def shuffle(self) -> list[torch.Tensor]:
        """Padding of random size. While it is held, new tensors land behind it."""
        self._free_workspaces()
        small = [_MB] * self._random.randrange(_SMALL_BLOCKS) + [self._random.randrange(1, _MB)]
        return [_allocate(size) for size in (*small, self._random.randrange(_MB + 1, _MOST_PADDING))]

    def _free_workspaces(self) -> None:
        """cuBLAS keeps its tile counters in one. A captured graph holds its address, so then it stays."""
        if not self._graphs_exist and hasattr(torch._C, "_cuda_clearCublasWorkspaces"):
            torch._C._cuda_clearCublasWorkspaces()


@own_operators
def _allocate(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")
