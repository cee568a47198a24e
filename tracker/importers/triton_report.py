"""The CSV of `triton.testing.perf_report`: input columns, then a column for each provider."""

import re
from collections import Counter
from collections.abc import Iterator

from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.names import case_name
from tracker.importers.quantities import Quantity, quantity, split_unit
from tracker.importers.source import FileError, Source
from tracker.importers.table import Table
from tracker.model import Attempt, Outcome


def recognises(table: Table) -> bool:
    """Nothing marks this format, so it is tried last."""
    return any(cells.readings(cell) for row in table.head for cell in row[1:])


def benchmark_name(source: Source) -> str:
    return source.options.name or source.path.stem


def read(table: Table, source: Source) -> Iterator[Attempt]:
    rows = [row for row in table.rows() if not _is_summary(table, row)]
    table.line = table.header_line
    label = _plot_label(table.header)
    inputs = _input_columns(table, source, rows, label)
    results = [column for column in range(len(table.header)) if column not in inputs]
    for column in list(results):
        if rows and all(_is_remark(table, row[column]) for row in rows) and any(row[column] for row in rows):
            source.notice(f"ignored the column '{table.header[column]}', which has no numbers.")
            results.remove(column)
    table.refuse_repeated_names(results)
    providers = {column: _provider(table.header[column], label, source) for column in results}
    cases: dict[str, Figures] = {}
    for row in table.rows():
        if _is_summary(table, row):
            continue
        parameters = {table.header[c]: _input(table, row[c]) for c in inputs if table.header[c]}
        for column, (provider, measured) in providers.items():
            case = case_name(benchmark_name(source), parameters | {"provider": provider})
            figures, cell = cases.setdefault(case, Figures()), row[column].strip()
            found = table.figure(row, column) if cell else None
            if isinstance(found, Outcome):
                figures.report(found, cell)
            else:
                figures.add(measured, found, zero_fails=measured.cannot_be_zero)
    return (figures.attempt(case) for case, figures in cases.items())


def _is_summary(table: Table, row: list[str]) -> bool:
    """Among operators, `sum` and `mean` are inputs."""
    if not cells.is_summary(row[0]):
        return False
    return bool(cells.readings(table.head[0][0])) or row[0].strip().lower().startswith(("total", "average"))


def _input(table: Table, cell: str) -> str:
    """pandas prints 256 as 256.000000."""
    value = table.number(cell)
    return cell.strip() if value is None else f"{value:.15g}"


def _input_columns(table: Table, source: Source, rows: list[list[str]], label: str | None) -> list[int]:
    header = table.header
    if (given := source.options.inputs) is not None:
        if given >= len(header):
            raise FileError(f"--inputs {given} leaves none of the {len(header)} columns for results.")
        return list(range(given))
    like_input = [all(_looks_like_input(table, row[column]) for row in rows) for column in range(len(header))]
    labelled = [
        c for c, heading in enumerate(header) if _has_unit(heading) or heading.endswith(f" ({label})")
    ]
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
    source.notice(
        f"took {', '.join(header[:count])} as input and the other columns as results. "
        "If that is wrong, give the number of input columns with --inputs."
    )
    return list(range(count))


def _looks_like_input(table: Table, cell: str) -> bool:
    value = table.number(cell)
    if value is None:
        return bool(cell.strip()) and (cell.strip() == "None" or not cells.outcome_in(cell))
    return value.is_integer()


def _is_remark(table: Table, cell: str) -> bool:
    return table.number(cell) is None and not cells.outcome_in(cell) and not cell.strip()[:1].isdigit()


def _has_unit(heading: str) -> bool:
    return heading.endswith((")", "]")) and bool(split_unit(heading)[1])


def _plot_label(header: list[str]) -> str | None:
    """Newer versions of Triton end each provider's heading with the plot's ` (ylabel)`."""
    endings = (re.search(r" \(((?:[^()]|\([^()]*\))*)\)$", heading) for heading in header[1:])
    for label, count in Counter(ending[1] for ending in endings if ending).most_common(1):
        # A lone `Triton (fp16)` is only a provider's name.
        if count > 1 or not label or split_unit(label)[1]:
            return label
    return None


def _provider(heading: str, label: str | None, source: Source) -> tuple[str, Quantity]:
    name, unit = split_unit(heading)
    if label is not None and heading.endswith(f" ({label})"):
        name, unit = heading.removesuffix(f" ({label})"), split_unit(label)[1]
    return name, quantity(source, [name, heading], unit)
