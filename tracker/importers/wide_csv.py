"""A row for each commit and a column for each result, as Apache Otava and spreadsheets keep them."""

from collections.abc import Iterator
from datetime import UTC, datetime

from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.names import clean_name
from tracker.importers.quantities import Quantity, quantity, split_unit
from tracker.importers.source import FileError, Source
from tracker.importers.table import Table
from tracker.model import Attempt, Outcome

_COMMIT = ("commit", "commit_id", "commit_sha", "commit_hash", "git_commit", "git_sha", "git_hash")
_OTHER_COMMIT = ("sha", "hash", "revision", "rev", "version")
_TIME = ("timestamp", "datetime", "date", "time", "commit_date", "commit_time")
_CASE = ("case", "benchmark", "kernel", "test", "name")
_BOOKKEEPING = ("", "id", "index", "#", "build", "build_id", "build_number", "run", "run_id", "job_id", "pr")


def recognises(table: Table) -> bool:
    return table.column(*_COMMIT, *_OTHER_COMMIT) is not None or _time_column(table) is not None


def read(table: Table, source: Source) -> Iterator[Attempt]:
    positions = [table.column(*_COMMIT, *_OTHER_COMMIT), _time_column(table), table.column(*_CASE)]
    positions += [table.column("branch"), table.column("target"), table.column("outcome", "status")]
    labels = [-1 if column is None else column for column in positions]
    at_commit, at_time, at_case, at_branch, at_target, at_status = labels
    results = _result_columns(table, source, labels, named_rows=at_case >= 0)
    table.number_columns, row_labels = list(results), {0, at_commit, at_time} - {at_case, -1}
    for row in table.rows():
        if any(cells.is_summary(row[column]) for column in row_labels):
            continue
        commit, time = clean_name(row[at_commit]), table.time(row[at_time], at_time)
        if not commit and not source.options.commit:
            if time is None:
                raise FileError("the row has neither a commit nor a time. Fill one in, or add --commit.")
            commit = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            source.notice(f"rows with no commit are labelled by their time, such as {commit}.", "labels")
        source.describe_commit(commit, time, clean_name(row[at_branch]))
        row_case, target = clean_name(row[at_case]), clean_name(row[at_target])
        if at_case >= 0 and not row_case:
            raise FileError(f"the row has no {table.header[at_case]}.")
        cases: dict[str, Figures] = {}
        status = row[at_status] and cells.outcome_in(row[at_status])
        for column, (name, measured) in results.items():
            if status and status is not Outcome.MISSING:
                cases.setdefault(row_case or name, Figures()).report(status, row[at_status])
            elif cell := row[column].strip():
                figures = cases.setdefault(row_case or name, Figures())
                if isinstance(found := table.figure(row, column), Outcome):
                    figures.report(found, cell)
                else:
                    figures.add(measured, found, zero_fails=measured.cannot_be_zero)
        for case, figures in cases.items():
            yield figures.attempt(case, commit=commit, target=target, started=time or 0.0)


def _time_column(table: Table) -> int | None:
    """A column named `time` may as well hold durations."""
    for key in _TIME:
        if (column := table.column(key)) is not None:
            first = [row[column] for row in table.head if len(row) > column and not cells.is_summary(row[0])]
            texts = [cell for cell in first if cell.strip() and not cells.outcome_in(cell)]
            if key != "time" or any(
                cells.time_if_clear(cell) or cells.is_ambiguous_date(cell) for cell in texts
            ):
                return column
    return None


def _result_columns(
    table: Table, source: Source, labels: list[int], named_rows: bool
) -> dict[int, tuple[str, Quantity]]:
    skipped = (*_BOOKKEEPING, *_COMMIT, *_OTHER_COMMIT)
    unproven = {c for c, key in enumerate(table.keys) if c not in labels and key not in skipped}
    candidates = sorted(unproven)
    for row in table.rows():
        unproven -= {column for column in unproven if cells.readings(row[column])}
        if not unproven:
            break
    results: dict[int, tuple[str, Quantity]] = {}
    table.line = table.header_line
    for column in candidates:
        heading = table.header[column]
        name, unit = split_unit(heading)
        if column in unproven and not (unit or _holds_only_outcomes(table, column)):
            source.notice(f"ignored the column '{heading}', which has no numbers.")
            continue
        measured = quantity(source, [name, heading], unit, metric=name if named_rows else "")
        results[column] = name, measured
    if not results:
        raise FileError("no column holds results.")
    table.refuse_repeated_names(results)
    return results


def _holds_only_outcomes(table: Table, column: int) -> bool:
    outcomes = [cells.outcome_in(row[column]) for row in table.head if row[column:] and row[column].strip()]
    return all(outcomes) and any(outcome and outcome.is_failure for outcome in outcomes)
