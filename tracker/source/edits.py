"""How the statements of one kernel differ between two versions of a file."""

import difflib
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tracker.source.statements import Statement, statements_by_line, statements_of

_LEAST_LIKENESS = 0.5
_MOST_PAIRS = 2500  # beyond this, a kernel was rewritten, and pairing its statements would be slow
_HUNK_REACH = 5  # rows on each side of the line
_WIDEST_ROW = 160


class Version:
    def __init__(self, path: str, source: str) -> None:
        source = source.replace("\r\n", "\n").replace("\r", "\n")
        self.lines = source.removesuffix("\n").split("\n")
        self.statements = statements_of(path, source)
        self.by_line = statements_by_line(self.statements)


class Match(NamedTuple):
    """A statement on both sides. One that was added or deleted lacks a side."""

    old: Statement | None
    new: Statement | None
    edit: int | None  # neighbours that changed share a number; None if it is unchanged


class _Row(NamedTuple):
    mark: str
    old: int  # the line on each side, or the next one on a side that lacks this row
    new: int
    text: str


@dataclass
class FileEdits:
    old: Version
    new: Version

    def matches(self, old_lines: Collection[int], new_lines: Collection[int]) -> list[Match]:
        """For the functions that hold these lines."""
        functions = _functions_at(self.old, old_lines) | _functions_at(self.new, new_lines)
        old = [statement for statement in self.old.statements if statement.function in functions]
        new = [statement for statement in self.new.statements if statement.function in functions]
        matcher = difflib.SequenceMatcher(None, [s.text for s in old], [s.text for s in new])
        matches = []
        deleted: dict[Statement, int] = {}
        added: dict[Statement, int] = {}
        for number, (tag, old_start, old_end, new_start, new_end) in enumerate(matcher.get_opcodes()):
            before, after = old[old_start:old_end], new[new_start:new_end]
            if tag == "equal":
                matches += [Match(was, now, None) for was, now in zip(before, after, strict=True)]
            else:
                deleted |= dict.fromkeys(before, number)
                added |= dict.fromkeys(after, number)
        return matches + _paired(deleted, added)

    def locate(self, match: Match) -> tuple[int, tuple[str, ...]]:
        """The statement's first changed line at the head, and the hunk around it."""
        rows = self._rows
        if match.new:
            first, last = match.new.first, match.new.last
            held = [at for at, row in enumerate(rows) if row.mark != "-" and first <= row.new <= last]
        else:
            assert match.old
            held = [at for at, row in enumerate(rows) if row.mark != "+" and row.old == match.old.first]
        changed = [at for at in held if rows[at].mark != " "]
        centre = (changed or held)[0]
        start = end = centre
        while start > max(0, centre - _HUNK_REACH) and (start == centre or rows[start].mark != " "):
            start -= 1
        while end < min(len(rows) - 1, centre + _HUNK_REACH) and (end == centre or rows[end].mark != " "):
            end += 1
        if match.edit is None:
            start = end = centre
        return min(rows[centre].new, len(self.new.lines)), _numbered(rows[start : end + 1])

    @cached_property
    def _rows(self) -> list[_Row]:
        """The whole file, as a diff."""
        old, new = self.old.lines, self.new.lines
        rows = []
        for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(
            None, old, new
        ).get_opcodes():
            if tag == "equal":
                shift = new_start - old_start
                rows += [_Row(" ", at + 1, at + shift + 1, old[at]) for at in range(old_start, old_end)]
            else:
                rows += [_Row("-", at + 1, new_start + 1, old[at]) for at in range(old_start, old_end)]
                rows += [_Row("+", old_end + 1, at + 1, new[at]) for at in range(new_start, new_end)]
        return rows


def _functions_at(version: Version, lines: Collection[int]) -> set[str]:
    return {version.by_line[line].function for line in lines if line in version.by_line}


def _paired(deleted: dict[Statement, int], added: dict[Statement, int]) -> list[Match]:
    """The most alike first, so that a statement that moved or was touched up keeps what it had."""
    candidates = []
    if len(deleted) * len(added) <= _MOST_PAIRS:
        for new in added:
            for old in deleted:
                likeness = difflib.SequenceMatcher(None, old.text, new.text).ratio()
                if likeness >= _LEAST_LIKENESS:
                    candidates.append((-likeness, old, new))
    matches = []
    for _, old, new in sorted(candidates):
        if old in deleted and new in added:
            del deleted[old]
            matches.append(Match(old, new, added.pop(new)))
    matches += [Match(None, new, edit) for new, edit in added.items()]
    return matches + [Match(old, None, edit) for old, edit in deleted.items()]


def _numbered(hunk: Sequence[_Row]) -> tuple[str, ...]:
    rows = [row for row in hunk if row.text.strip()]
    texts = textwrap.dedent("\n".join(row.text.expandtabs(4) for row in rows)).split("\n")
    width = len(str(hunk[-1].new))
    numbered = []
    for row, text in zip(rows, texts, strict=False):
        number = "" if row.mark == "-" else row.new
        if len(text) > _WIDEST_ROW:
            text = text[: _WIDEST_ROW - 1] + "…"
        numbered.append(f"{row.mark} {number:>{width}}  {text}".rstrip())
    return tuple(numbered)
