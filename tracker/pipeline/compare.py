"""Measures two commits side by side, and judges them."""

import logging
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tracker.analysis.aliases import aliased
from tracker.analysis.verdicts import look_sizes
from tracker.comparison import Comparison, Side, Verdict
from tracker.findings import Failure
from tracker.history.comparing import judge_results
from tracker.history.decisions import confirm_step
from tracker.history.failures import classify_failures
from tracker.history.project import Project
from tracker.history.results import Result
from tracker.model import Attempt, Outcome, Purpose
from tracker.patterns import matches
from tracker.pipeline.bench import Bench
from tracker.pipeline.pairing import Entrant, Pair, hides, measure, measure_in_looks, undecided
from tracker.pipeline.session import Session, open_session
from tracker.pipeline.sources import Source, commit_source, working_tree
from tracker.report.text import short_commit
from tracker.scheduling.jobs import Case, Listing
from tracker.units import counted

_log = logging.getLogger(__name__)
_MOST_REPRODUCED = 5  # cases that the command to reproduce names


def compare_commits(
    project: Project,
    base: str,
    head: str | None,
    *,
    targets: Sequence[str] | None = None,
    patterns: Sequence[str] | None = None,
    quick: bool = False,
    suites_from: str | None = None,
    address: str | None = None,
    purpose: Purpose = Purpose.COMPARE,
    pull_request: int | None = None,
) -> Comparison:
    """Commits are given by id. Without `head`, the working tree is judged."""
    base_source = commit_source(project, base, suites_from)
    head_source = commit_source(project, head, suites_from) if head else working_tree(project)

    def chosen(case: Case) -> bool:
        stands_for_unknown_cases = not case.file
        return stands_for_unknown_cases or (matches(case.name, patterns) and (case.quick or not quick))

    with open_session(project, address=address, purpose=purpose, pull_request=pull_request) as session:
        contest = Contest(session, base_source, head_source)
        contest.measure(session.targets(targets, head_source), chosen)
    comparison = contest.judge()
    if head and pull_request is None and purpose is Purpose.COMPARE and not suites_from:
        [commit] = project.require_repository("A comparison").commits([head])
        if base in commit.parents[:1]:
            confirm_step(project.store, base, head, comparison.differences, author="tracker compare")
    words = ["tracker", "compare", short_commit(base), *([short_commit(head)] if head else [])]
    words += ["--suites-from", short_commit(suites_from)] if suites_from else []
    words += _selection(comparison, list(contest.pairs), patterns, quick)
    notes = comparison.notes
    if not any(contest.pairs.values()) and not comparison.interrupted:
        notes += ("Neither side has a case that was asked for: `tracker list` shows the cases.",)
    return replace(comparison, notes=notes, reproduce=shlex.join(words))


def _selection(
    comparison: Comparison, targets: Sequence[str], patterns: Sequence[str] | None, quick: bool
) -> list[str]:
    """The options that run the few cases that block again, or else all that were run."""
    blocking = [(d.case, d.target) for d in comparison.having(Verdict.REGRESSED, gates=True)]
    blocking += [(failure.case, failure.target) for failure in comparison.failures if failure.blocks]
    if 0 < len(cases := dict(blocking)) <= _MOST_REPRODUCED:
        patterns, targets, quick = list(cases), sorted({target for _, target in blocking}), False
    words = [word for target in targets for word in ("--target", target)]
    return words + [word for pattern in patterns or () for word in ("-k", pattern)] + ["--quick"] * quick


def compare_cases(
    session: Session, base: Source, head: Source, target: str, cases: Collection[str]
) -> Comparison:
    """Compares the cases of these exact names, in a session that is open."""
    contest = Contest(session, base, head)
    contest.measure([target], lambda case: case.name in cases)
    return contest.judge()


def side_of(project: Project, source: Source) -> Side:
    known = project.repository.commits([source.commit]) if project.repository and source.commit else []
    return Side(commit=source.commit, snapshot=source.snapshot, subject=known[0].subject if known else "")


@dataclass
class Contest:
    """A paired comparison. It can be judged however far it got."""

    session: Session
    base: Source
    head: Source
    pairs: dict[str, list[Pair]] = field(default_factory=dict)  # by target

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
            _spread(self.session, target, self.pairs[target], self._settle)

        self.pairs = {target: [] for target in targets}
        self.session.each_target(targets, measure_on)
        doubtful = {(failure.case, failure.target) for failure in self._failures() if failure.doubtful}
        for target, pairs in self.pairs.items():
            _spread(
                self.session, target, [p for p in pairs if (p.case.name, target) in doubtful], self._insist
            )

    def _plan(self, target: str, chosen: Callable[[Case], bool]) -> None:
        before, after = self.session.list_cases(target, [self.base, self.head])
        every = self._paired(before, after)
        pairs = [pair for pair in every if any(chosen(entrant.case) for entrant in pair.entrants)]
        self.pairs[target] = pairs = pairs or [pair for pair in every if not pair.case.file]
        for source, listing, entrants in (
            (self.base, before, [pair.base for pair in pairs]),
            (self.head, after, [pair.head for pair in pairs]),
        ):
            cases = [entrant.case for entrant in entrants if entrant]
            self.session.plan(
                target, source, cases, complete=len(pairs) == len(every) and not listing.problems
            )

    def _paired(self, before: Listing, after: Listing) -> list[Pair]:
        heads = {case.name: case for case in after.cases}
        bases = {case.name: case for case in before.cases}
        for name in list(bases):
            renamed = aliased(name, self.project.config.aliases)
            if name not in heads and renamed in heads and renamed not in bases:
                bases[renamed] = bases.pop(name)
        for problem in after.problems:
            # A suite that does not import must not go unseen because nobody knows what cases it has.
            if not any(hides(Listing(problems=[problem]), case) for case in bases.values()):
                heads[problem.case] = Case(problem.case, problem.suite)
        pairs = []
        for name in heads | bases:
            case = heads.get(name) or bases[name]
            old = bases.get(name) or (case if hides(before, case) else None)
            new = heads.get(name) or (case if hides(after, case) else None)
            pairs.append(
                Pair(Entrant(self.base, old) if old else None, Entrant(self.head, new) if new else None)
            )
        return pairs

    def _settle(self, bench: Bench, pairs: Sequence[Pair]) -> None:
        total = len(self.pairs[bench.target]) * len(self.pairs)  # the others may not be listed yet
        in_doubt = partial(
            undecided, target=bench.target, config=self.project.config, looks=self.looks, cases=total
        )
        measure_in_looks(bench, pairs, self.looks, in_doubt)

    def _insist(self, bench: Bench, pairs: Sequence[Pair]) -> None:
        """A failure that a known flake could explain gets more tries, until it passes once."""
        most = self.project.config.max_processes
        for _ in range(most):
            heads = [pair.head for pair in pairs if pair.head and not pair.head.passes]
            measure(bench, [(head, 1) for head in heads if len(head.attempts) < most])
        for pair in pairs:
            pair.settled = not (pair.bench is bench and pair.head and pair.head.passes)
        self._settle(bench, pairs)

    def _results(self) -> tuple[list[Result], list[Result]]:
        return self._side(self.base, lambda pair: pair.base), self._side(self.head, lambda pair: pair.head)

    def _side(self, source: Source, entrant_of: Callable[[Pair], Entrant | None]) -> list[Result]:
        recorded = {(result.case, result.target): result for result in self.session.results(source)}
        results = []
        for target, pairs in self.pairs.items():
            for pair in pairs:
                if entrant := entrant_of(pair):
                    result = entrant.result(target)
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
        found = judge_results(
            self.project.config, *sides, *self._results(), self._failures(), looks=self.looks
        )
        return replace(found, interrupted=self.session.interrupted)


def _spread(
    session: Session, target: str, pairs: Sequence[Pair], work: Callable[[Bench, Sequence[Pair]], None]
) -> None:
    named = {pair.case.name: pair for pair in pairs}
    if named:
        cases = [pair.case for pair in pairs]
        session.spread(target, cases, lambda bench, some: work(bench, [named[case.name] for case in some]))
