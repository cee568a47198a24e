"""A row for each commit and a column for each result, as Apache Otava and spreadsheets keep them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from tracker.importers.parsing import cells, per_run
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import FileError, InputFile, UnknownColumns
from tracker.importers.parsing.metric_units import split_unit
from tracker.importers.parsing.names import case_name, clean_name
from tracker.importers.parsing.origin import ORIGIN, environment_key
from tracker.importers.parsing.other_columns import OtherColumns, ParameterColumns
from tracker.importers.parsing.result_column import ResultColumn
from tracker.importers.parsing.table import CsvTable
from tracker.importers.parsing.unclear_columns import refuse_unclear_columns
from tracker.model.facts import Attempt, Outcome
from tracker.units import counted

STATUS = ("outcome", "status")
_COMMIT = ("commit", "commit_id", "commit_sha", "commit_hash", "git_commit", "git_sha", "git_hash")
_OTHER_COMMIT = ("sha", "hash", "revision", "rev", "version")
_TIME = ("timestamp", "datetime", "date", "time", "commit_date", "commit_time")
_CASE = ("case", "benchmark", "kernel", "test", "name")
_BOOKKEEPING = ("", "id", "index", "#", "build", "build_id", "build_number", "run", "run_id", "job_id", "pr")
_EMPTY = "its cell in the table is empty"


class Labels(NamedTuple):
    """The columns that say whose results a row holds. -1 for one that the table lacks."""

    commit: int
    timestamp: int
    case: int
    branch: int
    target: int
    status: int


def recognises(table: CsvTable) -> bool:
    return table.column(*_COMMIT, *_OTHER_COMMIT) is not None or _time_column(table) is not None


def labels_of(table: CsvTable) -> Labels:
    found = [
        table.role_column("commit", *_COMMIT, *_OTHER_COMMIT),
        _time_column(table),
        table.role_column("case", *_CASE),
        table.role_column("branch", "branch"),
        table.role_column("target", "target"),
        table.role_column("outcome", *STATUS),
    ]
    return Labels(*(-1 if column is None else column for column in found))


def read(table: CsvTable, file: InputFile) -> Iterator[Attempt]:
    at, parameters = labels_of(table), ParameterColumns(table)
    results = _result_columns(table, [*at, *parameters.columns], named_rows=at.case >= 0)
    others = OtherColumns(table, [*at, *parameters.columns, *results])
    unclear = list(others.ignored)
    if len(results) > 1:  # one of them may be a size, though it has a unit
        unclear += [c for c in results if not per_run.may_be_setting_key(table.header[c])]
    place = [at.commit if at.commit >= 0 else at.timestamp, at.case, at.target]
    refuse_unclear_columns(table, unclear, place + parameters.columns + others.read)
    for column in others.ignored:
        if table.keys[column] not in (*_BOOKKEEPING, *_COMMIT, *_OTHER_COMMIT):
            file.notice(f"ignored the column '{table.header[column]}', which has no numbers.")
    table.number_columns, row_labels = list(results), {0, at.commit, at.timestamp} - {at.case, -1}
    attempts = []
    for row in table.rows():
        if any(cells.is_summary(row[column]) for column in row_labels):
            continue
        commit, time = clean_name(row[at.commit]), table.time(row[at.timestamp], at.timestamp)
        by_folder = file.folder_commit and (time is None or file.options.names_columns)
        if not (commit or file.options.commit or by_folder):
            if time is None:
                raise FileError("the row has neither a commit nor a time. Fill one in, or add --commit.")
            commit = time_label(time, file)
        file.describe_commit(commit, time, clean_name(row[at.branch]))
        row_case, target = clean_name(row[at.case]), clean_name(row[at.target])
        if at.case >= 0 and not row_case:
            raise FileError(f"the row has no {table.header[at.case]}.")
        (named, versions), (environment, details) = parameters.of(row), others.of(row)
        for benchmark, builder in _read_row(row, results, row_case, row[at.status]).items():
            attempt = builder.attempt(case_name(benchmark, named), commit=commit, target=target)
            attempt.started, attempt.details = time or 0.0, details
            attempt.environment = {**versions, **environment} if versions else environment
            attempts.append(attempt)
    return iter(_without_idle_cells(attempts, file, named_rows=at.case >= 0))


def time_label(time: float, file: InputFile) -> str:
    label = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    file.notice(f"rows with no commit are labelled by their time, such as {label}.", "labels")
    return label


def _read_row(
    row: list[str], results: dict[int, ResultColumn], row_case: str, status: str
) -> dict[str, AttemptBuilder]:
    builders: dict[str, AttemptBuilder] = defaultdict(AttemptBuilder)
    outcome = cells.outcome_in(status) if status else None
    for column, result in results.items():
        builder = builders[row_case or result.name]
        if outcome and outcome is not Outcome.MISSING:
            builder.report(outcome, status)
        elif cell := row[column].strip():
            result.add(builder, cell)
    for builder in builders.values():
        builder.report(Outcome.MISSING, _EMPTY)  # any other outcome outranks it
    return builders


def _without_idle_cells(attempts: list[Attempt], file: InputFile, named_rows: bool) -> list[Attempt]:
    """An empty cell is a missing result, unless the table shows that none was due.

    None is due before a case's first result, on a target or in a setting that only others use, or where
    another row has the commit's result.
    """

    def series(attempt: Attempt) -> tuple[str, ...]:
        return attempt.case, attempt.target, attempt.details.get(ORIGIN, "")

    filled = [attempt for attempt in attempts if attempt.message != _EMPTY]
    cases, present = {a.case for a in filled}, {(a.commit, series(a)) for a in filled}
    begun, idle = set(), set()
    in_order = attempts
    if all(attempt.started for attempt in attempts):
        in_order = sorted(attempts, key=lambda attempt: attempt.started)
    for attempt in in_order:
        if attempt.message != _EMPTY:
            begun.add(series(attempt))
        elif (attempt.commit, series(attempt)) in present or not (
            named_rows or series(attempt) in begun or attempt.case not in cases
        ):
            idle.add(id(attempt))
    if count := len(attempts) - len(filled) - len(idle):
        file.notice(
            f"{counted(count, 'empty cell')} stand{'s' * (count == 1)} for a missing result. "
            "For a case that no longer runs, write skipped, or delete its column."
        )
    return [attempt for attempt in attempts if id(attempt) not in idle]


def _time_column(table: CsvTable) -> int | None:
    """A column named `time` may as well hold durations, and a table may have one of each."""
    if "timestamp" in table.file.options.columns:
        return table.role_column("timestamp")
    for key in _TIME:
        if key != "time" and (column := table.role_column("timestamp", key)) is not None:
            return column
        for column in (c for c, column_key in enumerate(table.keys) if column_key == key == "time"):
            first = [row[column] for row in table.head if not cells.is_summary(row[0])]
            texts = [cell for cell in first if cell.strip() and not cells.outcome_in(cell)]
            if any(cells.time_if_clear(cell) or cells.is_ambiguous_date(cell) for cell in texts):
                return column
    return None


def numeric_columns(table: CsvTable, labels: Sequence[int]) -> list[int]:
    """The columns that may hold results, by their headings and cells."""
    skipped = (*_BOOKKEEPING, *_COMMIT, *_OTHER_COMMIT)
    candidates = [
        column
        for column, key in enumerate(table.keys)
        if column not in labels and key not in skipped and not environment_key(key, "")
    ]
    # `4 MB` under `size` describes the input, unless there is nothing else.
    inputs = {c for c in candidates if per_run.is_setting_key(table.header[c]) and len(candidates) > 1}
    unproven, empty = set(candidates), set(candidates)
    for row in table.rows():
        unproven -= {c for c in unproven if (cells.readings if c in inputs else cells.is_quantity)(row[c])}
        empty -= {column for column in empty if row[column].strip()}
        if not unproven:
            break
    units = {column for column in candidates if split_unit(table.header[column])[1]}
    # In a file of one commit, an empty column is a missing result if it is headed like the results.
    silent = {
        c for c in empty if not units and c not in inputs and not per_run.is_remark_key(table.header[c])
    }
    return [
        c for c in candidates if c not in unproven or c in units | silent or _holds_only_outcomes(table, c)
    ]


def _result_columns(table: CsvTable, labels: list[int], named_rows: bool) -> dict[int, ResultColumn]:
    columns = numeric_columns(table, labels)
    if not columns:
        raise UnknownColumns("no column holds results.", table.header_line)
    table.refuse_repeated_names(columns)
    parts = {column: split_unit(table.header[column]) for column in columns}
    return {
        c: ResultColumn(table, c, name, unit, name if named_rows else "") for c, (name, unit) in parts.items()
    }


def _holds_only_outcomes(table: CsvTable, column: int) -> bool:
    outcomes = list(map(cells.outcome_in, table.sample(column)))
    return all(outcomes) and any(outcome and outcome.is_failure for outcome in outcomes)
