"""The stored tables, and their conversion to and from the model. docs/store.md describes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from tracker.model import Attempt, Commit, Kernel, Measurement, Outcome, Plan, Purpose, Record

FORMAT_VERSION = 1
VERSION_KEY = b"tracker.format"
# Every table ends in these: the write that added a row, and its place there. Compaction keeps them, so a
# row that is in two files for a while is still read once.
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
    from_fields: Callable[[dict[str, Any]], Row]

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
        columns = []
        for column in table.columns:
            if column.type == _TIME:
                column = pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
            values = column.to_pylist()
            columns.append(list(map(dict, values)) if pa.types.is_map(column.type) else values)
        names = table.column_names
        return [self.from_fields(dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]


# Columns that are not simply the attribute of the same name.
_GETTERS: dict[str, Callable[[Any], Any]] = {
    "metrics": lambda row: [(m.metric, m.value, m.unit, m.better, m.timer) for m in row.measurements],
    "samples": lambda row: [m.samples for m in row.measurements],
    "kernels": lambda row: [(k.name, k.time, k.launches, k.registers, k.spills) for k in row.kernels],
}


def _attempt(fields: dict[str, Any]) -> Attempt:
    fields.pop("dirty", None)
    metrics = fields.pop("metrics")
    samples = fields.pop("samples", None) or [()] * len(metrics)
    fields["measurements"] = [Measurement(**m, samples=s) for m, s in zip(metrics, samples, strict=True)]
    fields["kernels"] = [Kernel(**kernel) for kernel in fields.get("kernels", ())]
    fields["outcome"], fields["purpose"] = Outcome(fields["outcome"]), Purpose(fields["purpose"])
    return Attempt(**fields)


def _plan(fields: dict[str, Any]) -> Plan:
    fields["purpose"] = Purpose(fields["purpose"])
    return Plan(**fields)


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
    _attempt,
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
    _plan,
)
COMMITS = Table(
    "commits",
    _schema(
        id=_TEXT, parents=_TEXTS, subject=_TEXT, author=_TEXT, branch=_TEXT, time=_TIME, in_git=pa.bool_()
    ),
    lambda fields: Commit(**fields),
)
RECORDS = Table(
    "records",
    _schema(kind=_TEXT, subject=_TEXT, author=_TEXT, reason=_TEXT, time=_TIME, data=_TEXT_MAP),
    lambda fields: Record(**fields),
)
TABLES: tuple[Table[Any], ...] = (ATTEMPTS, PLANS, COMMITS, RECORDS)
