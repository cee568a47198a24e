"""Loads a suite and expands its benchmarks into named cases."""

import contextlib
import enum
import hashlib
import importlib.util
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from tracker.api import DECLARED, Declaration, Params
from tracker.errors import InputError
from tracker.targets import Target

MAX_CASES = 1_000_000  # in one benchmark
_SHORT_DTYPES = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


@dataclass(frozen=True)
class SuiteCase:
    name: str
    declaration: Declaration
    params: Params
    source: str  # a hash of the benchmark function's text


def load_cases(path: Path, target: Target) -> dict[str, SuiteCase]:
    module = _import_suite(path)
    cases: dict[str, SuiteCase] = {}
    for declaration in DECLARED[module.__name__]:
        _check_timeout(declaration)
        source = _source_hash(declaration.function)
        for params in _parameter_sets(declaration, target):
            name = case_name(declaration.name, params)
            if name in cases:
                raise InputError(f"two cases are named {name}")
            cases[name] = SuiteCase(name, declaration, params, source)
    return cases


def case_name(benchmark: str, params: Params) -> str:
    words = [f"{key}={_spell(params[key], benchmark, key)}" for key in sorted(params)]
    return f"{benchmark}[{','.join(words)}]" if words else benchmark


def dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return _SHORT_DTYPES.get(name, name.replace("float8", "fp8"))


def _spell(value: Any, benchmark: str, key: str) -> str:
    if isinstance(value, torch.dtype):
        return dtype_name(value)
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, str | int | float) or type(value).__module__ == "numpy":
        return str(value)
    if isinstance(value, tuple | list):
        return f"({','.join(_spell(item, benchmark, key) for item in value)})"
    kind = "lambda" if getattr(value, "__name__", "") == "<lambda>" else type(value).__name__
    raise InputError(
        f"the parameter '{key}' of {benchmark} is a {kind}, which has no lasting name. Use text, a number, "
        "a dtype, an enum or a tuple of them, and look the object up inside the benchmark"
    )


def _parameter_sets(declaration: Declaration, target: Target) -> list[Params]:
    grid = declaration.grid(target) if callable(declaration.grid) else declaration.grid or {}
    listed = declaration.cases(target) if callable(declaration.cases) else declaration.cases
    cases = [{}] if listed is None else list(listed)
    if not all(isinstance(part, Mapping) for part in (grid, *cases)):
        raise InputError(f"{declaration.name}: `grid` must be a dict of lists, and `cases` a list of dicts")
    axes = {}
    for key, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"{declaration.name}: the grid's '{key}' must be a list, such as [{values!r}]")
        axes[key] = list(itertools.islice(values, MAX_CASES + 1))
    if len(cases) * math.prod(map(len, axes.values())) > MAX_CASES:
        raise InputError(f"{declaration.name} has more than {MAX_CASES:,} cases")
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return [{**case, **point} for case in cases for point in points]


def _check_timeout(declaration: Declaration) -> None:
    if not isinstance(declaration.timeout, int | float) or not declaration.timeout > 0:
        raise InputError(f"{declaration.name}: `timeout` must be a positive number of seconds")


def _source_hash(function: Callable[..., Any]) -> str:
    with contextlib.suppress(OSError, TypeError):
        text = inspect.getsource(function)
        body = text[text.find("def ") :]  # a longer grid does not change the cases that were there
        return hashlib.sha256(body.encode()).hexdigest()[:12]
    return ""


def _import_suite(path: Path) -> ModuleType:
    # A name of its own, so that benchmarks/softmax.py can import the subject's softmax.
    name = f"tracker_suite_{path.stem.replace('.', '_')}"
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError("it is not a Python file")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
