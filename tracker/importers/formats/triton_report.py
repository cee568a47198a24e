"""The CSV of `triton.testing.perf_report`: input columns, then a column for each provider."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tracker.importers.parsing import cells, per_run
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import FileError, InputFile
from tracker.importers.parsing.metric_units import split_unit
from tracker.importers.parsing.names import case_name
from tracker.importers.parsing.namesakes import Namesakes
from tracker.importers.parsing.origin import FORMER_NAME, ORIGIN
from tracker.importers.parsing.other_columns import OtherColumns
from tracker.importers.parsing.result_column import ResultColumn
from tracker.importers.parsing.table import CsvTable
from tracker.model.facts import Attempt
from tracker.units import parse_unit


def recognises(table: CsvTable) -> bool:
    """Nothing marks this format, so it is tried last."""
    return any(cells.is_quantity(cell) for row in table.head for cell in row[1:])


def benchmark_name(file: InputFile) -> str:
    return file.options.name or file.path.stem


def read(table: CsvTable, file: InputFile) -> Iterator[Attempt]:
    rows = [row for row in table.rows() if not _is_summary(table, row)]
    table.line = table.header_line
    label = _plot_label(table.header)
    inputs = _input_columns(table, file, rows, label)
    if file.options.inputs is None:
        _refuse_measured_inputs(table, rows, inputs, is_guess=label is None)
    results = [column for column in range(len(table.header)) if column not in inputs]
    for column in list(results):
        has_only_remarks = all(_is_remark(table, row[column]) for row in rows)
        if has_only_remarks and any(row[column] for row in rows):
            results.remove(column)
    others = OtherColumns(table, inputs + results)
    for column in others.ignored:
        file.notice(f"ignored the column '{table.header[column]}', which has no numbers.")
    table.refuse_repeated_names(results)
    table.refuse_repeated_names(column for column in inputs if table.header[column])
    providers = {column: _provider(table, column, label) for column in results}
    stated = benchmark_name(file)
    benchmark = file.options.name or per_run.without_run_marks(stated) or "results"
    namesakes, former_namesakes = Namesakes(file), Namesakes(replace(file, notices={}))
    for row in table.rows():
        if _is_summary(table, row):
            continue
        parameters = {table.header[c]: _input(table, row[c]) for c in inputs if table.header[c]}
        environment, details = others.of(row)
        for column, provider in providers.items():
            named = parameters | {"provider": provider.name}
            case = namesakes.next_name(case_name(benchmark, named), details.get(ORIGIN))
            former = former_namesakes.next_name(case_name(stated, named), details.get(ORIGIN))
            builder = AttemptBuilder()
            if cell := row[column].strip():
                provider.add(builder, cell)
            attempt = builder.attempt(case, environment=environment, details=details)
            if former != case:
                attempt.details = {**details, FORMER_NAME: former}
            yield attempt


def _is_summary(table: CsvTable, row: list[str]) -> bool:
    """A row named `sum` or `mean` is a summary only if the inputs are numbers. It may name an operator."""
    if not cells.is_summary(row[0]):
        return False
    return bool(cells.readings(table.head[0][0])) or row[0].strip().lower().startswith(("total", "average"))


def _input(table: CsvTable, cell: str) -> str:
    """pandas prints 256 as 256.000000."""
    value = table.number(cell)
    return cell.strip() if value is None else f"{value:.15g}"


def _input_columns(table: CsvTable, file: InputFile, rows: list[list[str]], label: str | None) -> list[int]:
    header = table.header
    if (given := file.options.inputs) is not None:
        if given >= len(header):
            raise FileError(f"--inputs {given} leaves none of the {len(header)} columns for results.")
        return list(range(given))
    like_input = [all(_looks_like_input(table, row[column]) for row in rows) for column in range(len(header))]
    labelled = [
        c for c, heading in enumerate(header) if _has_unit(heading) or heading.endswith(f" ({label})")
    ]
    labelled = sorted({*labelled, *(c for c in range(1, len(header)) if _has_units_in_cells(table, c))})
    if 0 in labelled and not like_input[0]:  # the columns have been moved about
        return [column for column in range(len(header)) if column not in labelled]
    first = next((column for column in labelled if column), None)
    if first and (label is not None or all(like_input[1:first])):
        return list(range(first))
    if not like_input[0] and like_input[-1] and cells.readings(rows[0][len(header) - 1]):
        raise FileError(
            f"the inputs must come first. If '{header[0]}' is one, add --inputs with their number."
        )
    count = 1
    while count < len(header) - 1 and like_input[count]:
        count += 1
    if count < len(header) - 1 and _tells_rows_apart(table, rows, count):
        raise FileError(
            f"rows differ only in '{header[count]}'. If it is an input, add --inputs {count + 1}; "
            f"if it is a result, --inputs {count}."
        )
    file.notice(
        f"took {', '.join(header[:count])} as input and the other columns as results. "
        "If that is wrong, give the number of input columns with --inputs."
    )
    return list(range(count))


def _refuse_measured_inputs(
    table: CsvTable, rows: list[list[str]], inputs: list[int], is_guess: bool
) -> None:
    """A result in a name would make a new case of every run."""
    for place, column in enumerate(inputs):
        heading, values = table.header[column], [row[column].strip() for row in rows]
        if not heading or per_run.are_round(values):
            continue
        numbers = [table.number(value) for value in values]
        has_fractions = any(number is not None and not number.is_integer() for number in numbers)
        seems_measured = per_run.look_measured(heading, values) or not per_run.may_be_setting_key(heading)
        if has_fractions:
            is_doubtful = seems_measured and len(set(values)) == len(rows)
        elif None in numbers or per_run.is_setting_key(heading):
            is_doubtful = any(map(cells.is_rough_number, values))
        else:
            # Whole numbers that are new in every row, though the columns before them tell the rows apart.
            before = {tuple(row[c] for c in inputs[:place]) for row in rows}
            is_doubtful = place > 0 and len(before) == len(set(values)) == len(rows)
            is_doubtful = is_doubtful and (is_guess or seems_measured)
        if is_doubtful:
            other = f"--inputs {column}" if column else "name the table's columns with --column"
            raise FileError(
                f"'{heading}' may be a result, which must not be part of a name. "
                f"If it is an input, add --inputs {inputs[-1] + 1}; if it is a result, {other}."
            )


def _tells_rows_apart(table: CsvTable, rows: list[list[str]], column: int) -> bool:
    """Whether a column of fractions is an axis of the grid, as a dropout rate is."""
    inputs, values = {tuple(row[:column]) for row in rows}, {row[column] for row in rows}
    is_axis = per_run.is_fraction_key(table.header[column]) or len(values) * 2 <= len(rows)
    return is_axis and len(inputs) < len(rows) == len({tuple(row[: column + 1]) for row in rows})


def _looks_like_input(table: CsvTable, cell: str) -> bool:
    value = table.number(cell)
    if value is None:
        return bool(cell.strip()) and (cell.strip() == "None" or not cells.outcome_in(cell))
    return value.is_integer()


def _is_remark(table: CsvTable, cell: str) -> bool:
    return table.number(cell) is None and not cells.outcome_in(cell) and not cell.strip()[:1].isdigit()


def _has_unit(heading: str) -> bool:
    return heading.endswith((")", "]")) and bool(split_unit(heading)[1])


def _has_units_in_cells(table: CsvTable, column: int) -> bool:
    """A size, such as `4 MB`, is as often an input."""
    units = (parse_unit(cells.split_quantity(cell)[1]) for cell in table.sample(column))
    return any(unit and unit.name != "B" for unit in units)


def _plot_label(header: list[str]) -> str | None:
    """Newer versions of Triton end each provider's heading with the plot's ` (ylabel)`."""
    endings = (re.search(r" \(((?:[^()]|\([^()]*\))*)\)$", heading) for heading in header[1:])
    for label, count in Counter(ending[1] for ending in endings if ending).most_common(1):
        # A lone `Triton (fp16)` is only a provider's name.
        if count > 1 or not label or split_unit(label)[1]:
            return label
    return None


def _provider(table: CsvTable, column: int, label: str | None) -> ResultColumn:
    heading = table.header[column]
    name, unit = split_unit(heading)
    if label is not None and heading.endswith(f" ({label})"):
        name, unit = heading.removesuffix(f" ({label})"), split_unit(label)[1]
    return ResultColumn(table, column, name, unit)
