"""Tests the commits of a bisect for one case's slowdown or failure."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tracker.analysis.aliases import aliased
from tracker.analysis.bisection import Mark, nearer_end, passes_needed
from tracker.analysis.estimates import estimate
from tracker.analysis.explanations import environment_changes
from tracker.analysis.rates import Rate
from tracker.analysis.signatures import signatures_of
from tracker.analysis.verdicts import Trial, look_sizes, wants_more
from tracker.errors import InfraError, InputError
from tracker.history.project import Project
from tracker.history.trials import Quantity, figures, trials_of
from tracker.model import Attempt, Commit, Outcome, Purpose
from tracker.pipeline.bench import Bench
from tracker.pipeline.pairing import Entrant, Pair, hides, measure, measure_in_looks
from tracker.pipeline.session import Session
from tracker.pipeline.sources import Source
from tracker.report.text import printable, short_commit
from tracker.scheduling.jobs import Case

_log = logging.getLogger(__name__)
# The chance that a bad commit passes for good. A slip in the search is caught by the confirmation.
SEARCH_DOUBT, FINAL_DOUBT = 0.05, 0.002
_BATCH = 8  # processes ordered at once, while looking for a failure


@dataclass
class Line:
    """The commits of a bisect, good end first, and the means to measure one case at each."""

    project: Project
    session: Session
    target: str
    case: Case
    commits: Sequence[Commit]
    source_of: Callable[[str], Source]
    obstacles: dict[int, str] = field(default_factory=dict)  # why a commit could not be tested
    _found: dict[int, tuple[Source, Case]] = field(default_factory=dict)

    def entrant(self, position: int) -> Entrant | None:
        """With no attempts yet. None where the commit lacks the case."""
        if position not in self._found and position not in self.obstacles:
            try:
                self._found[position] = self._planned(self.commits[position].id)
            except InputError as error:  # an old commit's mistake is no reason to give up the search
                self.obstacles[position] = str(error)
        return Entrant(*self._found[position]) if position in self._found else None

    def _planned(self, commit: str) -> tuple[Source, Case]:
        source = self.source_of(commit)
        (listing,) = self.session.list_cases(self.target, [source])
        case = next((case for case in listing.cases if self._is_the_case(case.name)), None)
        if case is None and not hides(listing, self.case):
            raise InputError("it has no such case (see --suites-from).")
        self.session.plan(self.target, source, [case or self.case], complete=False)
        return source, case or self.case

    def _is_the_case(self, name: str) -> bool:
        aliases = self.project.config.aliases
        return aliased(name, aliases) == aliased(self.case.name, aliases)

    def on_device(self, work: Callable[[Bench], None]) -> None:
        finished = []

        def work_and_note(bench: Bench, cases: Sequence[Case]) -> None:
            work(bench)
            finished.append(cases)

        self.session.spread(self.target, [self.case], work_and_note)
        if not finished:
            raise InfraError(f"No device is left for {self.target}. A new bisect reuses what was measured.")

    def stored(self, like: Sequence[Attempt]) -> dict[int, list[Attempt]]:
        """Earlier attempts between the ends, by the same benchmark and software, on the same card."""
        positions = {commit.id: place for place, commit in enumerate(self.commits[1:-1], 1)}
        found = defaultdict(list)
        for attempt in self.project.store.attempts(
            commits=positions, cases=[self.case.name], targets=[self.target]
        ):
            trusted = not attempt.dirty and attempt.purpose not in (Purpose.FORK, Purpose.IMPORT)
            same = attempt.details.get("source") == self.case.source and not attempt.details.get("throttled")
            if trusted and same and not environment_changes(like, [attempt]):
                found[positions[attempt.commit]].append(attempt)
        return found

    def marked(self, position: int, mark: Mark, entrant: Entrant | None) -> Mark:
        if mark is Mark.UNTESTABLE and entrant:
            result = entrant.result(self.target)
            self.obstacles[position] = (
                f"{result.outcome}: {result.message}" if not result.passes else "no figure"
            )
        commit = self.commits[position]
        _log.info("%s %s: %s", short_commit(commit.id), printable(commit.subject), mark)
        return mark


@dataclass
class SlowdownTester:
    """A commit is bad once it is past halfway between the ends, so a speed-up on the way misleads nothing."""

    line: Line
    quantity: Quantity
    ends: Pair
    confirmations: dict[tuple[int, int], Pair] = field(default_factory=dict)

    @property
    def looks(self) -> tuple[int, ...]:
        return look_sizes(self.line.project.config.max_processes)

    def trial(self, pair: Pair) -> Trial | None:
        assert pair.base and pair.head
        metrics = self.line.project.config.metrics
        return trials_of(pair.base.attempts, pair.head.attempts, self.line.target, metrics).get(self.quantity)

    @property
    def whole(self) -> Trial:
        trial = self.trial(self.ends)
        assert trial
        return trial

    def recall(self) -> Mapping[int, Mark]:
        assert self.ends.base
        marks = {}
        for position, attempts in self.line.stored(self.ends.base.passes).items():
            if values := [value for _, value in figures(attempts).get(self.quantity, ())]:
                mark, sure = nearer_end(estimate(self.whole.base, values), self.whole.estimate.shift)
                if sure:
                    marks[position] = mark
        return marks

    def test(self, position: int, *, careful: bool) -> Mark:
        def unsure(pair: Pair) -> bool:
            trial = self.trial(pair)
            return trial is not None and not nearer_end(trial.estimate, self.whole.estimate.shift)[1]

        pair = self._measured(0, position, self.looks[1:] if careful else self.looks, unsure)
        trial = self.trial(pair) if pair.base and pair.head else None
        mark = nearer_end(trial.estimate, self.whole.estimate.shift)[0] if trial else Mark.UNTESTABLE
        return self.line.marked(position, mark, pair.head)

    def confirm(self, good: int, bad: int) -> bool:
        def step(pair: Pair) -> Trial | None:
            # A slowdown just past the threshold must not fail its confirmation by falling just short of it.
            trial = self.trial(pair) if pair.base and pair.head else None
            least = min(self.whole.threshold, abs(self.whole.estimate.change) / 2)
            return trial and replace(trial, threshold=least, gates=True)

        def unsure(pair: Pair) -> bool:
            trial = step(pair)
            return trial is not None and wants_more(trial, self.looks, 1)

        self.confirmations[good, bad] = pair = self._measured(good, bad, self.looks, unsure)
        trial = step(pair)
        if trial is None or trial.ruled_out or unsure(pair):
            return False
        return math.copysign(1, trial.estimate.shift) == math.copysign(1, self.whole.estimate.shift)

    def _measured(self, base: int, head: int, looks: Sequence[int], unsure: Callable[[Pair], bool]) -> Pair:
        pair = Pair(self.line.entrant(base), self.line.entrant(head))
        if pair.base and pair.head:
            self.line.on_device(lambda bench: measure_in_looks(bench, [pair], looks, unsure))
        return pair


def fault_of(attempt: Attempt) -> str:
    """What tells one failure from another."""
    return next(iter(signatures_of(attempt)), str(attempt.outcome)) if attempt.outcome.is_failure else ""


@dataclass
class FailureTester:
    """One such failure makes a commit bad. To be good, it needs more passes than a bad one would give."""

    line: Line
    fault: str
    entrants: dict[int, Entrant]  # by position; attempts add up as a commit is tested again
    always: bool = False  # the good end has the failure now and then, so bad means never passing

    def shows(self, attempts: Sequence[Attempt]) -> int:
        return sum(fault_of(attempt) == self.fault for attempt in attempts)

    @property
    def rate(self) -> Rate:
        """At the commits known to be bad."""
        rate = Rate(0, 0)
        for entrant in self.entrants.values():
            if failures := self.shows(entrant.attempts):
                rate = rate.plus(Rate(failures, failures + len(entrant.passes)))
        return rate

    def _mark(self, attempts: Sequence[Attempt], doubt: float) -> Mark | None:
        passes = sum(attempt.outcome is Outcome.PASSED for attempt in attempts)
        if self.always:
            enough = self.shows(attempts) >= self.line.project.config.max_processes
            return Mark.GOOD if passes else Mark.BAD if enough else None
        if self.shows(attempts):
            return Mark.BAD
        return Mark.GOOD if passes >= passes_needed(self.rate, doubt) else None

    def recall(self) -> Mapping[int, Mark]:
        stored = self.line.stored(
            [attempt for entrant in self.entrants.values() for attempt in entrant.attempts]
        )
        return {
            place: mark for place, attempts in stored.items() if (mark := self._mark(attempts, SEARCH_DOUBT))
        }

    def test(self, position: int, *, careful: bool) -> Mark:
        mark = self.settle(position, FINAL_DOUBT if careful else SEARCH_DOUBT)
        return self.line.marked(position, mark, self.entrants.get(position))

    def confirm(self, good: int, bad: int) -> bool:
        return self.settle(bad, FINAL_DOUBT) is Mark.BAD and self.settle(good, FINAL_DOUBT) is Mark.GOOD

    def settle(self, position: int, doubt: float) -> Mark:
        entrant = self.entrants.get(position) or self.line.entrant(position)
        if entrant is None:
            return Mark.UNTESTABLE
        self.entrants[position] = entrant

        def work(bench: Bench) -> None:
            while self._mark(entrant.attempts, doubt) is None:
                before = len(entrant.passes) + self.shows(entrant.attempts)
                lacking = passes_needed(self.rate, doubt) - len(entrant.passes)
                measure(bench, [(entrant, max(1, min(_BATCH, lacking)))])
                if len(entrant.passes) + self.shows(entrant.attempts) == before:
                    return  # it fails in another way, which hides the one sought

        if self._mark(entrant.attempts, doubt) is None:
            self.line.on_device(work)
        return self._mark(entrant.attempts, doubt) or Mark.UNTESTABLE
