"""Finds the functions that matter to a call, though they do not run as Python during it.

They are kernels and their helpers, and the branches that a function with a memory takes at another time.
"""

import contextlib
import functools
import itertools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from tracker.harness.checking.held import names_in_code
from tracker.harness.footprint.repository import Function, Repository

_MOST_DEPTH, _MOST_ITEMS = 5, 1000


class UnseenCallees:
    """One search. It follows the names that code mentions, through the objects that they stand for."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._found: set[Function] = set()
        self._new: set[Function] = set()
        self._searched: dict[tuple[int, bool], Any] = {}

    def take_new(self) -> set[Function]:
        """Those found since the last call."""
        new, self._new = self._new, set()
        return new

    def add_wrapped_in(self, function: Function) -> None:
        """For one that ran. Its plain callees were seen, if it called them."""
        for value in self._mentioned_by(function):
            self._search(value, 0, is_unseen=False)

    def add_all_in(self, function: Function) -> None:
        if function not in self._found:
            self._found.add(function)
            self._new.add(function)
            for value in self._mentioned_by(function):
                self._search(value, 0, is_unseen=True)

    def add_objects(self, values: Iterable[Any]) -> None:
        for value in values:
            self._search(value, 0, is_unseen=True)

    def _mentioned_by(self, function: Function) -> Iterator[Any]:
        names = set(names_in_code(function.code))
        package = function.namespace.get("__package__")
        imported = [sys.modules.get(module) for name in names for module in (name, f"{package}.{name}")]
        own_class = function.namespace.get(function.name.partition(".")[0])
        pending = [function.namespace]
        for owner in (*imported, own_class):
            pending += self._namespaces_of(owner)
        seen = set()
        while pending:
            namespace = pending.pop()
            for value in [namespace[name] for name in names if name in namespace]:
                if id(value) not in seen:
                    seen.add(id(value))
                    pending += self._namespaces_of(value)
                    yield value

    def _namespaces_of(self, value: Any) -> list[Any]:
        """Of the repository's module, class or instance."""
        if issubclass(type(value), types.ModuleType):
            is_ours = self._repository.file_of_module(value) or "__file__" not in vars(value)
            return [vars(value)] if is_ours else []
        kinds = value.__mro__ if issubclass(type(value), type) else type(value).__mro__
        return [vars(kind) for kind in kinds if self._repository.defines(kind)]

    def _search(self, value: Any, depth: int, *, is_unseen: bool) -> None:
        if depth > _MOST_DEPTH or (id(value), is_unseen) in self._searched:
            return
        self._searched[id(value), is_unseen] = value
        kind = type(value)
        if issubclass(kind, type | types.ModuleType | torch.Tensor):
            return
        if kind in (staticmethod, classmethod, types.MethodType):
            parts = [value.__func__]
        elif kind is functools.partial:
            parts = [value.func, *value.args, *value.keywords.values()]
        elif kind is types.FunctionType:
            parts = self._parts_of_function(value) if is_unseen else []
        elif callable(value) and not self._repository.defines(kind):
            # A wrapper, which may never call what it wraps.
            parts, is_unseen = parts_of(value), True
        else:
            parts = parts_of(value) if is_unseen else []
        for part in parts:
            self._search(part, depth + 1, is_unseen=is_unseen)

    def _parts_of_function(self, value: types.FunctionType) -> list[Any]:
        function = self._repository.function_of(value)
        if not function:
            return [vars(value).get("__wrapped__")]
        self.add_all_in(function)
        parts = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                parts.append(cell.cell_contents)
        return parts


def parts_of(value: Any) -> list[Any]:
    kind = type(value)
    if kind in (list, tuple):
        return list(value[:_MOST_ITEMS])
    if kind is property:
        return [value.fget]
    if kind is not dict:
        value = object.__getattribute__(value, "__dict__") if kind.__dictoffset__ else {}
    if "__builtins__" in value:  # a module's globals
        return []
    return list(itertools.islice(value.values(), _MOST_ITEMS))
