"""Spells a script's values as a case's parameters, where they have a spelling that lasts."""

import argparse
import dataclasses
import enum
import functools
import inspect
import numbers
import re
import types
from collections.abc import Mapping
from typing import Any

import torch

from tracker.harness.cases.definition import dtype_name
from tracker.harness.cases.scripts.call_names import clean
from tracker.harness.checking.outputs import reachable_from

Params = dict[str, str]

_MOST_ITEMS = 8
_MOST_DEPTH = 3
_PATH_OR_ADDRESS = re.compile(r"^\.{0,2}/|0x[0-9a-f]{6}")
_DEVICE = re.compile(r"(cpu|cuda)(:\d+)?")


def spell(value: Any) -> str:
    """Empty for a value that has no lasting spelling."""
    if isinstance(value, torch.dtype):
        return dtype_name(value)
    if isinstance(value, enum.Enum):
        return clean(value.name)
    if isinstance(value, str):
        return "" if _PATH_OR_ADDRESS.search(value) else clean(value)
    if isinstance(value, numbers.Real):
        return str(value)
    if isinstance(value, tuple | list) and 0 < len(value) <= _MOST_ITEMS:
        items = ["None" if item is None else spell(item) for item in value]
        return f"({','.join(items)})" if all(items) else ""
    return ""


def is_label(text: str) -> bool:
    """Whether a parameter is a word, such as a provider's name, and not a size or a dtype."""
    return not re.fullmatch(r"[-\d(].*|(fp|bf|u?int)\d.*", text)


def function_name(value: Any) -> str:
    """Of a function or class that a module defines. What a closure holds may differ under one name."""
    if not (inspect.isroutine(value) or inspect.isclass(value)) or "<" in getattr(value, "__qualname__", ""):
        return ""
    owner = getattr(value, "__self__", None)  # as in `SomeFunction.apply`
    return str(owner.__name__ if inspect.isclass(owner) else getattr(value, "__name__", ""))


def is_local_function(value: Any) -> bool:
    """A lambda, a closure or a partial."""
    return isinstance(value, functools.partial) or (inspect.isroutine(value) and not function_name(value))


def needs_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return True
    return False


def holds_tensors(value: Any) -> bool:
    return not function_name(value) and any(isinstance(part, torch.Tensor) for part in reachable_from(value))


def params_of(values: Mapping[str, Any]) -> Params:
    """What a case is always named by. A function counts only where no word says which it is."""
    found = {key: text for key, text in flattened(values).items() if not _DEVICE.fullmatch(text)}
    if any(map(is_label, found.values())):
        return found
    return found | {key: name for key, value in values.items() if (name := function_name(value))}


def spare_params_of(values: Mapping[str, Any]) -> Params:
    """Also what is only worth naming where it alone tells two cases apart."""
    found = flattened({k: vars(v) if isinstance(v, argparse.Namespace) else v for k, v in values.items()})
    for key, value in values.items():
        if isinstance(value, torch.Tensor):
            found |= {key: spell(tuple(value.shape)), f"{key}.dtype": spell(value.dtype)}
        elif name := function_name(value):
            found |= {key: name, f"{key}.module": str(getattr(value, "__module__", ""))}
        elif isinstance(value, torch.nn.Module):
            found[key] = type(value).__name__
    return found


def flattened(values: Mapping[str, Any], depth: int = 0) -> Params:
    """The fields of a dataclass or a dictionary stand for it."""
    found: Params = {}
    for name, value in values.items():
        if name.startswith(("_", "@")):  # pytest keeps the parts of an `assert` under the second
            continue
        fields = fields_of(value) if depth < _MOST_DEPTH else None
        for key, text in (
            {clean(name): spell(value)} if fields is None else flattened(fields, depth + 1)
        ).items():
            if text:
                found[key if found.get(key, text) == text else f"{name}.{key}"] = text
    return found


def has_fields(value: Any) -> bool:
    return fields_of(value) is not None


def fields_of(value: Any) -> Mapping[str, Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, types.SimpleNamespace):
        return vars(value)
    return {k: v for k, v in value.items() if isinstance(k, str)} if isinstance(value, dict) else None
