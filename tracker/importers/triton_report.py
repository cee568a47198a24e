"""The CSV of `triton.testing.perf_report`: input columns, then a column for each provider."""

import re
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
    inputs = _count_inputs(table, source, rows)
    providers = _providers(table, source, inputs)
    cases: dict[str, Figures] = {}
    for row in table.rows():
        if _is_summary(table, row):
            continue
        parameters = {table.header[c]: _input(table, row[c]) for c in range(inputs) if table.header[c]}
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


def _count_inputs(table: Table, source: Source, rows: list[list[str]]) -> int:
    width = len(table.header)
    if (given := source.options.inputs) is not None:
        if given >= width:
            raise FileError(f"--inputs {given} leaves none of the {width} columns for results.")
        return given
    if (labelled := _first_labelled(table.header)) is not None:
        return labelled
    count = 1
    while count < width - 1 and all(_looks_like_input(table, row[count]) for row in rows):
        count += 1
    source.notice(
        f"took {', '.join(table.header[:count])} as input and the other columns as results. "
        "If that is wrong, give the number of input columns with --inputs."
    )
    return count


def _looks_like_input(table: Table, cell: str) -> bool:
    value = table.number(cell)
    if value is None:
        return bool(cell.strip()) and (cell.strip() == "None" or not cells.outcome_in(cell))
    return value.is_integer()


def _shared_label(header: list[str]) -> str | None:
    """Newer versions of Triton end each provider's heading with the plot's ` (ylabel)`."""
    label = re.search(r" \(((?:[^()]|\([^()]*\))*)\)$", header[-1])
    return label[1] if label else None


def _first_labelled(header: list[str]) -> int | None:
    label = _shared_label(header)
    if label is None:
        return None
    results = [h.endswith(f" ({label})") or bool(split_unit(h)[1] and h.endswith(")")) for h in header]
    first = results.index(True, 1)
    # One heading such as `Triton (fp16)` is only a provider's name.
    return (
        first
        if all(results[first:]) and (first < len(header) - 1 or not label or split_unit(label)[1])
        else None
    )


def _providers(table: Table, source: Source, inputs: int) -> dict[int, tuple[str, Quantity]]:
    label = _shared_label(table.header) if _first_labelled(table.header) is not None else None
    providers = {}
    for column, heading in list(enumerate(table.header))[inputs:]:
        name, unit = split_unit(heading)
        if label is not None and heading.endswith(f" ({label})"):
            name, unit = heading.removesuffix(f" ({label})"), split_unit(label)[1]
        providers[column] = name, quantity(source, [name, heading], unit)
    table.refuse_repeated_names(providers)
    return providers
