"""A table with a row for each result, whose columns the user names with `--column ROLE=HEADING`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from tracker.importers.formats.wide_csv import STATUS, time_label
from tracker.importers.parsing import cells
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import ROLES, FileError, InputFile, UnknownColumns
from tracker.importers.parsing.metric_units import (
    MetricSpec,
    parse_direction,
    resolve_metric,
    split_unit,
    unit_of_cell,
)
from tracker.importers.parsing.names import case_name, clean_name, unguard_formula
from tracker.importers.parsing.origin import ORIGIN
from tracker.importers.parsing.other_columns import OtherColumns, ParameterColumns
from tracker.importers.parsing.table import CsvTable
from tracker.importers.parsing.unclear_columns import refuse_unclear_columns
from tracker.model.facts import Attempt, Outcome

# As in the plain CSV, and found by these headings alone.
PLAIN_COLUMNS = ("branch", "better", "timer", "process", "message")


def recognises(table: CsvTable) -> bool:
    options = table.file.options
    has_value = "value" in table.keys or not options.columns.keys().isdisjoint(("value", "unit", "metric"))
    return options.names_columns and has_value


def read(table: CsvTable, file: InputFile) -> Iterator[Attempt]:
    at = _find_columns(table, file)
    table.number_columns = [at["value"]]
    parameters = ParameterColumns(table)
    others = OtherColumns(table, [*at.values(), *parameters.columns])
    text, values = cache(lambda cell: clean_name(unguard_formula(cell))), _Values(table, at)
    by_time = at["commit"] < 0 and not file.has_commit_elsewhere
    place = [at[role] for role in ("commit", "target", "case", "metric", "unit", "timer")]
    if by_time:
        place.append(at["timestamp"])
    refuse_unclear_columns(table, others.ignored, place + parameters.columns + others.read)
    repeats: Counter[tuple[Any, ...]] = Counter()
    attempts: dict[tuple[Any, ...], tuple[AttemptBuilder, str, dict[str, Any]]] = {}
    for row in table.rows():
        benchmark, commit = (
            text(row[at["case"]]) if at["case"] >= 0 else file.options.name,
            text(row[at["commit"]]),
        )
        if _is_summary(row, at, parameters.columns):
            continue
        if not benchmark:
            raise FileError(f"the row has no {table.header[at['case']]}.")
        time = table.time(row[at["timestamp"]], at["timestamp"])
        if (not commit and at["commit"] >= 0 and not file.options.commit) or (by_time and time is None):
            raise FileError("the row has no commit. Fill it in, or add --commit.")
        (named, versions), (environment, details) = parameters.of(row), others.of(row)
        case, target, process = case_name(benchmark, named), text(row[at["target"]]), text(row[at["process"]])
        environment = {**versions, **environment}
        # A case's metrics share an attempt, or one metric's failure beside another's value would be a flake.
        key: tuple[Any, ...] = commit, target, case, details.get(ORIGIN), *environment.values(), process
        metric = text(row[at["metric"]]), text(row[at["unit"]]) if at["metric"] < 0 else ""
        repeats[*key, metric] += not process
        if (key := (*key, repeats[*key, metric])) not in attempts:
            fields = {"commit": commit, "target": target, "process": process, "started": time or 0.0}
            attempts[key] = AttemptBuilder(), case, fields | {"environment": environment, "details": details}
        values.add(attempts[key][0], row, benchmark)
        if not by_time:
            file.describe_commit(commit, time, text(row[at["branch"]]))
    found = [builder.attempt(case, **fields) for builder, case, fields in attempts.values()]
    return iter(_labelled_by_time(found, file) if by_time else found)


class _Values:
    def __init__(self, table: CsvTable, at: dict[str, int]) -> None:
        self._table, self._at = table, at
        self._heading = table.header[at["value"]]
        self._spec = cache(self._new_spec)

    def add(self, builder: AttemptBuilder, row: list[str], benchmark: str) -> None:
        at = self._at
        cell, status, message = (row[at[name]].strip() for name in ("value", "outcome", "message"))
        if (outcome := cells.outcome_in(status) if status else None) and outcome is not Outcome.MISSING:
            builder.report(outcome, message or status)
        elif found := self._table.quantity(cell):
            stated = clean_name(row[at["unit"]]) or split_unit(self._heading)[1]
            unit = unit_of_cell(cell, found[1], stated)
            spec = self._spec(benchmark, unit, *(row[at[name]] for name in ("metric", "better", "timer")))
            builder.add(spec, found[0], zero_fails=spec.cannot_be_zero)
        elif outcome := cells.outcome_in(cell):
            builder.report(outcome, message or cell)
        elif cell:
            raise FileError(f"'{cell:.60}' in the column '{self._heading}' is not a number.")

    def _new_spec(self, benchmark: str, unit: str, metric: str, better: str, timer: str) -> MetricSpec:
        metric = clean_name(metric)
        names = [name for name in (metric, self._heading, benchmark) if name]
        better, timer = parse_direction(better), clean_name(timer)
        return resolve_metric(self._table.file, names, unit, metric=metric, better=better, timer=timer)


def _find_columns(table: CsvTable, file: InputFile) -> dict[str, int]:
    """Each column's position, or -1. A role that the user did not give goes to the column of that name."""
    found = {role: table.role_column(role, role) for role in (*ROLES, *PLAIN_COLUMNS) if role != "param"}
    found["outcome"] = table.role_column("outcome", *STATUS)
    for role in ("value", *["case"] * (not file.options.name)):
        if found[role] is None:
            raise UnknownColumns(f"--column {role}=HEADING is missing.", table.header_line)
    if found["commit"] is None and found["timestamp"] is None and not file.has_commit_elsewhere:
        raise FileError(
            "does not say which commit it measured. Add --commit REV or --column commit=HEADING, "
            "or keep the file in a folder that is named after its commit."
        )
    return {role: -1 if column is None else column for role, column in found.items()}


def _is_summary(row: list[str], at: dict[str, int], parameters: list[int]) -> bool:
    """`sum` and `mean` are operators too, so a row of those must also lack all that results have."""
    marked = next((c for c in (at["case"], at["commit"], 0) if cells.is_summary(row[c])), None)
    if marked is None:
        return False
    roles = ("case", "commit", "timestamp", "target", "metric", "unit")
    filled = [bool(row[c].strip()) for c in {*parameters, *(at[role] for role in roles)} - {-1, marked}]
    if row[marked].strip().lower().startswith(("total", "grand", "average")):
        return not (filled and all(filled))
    return bool(filled) and not any(filled)


def _labelled_by_time(attempts: list[Attempt], file: InputFile) -> list[Attempt]:
    """A file that has each case at only one time is one run, however long that took."""
    times = defaultdict(set)
    for attempt in attempts:
        times[attempt.case, attempt.target, attempt.details.get(ORIGIN)].add(attempt.started)
    is_one_run = all(len(some) == 1 for some in times.values())
    first = min((attempt.started for attempt in attempts), default=0.0)
    for attempt in attempts:
        time = first if is_one_run else attempt.started
        attempt.commit = time_label(time, file)
        file.describe_commit(attempt.commit, time)
    return attempts
