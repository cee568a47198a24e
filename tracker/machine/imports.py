"""Keeps a command from importing what it has no use for."""

import sys
from importlib.abc import MetaPathFinder


class _NoPandas(MetaPathFinder):
    """A None in `sys.modules` would not do: compiled code takes it for the module."""

    def find_spec(self, fullname: str, *_: object, **__: object) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError("This command does without pandas", name=fullname)


def do_without_pandas() -> None:
    """Where pandas is installed, pyarrow imports it only to ask whether a list might be a Series."""
    sys.meta_path.insert(0, _NoPandas())
