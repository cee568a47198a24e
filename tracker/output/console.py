"""The terminal that results are printed to.

Rich takes about 0.1 ms to lay out a line, and several times that for a table's row. A commit can have 100,000
tests, so text that needs no folding is written directly.
"""

import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from rich import table as rich_table
from rich.cells import cell_len
from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style
from rich.text import Text

from tracker.output.text import printable

_GAP = "  "
_MOST_FOLDED_ROWS = 1000  # a longer table's lines are left to the terminal to wrap


class ResultsConsole(Console):
    def __init__(self) -> None:
        # A CI log has no width, and a case's name must not be folded where people will search for it.
        self.folds = sys.stdout.isatty()
        width = None if self.folds else 10_000
        super().__init__(width=width, markup=False, emoji=False, highlight=False, soft_wrap=False)
        self._colours: ColorSystem | None = COLOR_SYSTEMS.get(self.color_system or "")

    def print(self, *objects: Any, **options: Any) -> None:
        match objects:
            case [Text(spans=[], style=str(style)) as line] if options == {"soft_wrap": True}:
                self.file.write(f"{self.styled(line.plain, style)}\n")
            case _:
                super().print(*objects, **options)

    def styled(self, text: str, style: str) -> str:
        if not (style and self._colours):
            return text
        parsed = Style.parse(style)
        return (parsed.without_color if self.no_color else parsed).render(text, color_system=self._colours)


def results_console() -> ResultsConsole:
    return ResultsConsole()


def cell(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style, overflow="fold")


def print_legend(console: ResultsConsole, lines: Sequence[str]) -> None:
    if lines:
        console.print()
    for line in lines:
        console.print(cell(line, "dim"), soft_wrap=True)


class Table(NamedTuple):
    headings: tuple[str, ...]
    rows: list[tuple[str | Text, ...]]

    def add_row(self, *cells: str | Text) -> None:
        """A string has no style, and is quicker than a `cell`."""
        self.rows.append(cells)


def plain_table(*headings: str) -> Table:
    """A heading that starts with `>` is a column of numbers, aligned to the right."""
    return Table(headings, [])


def print_table(console: ResultsConsole, table: Table) -> None:
    """Prints without the blanks that pad each line to the table's width."""
    columns = [
        _padded(console, heading, [row[place] for row in table.rows])
        for place, heading in enumerate(table.headings)
    ]
    width = sum(width + len(_GAP) for width, _ in columns) - len(_GAP)
    if console.folds and width > console.width and len(table.rows) <= _MOST_FOLDED_ROWS:
        _print_folded(console, table)
    else:
        lines = map(_GAP.join, zip(*(texts for _, texts in columns), strict=True))
        console.file.write("\n".join(map(str.rstrip, lines)) + "\n")


def _padded(console: ResultsConsole, heading: str, cells: Sequence[str | Text]) -> tuple[int, list[str]]:
    """A column's width, and its cells at that width."""
    cells = [cell(heading.removeprefix(">"), "bold"), *cells]
    texts = [printable(item) if isinstance(item, str) else item.plain for item in cells]
    lengths = [len(text) if text.isascii() else cell_len(text) for text in texts]
    width = max(lengths)
    if console.is_terminal:
        styles = ("" if isinstance(item, str) else str(item.style) for item in cells)
        texts = list(map(console.styled, texts, styles))
    blanks = [" " * (width - length) for length in lengths]
    sides = (blanks, texts) if heading.startswith(">") else (texts, blanks)
    return width, list(map(operator.add, *sides))


def _print_folded(console: Console, table: Table) -> None:
    folded = rich_table.Table(box=None, pad_edge=False, header_style="bold")
    for heading in table.headings:
        if heading.startswith(">"):
            folded.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            folded.add_column(heading, overflow="fold")
    for row in table.rows:
        folded.add_row(*(cell(item) if isinstance(item, str) else item for item in row))
    for segments in console.render_lines(folded, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
