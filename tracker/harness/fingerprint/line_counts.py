"""Counts a kernel's instructions by the line of the repository that they came from."""

import bisect
import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tracker.harness.fingerprint.line_table import LineTable
from tracker.harness.fingerprint.triton_ptx import ranges_by_ptx
from tracker.model.kernel_code import KernelLines, LineCounts, Place, file_digest

_MOST_PLACES = 1000  # each attempt stores them
_INSTALLED = {"site-packages", "dist-packages"}


class SourceFolders(NamedTuple):
    tree: Path
    checkout: Path  # in the tree; a script runs in a copy of it

    def path_of(self, file: str) -> str | None:
        """The repository's name for a file that a compiler read, or None if it is not the repository's.

        Caches and builds are shared, so the compiler may have read it in another checkout.
        """
        parts = Path(os.path.normpath(file)).parts
        if _INSTALLED.intersection(parts):
            return None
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
    paths, digests = {}, {}
    for file in sorted({place.path for found in ranges for place in found.places}):
        if path := folders.path_of(file):
            with contextlib.suppress(OSError):
                digests[path] = file_digest((folders.tree / path).read_bytes())
                paths[file] = path
    if any(path.endswith(".py") for path in digests):
        ranges = ranges_by_ptx(table, cache) or ranges

    counts: LineCounts = defaultdict(Counter)
    for found in ranges:
        places = tuple(Place(paths[file], line) for file, line in found.places if file in paths and line > 0)
        for kind, sorted_offsets in offsets.items() if places else ():
            first = bisect.bisect_left(sorted_offsets, found.start)
            if count := bisect.bisect_left(sorted_offsets, found.end) - first:
                counts[places][kind] += count
    if not 0 < len(counts) <= _MOST_PLACES:
        return KernelLines()
    return KernelLines.packed(digests, counts)
