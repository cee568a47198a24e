"""The terminal that results are printed to."""

import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracker.report.text import printable


def results_console() -> Console:
    # A CI log has no width, and a case's name must not be folded where people will search for it.
    width = None if sys.stdout.isatty() else 10_000
    return Console(width=width, markup=False, emoji=False, highlight=False, soft_wrap=False)


def cell(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style, overflow="fold")


def plain_table(*headings: str) -> Table:
    """A heading that starts with `>` is a column of numbers, aligned to the right."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        if heading.startswith(">"):
            table.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            table.add_column(heading, overflow="fold")
    return table


def print_table(console: Console, table: Table) -> None:
    """Prints without the blanks that pad each line to the table's width."""
    for segments in console.render_lines(table, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
