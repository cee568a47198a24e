"""`tracker run`: measures the working tree, a commit or a range, and stores the results."""

import contextlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracker.cluster.remote_device import RemoteDevice
from tracker.errors import InputError
from tracker.measure.earlier_plans import cases_of, earlier_plans
from tracker.measure.listing import check_targets, choose, nothing_to_run
from tracker.measure.session import Session, open_session
from tracker.measure.target_choice import choose_targets
from tracker.measure.unasked_files import spare_unasked_files
from tracker.model.facts import AttemptReport, Outcome, Plan
from tracker.model.work import Case, FirstLook, Listing, WorkItem
from tracker.output.tally import Tally
from tracker.output.text import printable
from tracker.project.project import Project
from tracker.project.results import Result
from tracker.project.revision import Revision, revision_at, working_tree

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
    is_stored: bool


def run_revisions(
    project: Project,
    name: str | None,
    selection: Selection,
    *,
    targets: Sequence[str] | None,
    address: str | None,
    suites_from: str | None,
) -> RunReport:
    revisions = _revisions(project, name, suites_from)
    for revision in revisions:
        revision.patterns = selection.patterns or ()
    check_targets(project, targets or [])
    with open_session(project, address=address) as session:
        unmatched: list[Case] = []

        def measure_all(target: str) -> None:
            tally = Tally(len(revisions), "commits")
            with session.progress.stage(target, tally) if len(revisions) > 1 else contextlib.nullcontext():
                for revision in revisions:
                    unmatched.extend(measure_revision(session, target, revision, selection))
                    tally.advance()

        session.each_target(choose_targets(session, targets, revisions[-1]), measure_all)
        if not any(session.results(revision) for revision in revisions):
            raise nothing_to_run(revisions[-1], unmatched, selection.patterns)
    results = [result for revision in revisions for result in session.results(revision)]
    return RunReport(session.run, results, session.interrupted, session.is_stored)


def measure_revision(session: Session, target: str, revision: Revision, selection: Selection) -> list[Case]:
    """Plans and measures the chosen cases. Returns all the cases that the source has."""
    unasked = spare_unasked_files(session, target, revision, revision)
    [listing] = session.list_cases(target, [revision], FirstLook.FULL)
    broken = [
        problem for problem in listing.problems if problem.phase == "import" and problem.outcome.is_failure
    ]
    cases, complete = chosen_cases(session.project, target, listing, selection)
    # A failure of a case that has run before is a result, even where -k has spared the files that work.
    known_cases = {case.name for case in cases} - {problem.case for problem in broken}
    if revision.is_working_tree and broken and not (listing.cases or (unasked and known_cases)):
        raise InputError(revision.masking_secrets("\n".join(map(listing.complaint_of, broken)), target))
    if cases:
        session.plan(target, revision, cases, complete=complete)
        session.spread(
            target, cases, lambda device, batch: _top_up(session, device, revision, batch, selection)
        )
    return [*listing.cases, *unasked]


def chosen_cases(
    project: Project, target: str, listing: Listing, selection: Selection
) -> tuple[list[Case], bool]:
    """The cases to plan, and whether they are all that the source has."""
    cases = choose(listing.cases, selection.patterns, quick=selection.quick)
    complete = not (selection.patterns or selection.quick or listing.problems)
    return cases + _lost_to_problems(project, target, listing, selection), complete


def _lost_to_problems(project: Project, target: str, listing: Listing, selection: Selection) -> list[Case]:
    """The cases that a failed build or import costs: those last planned, or one that stands for them."""
    plans = earlier_plans(project.store, target) if listing.problems else []
    listed = {case.name for case in listing.cases}
    lost = []
    for problem in listing.problems:
        each = (choose(_affected_cases(plan, problem), selection.patterns, quick=False) for plan in plans)
        earlier = next(filter(None, each), [])
        lost += [case for case in earlier if case.name not in listed] or [Case(problem.case, problem.suite)]
    return lost


def _affected_cases(plan: Plan, problem: AttemptReport) -> list[Case]:
    return [
        case for case in cases_of(plan) if problem.suite in ("", case.suite) and case.name != problem.case
    ]


def _top_up(
    session: Session, device: RemoteDevice, revision: Revision, batch: list[Case], selection: Selection
) -> None:
    """A batch may have been begun on a node that was then lost."""
    earlier = [
        a for a in session.attempts(revision) if a.target == device.target and not a.outcome.is_absence
    ]
    passes = Counter(attempt.case for attempt in earlier if attempt.outcome is Outcome.PASSED)
    settled = {attempt.case for attempt in earlier if attempt.outcome is Outcome.SKIPPED or attempt.known}
    items = [WorkItem(revision, case, selection.processes - passes[case.name]) for case in batch]
    device.measure([item for item in items if item.processes > 0 and item.case.name not in settled])


def _revisions(project: Project, name: str | None, suites_from: str | None) -> list[Revision]:
    if name is None:
        if suites_from:
            raise InputError("--suites-from needs a commit or a range to run the suites on.")
        revision = working_tree(project)
        if revision.snapshot:
            untracked = project.require_repository("A snapshot").untracked_inputs()
            example = f", such as the untracked {printable(untracked[0])}" if untracked else ""
            words = "The working tree has uncommitted changes%s, so these results stay out of the history."
            _log.info(words, example)
        return [revision]
    repository = project.require_repository(f"Measuring '{name}'")
    if "..." in name:
        raise InputError(f"Write a range with two dots: {name.replace('...', '..')}")
    after, dots, tip = name.rpartition("..")
    commits = [repository.resolve(tip or "HEAD")]
    if dots:
        line = repository.first_parents(commits[0], after=repository.resolve(after or "HEAD"))
        commits = [commit.id for commit in line]
        if not commits:
            raise InputError(f"The range {name} has no commits. A..B is those after A, up to B.")
    return [revision_at(project, commit, suites_from) for commit in commits]
