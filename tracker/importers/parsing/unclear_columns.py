"""Refuses a table whose rows would be pooled, though they differ in a column that may be a setting."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tracker.importers.parsing import cells, per_run
from tracker.importers.parsing.input_file import FileError
from tracker.importers.parsing.metric_units import is_named_in_options
from tracker.importers.parsing.table import CsvTable


def refuse_unclear_columns(table: CsvTable, columns: Iterable[int], place: Sequence[int]) -> None:
    """Rows that agree in the columns of `place` are taken for repeats, as are those of different runs."""
    runs = [column for column, heading in enumerate(table.header) if per_run.counts_runs(heading)]
    for column in columns:
        heading = table.header[column]
        if is_named_in_options(table.file, [heading]):
            continue
        if per_run.is_unclear(heading, table.sample(column)) and varies(table, column, [*place, *runs]):
            raise FileError(
                f"rows of one case differ in '{heading}'. If that makes another case, add --column "
                f"{shlex.quote(f'param={heading}')}; if not, "
                f"--better {shlex.quote(f'{heading}=unknown')} (or lower, or higher).",
                table.line,
            )


def varies(table: CsvTable, column: int, place: Sequence[int], must_recur: bool = False) -> bool:
    """Whether rows that agree in `place` differ in the column; with `must_recur`, to and fro."""
    seen: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for row in table.rows():
        values, cell = seen[tuple(row[label] for label in place)], row[column].strip()
        if cell and cell not in values[-1:] and not cells.is_summary(row[0]):
            if cell in values[-1000:] if must_recur else values:
                return True
            values.append(cell)
    return False
