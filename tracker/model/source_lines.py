"""A line of a kernel's source that a slowdown is traced to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gain:
    kind: str  # of instruction
    base: int
    head: int


@dataclass(frozen=True, kw_only=True)
class SourceLine:
    kernel: str
    path: str  # from the repository's root
    line: int  # at the head; for a deleted line, the one that now follows it
    edited: bool
    gains: tuple[Gain, ...] = ()  # costliest first. The kernel's only edit is named even with none
    hunk: tuple[str, ...] = ()  # each row is `+`, `-` or a blank, its number at the head, and its text
