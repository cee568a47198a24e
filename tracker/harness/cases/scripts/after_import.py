"""Replaces a function by its dotted name, whenever and however its module is imported."""

import importlib.abc
import importlib.util
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Wrap = Callable[[Any], Any]


class Replacements(importlib.abc.MetaPathFinder):
    """Nothing is imported early: a script may set variables, or its import path, first."""

    def __init__(self) -> None:
        self.pending: dict[str, Wrap] = {}
        self._finding: set[str] = set()
        sys.meta_path.insert(0, self)

    def add(self, name: str, wrap: Wrap) -> None:
        self.pending[name] = wrap
        self._replace_all()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._finding or not any(own.startswith(f"{name}.") for own in self.pending):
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
                self._replace_all()

            spec.loader.exec_module = execute_and_replace  # type: ignore[method-assign]
        return spec

    def _replace_all(self) -> None:
        for name in list(self.pending):
            *path, attribute = name.split(".")
            owner = _loaded(path)
            if callable(original := getattr(owner, "__dict__", {}).get(attribute)):
                replacement = self.pending.pop(name)(original)
                setattr(owner, attribute, replacement)
                if inspect.ismodule(owner):
                    _replace_aliases(original, replacement)


def _replace_aliases(original: Any, replacement: Any) -> None:
    for names in map(vars, filter(inspect.ismodule, list(sys.modules.values()))):
        names.update({alias: replacement for alias, value in list(names.items()) if value is original})


def _loaded(path: Sequence[str]) -> Any:
    """A module, or a class in one."""
    if not path:
        return None
    return sys.modules.get(".".join(path)) or getattr(_loaded(path[:-1]), "__dict__", {}).get(path[-1])
