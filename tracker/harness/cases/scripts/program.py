"""Runs a script's file as `python FILE ARGS` would, in a copy of the checkout."""

import ast
import importlib
import os
import sys
import tokenize
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from tracker.errors import TrackerError
from tracker.harness.cases.random_state import seed_generators
from tracker.harness.cases.scripts.private_copy import make_copy, write_in_copy, write_metadata
from tracker.harness.process.messages import ScriptSettings
from tracker.source.definitions import functions_in

_WRAP = "__tracker_timer__"
_FREE_SHARE = 0.95


class ScriptError(TrackerError):
    pass


class Program:
    def __init__(self, path: Path, settings: ScriptSettings, checkout: Path, scratch: Path) -> None:
        self._path, self._settings, self._checkout = path, settings, checkout
        self.copy = scratch.resolve() / checkout.name
        self.file = self.copy / path.relative_to(checkout)
        first_folder = self.copy if settings.runner == "pytest" else self.file.parent
        sys.path[:] = [str(first_folder), *map(self._in_copy, sys.path), str(scratch / "metadata")]
        write_metadata(checkout, scratch / "metadata")

        _report_steady_free_memory()

    def _in_copy(self, folder: str) -> str:
        is_own = Path(folder).is_relative_to(self._checkout)
        return str(self.copy / Path(folder).relative_to(self._checkout)) if is_own else folder

    def enter_copy(self) -> None:
        make_copy(self._checkout, self.copy, self._path)
        for name, text in self._settings.borrowed.items():
            write_in_copy(self.copy, name, text)
        os.chdir(self.copy)
        importlib.invalidate_caches()
        seed_generators(0)

    def run(self, wrap_timer: Callable[[Any], Any]) -> None:
        with tokenize.open(self.file) as source:
            tree = ast.parse(source.read(), str(self.file))
        self._wrap_own_timers(tree, self._settings.timers)
        sys.argv[:] = [str(self.file), *self._settings.args]
        module, earlier = types.ModuleType("__main__"), sys.modules["__main__"]
        vars(module).update({"__file__": str(self.file), _WRAP: wrap_timer})
        if any(isinstance(node, ast.ImportFrom) and node.level for node in tree.body):
            module.__package__ = self._package()  # it runs only as `python -m` runs it
        sys.modules["__main__"] = module
        try:
            exec(compile(tree, self.file, "exec", dont_inherit=True), vars(module))
        except SystemExit as end:
            if end.code:
                said = f"with code {end.code}" if isinstance(end.code, int) else f"saying: {end.code}"
                raise ScriptError(f"it exited {said}") from end
        finally:
            sys.modules["__main__"] = earlier

    def _package(self) -> str:
        """Its folder's name, from the nearest folder above it that is on the import path."""
        for folder in self.file.parent.parents:
            if str(folder) in sys.path and not (folder / "__init__.py").exists():
                return ".".join(self.file.parent.relative_to(folder).parts)
        return ""

    def neighbours(self) -> list[str]:
        """The script and the modules that it has imported from its folder, by their paths in the checkout."""
        files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        inside = [file for file in files if isinstance(file, str) and file.startswith(str(self.copy))]
        paths = {
            path for path in map(Path, inside) if path.parent == self.file.parent and path.suffix == ".py"
        }
        return sorted(str(path.relative_to(self.copy)) for path in paths | {self.file})

    def _wrap_own_timers(self, tree: ast.Module, timers: Sequence[str]) -> None:
        parts = self.file.relative_to(self.copy).with_suffix("").parts
        modules = ["__main__", *(".".join(parts[start:]) for start in range(len(parts)))]
        for name, function in functions_in(tree):
            if {name, *(f"{module}.{name}" for module in modules)}.intersection(timers):
                # `staticmethod` and `classmethod` must stay outermost.
                place = sum(ast.unparse(node).endswith("method") for node in function.decorator_list[:1])
                function.decorator_list.insert(
                    place, ast.copy_location(ast.Name(_WRAP, ast.Load()), function)
                )


def _report_steady_free_memory() -> None:
    """A script that sizes its cases by free memory must have the same ones beside our other processes."""
    real = torch.cuda.mem_get_info

    def mem_get_info(device: Any = None) -> tuple[int, int]:
        total = real(device)[1]
        return int(_FREE_SHARE * total), total

    torch.cuda.mem_get_info = torch.cuda.memory.mem_get_info = mem_get_info
