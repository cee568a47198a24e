"""Sees the `triton.jit` kernels of a call, where there is no CUPTI, as on ROCm.

A call that launches anything else has more work in the profiler's trace than here, and so no fingerprint.
"""

import contextlib
import struct
from collections.abc import Iterator
from typing import Any

import torch

from tracker.harness.fingerprint.elf import cubin_kernels, hsaco_digest
from tracker.harness.fingerprint.launches import Launch
from tracker.harness.timing.kernels import watching_triton

_LAUNCH_OPTIONS = ("launch_cooperative_grid", "launch_pdl")


class TritonRecorder:
    def __init__(self) -> None:
        self.escaped: list[str] = []  # it cannot tell

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Launch]]:
        launches: list[Launch] = []

        def note(function: Any, compiled: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            try:
                arguments = _bound_arguments(function, args, kwargs)
                grid = kwargs["grid"](arguments) if callable(kwargs["grid"]) else kwargs["grid"]
                launch = launch_of(compiled, tuple(map(int, grid)), list(arguments.values()))
                stream = torch.cuda.current_stream()
                launch.stream = stream.cuda_stream
                if stream.priority:
                    launch.attributes += (f"priority {stream.priority}".encode(),)
            except Exception as error:  # the user's call has worked, and only the fingerprint is lost
                launch = Launch(repr(error), None)
            launches.append(launch)

        with watching_triton(note):
            yield launches


def _bound_arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """As Triton gives them to a grid: in order, with the defaults, and no options such as `num_warps`."""
    named = {name: value for name, value in kwargs.items() if name in function.signature.parameters}
    bound = function.signature.bind(*args, **named)
    bound.apply_defaults()
    return dict(bound.arguments)


def launch_of(compiled: Any, grid: tuple[int, ...], arguments: list[Any]) -> Launch:
    if "hsaco" in compiled.asm:
        code = hsaco_digest(compiled.asm["hsaco"])
    else:
        code = b"".join(kernel.digest for kernel in cubin_kernels(compiled.asm["cubin"]).values()) or None
    numbers = {position: value for position, value in enumerate(arguments) if isinstance(value, int | float)}
    return Launch(
        compiled.name,
        code,
        grid=grid,
        block=(compiled.metadata.num_warps * compiled.metadata.target.warp_size,),
        shared_memory=compiled.metadata.shared,
        attributes=tuple(
            name.encode() for name in _LAUNCH_OPTIONS if getattr(compiled.metadata, name, False)
        ),
        scalars={
            at: int.from_bytes(struct.pack("d", v)) if isinstance(v, float) else v
            for at, v in numbers.items()
        },
        registers=getattr(compiled, "n_regs", None),
        local_memory=4 * compiled.n_spills if hasattr(compiled, "n_spills") else None,
    )
