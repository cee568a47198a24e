"""Follows names through a project's Python files, to where they are defined. Nothing is run."""

import ast
import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from tracker.source.definitions import Function, dotted_name, functions_in, own_nodes

_MOST_BYTES = 1 << 20
_MOST_ALIASES_DEEP = 8


class Module:
    def __init__(self, path: str, name: str, tree: ast.Module) -> None:
        """`name` is the one under which it is imported."""
        self.path, self.name, self.tree = path, name, tree

    @cached_property
    def functions(self) -> dict[str, Function]:
        """Those of the module and of its classes, by qualified name."""
        found = {}
        for name, function in functions_in(self.tree):
            owner = name.rpartition(".")[0]
            if not owner or owner in self.classes:
                found[name] = function
        return found

    @cached_property
    def classes(self) -> dict[str, ast.ClassDef]:
        return {node.name: node for node in own_nodes(self.tree) if isinstance(node, ast.ClassDef)}

    @cached_property
    def imports(self) -> dict[str, list[str]]:
        """What each imported name may stand for, in full. The modules of `import *` are under the star."""
        found: dict[str, list[str]] = defaultdict(list)
        for node in _statements(self.tree):
            if isinstance(node, ast.ImportFrom):
                origin = self._absolute(node)
                for alias in node.names:
                    full = origin if alias.name == "*" else f"{origin}.{alias.name}".lstrip(".")
                    found[alias.asname or alias.name].append(full)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top].append(alias.name if alias.asname else top)
        return dict(found)

    @property
    def origins(self) -> list[str]:
        """All that it imports, by full name."""
        return [origin for origins in self.imports.values() for origin in origins]

    @cached_property
    def assigned(self) -> dict[str, list[str]]:
        """For `bench = testing.do_bench` or `clock = Clock()`, the words on the right."""
        found = {}
        for node in own_nodes(self.tree):
            match node:
                case ast.Assign(targets=[ast.Name(name)], value=value) if words := dotted_name(value):
                    found[name] = words
        return found

    def _absolute(self, node: ast.ImportFrom) -> str:
        if not node.level:
            return node.module or ""
        parts = self.name.split(".")
        steps = node.level - self.path.endswith("__init__.py")
        return ".".join(filter(None, [*parts[: max(0, len(parts) - steps)], node.module]))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. It is ten times quicker than a walk through every expression."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, field, ()):
            yield statement
            yield from _statements(statement)


@dataclass(frozen=True)
class Definition:
    module: Module
    name: str  # qualified. Empty for the module itself

    @property
    def full_name(self) -> str:
        return f"{self.module.name}.{self.name}"


Meaning = Definition | str  # a name from outside the project is given in full


class PythonSources:
    def __init__(self, root: Path, paths: set[str]) -> None:
        self._root, self.paths = root, paths
        self.tree, self._module = cache(self._parse), cache(self._new_module)
        self.near, self._file_of = cache(self._modules_near), cache(self._find_file)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._by_stem[PurePosixPath(path).stem].append(path)

    def text(self, path: str) -> bytes:
        with contextlib.suppress(OSError), (self._root / path).open("rb") as file:
            return file.read(_MOST_BYTES)
        return b""

    def _parse(self, path: str) -> ast.Module | None:
        with (
            contextlib.suppress(SyntaxError, ValueError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            return ast.parse(self.text(path))
        return None

    def _new_module(self, path: str, name: str) -> Module:
        return Module(path, name, self.tree(path) or ast.Module([], []))

    def as_script(self, path: str) -> Module:
        name = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__")
        return self._module(path, name.replace("/", "."))

    def as_pytest_imports(self, path: str) -> Module:
        file = PurePosixPath(path)
        return self._module(path, ".".join([*self.packages_of(path), file.stem]))

    def packages_of(self, path: str) -> list[str]:
        """The folders around it that have an `__init__.py`, the outermost first."""
        packages: list[str] = []
        for folder in PurePosixPath(path).parents:
            if not folder.name or f"{folder}/__init__.py" not in self.paths:
                break
            packages.insert(0, folder.name)
        return packages

    def meanings(self, module: Module, words: list[str], depth: int = 0) -> Iterator[Meaning]:
        """Of a dotted name in this module. It has several where a branch chooses the import."""
        if depth > _MOST_ALIASES_DEEP:
            return
        if not words:
            yield Definition(module, "")
            return
        first, *rest = words
        if first in module.classes:
            yield Definition(module, ".".join(words[:2]))
        elif first in module.functions:
            yield Definition(module, first)
        for full in module.imports.get(first, ()):
            yield from self._imported(module, [*full.split("."), *rest], depth + 1)
        if first in module.assigned and module.assigned[first][0] != first:
            yield from self.meanings(module, [*module.assigned[first], *rest], depth + 1)
        if not (first in module.classes or first in module.functions or first in module.imports):
            for origin in module.imports.get("*", ()):
                yield from self._imported(module, [*origin.split("."), *words], depth + 3)

    def _imported(self, importer: Module, words: list[str], depth: int) -> Iterator[Meaning]:
        for length in range(len(words), 0, -1):
            if path := self._file_of("/".join(words[:length]), importer.path):
                module = self._module(path, ".".join(words[:length]))
                found = list(self.meanings(module, words[length:], depth))
                # A package may give a function the name of the module that defines it.
                if length == len(words) and words[-1] in module.functions:
                    found.append(Definition(module, words[-1]))
                yield from found
                return
        yield ".".join(words)

    def _find_file(self, tail: str, importer: str) -> str:
        """A script may put any folder above it on its import path, or one with its helpers."""
        packages = len(self.packages_of(importer))
        folders = list(PurePosixPath(importer).parents)
        # A package's module does not hide an installed one of its name, unless it is run as a script.
        beside = folders[:1] if tail.partition("/")[0] not in ("torch", "triton", "time", "timeit") else []
        for folder in (*folders[packages:], PurePosixPath("src"), *beside):
            for ending in (".py", "/__init__.py"):
                if (path := str(folder / (tail + ending))) in self.paths:
                    return path
        elsewhere = [path for path in self._by_stem.get(tail, ()) if not self.packages_of(path)]
        return elsewhere[0] if len(elsewhere) == 1 and beside else ""

    def _modules_near(self, module: Module) -> list[Module]:
        """Itself, and those that it imports something from. Its objects' classes are mostly in these."""
        near = {module: None}
        for name, origins in module.imports.items():
            meanings = list(self.meanings(module, [name]))
            for origin in origins if name == "*" else ():
                meanings += self._imported(module, origin.split("."), 0)
            near.update(
                dict.fromkeys(meaning.module for meaning in meanings if isinstance(meaning, Definition))
            )
        return list(near)
