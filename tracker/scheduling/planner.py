"""Decides which attempts to make next, and how to share cases among devices. Pure."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tracker.model import Attempt, Outcome
from tracker.scheduling.jobs import Case, Job

_BATCHES_PER_DEVICE = 4
_MOST_SHARE = 1.1
_UNKNOWN_DURATION = 1.0


@dataclass(eq=False)
class Tally:
    """How far a job has got."""

    index: int
    job: Job
    retries: int
    footprint: int | None = None  # bytes; None until the case has been compiled on this node
    cold_compile_time: float | None = None
    alone: bool = False  # it ran out of memory beside our other processes
    passes: int = 0
    failures: int = 0
    retried: int = 0
    settled: bool = False

    @property
    def wanted(self) -> int:
        """How many attempts to start now."""
        if self.settled:
            return 0
        if self.failures and not self.passes:
            return max(0, self.retries - self.retried)
        if self.failures > self.job.processes + self.retries:
            return 0
        return max(0, self.job.processes - self.passes)

    def count(self, attempt: Attempt, *, retry: bool) -> None:
        self.retried += retry
        if attempt.outcome is Outcome.PASSED:
            self.passes += 1
        elif attempt.outcome.is_failure and not attempt.known:
            self.failures += 1
        else:
            self.settled = True


def next_wave(tallies: Iterable[Tally], *, processes: int, parallel: int, memory: int) -> list[Tally]:
    """One entry for each attempt that is prepared together and then timed in turns.

    A case's jobs stay in one wave where they fit, and alternate where they do not, so that whatever
    happens to the card happens to both sides.
    """
    wave: list[Tally] = []
    for _, same_case in itertools.groupby(tallies, key=lambda tally: tally.job.case.name):
        demand = list(_alternate(sorted(same_case, key=lambda tally: tally.passes)))
        if not demand:
            continue
        if wave and not _fits(wave + demand, min(processes, parallel), memory):
            break
        if not _fits(demand, processes, memory):
            sizes = range(min(len(demand), processes), 1, -1)
            return demand[: next((size for size in sizes if _fits(demand[:size], processes, memory)), 1)]
        wave += demand
    return wave


def _alternate(tallies: Sequence[Tally]) -> Iterator[Tally]:
    for turn in range(max(tally.wanted for tally in tallies)):
        yield from (tally for tally in tallies if turn < tally.wanted)


def _fits(wave: Sequence[Tally], processes: int, memory: int) -> bool:
    if len(wave) > processes or any(tally.alone for tally in wave):
        return False
    return sum(tally.footprint or 0 for tally in wave) <= memory


@dataclass(frozen=True)
class Batch:
    cases: list[Case]
    card: str = ""  # where these cases usually run


def split_among(
    cases: Sequence[Case],
    devices: int,
    durations: Mapping[str, float],
    cards: Mapping[str, str] | None = None,
    longest: float = math.inf,
) -> list[Batch]:
    """Batches of about equal duration, longest first. Devices take the next batch as they fall idle.

    A case stays on its usual card, among `cards`, unless that card has clearly more than its share.
    """
    usual = sum(durations.values()) / len(durations) if durations else _UNKNOWN_DURATION
    costs = [durations.get(case.name) or usual for case in cases]
    share = sum(costs) / max(devices, 1)
    groups: dict[str, list[int]] = defaultdict(list)
    loads: dict[str, float] = defaultdict(float)
    for index in sorted(range(len(cases)), key=costs.__getitem__, reverse=True):
        card = cards.get(cases[index].name, "") if cards else ""
        if card and loads[card] and loads[card] + costs[index] > share * _MOST_SHARE:
            card = ""
        groups[card].append(index)
        loads[card] += costs[index]
    size = min(longest, share / _BATCHES_PER_DEVICE if devices > 1 else share)
    packed = [
        (load, card, members)
        for card, group in groups.items()
        for load, members in _packed(group, costs, math.ceil(loads[card] / size - 1e-6))
    ]
    packed.sort(key=lambda batch: -batch[0])
    return [Batch([cases[index] for index in sorted(members)], card) for _, card, members in packed]


def _packed(
    longest_first: Sequence[int], costs: Sequence[float], count: int
) -> list[tuple[float, list[int]]]:
    loads = [(0.0, batch) for batch in range(max(1, min(len(longest_first), count)))]
    members: list[list[int]] = [[] for _ in loads]
    for index in longest_first:
        load, batch = loads[0]
        members[batch].append(index)
        heapq.heapreplace(loads, (load + costs[index], batch))
    return [(load, members[batch]) for load, batch in sorted(loads, key=lambda entry: entry[1])]
