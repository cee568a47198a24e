"""What a fingerprint saw of each kernel. An attempt keeps it in `details.kernel_code`, as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

from tracker.model.details import Details

LONGEST_NAME = 200  # C++ templates run to thousands of characters

_NAME_WIDTH = 70


@dataclass(kw_only=True)
class KernelCode:
    name: str
    code: str  # a hash of its machine code
    launches: int
    grid: list[int]
    block: list[int]
    shared_memory: int
    registers: int | None
    local_memory: int | None  # bytes for each thread: spills, and arrays that do not fit in registers
    occupancy: float | None
    scalars: dict[str, int]  # the bits of its numeric arguments, by position
    instructions: dict[str, int]  # how many of each kind the code holds


def kernel_code_text(kernels: Sequence[KernelCode]) -> str:
    return json.dumps(list(map(asdict, kernels)), separators=(",", ":"))


def kernel_code_of(facts: Details) -> list[KernelCode]:
    """Empty where the attempt has none."""
    try:
        entries = json.loads(facts.kernel_code)
        return [KernelCode(**{own.name: entry[own.name] for own in fields(KernelCode)}) for entry in entries]
    except (KeyError, ValueError, TypeError):
        return []


def short_kernel_name(name: str) -> str:
    name = name.removeprefix("void ").replace("at::native::", "").replace("(anonymous namespace)::", "")
    return name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 1] + "…"
