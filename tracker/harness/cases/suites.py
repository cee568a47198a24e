"""Imports a suite, and expands its `@benchmark` functions into cases."""

import contextlib
import hashlib
import importlib.util
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from tracker.api import DECLARED, Declaration, KnownFailure, Params, Workload
from tracker.errors import InputError
from tracker.harness.cases.definition import CaseDefinition, case_name
from tracker.targets import Target

MAX_CASES = 1_000_000  # in one benchmark


class SuiteCase(CaseDefinition):
    def __init__(self, declaration: Declaration, params: Params, target: Target, benchmark_hash: str) -> None:
        self.declaration, self.params, self._target = declaration, params, target
        self.name, self.timeout = case_name(declaration.name, params), declaration.timeout
        self.benchmark_hash = benchmark_hash
        self.own_files = [getattr(sys.modules[declaration.function.__module__], "__file__", None) or ""]

    def build(self, device: torch.device) -> Workload:
        workload = self.declaration.function(device, **self.params)
        if not isinstance(workload, Workload) or not callable(workload.run):
            raise TypeError(f"{self.declaration.name} must return Workload(run=<a function>)")
        return workload

    def is_quick(self) -> bool:
        quick = self.declaration.quick
        return bool(quick(self.params) if callable(quick) else quick)

    def skip_reason(self) -> str | None:
        skip = self.declaration.skip
        return skip(self._target, self.params) if skip else None

    def known_failure(self) -> KnownFailure | None:
        known = self.declaration.known_failure
        return known(self._target, self.params) if known else None


def load_cases(path: Path, target: Target) -> dict[str, SuiteCase]:
    module = _import_suite(path)
    cases: dict[str, SuiteCase] = {}
    for declaration in DECLARED[module.__name__]:
        _check_timeout(declaration)
        benchmark_hash = _benchmark_hash(declaration.function)
        for params in _parameter_sets(declaration, target):
            case = SuiteCase(declaration, params, target, benchmark_hash)
            if cases.setdefault(case.name, case) is not case:
                raise InputError(f"two cases are named {case.name}")
    return cases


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


def _benchmark_hash(function: Callable[..., Any]) -> str:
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
