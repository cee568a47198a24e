"""Counts both sides' instructions for each statement of a kernel, matched across the diff.

An inlined instruction counts for the innermost statement that was edited, or else for the innermost.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tracker.model.kernel_code import KernelCode, LineCounts, Place
from tracker.source.edits import FileEdits, Match, Version
from tracker.source.statements import Statement


@dataclass
class KernelSide:
    code: KernelCode
    counts: LineCounts
    files: Mapping[str, Version]  # by path

    def lines_in(self, path: str) -> set[int]:
        return {place.line for places in self.counts for place in places if place.path == path}


@dataclass(eq=False)
class Tally:
    path: str
    edits: FileEdits
    match: Match
    before: Counter[str] = field(default_factory=Counter)
    after: Counter[str] = field(default_factory=Counter)

    @property
    def is_edited(self) -> bool:
        return self.match.edit is not None


def tallies_of(old: KernelSide, new: KernelSide) -> list[Tally]:
    """For the files that both sides' kernels come from."""
    tallies = []
    before: dict[Place, Tally] = {}
    after: dict[Place, Tally] = {}
    for path in sorted(old.files.keys() & new.files.keys()):
        edits = FileEdits(old.files[path], new.files[path])
        for match in edits.matches(old.lines_in(path), new.lines_in(path)):
            tally = Tally(path, edits, match)
            tallies.append(tally)
            before |= dict.fromkeys(_places_of(path, match.old), tally)
            after |= dict.fromkeys(_places_of(path, match.new), tally)

    for places, kinds in old.counts.items():
        if owner := _owner(map(before.get, places)):
            owner.before += kinds
    for places, kinds in new.counts.items():
        if owner := _owner(map(after.get, places)):
            owner.after += kinds
    return list(filter(_is_in_the_kernel, tallies))


def _places_of(path: str, statement: Statement | None) -> list[Place]:
    if statement is None:
        return []
    return [Place(path, line) for line in range(statement.first, statement.last + 1)]


def _owner(innermost_first: Iterable[Tally | None]) -> Tally | None:
    known = list(filter(None, innermost_first))
    edited = [tally for tally in known if tally.is_edited]
    return next(iter(edited or known), None)


def _is_in_the_kernel(tally: Tally) -> bool:
    """Where we do not know a file's functions, only its instructions show that a line is the kernel's."""
    statement = tally.match.new or tally.match.old
    return bool(tally.before or tally.after or (statement and statement.function))
