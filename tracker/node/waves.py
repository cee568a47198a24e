"""Decides which attempts a device makes next. A wave is prepared in parallel, and then timed in turns."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tracker.harness.process.messages import TurnTaken
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.footprints import Footprint
from tracker.model.work import CheckoutSpec, WorkItem
from tracker.thresholds import HOST_TIME, SCREEN_THRESHOLD, Rule

_PLAIN_GAPS = ((2, 0.1), (4, 0.01))  # after so many turns


@dataclass(eq=False)
class ItemProgress:
    """How far a work item has got."""

    index: int
    item: WorkItem[CheckoutSpec]
    retries: int
    memory_need: int | None = None  # bytes; None until the case has been compiled on this node
    cold_compile_time: float | None = None
    lacks_digest: bool = False  # as compiling it has shown, so there are no outputs to compare
    alone: bool = False  # it ran out of memory beside our other processes
    passes: int = 0
    failures: int = 0
    retried: int = 0
    settled: bool = False
    screened: bool = False  # both sides run the same GPU code, so one brief attempt is enough
    used_seeds: set[int] = field(default_factory=set)
    footprint: Footprint | None = None  # of all its attempts so far

    def __post_init__(self) -> None:
        self.failures += self.item.has_failed

    @property
    def wanted(self) -> int:
        """How many attempts to start now."""
        if self.settled:
            return 0
        if self.failures and not self.passes:
            return max(0, self.retries - self.retried)
        if self.failures > self.item.processes + self.retries:
            return 0
        return max(0, (1 if self.screened and not self.failures else self.item.processes) - self.passes)

    def add_footprint(self, entries: Iterable[str] | None) -> None:
        if entries is not None:
            self.footprint = Footprint(entries).union(self.footprint or ())

    def count(self, attempt: AttemptReport, *, retry: bool) -> None:
        self.retried += retry
        if attempt.outcome is Outcome.PASSED:
            self.passes += 1
        elif attempt.outcome.is_failure and not attempt.known:
            self.failures += 1
        else:
            self.settled = True


def next_wave(
    items: Iterable[ItemProgress], *, processes: int, parallel: int, memory: int
) -> list[ItemProgress]:
    """One entry for each attempt.

    The sides of a case stay in one wave where they fit, and alternate where they do not, so that whatever
    happens to the device happens to both.
    """
    wave: list[ItemProgress] = []
    for _, same_case in itertools.groupby(items, key=lambda progress: progress.item.case.name):
        demand = list(_alternate(sorted(same_case, key=lambda progress: progress.passes)))
        if not demand:
            continue
        if wave and not _fits(wave + demand, min(processes, parallel), memory):
            break
        if not _fits(demand, processes, memory):
            sizes = range(min(len(demand), processes), 1, -1)
            return demand[: next((size for size in sizes if _fits(demand[:size], processes, memory)), 1)]
        wave += demand
    return wave


def wants_another_turn(turns: Sequence[TurnTaken]) -> bool:
    """Whether a pair goes on, given each side's latest turn.

    A screen goes on while its sides differ, since another turn costs far less than a full measurement.
    """
    differ = _differ([turn.screened_time for turn in turns], Rule(SCREEN_THRESHOLD, blocks=True))
    differ |= _differ([turn.screened_wall_time for turn in turns], HOST_TIME)
    return differ or any(turn.wants_more for turn in turns)


def are_far_apart(turns: Sequence[TurnTaken]) -> bool:
    """Whether all of one side's turns were so much slower than the other's that more would add nothing."""
    if len(turns) != 2 or not all(turn.times and not turn.screened_time for turn in turns):
        return False
    quicker, slower = sorted((turn.times for turn in turns), key=min)
    count = min(len(quicker), len(slower))
    return any(count >= least and min(slower) > max(quicker) * (1 + gap) for least, gap in _PLAIN_GAPS)


def _differ(sides: Sequence[float | None], rule: Rule) -> bool:
    """By half of what matters."""
    times = list(filter(None, sides))
    return len(times) == 2 and max(times) / min(times) - 1 > rule.threshold_at(min(times)) / 2


def _alternate(items: Sequence[ItemProgress]) -> Iterator[ItemProgress]:
    for turn in range(max(progress.wanted for progress in items)):
        yield from (progress for progress in items if turn < progress.wanted)


def _fits(wave: Sequence[ItemProgress], processes: int, memory: int) -> bool:
    if len(wave) > processes or any(progress.alone for progress in wave):
        return False
    return sum(progress.memory_need or 0 for progress in wave) <= memory
