"""A comparison as JSON, and back. What is read back may come from a fork, so every value is checked."""

import json
import math
import types
import typing
from dataclasses import MISSING, asdict, fields, is_dataclass
from enum import Enum
from typing import Any

from tracker.comparison import Comparison
from tracker.errors import InputError

MAX_BYTES = 64 * 1024 * 1024
# Where the public key is not the field's name.
_KEYS = {"differences": "cases", "classification": "class"}
_LARGEST_COUNT = 2**53


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    """For `strict_json`. `total` and `exit_code` are derived, and are not read back."""
    document = asdict(comparison, dict_factory=lambda pairs: {_KEYS.get(k, k): v for k, v in pairs})
    return document | {"total": comparison.total, "exit_code": int(comparison.exit_code)}


def parse_comparison(data: bytes, origin: str) -> Comparison:
    if len(data) > MAX_BYTES:
        raise InputError(f"{origin} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        document = json.loads(data)
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"{origin} is not JSON: {error}") from None
    return comparison_from(document, origin)


def comparison_from(document: Any, origin: str) -> Comparison:
    """Keys that this version does not know are ignored."""
    try:
        comparison: Comparison = _read(document, Comparison, "")
    except ValueError as error:
        raise InputError(f"{origin} is not a comparison: {error}.") from None
    return comparison


def _read(value: Any, kind: Any, place: str) -> Any:
    if isinstance(kind, types.UnionType):
        return None if value is None else _read(value, typing.get_args(kind)[0], place)
    if typing.get_origin(kind) is tuple:
        if isinstance(value, list | tuple):
            item_kind = typing.get_args(kind)[0]
            return tuple(_read(item, item_kind, f"{place}[{index}]") for index, item in enumerate(value))
    elif is_dataclass(kind):
        if isinstance(value, dict):
            return _read_record(value, kind, f"{place}." if place else "")
    elif issubclass(kind, Enum):
        if isinstance(value, str) and value in list(kind):
            return kind(value)
    elif type(value) is int:
        if kind in (int, float) and abs(value) <= _LARGEST_COUNT:
            return kind(value)
    elif isinstance(value, kind) and kind is not int and (kind is not float or math.isfinite(value)):
        return value
    raise ValueError(f"{place or 'the document'} cannot be {value!r:.60}")


def _read_record(table: dict[str, Any], kind: Any, prefix: str) -> Any:
    values = {}
    for entry in fields(kind):
        key = _KEYS.get(entry.name, entry.name)
        if key in table:
            values[entry.name] = _read(table[key], entry.type, prefix + key)
        elif entry.default is MISSING and entry.default_factory is MISSING:
            raise ValueError(f"{prefix}{key} is missing")
    return kind(**values)
