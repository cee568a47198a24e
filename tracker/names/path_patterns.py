"""Matches the repository's paths against the globs of tracker.toml, with no files on a disk."""

import fnmatch
import glob
import posixpath
import re
from collections.abc import Callable, Iterable

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def path_matcher(patterns: Iterable[str], folder: str, *, within: str = r"/.*") -> Callable[[str], bool]:
    """Patterns start in `folder`. One that names a folder takes what `within` matches there."""
    expressions = []
    for pattern in patterns:
        whole = posixpath.normpath(glob.escape(folder) + pattern.replace("\\", "/"))
        parts = re.split(r"(\*\*/|\*\*|\*|\?|\[[^/\]]+\])", whole)
        expressions.append("".join(map(_expression, parts)))
    if "\\." in expressions:  # the root
        expressions.append(within[1:])
    matcher = re.compile(f"(?:{'|'.join(expressions)})(?:{within})?" if expressions else "(?!)", re.DOTALL)
    return lambda path: bool(matcher.fullmatch(path))


def _expression(part: str) -> str:
    if part.startswith("[") and part.endswith("]"):
        return fnmatch.translate(part).removesuffix(r"\Z")
    return _WILDCARDS.get(part) or re.escape(part)
