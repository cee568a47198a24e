"""The `-k` filter."""

from collections.abc import Sequence


def matches(name: str, patterns: Sequence[str] | None) -> bool:
    """Whether any pattern occurs in the name. Only `*` is special; no pattern matches everything."""
    return not patterns or any(_occurs(name, pattern) for pattern in patterns)


def _occurs(name: str, pattern: str) -> bool:
    position = 0
    for part in pattern.split("*"):
        position = name.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True
