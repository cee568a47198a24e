"""The PTX that Triton keeps beside a cubin, which knows a kernel's lines better than the cubin does.

The cubins of Triton 3.6 do not say who called an inlined function. Those of 3.9 put each line of inline
assembly, and so every load and atomic, one source line further down. The PTX lets us mend both.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tracker.harness.fingerprint.elf import sections
from tracker.harness.fingerprint.line_table import PTX_LINES, SOURCE_LINES, CodeRange, LineTable
from tracker.model.kernel_code import Place

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', re.MULTILINE)
_LOCATION = re.compile(r"\s*\.loc\s+(?P<whole>(?P<file>\d+) (?P<line>\d+) \d+)")
_INLINED_AT = re.compile(r"inlined_at (\d+ \d+ \d+)")
_CALLER = re.compile(r"@\[ (.+?):(\d+)")  # in the comment, where there is no `inlined_at`

Places = tuple[Place, ...]


def cached_binaries(name: str, suffix: str) -> Iterator[Path]:
    """Inductor's kernels are there too. Many have one name."""
    folder = os.environ.get("TRITON_CACHE_DIR")
    if folder and name.isidentifier():
        yield from Path(folder).glob(f"*/{name}{suffix}")


class TritonLines(NamedTuple):
    definition: Place  # the kernel's `def`
    ranges: list[CodeRange]


def triton_lines(table: LineTable, cache: Path) -> TritonLines | None:
    """None for a kernel that is not in Triton's cache."""
    by_row = _places_by_row(_ptx_of(table, cache))
    if not by_row:
        return None
    ranges = []
    for found in table.ranges(PTX_LINES):
        if places := by_row.get(found.places[0].line):
            ranges.append(found._replace(places=places))
    return TritonLines(by_row[min(by_row)][0], ranges)


def _ptx_of(table: LineTable, cache: Path) -> str:
    """Its path is kept, since a search reads every namesake of the last month."""
    wanted = [table.sections.get(name, b"") for name in (SOURCE_LINES, PTX_LINES)]
    kept = cache / f"{hashlib.sha256(b''.join([table.kernel, *wanted])).hexdigest()[:16]}.ptx-path"
    with contextlib.suppress(OSError, ValueError):
        return Path(kept.read_text()).read_text(errors="surrogateescape")
    for path in cached_binaries(table.kernel.decode(errors="replace"), ".cubin"):
        with contextlib.suppress(OSError, ValueError):
            found = sections(path.read_bytes())
            if wanted == [found.get(name) for name in (SOURCE_LINES, PTX_LINES)]:
                ptx = path.with_suffix(".ptx").read_text(errors="surrogateescape")
                cache.mkdir(parents=True, exist_ok=True)
                kept.write_text(str(path.with_suffix(".ptx")))
                return ptx
    return ""


def _places_by_row(ptx: str) -> dict[int, Places]:
    files = dict(_FILE.findall(ptx))
    by_name: dict[str, str] = {}  # comments name no folder
    for path in files.values():
        name = Path(path).name
        by_name[name] = "" if name in by_name else path

    rows = {}
    by_location: dict[str, Places] = {}
    places: Places = ()
    is_in_assembly = False
    for number, row in enumerate(ptx.split("\n"), 1):
        if row.endswith(" inline asm"):
            is_in_assembly = row.endswith("// begin inline asm")
        elif not is_in_assembly and (found := _LOCATION.match(row)):
            if call := _INLINED_AT.search(row):
                callers = by_location.get(call[1], ())
            else:
                callers = tuple(
                    Place(by_name.get(name, ""), int(line)) for name, line in _CALLER.findall(row)
                )
            places = (Place(files.get(found["file"], ""), int(found["line"])), *callers)
            by_location[found["whole"]] = places
        if places:
            rows[number] = places
    return rows
