"""Sees that a table has a row for each result, which cannot be read without `--column`."""

import re
from collections import Counter
from collections.abc import Sequence

from tracker.importers.formats import wide_csv
from tracker.importers.parsing import cells, per_run
from tracker.importers.parsing.input_file import UnknownColumns
from tracker.importers.parsing.metric_units import is_named_in_options, split_unit
from tracker.importers.parsing.origin import environment_key
from tracker.importers.parsing.table import CsvTable
from tracker.importers.parsing.unclear_columns import varies
from tracker.units import parse_unit


def refuse_long_table(table: CsvTable, *, rows_are_commits: bool) -> None:
    """Read as a column for each result, it would have its rows pooled and its sizes taken for times."""
    at, options = wide_csv.labels_of(table), table.file.options
    labels = [*at, *map(table.named_column, options.parameters)]
    numbers = wide_csv.numeric_columns(table, labels)
    sizes = [column for column in numbers if _is_size(table, column) and len(numbers) > 1]
    cause = ""
    if (unit := _unit_column(table)) is not None and not _is_one_known_unit(table, unit, numbers):
        cause = f"the column '{table.header[unit]}' gives each row's unit"
    elif rows_are_commits:
        # With no commit, each time becomes one, so a setting that takes turns would zigzag through a series.
        by_time = at.commit < 0 and not options.commit
        texts = [c for c in _text_settings(table, labels) if per_run.is_setting_key(table.header[c])]
        place = [column for column in labels if column not in (at.timestamp, at.branch, at.status)]
        for column in sizes + (texts if by_time or unit is not None else []):
            if varies(
                table, column, place, must_recur=by_time and not per_run.are_round(table.sample(column))
            ):
                cause = cause or f"rows differ in '{table.header[column]}'"
    elif "provider" in table.header and varies(table, table.header.index("provider"), []):
        cause = "rows differ in 'provider'"
    if cause:
        raise UnknownColumns(f"has a row for each result: {cause}.", table.header_line)


def _unit_column(table: CsvTable) -> int | None:
    headed = (
        c for c, heading in enumerate(table.header) if per_run.words_of(heading)[-1:] in (["unit"], ["units"])
    )
    return next((column for column in headed if any(map(parse_unit, table.sample(column)))), None)


def _is_one_known_unit(table: CsvTable, unit: int, numbers: list[int]) -> bool:
    """Whether the unit column only repeats what headings or `--unit` say, of columns that are all results."""
    options = table.file.options
    bare = [c for c in numbers if not split_unit(table.header[c])[1] and not _is_named(table, c)]
    stated = set(map(parse_unit, set(table.cells_of(unit))))
    return not bare or (
        stated == {parse_unit(options.units.get("", ""))}
        and not (len(numbers) > 1 and any(_is_size(table, column) for column in bare))
    )


def _is_named(table: CsvTable, column: int) -> bool:
    return is_named_in_options(table.file, [table.header[column]])


def _is_size(table: CsvTable, column: int) -> bool:
    heading = table.header[column]
    numbers = [cells.readings(cell).values() for cell in table.sample(column)]
    if not numbers or _is_named(table, column) or not per_run.may_be_setting_key(heading):
        return False
    is_whole = all(any(number.is_integer() for number in found) for found in numbers)
    if per_run.is_fraction_key(heading):
        return len(per_run.words_of(heading)) == 1 and all(numbers)
    counts = Counter(table.sample(column))
    is_grid = len(counts) > 1 and min(counts.values()) > 1 and "0" not in counts
    # Where every result is rounded to a whole number, results recur as well.
    first_cells = (cell for row in table.head for cell in row)
    is_grid = is_grid and any(re.fullmatch(r"\d+[.,]\d*[1-9]", cell) for cell in first_cells)
    is_round = len(numbers) > 2 and per_run.are_round(table.sample(column))
    return is_whole and (per_run.is_dimension_key(heading) or is_round or is_grid)


def _text_settings(table: CsvTable, labels: Sequence[int]) -> list[int]:
    return [
        column
        for column, heading in enumerate(table.header)
        if column not in labels
        and per_run.may_be_setting_key(heading)
        and (texts := [cell for cell in table.sample(column) if not cells.readings(cell)])
        and not all(map(cells.outcome_in, texts))
        and not environment_key(heading, texts[0])
        and (per_run.is_setting_key(heading) or not any(map(cells.is_quantity, texts)))
    ]
