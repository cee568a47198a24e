"""The stored tables, and their conversion to and from the model. docs/store.md describes them."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from itertools import repeat
from operator import attrgetter
from typing import Any, Generic, TypeVar, cast

import pyarrow as pa

from tracker.model.facts import Attempt, Commit, Kernel, Measurement, Outcome, Plan, Purpose
from tracker.store.python_values import python_values
from tracker.store.record_rows import RecordRow

FORMAT_VERSION = 1
VERSION_KEY = b"tracker.format"
# Every table's last columns: the write that added a row, and the row's number in it. Compaction keeps them,
# so a row that is in two files for a while is still read once.
IDENTITY = ["batch", "line"]

_TEXT = pa.string()
_TIME = pa.timestamp("us", tz="UTC")
_TEXTS = pa.list_(_TEXT)
_TEXT_MAP = pa.map_(_TEXT, _TEXT)
_METRIC = pa.struct({"metric": _TEXT, "value": pa.float64(), "unit": _TEXT, "better": _TEXT, "timer": _TEXT})
_KERNEL = pa.struct(
    {
        "name": _TEXT,
        "time": pa.float64(),
        "launches": pa.float64(),
        "registers": pa.int32(),
        "spills": pa.int32(),
    }
)

Row = TypeVar("Row")


@dataclass(frozen=True)
class Table(Generic[Row]):
    name: str
    schema: pa.Schema
    kind: type[Row]  # a dataclass with a field for each column

    def encode(self, rows: Sequence[Row], batch: str, first_line: int) -> pa.Table:
        columns = []
        for column in list(self.schema)[: -len(IDENTITY)]:
            values = list(map(_GETTERS.get(column.name) or attrgetter(column.name), rows))
            if column.type == _TIME:
                values = [None if value is None else round(value * 1e6) for value in values]
            columns.append(pa.array(values, column.type))
        columns += [
            pa.repeat(batch, len(rows)),
            pa.array(range(first_line, first_line + len(rows)), pa.int32()),
        ]
        return pa.Table.from_arrays(columns, schema=self.schema)

    def decode(self, table: pa.Table) -> list[Row]:
        table = table.drop_columns(IDENTITY)
        columns = {name: python_values(table[name], _STRUCTS.get(name)) for name in table.column_names}
        if self.kind is Attempt:
            columns["measurements"] = columns["metrics"]
        if "samples" in columns:
            _add_samples(columns["metrics"], columns["samples"])
        # Filled a column at a time, which is four times quicker than a call with 25 keywords for each row.
        rows = [object.__new__(self.kind) for _ in range(len(table))]
        for entry in fields(cast(Any, self.kind)):
            values = columns[entry.name]
            if convert := _CONVERTERS.get(entry.name):
                values = list(map(convert, values))
            deque(map(setattr, rows, repeat(entry.name), values), maxlen=0)
        return rows


# Columns that are not simply the attribute of the same name.
_GETTERS: dict[str, Callable[[Any], Any]] = {
    "metrics": lambda row: [(m.metric, m.value, m.unit, m.better, m.timer) for m in row.measurements],
    "samples": lambda row: [m.samples for m in row.measurements],
    "kernels": lambda row: [(k.name, k.time, k.launches, k.registers, k.spills) for k in row.kernels],
}
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "outcome": cache(Outcome),
    "purpose": cache(Purpose),
}
_STRUCTS: dict[str, Callable[..., Any]] = {"metrics": Measurement, "kernels": Kernel}


def _add_samples(measurements: list[list[Measurement]], samples: list[list[list[float]]]) -> None:
    for row, row_samples in zip(measurements, samples, strict=True):
        for measurement, values in zip(row, row_samples, strict=False):
            measurement.samples = values


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(
        columns | {"batch": _TEXT, "line": pa.int32()}, metadata={VERSION_KEY: str(FORMAT_VERSION)}
    )


ATTEMPTS = Table(
    "attempts",
    _schema(
        run=_TEXT,
        number=pa.int32(),
        purpose=_TEXT,
        commit=_TEXT,
        dirty=pa.bool_(),
        snapshot=_TEXT,
        pull_request=pa.int32(),
        target=_TEXT,
        suite=_TEXT,
        case=_TEXT,
        process=_TEXT,
        started=_TIME,
        duration=pa.float64(),
        outcome=_TEXT,
        message=_TEXT,
        phase=_TEXT,
        signal=_TEXT,
        log=_TEXT,
        expected_failure=_TEXT,
        known=pa.bool_(),
        metrics=pa.list_(_METRIC),
        # Beside `metrics`, not inside it, so that a reader of summaries never loads them.
        samples=pa.list_(pa.list_(pa.float64())),
        kernels=pa.list_(_KERNEL),
        environment=_TEXT_MAP,
        details=_TEXT_MAP,
    ),
    Attempt,
)
PLANS = Table(
    "plans",
    _schema(
        run=_TEXT,
        purpose=_TEXT,
        commit=_TEXT,
        snapshot=_TEXT,
        target=_TEXT,
        started=_TIME,
        cases=_TEXTS,
        suites=_TEXTS,
        complete=pa.bool_(),
    ),
    Plan,
)
COMMITS = Table(
    "commits",
    _schema(
        id=_TEXT, parents=_TEXTS, subject=_TEXT, author=_TEXT, branch=_TEXT, time=_TIME, in_git=pa.bool_()
    ),
    Commit,
)
RECORDS = Table(
    "records",
    _schema(kind=_TEXT, subject=_TEXT, author=_TEXT, reason=_TEXT, time=_TIME, data=_TEXT_MAP),
    RecordRow,
)
TABLES: tuple[Table[Any], ...] = (ATTEMPTS, PLANS, COMMITS, RECORDS)
