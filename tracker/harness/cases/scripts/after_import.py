"""Replaces a function or method by its dotted name, whenever and however its module is imported."""

import importlib.abc
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import MethodType, ModuleType
from typing import Any

Wrap = Callable[[Any], Any]


class Replacements(importlib.abc.MetaPathFinder):
    """Nothing is imported early: a script may set variables, or its import path, first."""

    def __init__(self) -> None:
        self.pending: dict[str, Wrap] = {}
        self._finding: set[str] = set()
        sys.meta_path.insert(0, self)

    def add(self, wraps: Mapping[str, Wrap]) -> None:
        self.pending.update(wraps)
        self.replace_loaded()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._finding or not any(pending.startswith(f"{name}.") for pending in self.pending):
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader and not inspect.isclass(spec.loader):
            execute = spec.loader.exec_module

            def execute_and_replace(module: ModuleType) -> None:
                execute(module)
                self.replace_loaded()

            spec.loader.exec_module = execute_and_replace  # type: ignore[method-assign]
        return spec

    def replace_loaded(self) -> None:
        """Of those that are pending, all that have been defined by now."""
        replaced: dict[int, tuple[Any, Any]] = {}  # by the original's id
        for name in list(self.pending):
            *path, attribute = name.split(".")
            owner = _loaded(path)
            original = _member(owner, attribute)
            if not (callable(original) or isinstance(original, classmethod)):
                continue
            wrap = self.pending.pop(name)
            if _is_callable_instance(original):  # its other attributes must stay
                _replace_method(type(original), "__call__", wrap)
            elif inspect.isclass(owner):
                _replace_method(owner, attribute, wrap)
            elif attribute not in getattr(owner, "__dict__", {}):
                _replace_method(type(owner), attribute, wrap)
            else:
                setattr(owner, attribute, replacement := wrap(original))
                if inspect.ismodule(owner):
                    replaced[id(original)] = original, replacement
        if replaced:
            _replace_aliases(replaced)


def _is_callable_instance(value: Any) -> bool:
    return not inspect.isclass(value) and inspect.isfunction(_member(type(value), "__call__"))


def _replace_method(kind: type, attribute: str, wrap: Wrap) -> None:
    original = _member(kind, attribute)
    if isinstance(original, staticmethod | classmethod):
        setattr(kind, attribute, type(original)(wrap(original.__func__)))
        return
    setattr(kind, attribute, replacement := wrap(original))
    # Its module may have bound it already, as in `measure = clock.measure`.
    names = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    for alias, value in list(names.items()):
        if type(value) is MethodType and value.__func__ is original:
            names[alias] = MethodType(replacement, value.__self__)


def _replace_aliases(replaced: Mapping[int, tuple[Any, Any]]) -> None:
    kinds = tuple(type(original) for original, _ in replaced.values())  # each `id` calls the audit hooks
    for names in map(vars, filter(inspect.ismodule, list(sys.modules.values()))):
        for alias, value in list(names.items()):
            if type(value) in kinds and id(value) in replaced:
                names[alias] = replaced[id(value)][1]


def _member(owner: Any, name: str) -> Any:
    """Without running a lazy module's or a property's code."""
    return None if owner is None else inspect.getattr_static(owner, name, None)


def _loaded(path: Sequence[str]) -> Any:
    """A module, or a class or an instance in one."""
    if not path:
        return None
    return sys.modules.get(".".join(path)) or _member(_loaded(path[:-1]), path[-1])
