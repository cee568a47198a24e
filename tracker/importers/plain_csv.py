"""Our own CSV, a row for each sample. Histories run to millions of rows, so its loop is kept lean."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, TypeVar

from tracker.errors import suggestion
from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.names import clean_message, clean_name, unguard_formula
from tracker.importers.quantities import Quantity, parse_direction, quantity, split_unit
from tracker.importers.source import FileError, Source
from tracker.importers.table import Table, column_key
from tracker.model import Attempt, Measurement, Outcome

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
_NOTHING: dict[str, str] = {}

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


def recognises(table: Table) -> bool:
    keys = {column_key(split_unit(heading)[0]) for heading in table.header}
    if "case" in keys:
        return bool(keys & {"value", "unit", "outcome"})
    return {"value", "unit"} <= keys


def read(table: Table, source: Source) -> Iterator[Attempt]:
    at, header_unit = _find_columns(table, source)
    table.number_columns = [at["value"]]
    names: _Memo[str, str] = _Memo(lambda cell: clean_name(unguard_formula(cell)))
    outcomes = _Memo(_parse_outcome)

    def parse_quantity(key: tuple[str, ...]) -> Quantity:
        metric, unit, better, timer = (names[cell] for cell in key[:4])
        called = [name for name in (metric, case) if name]
        better = parse_direction(better)
        return quantity(source, called, unit or header_unit, metric=metric, better=better, timer=timer)

    # An option that names a case makes the quantity depend on it.
    by_case = any(source.options.units) or any(source.options.better)
    quantity_cells = itemgetter(*(at[c] for c in ("metric", "unit", "better", "timer", *["case"] * by_case)))
    commit_cells = itemgetter(at["commit"], at["timestamp"], at["branch"])
    own = ("case", "value", "target", "process", "outcome", "message", "snapshot")
    other_cells = itemgetter(*(at[column] for column in own))
    quantities, about, commit, started = _Memo(parse_quantity), None, "", 0.0
    needs_commit, to_number, passed = not source.options.commit, table.number, Outcome.PASSED
    # For each attempt with a `process`: its start, then a quantity and a value, or an outcome and a
    # message, for each row. Flat lists take a third of the memory that Figures would.
    processes: dict[tuple[str, str, str, str, str, int], list[Any]] = {}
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
            source.describe_commit(commit, time, names[about[2]])
            started = time or 0.0
        outcome = outcomes[outcome_cell] or passed
        message = message and clean_message(unguard_formula(message))
        measured, value = None, 0.0
        if outcome is passed:
            number = to_number(cell) if cell else None
            if number is not None and math.isfinite(number):
                measured = quantities[quantity_cells(row)]
                value = measured.unit.convert(number)
                if not 0 <= value < math.inf and (measured.unit.name == "s" or math.isinf(value)):
                    measured, outcome, message = (
                        None,
                        Outcome.FAILED,
                        f"the file gives {number:g} as the value",
                    )
            elif cell.strip() or not outcomes[outcome_cell]:
                outcome, message = _instead_of_number(cell.strip(), number, message, outcomes[outcome_cell])
        if (process := names[process]) or processes:  # once one attempt waits, all do, to keep their order
            key = commit, names[snapshot], names[target], case, process, 0 if process else table.line
            entries = processes.get(key)
            if entries is None:
                entries = processes[key] = [started]
            if measured:
                entries += measured, value
            if not measured or message:
                entries += outcome, message
            continue
        yield _single(
            commit, names[snapshot], names[target], case, "", started, measured, value, outcome, message
        )
    for (commit, snapshot, target, case, process, _), entries in processes.items():
        started = entries[0]
        if len(entries) == 3 and type(entries[1]) is Quantity:
            yield _single(
                commit, snapshot, target, case, process, started, entries[1], entries[2], passed, ""
            )
        else:
            yield _gather(entries).attempt(
                case, commit=commit, snapshot=snapshot, target=target, process=process, started=started
            )
        entries.clear()


def _single(
    commit: str,
    snapshot: str,
    target: str,
    case: str,
    process: str,
    started: float,
    measured: Quantity | None,
    value: float,
    outcome: Outcome,
    message: str,
) -> Attempt:
    """The attempt of one row."""
    attempt = Attempt(case=case, outcome=outcome, environment=_NOTHING, details=_NOTHING)
    # Assigning a field costs a fraction of passing it by keyword.
    attempt.commit, attempt.snapshot, attempt.target = commit, snapshot, target
    attempt.process, attempt.started, attempt.message = process, started, message
    if measured:
        unit = measured.unit.name
        attempt.measurements = (Measurement(measured.metric, value, unit, measured.better, measured.timer),)
    return attempt


def _gather(entries: list[Any]) -> Figures:
    figures = Figures()
    for position in range(1, len(entries), 2):
        kind, content = entries[position], entries[position + 1]
        if type(kind) is Quantity:
            figures.samples.setdefault(kind, []).append(content)
        else:
            figures.report(kind, content)
    return figures


def _find_columns(table: Table, source: Source) -> tuple[dict[str, int], str]:
    """Each column's position (-1 if absent), and the unit in a heading such as `value (ms)`."""
    header_unit = ""
    for position, heading in enumerate(table.header):
        name, unit = split_unit(heading)
        if unit and column_key(name) in COLUMNS:
            table.keys[position] = column_key(name)
            header_unit = unit if column_key(name) == "value" else header_unit
    if "outcome" not in table.keys and "status" in table.keys:  # ignoring it would make failures numbers
        table.keys[table.keys.index("status")] = "outcome"
    at = {column: -1 if (found := table.column(column)) is None else found for column in COLUMNS}
    if at["commit"] < 0 and not source.options.commit:
        raise FileError("the table has no commit column. Add one, or --commit.")
    for needed in (["case"], ["value", "outcome"]):
        if all(at[column] < 0 for column in needed):
            raise FileError(
                f"the table has no {' or '.join(needed)} column, only {', '.join(table.header):.200}."
            )
    if ignored := [name for name, key in zip(table.header, table.keys, strict=True) if key and key not in at]:
        source.notice(f"ignored columns that the plain CSV does not have: {', '.join(ignored):.200}.")
    return at, header_unit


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
