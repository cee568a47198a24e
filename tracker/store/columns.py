"""Attempts as NumPy arrays, for readers of millions of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Value = TypeVar("Value")

STORED_COLUMNS = [
    *("commit", "target", "suite", "case", "started", "outcome", "known"),
    *("metrics", "environment", "details"),
]
# By case and target: the commit of each pass, and the values of the environment's keys that were asked for.
Passes = dict[tuple[str, str], list[tuple[str, ...]]]


@dataclass(frozen=True)
class Coded(Generic[Value]):
    """Row `i` holds `values[codes[i]]`."""

    codes: NDArray[np.intp]
    values: list[Value]

    def mapped(self, numbers: Sequence[int]) -> NDArray[np.int32]:
        """For each row, the number given for its value."""
        return np.array(numbers, np.int32).take(self.codes)


@dataclass(frozen=True)
class AttemptColumns:
    commit: Coded[str]
    case: Coded[tuple[str, ...]]  # case, target, suite
    outcome: Coded[str]
    batch: Coded[str]  # the write that stored it; these sort by time
    known: NDArray[np.bool_]
    started: NDArray[np.float64]
    environment: Coded[tuple[str, ...]]  # the values of the keys asked for
    details: Coded[tuple[str, ...]]
    # These three have a row for each measurement.
    attempt: NDArray[np.intp]
    metric: Coded[tuple[str, ...]]  # metric, timer, unit, better
    value: NDArray[np.float64]


def to_columns(rows: pa.Table, environment: Sequence[str], details: Sequence[str]) -> AttemptColumns:
    metrics = rows["metrics"].combine_chunks()
    measurements = metrics.flatten()
    return AttemptColumns(
        commit=_coded(rows["commit"]),
        case=_combined([_coded(rows[name]) for name in ("case", "target", "suite")]),
        outcome=_coded(rows["outcome"]),
        batch=_coded(rows["batch"]),
        known=rows["known"].to_numpy(),
        started=rows["started"].cast(pa.int64()).to_numpy() / 1e6,
        environment=_entries(rows["environment"].combine_chunks(), environment),
        details=_entries(rows["details"].combine_chunks(), details),
        attempt=metrics.value_parent_indices().to_numpy(),
        metric=_combined([_coded(measurements.field(n)) for n in ("metric", "timer", "unit", "better")]),
        value=measurements.field("value").to_numpy(zero_copy_only=False),
    )


def to_passes(rows: pa.Table, keys: Collection[tuple[str, str]], environment: Sequence[str]) -> Passes:
    cases = _combined([_coded(rows["case"]), _coded(rows["target"])])
    commits = _coded(rows["commit"])
    places = _combined([commits])
    if environment and len(rows):
        entries = _entries(rows["environment"].combine_chunks(), environment)
        texts = (Coded(entries.codes, list(values)) for values in zip(*entries.values, strict=True))
        places = _combined([commits, *texts])
    order = np.argsort(cases.codes, kind="stable")
    groups = np.split(places.codes[order], np.cumsum(np.bincount(cases.codes))[:-1])
    found = dict(zip(cases.values, groups, strict=False))
    return {
        key: [places.values[code] for code in found[key].tolist()] if key in found else [] for key in keys
    }


def _coded(texts: Any) -> Coded[str]:
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    encoded = pc.dictionary_encode(texts.fill_null("") if texts.null_count else texts)
    return Coded(encoded.indices.to_numpy().astype(np.intp), encoded.dictionary.to_pylist())


def _combined(columns: Sequence[Coded[str]]) -> Coded[tuple[str, ...]]:
    codes = np.zeros(len(columns[0].codes), np.intp)
    for column in columns:
        if (column.codes != column.codes[:1]).any():
            keys = pa.array(codes * len(column.values) + column.codes)
            codes = pc.dictionary_encode(keys).indices.to_numpy().astype(np.intp)
    examples = np.zeros(codes.max(initial=-1) + 1, np.intp)
    examples[codes] = np.arange(len(codes))
    values = [[column.values[code] for code in column.codes[examples].tolist()] for column in columns]
    return Coded(codes, list(zip(*values, strict=True)))


def _entries(maps: pa.MapArray, keys: Sequence[str]) -> Coded[tuple[str, ...]]:
    offsets = maps.offsets.to_numpy()
    owners = np.repeat(np.arange(len(maps)), np.diff(offsets))
    held = _coded(maps.keys[offsets[0] : offsets[-1]])
    items = _coded(maps.items[offsets[0] : offsets[-1]])
    texts = [*items.values, ""]
    codes = np.full((len(keys) + 1, len(maps)), len(texts) - 1)  # the last row takes the other keys
    rows = held.mapped([keys.index(key) if key in keys else len(keys) for key in held.values])
    codes[rows, owners] = items.codes
    return _combined([Coded(row, texts) for row in codes[:-1]])
