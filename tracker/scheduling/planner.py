"""Decides which attempts to make next, and how to share cases among devices. Pure."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tracker.model import Attempt, Outcome
from tracker.scheduling.jobs import Case, Job

_BATCHES_PER_DEVICE = 4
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


def split_among(cases: Sequence[Case], devices: int, durations: Mapping[str, float]) -> list[list[Case]]:
    """Batches of about equal duration, longest first. Devices take the next batch as they fall idle."""
    if devices <= 1:
        return [list(cases)] if cases else []
    usual = sum(durations.values()) / len(durations) if durations else _UNKNOWN_DURATION
    costs = [durations.get(case.name, usual) for case in cases]
    loads = [(0.0, batch) for batch in range(min(len(cases), devices * _BATCHES_PER_DEVICE))]
    members: list[list[int]] = [[] for _ in loads]
    for index in sorted(range(len(cases)), key=costs.__getitem__, reverse=True):
        load, batch = loads[0]
        members[batch].append(index)
        heapq.heapreplace(loads, (load + costs[index], batch))
    ordered = sorted(loads, key=lambda entry: (-entry[0], entry[1]))
    return [[cases[index] for index in sorted(members[batch])] for _, batch in ordered if members[batch]]
