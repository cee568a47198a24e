"""Counts a kernel's instructions by the line of the repository that they came from."""

import bisect
import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tracker.harness.fingerprint.line_table import CodeRange, LineTable
from tracker.harness.fingerprint.triton_ptx import triton_lines
from tracker.machine.installed import is_installed
from tracker.model.kernel_code import KernelLines, LineCounts, Place, file_digest

_MOST_PLACES = 1000  # each attempt stores them


class SourceFolders(NamedTuple):
    tree: Path
    checkout: Path  # in the tree; a script runs in a copy of it

    def path_of(self, file: str) -> str | None:
        """The repository's name for a file that a compiler read, or None if it is not the repository's.

        Caches and builds are shared, so the compiler may have read it in another checkout.
        """
        file = os.path.normpath(file)
        if is_installed(file):
            return None
        parts = Path(file).parts
        for first, part in enumerate(parts):
            if part in ("/", ".."):
                continue
            for folder in (self.tree, self.checkout):
                path = folder.joinpath(*parts[first:])
                if os.path.isfile(path):  # noqa: PTH113 (it never raises)
                    return str(path.relative_to(self.tree))
        return None


def count_by_line(
    offsets: Mapping[str, Sequence[int]], table: LineTable | None, folders: SourceFolders, cache: Path
) -> KernelLines:
    """`offsets` says where the instructions of each kind are."""
    if not (table and offsets):
        return KernelLines()
    ranges = table.ranges()
    paths, contents = {}, {}
    for file in sorted({place.path for found in ranges for place in found.places}):
        if path := folders.path_of(file):
            with contextlib.suppress(OSError):
                contents[path] = (folders.tree / path).read_bytes()
                paths[file] = path
    is_python = any(path.endswith(".py") for path in contents)
    if is_python and (triton := triton_lines(table, cache)):
        file, line = triton.definition
        if file in paths and not _is_definition(contents[paths[file]], line):
            return KernelLines()
        ranges = triton.ranges

    counts: LineCounts = defaultdict(Counter)
    for found in ranges:
        places = tuple(Place(paths[file], line) for file, line in found.places if file in paths and line > 0)
        if places:
            counts[places] += _kinds_in(found, offsets)
    if not 0 < len(counts) <= _MOST_PLACES:
        return KernelLines()
    return KernelLines.packed({path: file_digest(content) for path, content in contents.items()}, counts)


def _is_definition(source: bytes, line: int) -> bool:
    """Triton's cache ignores decorators, so it may give code whose lines have moved since."""
    return b"".join(source.split(b"\n")[line - 1 : line]).lstrip().startswith(b"def ")


def _kinds_in(found: CodeRange, offsets: Mapping[str, Sequence[int]]) -> Counter[str]:
    kinds: Counter[str] = Counter()
    for kind, rising in offsets.items():
        kinds[kind] = bisect.bisect_left(rising, found.end) - bisect.bisect_left(rising, found.start)
    return kinds
