"""The source lines behind a slowdown, in words. They may come from a fork's file, so all is bounded."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tracker.model.source_lines import SourceLine
from tracker.output.console import ResultsConsole, cell
from tracker.output.markdown import code, code_block, escape

_MOST_GAINS, _MOST_ROWS, _WIDEST_ROW = 3, 12, 200
_ROW_STYLES = {"+": "green", "-": "red"}


def line_place(line: SourceLine) -> str:
    """As editors and terminals follow it."""
    return f"{line.path}:{line.line}"


def line_words(line: SourceLine) -> str:
    """They follow its place."""
    if not line.gains:
        return f"is the only edit in {line.kernel}."
    gains = [f"{gain.kind} {gain.base:,} → {gain.head:,}" for gain in line.gains[:_MOST_GAINS]]
    state = "edited" if line.edited else "not edited"
    return f"({state}) in {line.kernel}: {', '.join(gains)}."


def hunk_rows(line: SourceLine) -> list[str]:
    return [row[:_WIDEST_ROW] for row in line.hunk[:_MOST_ROWS]]


def line_sentence(line: SourceLine, *, in_table: bool = False) -> str:
    """In Markdown."""
    return f"{code(line_place(line), in_table=in_table)} {escape(line_words(line), 300)}"


def line_item(line: SourceLine, remark: str = "") -> str:
    """An item of a Markdown list, with the hunk. `remark` is Markdown already."""
    parts = [f"- {line_sentence(line)}"]
    if remark:
        parts.append(f"  <br>{remark}")
    if rows := hunk_rows(line):
        parts.append(code_block("\n".join(rows), "diff", indent="  "))
    return "\n".join(parts)


def print_lines(console: ResultsConsole, lines: Iterable[SourceLine], indent: int) -> None:
    for line in lines:
        console.print(cell(f"{'':{indent}}{line_place(line)} {line_words(line)}"), soft_wrap=True)
        for row in hunk_rows(line):
            console.print(cell(f"{'':{indent}}  {row}", _ROW_STYLES.get(row[:1], "dim")), soft_wrap=True)


def with_each_hunk_once(groups: Iterable[Sequence[SourceLine]]) -> list[list[SourceLine]]:
    """Every size of a benchmark names the same lines, and neighbouring lines share a hunk."""
    shown = set()
    trimmed = []
    for lines in groups:
        kept = []
        for line in lines:
            kept.append(replace(line, hunk=()) if (line.path, line.hunk) in shown else line)
            shown.add((line.path, line.hunk))
        trimmed.append(kept)
    return trimmed
