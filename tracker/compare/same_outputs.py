"""What stored attempts say of a case's results, and the changes that someone has allowed."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from tracker.model.comparison import Comparison
from tracker.model.facts import Attempt
from tracker.model.outputs import NOTHING_SEEN
from tracker.names.patterns import matches


def have_digests(base: Sequence[Attempt], head: Sequence[Attempt]) -> bool:
    """For each side's passes. A case with a reference has none."""
    return all(side and side[-1].facts.outputs for side in (base, head))


def same_outputs(base: Sequence[Attempt], head: Sequence[Attempt]) -> bool | None:
    """Whether every pass gave the same bits. None where none of them saw an output."""
    digests = {attempt.facts.outputs for attempt in (*base, *head)} - {""}
    if not have_digests(base, head) or digests == {NOTHING_SEEN}:
        return None
    return len(digests) == 1


def allowing_changed(comparison: Comparison, patterns: Sequence[str]) -> Comparison:
    """For `--allow-changed`."""
    if not patterns:
        return comparison
    changed = []
    for result in comparison.changed_results:
        changed.append(replace(result, blocks=False) if matches(result.case, patterns) else result)
    options = shlex.join(word for pattern in patterns for word in ("--allow-changed", pattern))
    return replace(comparison, changed_results=tuple(changed), reproduce=f"{comparison.reproduce} {options}")
