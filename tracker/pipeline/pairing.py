"""Measures two sources in turns on one device, and spends processes where there is doubt."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from tracker.analysis.verdicts import wants_more
from tracker.config import Config
from tracker.history.results import Result
from tracker.history.trials import trials_of
from tracker.model import Attempt, Outcome
from tracker.pipeline.bench import Bench, Order
from tracker.pipeline.sources import Source
from tracker.scheduling.jobs import Case, Listing


@dataclass
class Entrant:
    """One side of one case. It keeps its own attempts, because a commit may be compared with itself."""

    source: Source
    case: Case
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def passes(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome is Outcome.PASSED]

    def result(self, target: str) -> Result:
        source, case = self.source, self.case
        return Result(case.name, case.suite, target, source.commit, source.snapshot, self.attempts)


@dataclass
class Pair:
    """An added case has no base, and a removed one no head."""

    base: Entrant | None
    head: Entrant | None
    settled: bool = False
    bench: Bench | None = None  # where it was last measured

    @property
    def entrants(self) -> list[Entrant]:
        return [entrant for entrant in (self.base, self.head) if entrant]

    @property
    def case(self) -> Case:
        return self.entrants[-1].case


def hides(listing: Listing, case: Case) -> bool:
    """Whether a failed build or import is why the listing lacks a case. Ordering it records that failure."""
    return any(problem.phase == "build" or problem.suite == case.suite for problem in listing.problems)


def measure(bench: Bench, wanted: Iterable[tuple[Entrant, int]], *, fresh: bool = False) -> None:
    """Gives each entrant so many more processes."""
    asked = [(entrant, count) for entrant, count in wanted if count > 0]
    if asked:
        orders = [Order(entrant.source, entrant.case, count) for entrant, count in asked]
        for (entrant, _), attempts in zip(asked, bench.measure(orders, fresh=fresh), strict=True):
            entrant.attempts += attempts


def measure_in_looks(
    bench: Bench, pairs: Sequence[Pair], looks: Sequence[int], in_doubt: Callable[[Pair], bool]
) -> None:
    """Brings every pair that is still in doubt up to each look's size in turn."""
    for pair in pairs:
        failed = any(entrant.result(bench.target).blocks for entrant in pair.entrants)
        if (failed or not pair.settled) and pair.bench is not bench:
            pair.bench, pair.settled = bench, False
            # What one device measured cannot be continued on another; its failures still count.
            for entrant in pair.entrants:
                entrant.attempts = [attempt for attempt in entrant.attempts if attempt.outcome.is_failure]
    for size in looks:
        pending = [pair for pair in pairs if not pair.settled]
        wanted = [(entrant, size - len(entrant.passes)) for pair in pending for entrant in pair.entrants]
        # The screen's processes may carry state from case to case, so they have no part in confirming.
        measure(bench, wanted, fresh=size in looks[1:2])
        for pair in pending:
            comparable = pair.base and pair.head and pair.base.passes and pair.head.passes
            pair.settled = size == looks[-1] or not (comparable and in_doubt(pair))


def undecided(pair: Pair, target: str, config: Config, looks: Sequence[int], cases: int) -> bool:
    """Whether more processes could change a verdict of this pair, which is one of `cases`."""
    assert pair.base and pair.head
    trials = list(trials_of(pair.base.attempts, pair.head.attempts, target, config.metrics).values())
    family = cases * max(1, sum(trial.gates for trial in trials))
    return any(wants_more(trial, looks, family) for trial in trials)
