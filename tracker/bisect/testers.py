"""Tests the commits of a bisect for one case's slowdown or failure."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tracker.bisect.search import Mark, nearer_end, passes_needed
from tracker.cluster.remote_device import RemoteDevice
from tracker.compare.explain import environment_changes
from tracker.compare.samples import Quantity, same_code, samples_of, values_of
from tracker.compare.sequential import CasePair, CaseSide, measure, measure_in_looks
from tracker.compare.stats.estimate import estimate
from tracker.compare.stats.verdicts import Family, PairedSamples, look_sizes, wants_more
from tracker.errors import InfraError, InputError
from tracker.failures.signatures import signatures_of
from tracker.measure.session import Session
from tracker.measure.unasked_files import spare_unasked_files
from tracker.model.facts import Attempt, Commit, Outcome, Purpose
from tracker.model.work import Case
from tracker.names.aliases import aliased
from tracker.names.commit_ids import short_commit
from tracker.output.text import printable
from tracker.project.project import Project
from tracker.project.revision import Revision
from tracker.series.failure_rate import FailureRate

_log = logging.getLogger(__name__)
# The chance that a bad commit passes for good. A slip in the search is caught by the confirmation.
SEARCH_DOUBT, FINAL_DOUBT = 0.05, 0.002
_BATCH = 8  # processes ordered at once, while looking for a failure


@dataclass
class BisectRange:
    """The commits of a bisect, good end first, and the means to measure one case at each."""

    project: Project
    session: Session
    target: str
    case: Case
    commits: Sequence[Commit]
    revision_of: Callable[[str], Revision]
    obstacles: dict[int, str] = field(default_factory=dict)  # why a commit could not be tested
    _found: dict[int, tuple[Revision, Case]] = field(default_factory=dict)

    def side(self, position: int) -> CaseSide | None:
        """With no attempts yet. None where the commit lacks the case."""
        if position not in self._found and position not in self.obstacles:
            try:
                self._found[position] = self._planned(self.commits[position].id)
            except InputError as error:  # an old commit's mistake is no reason to give up the search
                self.obstacles[position] = str(error)
        return CaseSide(*self._found[position]) if position in self._found else None

    def _planned(self, commit: str) -> tuple[Revision, Case]:
        revision = self.revision_of(commit)
        spare_unasked_files(self.session, self.target, revision, revision)
        (listing,) = self.session.list_cases(self.target, [revision])
        case = next((case for case in listing.cases if self._is_the_case(case.name)), None)
        if case is None and not listing.problem_of(self.case):
            raise InputError("it has no such case (see --suites-from).")
        self.session.plan(self.target, revision, [case or self.case], complete=False)
        return revision, case or self.case

    def _is_the_case(self, name: str) -> bool:
        aliases = self.project.config.aliases
        return aliased(name, aliases) == aliased(self.case.name, aliases)

    def on_device(self, work: Callable[[RemoteDevice], None]) -> None:
        finished = []

        def work_and_note(device: RemoteDevice, cases: Sequence[Case]) -> None:
            work(device)
            finished.append(cases)

        self.session.spread(self.target, [self.case], work_and_note)
        if not finished:
            raise InfraError(f"No device is left for {self.target}. A new bisect reuses what was measured.")

    def stored(self, like: Sequence[Attempt]) -> dict[int, list[Attempt]]:
        """Earlier attempts between the ends, by the same benchmark and software, on the same device."""
        positions = {commit.id: place for place, commit in enumerate(self.commits[1:-1], 1)}
        found = defaultdict(list)
        for attempt in self.project.store_by_present_names.attempts(
            commits=positions, cases=[self.case.name], targets=[self.target]
        ):
            trusted = not attempt.dirty and attempt.purpose not in (Purpose.FORK, Purpose.IMPORT)
            same = attempt.facts.source == self.case.benchmark_hash and not attempt.facts.throttled
            if trusted and same and not environment_changes(like, [attempt]):
                found[positions[attempt.commit]].append(attempt)
        return found

    def has_testable_between(self, good: int, bad: int) -> bool:
        return any(position not in self.obstacles for position in range(good + 1, bad))

    def marked(self, position: int, mark: Mark, side: CaseSide | None) -> Mark:
        if mark is Mark.UNTESTABLE and side:
            result = side.result(self.target)
            self.obstacles[position] = (
                f"{result.outcome}: {result.message}" if not result.passes else "no figure"
            )
        commit = self.commits[position]
        _log.info("%s %s: %s", short_commit(commit.id), printable(commit.subject), mark)
        return mark


@dataclass
class SlowdownTester:
    """A commit is bad once it is past halfway between the ends, so a speed-up on the way misleads nothing."""

    commit_range: BisectRange
    quantity: Quantity
    ends: CasePair
    confirmations: dict[tuple[int, int], CasePair] = field(default_factory=dict)
    _by_fingerprint: dict[str, Mark] = field(default_factory=dict)

    def __post_init__(self) -> None:
        base, head = self.ends.base, self.ends.head
        if base and head and same_code(base.attempts, head.attempts) is False:
            self._by_fingerprint = {
                _fingerprint_of(base.passes): Mark.GOOD,
                _fingerprint_of(head.passes): Mark.BAD,
            }

    @property
    def looks(self) -> tuple[int, ...]:
        return look_sizes(self.commit_range.project.config.max_processes)

    def samples(self, pair: CasePair) -> PairedSamples | None:
        assert pair.base and pair.head
        target, config = self.commit_range.target, self.commit_range.project.config
        return samples_of(pair.base.attempts, pair.head.attempts, target, config).get(self.quantity)

    @property
    def whole(self) -> PairedSamples:
        samples = self.samples(self.ends)
        assert samples
        return samples

    def recall(self) -> Mapping[int, Mark]:
        assert self.ends.base
        marks = {}
        for position, attempts in self.commit_range.stored(self.ends.base.passes).items():
            if known := self._by_fingerprint.get(_fingerprint_of(attempts)):
                marks[position] = known
            elif values := [value for _, value in values_of(attempts).get(self.quantity, ())]:
                mark, sure = nearer_end(estimate(self.whole.base, values), self.whole.estimate.shift)
                if sure:
                    marks[position] = mark
        return marks

    def test(self, position: int, *, careful: bool) -> Mark:
        def unsure(pair: CasePair) -> bool:
            samples = self.samples(pair)
            return samples is not None and not nearer_end(samples.estimate, self.whole.estimate.shift)[1]

        if self._by_fingerprint and not careful and (side := self.commit_range.side(position)):
            # One process shows the code. Only code that neither end has needs timing.
            self.commit_range.on_device(lambda device: measure(device, [(side, 1)]))
            known = self._by_fingerprint.get(_fingerprint_of(side.passes)) if side.passes else Mark.UNTESTABLE
            if known:
                return self.commit_range.marked(position, known, side)
        pair = self._measured(0, position, self.looks[1:] if careful else self.looks, unsure)
        samples = self.samples(pair) if pair.base and pair.head else None
        mark = nearer_end(samples.estimate, self.whole.estimate.shift)[0] if samples else Mark.UNTESTABLE
        if self._by_fingerprint and pair.head and (fingerprint := _fingerprint_of(pair.head.passes)):
            self._by_fingerprint.setdefault(fingerprint, mark)
        return self.commit_range.marked(position, mark, pair.head)

    def confirm(self, good: int, bad: int) -> bool:
        def step(pair: CasePair) -> PairedSamples | None:
            # A slowdown just past the threshold must not fail its confirmation by falling just short of it.
            samples = self.samples(pair) if pair.base and pair.head else None
            least = min(self.whole.threshold, abs(self.whole.estimate.change) / 2)
            return samples and replace(samples, threshold=least, family=Family.MAIN, screen_threshold=0.0)

        def unsure(pair: CasePair) -> bool:
            samples = step(pair)
            return samples is not None and wants_more(samples, self.looks, 1)

        self.confirmations[good, bad] = pair = self._measured(good, bad, self.looks, unsure)
        samples = step(pair)
        if samples is None or samples.ruled_out or unsure(pair):
            return False
        return math.copysign(1, samples.estimate.shift) == math.copysign(1, self.whole.estimate.shift)

    def _measured(
        self, base: int, head: int, looks: Sequence[int], unsure: Callable[[CasePair], bool]
    ) -> CasePair:
        pair = CasePair(self.commit_range.side(base), self.commit_range.side(head))
        if pair.base and pair.head:
            self.commit_range.on_device(lambda device: measure_in_looks(device, [pair], looks, unsure))
        return pair


def _fingerprint_of(attempts: Sequence[Attempt]) -> str:
    return attempts[-1].facts.fingerprint if attempts else ""


def fault_of(attempt: Attempt) -> str:
    """What tells one failure from another."""
    return next(iter(signatures_of(attempt)), str(attempt.outcome)) if attempt.outcome.is_failure else ""


@dataclass
class FailureTester:
    """One such failure makes a commit bad. To be good, it needs more passes than a bad one would give."""

    commit_range: BisectRange
    fault: str
    sides: dict[int, CaseSide]  # by position; attempts add up as a commit is tested again
    always: bool = False  # the good end has the failure now and then, so bad means never passing

    def shows(self, attempts: Sequence[Attempt]) -> int:
        return sum(fault_of(attempt) == self.fault for attempt in attempts)

    @property
    def rate(self) -> FailureRate:
        """At the commits known to be bad."""
        rate = FailureRate(0, 0)
        for side in self.sides.values():
            if failures := self.shows(side.attempts):
                rate = rate.plus(FailureRate(failures, failures + len(side.passes)))
        return rate

    def _mark(self, attempts: Sequence[Attempt], doubt: float) -> Mark | None:
        passes = sum(attempt.outcome is Outcome.PASSED for attempt in attempts)
        if self.always:
            enough = self.shows(attempts) >= self.commit_range.project.config.max_processes
            return Mark.GOOD if passes else Mark.BAD if enough else None
        if self.shows(attempts):
            return Mark.BAD
        return Mark.GOOD if passes >= passes_needed(self.rate, doubt) else None

    def recall(self) -> Mapping[int, Mark]:
        stored = self.commit_range.stored(
            [attempt for side in self.sides.values() for attempt in side.attempts]
        )
        return {
            place: mark for place, attempts in stored.items() if (mark := self._mark(attempts, SEARCH_DOUBT))
        }

    def test(self, position: int, *, careful: bool) -> Mark:
        mark = self.settle(position, FINAL_DOUBT if careful else SEARCH_DOUBT)
        return self.commit_range.marked(position, mark, self.sides.get(position))

    def confirm(self, good: int, bad: int) -> bool:
        return self.settle(bad, FINAL_DOUBT) is Mark.BAD and self.settle(good, FINAL_DOUBT) is Mark.GOOD

    def settle(self, position: int, doubt: float) -> Mark:
        side = self.sides.get(position) or self.commit_range.side(position)
        if side is None:
            return Mark.UNTESTABLE
        self.sides[position] = side

        def work(device: RemoteDevice) -> None:
            while self._mark(side.attempts, doubt) is None:
                before = len(side.passes) + self.shows(side.attempts)
                lacking = passes_needed(self.rate, doubt) - len(side.passes)
                measure(device, [(side, max(1, min(_BATCH, lacking)))])
                if len(side.passes) + self.shows(side.attempts) == before:
                    return  # it fails in another way, which hides the one sought

        if self._mark(side.attempts, doubt) is None:
            self.commit_range.on_device(work)
        return self._mark(side.attempts, doubt) or Mark.UNTESTABLE
