"""The steps of a call on the GPU, as a recorder sees them."""

import contextlib
from dataclasses import dataclass, field
from typing import Protocol

from tracker.harness.fingerprint.line_table import LineTable


@dataclass
class Launch:
    """A kernel, a copy, a fill, or one stream waiting for another."""

    name: str
    code: bytes | None  # a hash of the machine code; None where it was not seen
    stream: int = 0
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared_memory: int = 0
    attributes: tuple[bytes, ...] = ()  # such as the size of a cluster
    scalars: dict[int, int] = field(default_factory=dict)  # by the argument's position
    is_work: bool = True  # a profiler would record it
    # These follow from the code, and only explain a change.
    text: bytes = b""
    line_table: LineTable | None = None
    registers: int | None = None
    local_memory: int | None = None
    occupancy: float | None = None


class Recorder(Protocol):
    escaped: list[str]  # the kernels that ran at once while a graph was being captured

    def recording(self) -> contextlib.AbstractContextManager[list[Launch]]: ...
