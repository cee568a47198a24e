"""Turns Arrow's columns into Python's values, one flat array at a time.

`to_pylist` makes a new object for every cell, and walks a nested one row by row. Here each distinct text is
made once, and lists, maps and structs are cut from their flat children.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FEW = 50  # values, for which Arrow's own way is quicker


def python_values(column: pa.ChunkedArray, struct: Callable[..., Any] | None = None) -> list[Any]:
    """A map becomes a dict, a time its seconds since the epoch, and a struct a `struct` of its fields."""
    values: list[Any] = []
    for array in column.chunks:
        values += _values(array, struct)
    return values


def _values(array: pa.Array, struct: Callable[..., Any] | None) -> list[Any]:
    values: list[Any]
    if pa.types.is_map(array.type):
        return _maps(array)
    if pa.types.is_list(array.type):
        first, last, bounds = _bounds(array)
        values = _values(array.values[first:last], struct)
        return [values[start:end] for start, end in bounds]
    if pa.types.is_struct(array.type):
        assert struct
        return list(map(struct, *(_values(field, None) for field in array.flatten())))
    if pa.types.is_timestamp(array.type):
        array = pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    if array.null_count or len(array) < _FEW:
        values = array.to_pylist()
    elif pa.types.is_string(array.type):
        coded = array.dictionary_encode()
        values = np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()].tolist()
    else:
        values = array.to_numpy(zero_copy_only=False).tolist()
    return values


def _maps(array: pa.MapArray) -> list[dict[str, str]]:
    first, last, bounds = _bounds(array)
    keys, items = _values(array.keys[first:last], None), _values(array.items[first:last], None)
    return [dict(zip(keys[start:end], items[start:end], strict=True)) for start, end in bounds]


def _bounds(array: pa.ListArray) -> tuple[int, int, Iterator[tuple[int, int]]]:
    """The stretch of its child that it uses, and where each row lies within that."""
    offsets = array.offsets.to_numpy() if len(array) else np.zeros(1, int)
    return int(offsets[0]), int(offsets[-1]), pairwise((offsets - offsets[0]).tolist())
