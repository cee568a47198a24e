"""The search of a bisect, over positions in a line of commits. The first is good and the last is bad."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from tracker.compare.stats.estimate import Estimate
from tracker.series.failure_rate import FailureRate

MOST_PASSES = 150


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    UNTESTABLE = "untestable"


class Tester(Protocol):
    def recall(self) -> Mapping[int, Mark]:
        """What stored results say beyond doubt."""

    def test(self, position: int, *, careful: bool) -> Mark: ...

    def confirm(self, good: int, bad: int) -> bool:
        """Whether fresh processes show the fault beginning between these two."""


class Standing(NamedTuple):
    """How far a search has come."""

    good: int
    bad: int
    is_careful: bool = False
    is_confirming: bool = False

    @property
    def suspects(self) -> int:
        return self.bad - self.good


def search(
    groups: Sequence[int],
    tester: Tester,
    note: Callable[[Standing], None] = lambda _: None,
    likely: Collection[int] = (),
) -> tuple[int, int]:
    """The narrowest confirmed pair of a good position and a bad one.

    `groups` has a number for each position. Those with one number are expected to be alike, so one is tested.
    The `likely` culprits are tried first.
    One wrong mark sends a bisect astray for good. So where the last pair is not confirmed, the search
    backs out to a pair that is, and goes in once more, with more processes, no stored results and no groups.
    """
    known = 0, len(groups) - 1
    for careful in (False, True):
        alike = range(len(groups)) if careful else groups
        marks = {**({} if careful else tester.recall()), known[0]: Mark.GOOD, known[1]: Mark.BAD}
        pairs = [known]
        while True:
            pairs.append(_bracket(marks))
            marks = _spread(marks, alike)
            pairs.append(_bracket(marks))
            position = next_probe(marks, likely)
            note(Standing(*pairs[-1], is_careful=careful, is_confirming=position is None))
            if position is None:
                break
            marks[position] = tester.test(position, careful=careful)
        narrowest_first = dict.fromkeys(reversed(pairs))
        known = next(pair for pair in narrowest_first if pair == pairs[0] or tester.confirm(*pair))
        if known == pairs[-1]:
            break
    return known


def _spread(marks: Mapping[int, Mark], groups: Sequence[int]) -> dict[int, Mark]:
    """From the bracket's ends to the rest of their groups. Ends in one group show the groups to be wrong."""
    good, bad = _bracket(marks)
    spread = dict(marks)
    if groups[good] != groups[bad]:
        by_group = {groups[good]: Mark.GOOD, groups[bad]: Mark.BAD}
        for position in range(good + 1, bad):
            if groups[position] in by_group:
                spread.setdefault(position, by_group[groups[position]])
    return spread


def _bracket(marks: Mapping[int, Mark]) -> tuple[int, int]:
    bad = min(position for position, mark in marks.items() if mark is Mark.BAD)
    return max(position for position, mark in marks.items() if mark is Mark.GOOD and position < bad), bad


def next_probe(marks: Mapping[int, Mark], likely: Collection[int] = ()) -> int | None:
    """The middle; but broken commits come in runs, so each one found doubles the distance kept from them."""
    good, bad = _bracket(marks)
    broken = [position for position in marks if good < position < bad]
    reach = 2 ** (len(broken) - 1)

    def cost(position: int) -> tuple[float, int]:
        clearance = min(abs(position - other) for other in (good, bad, *broken))
        return -min(clearance, reach), abs(2 * position - good - bad)

    unmarked = [position for position in range(good + 1, bad) if position not in marks]
    beside_likely = [position for position in unmarked if position in likely or position + 1 in likely]
    return min(beside_likely or unmarked, key=cost, default=None)


def nearer_end(against_good: Estimate, whole_shift: float) -> tuple[Mark, bool]:
    """Whether a commit is past halfway from the good end to the bad one, and whether that is sure."""
    beyond = math.copysign(1, whole_shift) * (against_good.shift - whole_shift / 2)
    return Mark.BAD if beyond > 0 else Mark.GOOD, abs(beyond) > against_good.margin()


def passes_needed(seen: FailureRate, doubt: float) -> int:
    """So many passes in a row come from a bad commit with a chance below `doubt`.

    `seen` is how often bad commits have failed. The true rate may be lower, so the chance is averaged
    over the rates that could have given it (a beta-binomial).
    """
    failures, passes = seen.failures, seen.attempts - seen.failures + 0.5
    chance = 1.0
    for count in range(MOST_PASSES):
        chance *= (passes + count) / (failures + passes + count)
        if chance < doubt:
            return count + 1
    return MOST_PASSES
