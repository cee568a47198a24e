"""Measures two revisions side by side in an open session, and judges them."""

import functools
import itertools
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from tracker.cluster.remote_device import RemoteDevice
from tracker.compare.judge import judge_results
from tracker.compare.outputs import unexamined, with_outputs
from tracker.compare.pairing import Pairing
from tracker.compare.renames import with_renames
from tracker.compare.samples import same_code
from tracker.compare.sequential import (
    CasePair,
    CaseSide,
    is_worse_so_far,
    measure,
    measure_in_looks,
    undecided,
)
from tracker.compare.skipping import Skipping
from tracker.compare.stats.verdicts import look_sizes
from tracker.compare.unrepeatable import compile_afresh, with_unrepeatable
from tracker.failures.classify_results import classify_failures
from tracker.footprints.diff import Diff
from tracker.measure.session import Session
from tracker.measure.unasked_files import spare_unasked_files
from tracker.model.comparison import FEW_CASES, Comparison, Failure, Side
from tracker.model.facts import Attempt, Outcome
from tracker.model.footprints import Footprint
from tracker.model.work import Case, FirstLook
from tracker.project.project import Project
from tracker.project.results import Result
from tracker.project.revision import Revision
from tracker.project.slow_lines import SlowLines
from tracker.targets import target_named
from tracker.units import counted

_log = logging.getLogger(__name__)


def compare_cases(
    session: Session,
    base: Revision,
    head: Revision,
    target: str,
    cases: Collection[str],
    *,
    glance: bool = False,
) -> Comparison:
    """Compares the cases of these exact names, in a session that is open."""
    are_the_patterns = set(cases) <= set(head.patterns)
    paired = PairedComparison(session, base, head, glance=glance, wants_every_match=are_the_patterns)
    paired.measure([target], lambda case: case.name in cases)
    return paired.judge()


def side_of(project: Project, revision: Revision) -> Side:
    known = project.repository.commits([revision.commit]) if project.repository and revision.commit else []
    return Side(commit=revision.commit, snapshot=revision.snapshot, subject=known[0].subject if known else "")


@dataclass
class PairedComparison:
    """A paired comparison. It can be judged however far it got."""

    session: Session
    base: Revision
    head: Revision
    screen: bool = False  # cases with the same GPU code are measured briefly
    glance: bool = False  # only the cases that look worse get more than one attempt a side
    is_narrowed: bool = False  # the user named the cases; a few such are measured in full
    wants_every_match: bool = False  # of the revisions' patterns, so a script's first pass may measure them
    skipping: Skipping | None = None
    pairs: dict[str, list[CasePair]] = field(default_factory=dict)  # by target
    _pairings: dict[str, Pairing] = field(default_factory=dict)
    _same_code: set[tuple[str, str]] = field(default_factory=set)

    @property
    def project(self) -> Project:
        return self.session.project

    @property
    def looks(self) -> tuple[int, ...]:
        return look_sizes(self.project.config.max_processes)

    def measure(self, targets: Sequence[str], chosen: Callable[[Case], bool]) -> None:
        """A case is measured if either side's is chosen, so that a changed flag is no removal."""

        def measure_on(target: str) -> None:
            self._plan(target, chosen)
            _log.info("Comparing %s on %s.", counted(len(self.pairs[target]), "case"), target)
            _spread(self.session, target, self.pairs[target], self._measure_until_decided)

        self.pairs = {target: [] for target in targets}
        self.session.each_target(targets, measure_on)
        doubtful = {(failure.case, failure.target) for failure in self._failures() if failure.doubtful}
        for target, pairs in self.pairs.items():
            _spread(
                self.session,
                target,
                [p for p in pairs if (p.case.name, target) in doubtful],
                self._retry_suspected_flakes,
            )

    def _plan(self, target: str, chosen: Callable[[Case], bool]) -> None:
        session = self.session
        if self.skipping:
            self.skipping.spare(session, target)
        else:
            spare_unasked_files(session, target, self.base, self.head)
        revisions = [self.base, self.head]
        processes = 1 if self.glance else self.looks[0]
        before, after = session.list_cases(target, revisions, self._first_look(target), processes)
        untouched = self.skipping.untouched(session, target, [before, after]) if self.skipping else {}
        self._pairings[target] = pairing = Pairing(self.base, self.head, before, after)
        pairing.pair_up(self.project.config.aliases, in_pull_request=session.pull_request is not None)
        every = pairing.pairs
        pairs = [pair for pair in every if any(chosen(side.case) for side in pair.sides)]
        pairs = [pair for pair in pairs if pair.case.name not in untouched]
        self.pairs[target] = pairs = pairs or [pair for pair in every if not pair.case.file]
        pairing.use_one_version(pairs, lambda revision: session.list_cases(target, [revision])[0])
        is_whole = len(pairs) == len(every) and not (self.lender or untouched or self.head.patterns)
        for revision, listing, sides in (
            (self.base, before, [pair.base for pair in pairs]),
            (self.head, after, [pair.head for pair in pairs]),
        ):
            cases = [side.case for side in sides if side and side.revision is revision]
            session.plan(target, revision, cases, complete=is_whole and not listing.problems)

    def _first_look(self, target: str) -> FirstLook:
        if not self.wants_every_match:
            return FirstLook.NONE
        return FirstLook.SCREEN if self.screen and target_named(target).is_gpu else FirstLook.FULL

    @property
    def lender(self) -> Revision | None:
        """The side whose version of an edited script the other runs."""
        for pair in itertools.chain(*self.pairs.values()):
            if pair.base and pair.base.revision.borrowed:
                return self.head
            if pair.head and pair.head.revision.borrowed:
                return self.base
        return None

    def _measure_until_decided(self, device: RemoteDevice, pairs: Sequence[CasePair]) -> None:
        total = len(self.pairs[device.target]) * len(self.pairs)  # the others may not be listed yet

        def in_doubt(pair: CasePair) -> bool:
            self._note_edited_functions(device.target, [pair])  # a suite's footprint comes with its attempts
            if pair.base and pair.head and same_code(pair.base.attempts, pair.head.attempts):
                self._same_code.add((pair.case.name, device.target))
            if not undecided(
                pair, device.target, self.project.config, self.looks, total, len(self._same_code)
            ):
                return False
            pair.is_untouched = bool(self.skipping and self.skipping.gives_up(device.target, pair))
            return not pair.is_untouched

        def unexamined_now() -> list[CasePair]:
            self._note_edited_functions(device.target, pairs)
            return unexamined(pairs)

        screen = self.screen and self._screens(device.target)
        is_worse = functools.partial(is_worse_so_far, target=device.target, config=self.project.config)
        looks_worse = is_worse if self.glance else None
        measure_in_looks(
            device,
            pairs,
            self.looks,
            in_doubt,
            screen=screen,
            looks_worse=looks_worse,
            unexamined=unexamined_now,
        )
        compile_afresh(device, pairs, self.project.config)

    @functools.cached_property
    def _is_edited(self) -> Callable[[Footprint], bool]:
        footprints = self.session.footprints
        if not (footprints.can_serve(self.base) and footprints.can_serve(self.head)):
            return lambda _: False
        trees = footprints.trees
        diff = Diff(trees, trees.of(self.base), trees.of(self.head), self.base, installed=())
        return functools.cache(diff.edits_a_function_in)

    def _note_edited_functions(self, target: str, pairs: Sequence[CasePair]) -> None:
        for pair in pairs:
            if base := pair.base:
                pair.has_edited_function = self._is_edited(
                    self.session.footprint_of(base.revision, target, base.case.name)
                )

    def _screens(self, target: str) -> bool:
        return target_named(target).is_gpu and not (self.is_narrowed and len(self.pairs[target]) <= FEW_CASES)

    def _retry_suspected_flakes(self, device: RemoteDevice, pairs: Sequence[CasePair]) -> None:
        """A failure that a known flake could explain gets more tries, until it passes once."""
        most = self.project.config.max_processes
        for _ in range(most):
            heads = [pair.head for pair in pairs if pair.head and not pair.head.passes]
            measure(device, [(head, 1) for head in heads if len(head.attempts) < most])
        for pair in pairs:
            pair.settled = not (pair.device is device and pair.head and pair.head.passes)
        self._measure_until_decided(device, pairs)

    def _results(self) -> tuple[list[Result], list[Result]]:
        return self._side(self.base, lambda pair: pair.base), self._side(self.head, lambda pair: pair.head)

    def _side(self, revision: Revision, side_of_pair: Callable[[CasePair], CaseSide | None]) -> list[Result]:
        recorded = {(result.case, result.target): result for result in self.session.results(revision)}
        results = []
        for target, pairs in self.pairs.items():
            for pair in pairs:
                if not pair.is_untouched and (side := side_of_pair(pair)):
                    result = side.result(target)
                    results.append(
                        result
                        if pair.settled
                        else self._cut_short(recorded.get((result.case, target), result))
                    )
        return results

    def _cut_short(self, result: Result) -> Result:
        """A case that was still in doubt when the measuring ended has no verdict."""
        if not result.passes:
            return result
        outcome = Outcome.CANCELLED if self.session.interrupted else Outcome.INFRA
        stop = Attempt(case=result.case, outcome=outcome, message="measuring ended before a verdict")
        return replace(result, attempts=[stop])

    def _failures(self) -> list[Failure]:
        return classify_failures(self.project, *self._results(), pull_request=self.session.pull_request)

    def judge(self) -> Comparison:
        sides = side_of(self.project, self.base), side_of(self.project, self.head)
        config, lost, notes = self.project.config, {}, []
        for target, pairing in self._pairings.items():
            config = replace(config, aliases={**pairing.renamed, **config.aliases})
            notes += [self.head.masking_secrets(note, target) for note in pairing.notes]
            for case, reason in pairing.lost.items():
                lost[case, target] = self.head.masking_secrets(reason, target)
        found = judge_results(
            config,
            *sides,
            *self._results(),
            self._failures(),
            looks=self.looks,
            in_pull_request=self.session.pull_request is not None,
            lost=lost,
            slow_lines=SlowLines(self.project),
        )
        found = with_unrepeatable(found, self.pairs)
        found = with_outputs(found, self.pairs)
        renames = {target: pairing.renames for target, pairing in self._pairings.items()}
        found = with_renames(found, renames, self.project.config)
        notes = list(dict.fromkeys([*notes, *found.notes]))
        return replace(found, notes=tuple(notes), interrupted=self.session.interrupted)


def _spread(
    session: Session,
    target: str,
    pairs: Sequence[CasePair],
    work: Callable[[RemoteDevice, Sequence[CasePair]], None],
) -> None:
    named = {pair.case.name: pair for pair in pairs}
    if named:
        cases = [pair.case for pair in pairs]
        session.spread(target, cases, lambda device, some: work(device, [named[case.name] for case in some]))
