"""The footprints of one suite's or script's cases, arranged to say at once which cases depend on an entry.

A set of cases is a number with a bit for each. The lowest bit stands for the file's listing: whatever decides
what cases it has.
"""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from tracker.model.footprints import (
    PARTIAL,
    Footprint,
    incidental_entry,
    reused_entry,
    source_file_of,
    variable_of,
)

LISTING = 1


class KnownCase(NamedTuple):
    name: str
    quick: bool
    locator: str  # of a script's call


@dataclass
class FootprintTable:
    cases: Sequence[KnownCase]
    known: int = 0  # the cases that have a whole footprint
    skipped: int = 0  # those that their benchmark skips on the target
    users: dict[str, int] = field(default_factory=dict)  # by entry
    stale: int = 0  # the cases whose footprints may not hold: they are another commit's, or the case failed

    @classmethod
    def of(
        cls,
        cases: Sequence[KnownCase],
        listing: Footprint,
        footprints: Mapping[str, Footprint],
        *,
        shared: Footprint = frozenset(),
    ) -> "FootprintTable":
        """`footprints` are by case. Each of them also has the `shared` entries."""
        groups: dict[Footprint, int] = defaultdict(int)
        groups[listing] = LISTING
        for bit, case in _with_bits(cases):
            if case.name in footprints:
                groups[footprints[case.name]] |= bit
        table = cls(cases)
        for members in groups.values():
            table.known |= members
        groups[shared] |= table.known
        for footprint, members in groups.items():
            for entry in footprint:
                table.users[entry] = table.users.get(entry, 0) | members
        table.known &= ~table.users.pop(PARTIAL, 0)
        return table

    def keep_only(self, cases: int) -> None:
        """The listing stays too."""
        kept = cases | LISTING
        self.known &= kept
        self.users = {entry: members & kept for entry, members in self.users.items() if members & kept}

    def take_over(self, earlier: "FootprintTable", cases: int, valid: int) -> None:
        """For these cases, which failed or were not run this time. The `valid` footprints still hold."""
        if list(earlier.cases) != list(self.cases):
            return
        carried = cases & (earlier.known | earlier.stale) & ~LISTING
        self.known |= carried & valid
        self.stale = carried & ~valid
        self.skipped |= earlier.skipped & carried
        for entry, members in earlier.users.items():
            if members & carried:
                self.users[entry] = self.users.get(entry, 0) | members & carried

    def users_of(self, entries: Iterable[str], *, with_doubts: bool = True) -> int:
        members = 0
        for entry in entries:
            users = self.users.get(entry, 0)
            if not with_doubts:
                users &= self.users.get(reused_entry(entry), 0) | ~self.users.get(incidental_entry(entry), 0)
            members |= users
        return members

    def entries_of_source(self, path: str) -> list[str]:
        return [entry for entry in self.users if source_file_of(entry) == path]

    @cached_property
    def users_by_source_file(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for entry, members in self.users.items():
            if path := source_file_of(entry):
                found[path] = found.get(path, 0) | members
        return found

    @property
    def variables(self) -> list[str]:
        return sorted(filter(None, map(variable_of, self.users)))

    def named(self, names: Iterable[str]) -> int:
        wanted = set(names)
        flags = "".join("1" if case.name in wanted else "0" for case in reversed(self.cases))
        return int(f"{flags}0", 2)

    def members(self, cases: int) -> list[KnownCase]:
        flags = f"{cases >> 1:b}"[::-1]
        return [case for case, flag in zip(self.cases, flags, strict=False) if flag == "1"]

    def to_text(self) -> str:
        """The same table always gives the same text."""
        groups = defaultdict(list)
        for entry in sorted(self.users):
            groups[f"{self.users[entry]:x}"].append(entry)
        known, skipped, stale = (f"{cases:x}" for cases in (self.known, self.skipped, self.stale))
        document = _Stored(list(self.cases), known, skipped, groups, stale)
        return base64.b64encode(zlib.compress(msgspec.json.encode(document))).decode()

    @classmethod
    def from_text(cls, text: str) -> "FootprintTable":
        document = msgspec.json.decode(zlib.decompress(base64.b64decode(text)), type=_Stored)
        users: dict[str, int] = {}
        for members, entries in document.entries.items():
            users |= dict.fromkeys(entries, int(members, 16))
        known, skipped, stale = (
            int(cases, 16) for cases in (document.known, document.skipped, document.stale)
        )
        return cls(document.cases, known, skipped, users, stale)


@dataclass
class _Stored:
    """Sets of cases are in hexadecimal."""

    cases: list[KnownCase]
    known: str
    skipped: str
    entries: dict[str, list[str]]  # by the cases that have them
    stale: str = "0"


def _with_bits(cases: Sequence[KnownCase]) -> Iterator[tuple[int, KnownCase]]:
    for place, case in enumerate(cases, 1):
        yield 1 << place, case
