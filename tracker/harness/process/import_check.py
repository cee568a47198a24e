"""Proves that a process runs its own checkout's code, and not a copy that is installed."""

import contextlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tracker.errors import InfraError
from tracker.machine.installed import PACKAGE_FOLDERS, is_installed

# A package in one of these is not the project's own, even if one of the same name is installed.
_OTHERS_CODE = re.compile(
    r"\..*|_*(third_?party|3rd_?party|vendor(ed)?|extern(al)?|deps|submodules|node_modules"
    rf"|tests?|docs?|examples?|{'|'.join(PACKAGE_FOLDERS)})",
    re.IGNORECASE,
)


class ForeignImportError(InfraError):
    """Says nothing about the commit, and nothing against the node."""


def top_level_names(folders: Iterable[str]) -> set[str]:
    """The modules and regular packages that these folders offer."""
    names = set()
    for folder in map(Path, folders):
        names |= {file.name.partition(".")[0] for file in (*folder.glob("*.py"), *folder.glob("*.so"))}
        names |= {file.parent.name for file in folder.glob("*/__init__.py")}
    return names - {"tracker", "__main__", "__init__"}


class ImportCheck:
    def __init__(
        self,
        checkout: str,
        import_folders: Sequence[str],
        working_tree: str,
        modules: Mapping[str, object] = sys.modules,
    ) -> None:
        self._modules = modules
        self._checkout = Path(checkout).resolve()
        self._working_tree = Path(working_tree).resolve() if working_tree else self._checkout
        self._own_names = top_level_names(import_folders) - sys.stdlib_module_names
        self.private_copy: Path | None = None  # where a script runs
        self._seen: set[str] = set()
        self._own_modules: list[str] = []

    def own_modules(self) -> list[str]:
        """Those imported from the checkout so far."""
        self.verify()
        return self._own_modules

    def verify(self) -> None:
        for name in sorted(self._modules.keys() - self._seen):
            parent = name.rpartition(".")[0]
            if parent in self._own_modules or not self._file_of(parent):  # a namespace package has no file
                self._verify_module(name)
            self._seen.add(name)

    def _verify_module(self, name: str) -> None:
        top = name.partition(".")[0]
        if (
            not (found := self._file_of(name))
            or top in ("tracker", "__main__")
            or top in sys.stdlib_module_names
        ):
            return
        file = Path(found).resolve()
        if self.private_copy and file.is_relative_to(self.private_copy):
            file = self._checkout / file.relative_to(self.private_copy)
        is_in_checkout = file.is_relative_to(self._checkout)
        if is_in_checkout and not is_installed(file):
            self._own_modules.append(name)
            return
        # A build may install into the checkout. A virtual environment in the working tree is another matter.
        if is_in_checkout and self._checkout != self._working_tree:
            return
        is_environments = is_installed(file) or file.is_relative_to(sys.base_prefix)
        is_editable = file.is_relative_to(self._working_tree) and not is_environments
        if top in self._own_names or is_editable or self._has_own_copy(name, file):
            raise ForeignImportError(
                f"'{name}' was imported from {file}, not from the commit being measured. "
                "Name its folder under `pythonpath` in tracker.toml"
            )

    def _has_own_copy(self, name: str, file: Path) -> bool:
        """Whether the checkout has this package, with at least half of the modules that are in use."""
        parts = name.split(".")
        for folder in self._importable.get(parts[-1], ()):
            is_top = not (folder.parents[len(parts) - 1] / "__init__.py").exists()
            if not (is_top and list(folder.parts[-len(parts) :]) == parts):
                continue
            if file.name != "__init__.py":
                return folder.with_suffix(".py").exists()
            files = map(
                Path,
                filter(
                    None,
                    (
                        self._file_of(module)
                        for module in list(self._modules)
                        if f"{module}.".startswith(f"{name}.")
                    ),
                ),
            )
            used = [
                path.resolve().relative_to(file.parent)
                for path in files
                if path.suffix == ".py" and path.resolve().is_relative_to(file.parent)
            ]
            if 2 * sum((folder / path).exists() for path in used) >= len(used):
                return True
        return False

    @cached_property
    def _importable(self) -> dict[str, list[Path]]:
        """By name, the checkout's packages and modules (less `.py`) that are not inside another package."""
        submodules = set()
        with contextlib.suppress(OSError):
            text = (self._checkout / ".gitmodules").read_text(errors="replace")
            submodules = {self._checkout / path.strip() for path in re.findall(r"path *= *(.+)", text)}
        found: dict[str, list[Path]] = defaultdict(list)
        for top, folders, files in os.walk(self._checkout):
            folder = Path(top)
            if folder != self._checkout and ("__init__.py" in files or "pyvenv.cfg" in files):
                found[folder.name] += [folder] * ("__init__.py" in files)
                folders.clear()
                continue
            folders[:] = [
                child
                for child in folders
                if not _OTHERS_CODE.fullmatch(child) and folder / child not in submodules
            ]
            for name in (file.removesuffix(".py") for file in files if file.endswith(".py")):
                found[name].append(folder / name)
        return found

    def _file_of(self, module: str) -> str:
        file = getattr(self._modules.get(module), "__dict__", {}).get("__file__")
        return file if isinstance(file, str) and os.path.isabs(file) else ""  # noqa: PTH117 (ten times quicker)
