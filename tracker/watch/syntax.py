"""Finds a syntax error in what was just saved, before a device is spent on it."""

import contextlib
import warnings
from collections.abc import Collection

from tracker.errors import InputError
from tracker.git import Repository


def check_syntax(repository: Repository, saved: Collection[str] | None) -> None:
    """Of the uncommitted files among those `saved`, or of all. A committed one may be wrong on purpose."""
    for name in repository.changed_files():
        if name.endswith(".py") and (saved is None or name in saved):
            with contextlib.suppress(OSError):  # it was deleted
                _check(name, (repository.root / name).read_bytes())


def _check(name: str, source: bytes) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, name, "exec", dont_inherit=True)
    except SyntaxError as error:
        place = f"{name}, line {error.lineno}" if error.lineno else name
        line = f"\n    {error.text.strip()}" if error.text and error.text.strip() else ""
        raise InputError(f"{place}: {type(error).__name__}: {error.msg}{line}") from None
    except (ValueError, RecursionError, MemoryError):
        return  # left to the comparison
