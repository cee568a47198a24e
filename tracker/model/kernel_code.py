"""What a fingerprint saw of each kernel. An attempt keeps it in `details.kernel_code`, as JSON."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from tracker.model.details import Details

LONGEST_NAME = 200  # C++ templates run to thousands of characters

_NAME_WIDTH = 70


class Place(NamedTuple):
    path: str
    line: int


# Instructions by kind, for each line together with the calls through which it was inlined, innermost first.
LineCounts = dict[tuple[Place, ...], Counter[str]]


@dataclass
class KernelLines:
    """Where in the repository a kernel's instructions came from. The store keeps none of the source."""

    files: list[list[str]] = field(default_factory=list)  # each a path and its `file_digest`
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by kind, then by "file:line file:line"

    @classmethod
    def packed(cls, digests: Mapping[str, str], counts: LineCounts) -> "KernelLines":
        numbers = {path: number for number, path in enumerate(digests)}
        lines = cls([[path, digest] for path, digest in digests.items()])
        for places, kinds in counts.items():
            key = " ".join(f"{numbers[path]}:{line}" for path, line in places)
            for kind, count in kinds.items():
                lines.counts.setdefault(kind, {})[key] = count
        return lines

    def unpacked(self) -> tuple[dict[str, str], LineCounts]:
        """Empty if it is malformed, as a fork's may be."""
        counts: LineCounts = defaultdict(Counter)
        try:
            digests = {str(path): str(digest) for path, digest in self.files}
            paths = list(digests)
            for kind, by_key in self.counts.items():
                for key, count in by_key.items():
                    pairs = (place.split(":") for place in key.split(" "))
                    places = tuple(Place(paths[int(file)], int(line)) for file, line in pairs)
                    counts[places][kind] = int(count)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
            return {}, {}
        return digests, counts


def file_digest(content: bytes) -> str:
    """The same for a file in git and checked out, where git changes its line ends."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]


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
    lines: KernelLines = field(
        default_factory=KernelLines, compare=False
    )  # a kernel that has moved is the same


def kernel_code_text(kernels: Sequence[KernelCode]) -> str:
    return json.dumps(list(map(asdict, kernels)), separators=(",", ":"))


def kernel_code_of(facts: Details) -> list[KernelCode]:
    """Empty where the attempt has none."""
    try:
        return list(map(_kernel_code, json.loads(facts.kernel_code)))
    except (KeyError, ValueError, TypeError):
        return []


def _kernel_code(entry: dict[str, Any]) -> KernelCode:
    values = {known.name: entry[known.name] for known in fields(KernelCode) if known.name != "lines"}
    return KernelCode(**values, lines=KernelLines(**entry.get("lines", {})))  # earlier releases stored none


def short_kernel_name(name: str) -> str:
    name = name.removeprefix("void ").replace("at::native::", "").replace("(anonymous namespace)::", "")
    return name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 1] + "…"
