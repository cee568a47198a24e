"""Our own CSV, a row for each sample. Histories run to millions of rows, so its loop is kept lean."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any, TypeVar

from tracker.errors import suggestion
from tracker.importers.parsing import cells
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import FileError, InputFile, UnknownColumns
from tracker.importers.parsing.metric_units import (
    MetricSpec,
    parse_direction,
    resolve_metric,
    split_unit,
    unit_of_cell,
)
from tracker.importers.parsing.names import clean_message, clean_name, unguard_formula
from tracker.importers.parsing.origin import ORIGIN
from tracker.importers.parsing.other_columns import OtherColumns
from tracker.importers.parsing.table import CsvTable, column_key
from tracker.importers.parsing.unclear_columns import refuse_unclear_columns
from tracker.model.facts import Attempt, Measurement, Outcome

COLUMNS = (
    "commit",
    "case",
    "value",
    "unit",
    "target",
    "metric",
    "better",
    "timer",
    "process",
    "outcome",
    "message",
    "timestamp",
    "branch",
    "snapshot",
)
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_SHORT_OUTCOMES = {
    "pass": Outcome.PASSED,
    "ok": Outcome.PASSED,
    "success": Outcome.PASSED,
    "fail": Outcome.FAILED,
    "failure": Outcome.FAILED,
    "error": Outcome.FAILED,
    "skip": Outcome.SKIPPED,
    "oom": Outcome.OUT_OF_MEMORY,
    "timeout": Outcome.TIMED_OUT,
    "canceled": Outcome.CANCELLED,
}
_NOTHING: Mapping[str, str] = {}

Key = TypeVar("Key")
Value = TypeVar("Value")


class _Memo(dict[Key, Value]):
    """Cells repeat, so each is parsed once. Bounded, for the files in which they do not."""

    def __init__(self, parse: Callable[[Key], Value]) -> None:
        self._parse = parse

    def __missing__(self, key: Key) -> Value:
        if len(self) > 200_000:
            self.clear()
        value = self[key] = self._parse(key)
        return value


def recognises(table: CsvTable) -> bool:
    keys = {column_key(split_unit(heading)[0]) for heading in table.header}
    if "case" in keys:
        return bool(keys & {"value", "unit", "outcome"})
    return {"value", "unit"} <= keys


def read(table: CsvTable, file: InputFile) -> Iterator[Attempt]:
    at, header_unit = _find_columns(table, file)
    others = _other_columns(table, file, at)
    table.number_columns = [at["value"]]
    names: _Memo[str, str] = _Memo(lambda cell: clean_name(unguard_formula(cell)))
    outcomes = _Memo(_parse_outcome)

    def parse_spec(key: tuple[str, ...]) -> MetricSpec:
        metric, unit, better, timer = (names[cell] for cell in key[:4])
        unit = unit_of_cell(cell, own_unit, unit or header_unit)
        called = [name for name in (metric, case) if name]
        better = parse_direction(better)
        return resolve_metric(file, called, unit, metric=metric, better=better, timer=timer)

    # An option that names a case makes the unit or direction depend on the case.
    by_case = any(file.options.units) or any(file.options.better)
    spec_cells = itemgetter(*(at[c] for c in ("metric", "unit", "better", "timer", *["case"] * by_case)))
    commit_cells = itemgetter(at["commit"], at["timestamp"], at["branch"])
    other_columns = ("case", "value", "target", "process", "outcome", "message", "snapshot")
    other_cells = itemgetter(*(at[column] for column in other_columns))
    specs, about, commit, started = _Memo(parse_spec), None, "", 0.0
    to_number, passed, described = table.number, Outcome.PASSED, (_NOTHING, _NOTHING)
    needs_commit = not (file.has_commit_elsewhere if at["commit"] < 0 else file.options.commit)
    # For each attempt with a `process`: its start, its environment and details, then for each row a spec and
    # a value, or an outcome and a message. Flat lists take a third of the memory that AttemptBuilders would.
    processes: dict[tuple[str, str, str, str, str, int | str], list[Any]] = {}
    for row in table.rows():
        case, cell, target, process, outcome_cell, message, snapshot = other_cells(row)
        case = names[case]
        if not case or not row[at["commit"]].strip():
            if any(map(cells.is_summary, row)) and (not case or needs_commit):
                continue
            if not case or needs_commit:
                raise FileError(
                    "the row has no commit. Fill it in, or add --commit." if case else "the row has no case."
                )
        if (row_about := commit_cells(row)) != about:  # a commit's rows usually stand together
            about = row_about
            commit, time = names[about[0]], table.time(about[1], at["timestamp"])
            file.describe_commit(commit, time, names[about[2]])
            started = time or 0.0
        outcome = outcomes[outcome_cell] or passed
        message = message and clean_message(unguard_formula(message))
        spec, value, own_unit = None, 0.0, ""
        if others.read:
            described = others.of(row)
        if outcome is passed:
            number = to_number(cell) if cell else None
            if number is None and (quantity := table.quantity(cell)):
                number, own_unit = quantity
            if number is not None and math.isfinite(number):
                spec = specs[(*spec_cells(row), own_unit) if own_unit else spec_cells(row)]
                value = spec.unit.convert(number)
                if not 0 <= value < math.inf and (spec.unit.name == "s" or math.isinf(value)):
                    spec, outcome, message = None, Outcome.FAILED, f"the file gives {number:g} as the value"
            elif cell.strip() or not outcomes[outcome_cell]:
                outcome, message = _instead_of_number(cell.strip(), number, message, outcomes[outcome_cell])
        if (process := names[process]) or processes:  # after one is held back, all are, for order
            apart = described[1].get(ORIGIN, "") if process else table.line
            key = commit, names[snapshot], names[target], case, process, apart
            entries = processes.get(key)
            if entries is None:
                entries = processes[key] = [started, described]
            if spec:
                entries += spec, value
            if not spec or message:
                entries += outcome, message
            continue
        yield _single(
            commit,
            names[snapshot],
            names[target],
            case,
            "",
            started,
            described,
            spec,
            value,
            outcome,
            message,
        )
    for (commit, snapshot, target, case, process, _), entries in processes.items():
        started, described = entries[0], entries[1]
        if len(entries) == 4 and type(entries[2]) is MetricSpec:
            yield _single(
                commit,
                snapshot,
                target,
                case,
                process,
                started,
                described,
                entries[2],
                entries[3],
                passed,
                "",
            )
        else:
            attempt = _gather(entries).attempt(
                case, commit=commit, snapshot=snapshot, target=target, process=process, started=started
            )
            attempt.environment, attempt.details = described
            yield attempt
        entries.clear()


def _single(
    commit: str,
    snapshot: str,
    target: str,
    case: str,
    process: str,
    started: float,
    described: tuple[Mapping[str, str], Mapping[str, str]],
    spec: MetricSpec | None,
    value: float,
    outcome: Outcome,
    message: str,
) -> Attempt:
    """The attempt of one row."""
    attempt = Attempt(case=case, outcome=outcome, environment=described[0], details=described[1])
    # Assigning a field costs a fraction of passing it by keyword.
    attempt.commit, attempt.snapshot, attempt.target = commit, snapshot, target
    attempt.process, attempt.started, attempt.message = process, started, message
    if spec:
        unit = spec.unit.name
        attempt.measurements = (Measurement(spec.metric, value, unit, spec.better, spec.timer),)
    return attempt


def _gather(entries: list[Any]) -> AttemptBuilder:
    builder = AttemptBuilder()
    for position in range(2, len(entries), 2):
        kind, content = entries[position], entries[position + 1]
        if type(kind) is MetricSpec:
            builder.samples.setdefault(kind, []).append(content)
        else:
            builder.report(kind, content)
    return builder


def _find_columns(table: CsvTable, file: InputFile) -> tuple[dict[str, int], str]:
    """Each column's position (-1 if absent), and the unit in a heading such as `value (ms)`."""
    header_unit = ""
    for position, heading in enumerate(table.header):
        name, unit = split_unit(heading)
        if unit and column_key(name) in COLUMNS:
            table.keys[position] = column_key(name)
            header_unit = unit if column_key(name) == "value" else header_unit
    if "outcome" not in table.keys and "status" in table.keys:  # ignoring it would make failures numbers
        table.keys[table.keys.index("status")] = "outcome"
    at = {}
    for column in COLUMNS:
        found = table.column(column)
        at[column] = -1 if found is None else found
    for needed in (["case"], ["value", "outcome"]):
        if all(at[column] < 0 for column in needed):
            raise UnknownColumns(f"the table has no {' or '.join(needed)} column.")
    if at["commit"] < 0 and not file.has_commit_elsewhere:
        raise FileError("the table has no commit column. Add one, or --commit.")
    return at, header_unit


def _other_columns(table: CsvTable, file: InputFile, at: dict[str, int]) -> OtherColumns:
    if file.options.target and at["target"] >= 0 and len(set(table.cells_of(at["target"]))) > 1:
        at["target"] = -1  # under one --target, the file's own are a setting
    others = OtherColumns(table, at.values())
    place = [at[column] for column in ("commit", "snapshot", "target", "case", "metric", "timer")]
    refuse_unclear_columns(table, others.ignored, place + others.read)
    if ignored := ", ".join(table.header[column] for column in others.ignored):
        file.notice(f"ignored columns that the plain CSV does not have: {ignored:.200}.")
    return others


def _parse_outcome(cell: str) -> Outcome | None:
    word = column_key(unicodedata.normalize("NFKC", clean_name(cell))).removesuffix(".")
    outcome = _OUTCOMES.get(word) or _SHORT_OUTCOMES.get(word)
    if word and not outcome:
        raise FileError(f"'{cell:.60}' is not an outcome. {suggestion(word[:60], _OUTCOMES)}")
    return outcome


def _instead_of_number(
    cell: str, number: float | None, message: str, stated: Outcome | None
) -> tuple[Outcome, str]:
    if number is not None:
        return Outcome.FAILED, message or f"the file gives {cell} as the value"
    if not cell:
        raise FileError("the row has neither a value nor an outcome.")
    outcome = cells.outcome_in(cell)
    if outcome is None:
        raise FileError(f"the value '{cell:.60}' is not a number. Put a failure in the outcome column.")
    if stated and outcome is Outcome.MISSING:  # n/a as the value of a plain test
        return stated, message
    return outcome, message or clean_message(cell)
