"""The `-k` filter, and the dashboard's search."""

from collections.abc import Collection, Sequence


def matches(name: str, patterns: Sequence[str] | None) -> bool:
    """Whether any pattern occurs in the name. Only `*` is special; no pattern matches everything."""
    return not patterns or any(_occurs(name, pattern) for pattern in patterns)


def is_chosen(
    case: str, target: str, patterns: Sequence[str] | None, targets: Collection[str] | None
) -> bool:
    """Whether `-k` and `--target` both let the case through."""
    return (not targets or target in targets) and matches(case, patterns)


def selection_options(targets: Sequence[str] | None, patterns: Sequence[str] | None) -> list[str]:
    """The words that choose these in a command."""
    words = []
    for target in targets or ():
        words += ["--target", target]
    for pattern in patterns or ():
        words += ["-k", pattern]
    return words


def has_words(names: Sequence[str], text: str) -> bool:
    """Whether every word of the text occurs in the names, in any order and any capitals."""
    joined = " ".join(names).casefold() if text else ""
    return all(_occurs(joined, word) for word in text.casefold().split())


def _occurs(name: str, pattern: str) -> bool:
    position = 0
    for part in pattern.split("*"):
        position = name.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True
