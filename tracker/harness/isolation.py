"""Proves that a process runs its own checkout's code, and not a copy that is installed."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from tracker.errors import InfraError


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
    def __init__(self, checkout: str, import_folders: Sequence[str], working_tree: str) -> None:
        self._checkout = Path(checkout).resolve()
        self._working_tree = Path(working_tree).resolve() if working_tree else self._checkout
        self._own_names = top_level_names(import_folders) - sys.stdlib_module_names
        self._seen: set[str] = set()

    def verify(self) -> None:
        for name in sys.modules.keys() - self._seen:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if "." not in name and isinstance(file, str) and self._is_foreign(name, Path(file).resolve()):
                raise ForeignImportError(
                    f"'{name}' was imported from {file}, not from the commit being measured. "
                    "Name its folder under `pythonpath` in tracker.toml"
                )
            self._seen.add(name)

    def _is_foreign(self, name: str, file: Path) -> bool:
        if name == "tracker" or file.is_relative_to(self._checkout):
            return False
        # An editable install points into the working tree; a virtual environment may lie there too.
        editable = file.is_relative_to(self._working_tree) and "site-packages" not in file.parts
        return name in self._own_names or (editable and not file.is_relative_to(sys.base_prefix))
