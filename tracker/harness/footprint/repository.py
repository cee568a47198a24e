"""Tells the repository's files and functions from all others."""

import os
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import tracker
from tracker.machine.installed import is_installed
from tracker.model.footprints import body_entry
from tracker.source.definitions import name_of_code
from tracker.source.effects import Effects, effects_in

OWN_PACKAGE = str(Path(tracker.__file__).parent) + "/"


@dataclass(eq=False)
class Function:
    """Or a module's or a class's own statements."""

    code: CodeType
    namespace: dict[str, Any]  # its globals
    path: str
    callees: set["Node"] = field(default_factory=set)  # all that it has called or opened in this process

    @cached_property
    def name(self) -> str:
        return name_of_code(self.code)

    @cached_property
    def entry(self) -> str:
        return body_entry(self.path, self.name)


Node = Function | str  # anything else is its entry


class Repository:
    def __init__(self, folders: dict[Path, Path]) -> None:
        """Each folder on the disk, with its path in the repository."""
        self._folders = {folder.resolve(): path for folder, path in folders.items()}
        self._paths: dict[str, str | None] = {}
        self._functions: dict[int, Function] = {}  # by id: equal code may come from two files
        self._effects: dict[str, dict[str, Effects] | None] = {}

    def path_of(self, file: str) -> str | None:
        """None for a file outside it."""
        if not os.path.isabs(file):  # noqa: PTH117 (ten times quicker)
            return None if file.startswith("<") else self._find_path(file)
        if file not in self._paths:
            self._paths[file] = self._find_path(file)
        return self._paths[file]

    def _find_path(self, file: str) -> str | None:
        if is_installed(file) or file.startswith(OWN_PACKAGE):
            return None
        real = Path(os.path.realpath(file))
        for folder, path in self._folders.items():
            if real.is_relative_to(folder):
                return str(path / real.relative_to(folder))
        return None

    def function(self, code: CodeType, namespace: dict[str, Any]) -> Function | None:
        if id(code) not in self._functions:
            if (path := self.path_of(code.co_filename)) is None:
                return None
            self._functions[id(code)] = Function(code, namespace, path)
        return self._functions[id(code)]

    def function_of(self, value: FunctionType) -> Function | None:
        return self.function(value.__code__, value.__globals__)

    def file_of_module(self, module: Any) -> str | None:
        file = getattr(module, "__dict__", {}).get("__file__")
        return self.path_of(file) if isinstance(file, str) and os.path.isabs(file) else None  # noqa: PTH117

    def defines(self, kind: type) -> bool:
        return bool(self.file_of_module(sys.modules.get(kind.__module__)))

    def imported_files(self) -> list[str]:
        return list(filter(None, map(self.file_of_module, list(sys.modules.values()))))

    def effects(self, function: Function) -> Effects | None:
        """None where its source cannot be read."""
        file = function.code.co_filename
        if file not in self._effects:
            try:
                self._effects[file] = effects_in(Path(file).read_bytes())
            except (OSError, SyntaxError, ValueError):
                self._effects[file] = None
        found = self._effects[file]
        return None if found is None else found[function.name]
