"""`tracker run`: measures the working tree, a commit or a range, and stores the results."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracker.errors import InputError
from tracker.history.project import Project
from tracker.history.results import Result
from tracker.model import Outcome
from tracker.pipeline.bench import Bench, Order
from tracker.pipeline.listing import check_targets, choose, last_planned, nothing_to_run
from tracker.pipeline.session import Session, open_session
from tracker.pipeline.sources import Source, commit_source, working_tree
from tracker.scheduling.jobs import Case, Listing

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Selection:
    patterns: Sequence[str] | None = None
    quick: bool = False
    processes: int


@dataclass(frozen=True)
class RunReport:
    run: str
    results: list[Result]
    interrupted: bool


def run_revisions(
    project: Project,
    revision: str | None,
    selection: Selection,
    *,
    targets: Sequence[str] | None,
    address: str | None,
    suites_from: str | None,
) -> RunReport:
    sources = _sources(project, revision, suites_from)
    check_targets(project, targets or [])
    with open_session(project, address=address) as session:
        unmatched: list[Case] = []

        def measure_all(target: str) -> None:
            for source in sources:
                unmatched.extend(measure_source(session, target, source, selection))

        session.each_target(session.targets(targets, sources[-1]), measure_all)
        if not any(session.results(source) for source in sources):
            raise nothing_to_run(sources[-1], unmatched, selection.patterns)
    results = [result for source in sources for result in session.results(source)]
    return RunReport(session.run, results, session.interrupted)


def measure_source(session: Session, target: str, source: Source, selection: Selection) -> list[Case]:
    """Plans and measures the chosen cases. Returns all the cases that the source has."""
    [listing] = session.list_cases(target, [source])
    broken = [
        problem for problem in listing.problems if problem.phase == "import" and problem.outcome.is_failure
    ]
    if source.is_working_tree and broken and not listing.cases:
        raise InputError("\n".join(problem.message for problem in broken))
    cases, complete = chosen_cases(session.project, target, listing, selection)
    if cases:
        session.plan(target, source, cases, complete=complete)
        session.spread(target, cases, lambda bench, batch: _top_up(session, bench, source, batch, selection))
    return listing.cases


def chosen_cases(
    project: Project, target: str, listing: Listing, selection: Selection
) -> tuple[list[Case], bool]:
    """The cases to plan, and whether they are all that the source has."""
    cases = choose(listing.cases, selection.patterns, quick=selection.quick)
    complete = not (selection.patterns or selection.quick or listing.problems)
    return cases + _lost_to_problems(project, target, listing, selection), complete


def _lost_to_problems(project: Project, target: str, listing: Listing, selection: Selection) -> list[Case]:
    """The cases that a failed build or import costs: those last planned, or one that stands for them."""
    earlier = last_planned(project, target) if listing.problems else []
    listed = {case.name for case in listing.cases}
    lost = []
    for problem in listing.problems:
        own = [case for case in earlier if problem.suite in ("", case.suite) and case.name not in listed]
        lost += choose(own, selection.patterns, quick=False) or [Case(problem.case, problem.suite)]
    return lost


def _top_up(session: Session, bench: Bench, source: Source, batch: list[Case], selection: Selection) -> None:
    """A batch may have been begun on a node that was then lost."""
    earlier = [a for a in session.attempts(source) if a.target == bench.target and not a.outcome.is_absence]
    passes = Counter(attempt.case for attempt in earlier if attempt.outcome is Outcome.PASSED)
    settled = {attempt.case for attempt in earlier if attempt.outcome is Outcome.SKIPPED or attempt.known}
    orders = [Order(source, case, selection.processes - passes[case.name]) for case in batch]
    bench.measure([order for order in orders if order.processes > 0 and order.case.name not in settled])


def _sources(project: Project, revision: str | None, suites_from: str | None) -> list[Source]:
    if revision is None:
        if suites_from:
            raise InputError("--suites-from needs a commit or a range to run the suites on.")
        source = working_tree(project)
        if source.snapshot:
            _log.info("The working tree has uncommitted changes, so these results stay out of the history.")
        return [source]
    repository = project.require_repository(f"Measuring '{revision}'")
    if "..." in revision:
        raise InputError(f"Write a range with two dots: {revision.replace('...', '..')}")
    after, dots, tip = revision.rpartition("..")
    commits = [repository.resolve(tip or "HEAD")]
    if dots:
        line = repository.first_parents(commits[0], after=repository.resolve(after or "HEAD"))
        commits = [commit.id for commit in line]
        if not commits:
            raise InputError(f"The range {revision} has no commits. A..B is those after A, up to B.")
    return [commit_source(project, commit, suites_from) for commit in commits]
