"""A round of `tracker schedule`: fetch, measure, follow up, tidy and announce."""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tracker.config import FILE_NAME, load_config
from tracker.errors import InfraError, InputError, TrackerError
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.settings import connect_if_possible
from tracker.history.history import History
from tracker.importers.github_jobs import store_trunk_jobs
from tracker.importers.github_merges import store_merges
from tracker.measure.listing import check_targets
from tracker.measure.run import Selection
from tracker.measure.session import open_session
from tracker.measure.target_choice import choose_targets
from tracker.model.changes import State
from tracker.nightly.backlog import round_record
from tracker.nightly.culprits import tell_authors
from tracker.nightly.giving_way import giving_way
from tracker.nightly.notify import announce, find_webhook
from tracker.nightly.report import RoundReport, TargetReport
from tracker.nightly.target_round import TargetRound
from tracker.output.text import printable
from tracker.project.commits import record_commits
from tracker.project.lost_store import REMEDY, has_lost_its_rounds
from tracker.project.project import Project
from tracker.project.revision import revision_at
from tracker.project.trunk_line import StoredTrunk

_log = logging.getLogger(__name__)
_LOOSE_FILES = 200  # more than these are compacted


@dataclass(frozen=True, kw_only=True)
class ScheduleOptions:
    targets: Sequence[str] | None
    patterns: Sequence[str] | None
    quick: bool
    suites_from: str | None
    commits: int
    budget: float
    address: str | None
    skip: bool = True
    give_way: bool = False  # to the jobs that wait for this runner of GitHub Actions


def run_rounds(project: Project, options: ScheduleOptions, every: float) -> Iterator[RoundReport]:
    """Ends only when interrupted. A store that is away, or a bad commit, costs one round."""
    for number in itertools.count():
        started = time.monotonic()
        try:
            yield (done := run_round(project, options))
            if done.interrupted:
                return
        except TrackerError as error:
            if isinstance(error, InputError) and not number:
                raise
            _log.warning("%s", printable(str(error)))
        time.sleep(max(0.0, started + every - time.monotonic()))


def run_round(project: Project, options: ScheduleOptions) -> RoundReport:
    """A step that fails does not stop the later ones: a dead cluster is just what must be announced."""
    deadline, done, webhook = time.monotonic() + options.budget, RoundReport(), find_webhook()
    repository = project.require_repository("A schedule")
    branch = project.trunk_branch()
    with _step(done, f"Cannot fetch {branch}"):
        repository.fetch_branch(branch)
    tip = repository.branch_tip(branch)
    if tip is None:
        raise InputError(f"The trunk, {branch}, has no commit here. Set `branch` in {FILE_NAME}.")
    project = _as_configured_at(project, tip)
    check_targets(project, options.targets or [])
    line = StoredTrunk(project.store).ids_in_git(repository, branch, tip)[-options.commits :]
    record_commits(project, [tip])
    history = History(project)

    github = None
    with _step(done, "Cannot read the trunk's CI jobs and merges"):
        if github := _connect(project):
            store_trunk_jobs(project, github)
            store_merges(project, github)
            _notice_lost_store(project, github, done)
    try:
        _measure(project, history, line, options, deadline, done)
    except InfraError as error:
        done.troubles.append(str(error))
    history.refresh()
    busy = [report.target for report in done.reports if report.busy]
    if github and not done.interrupted:
        with _step(done, "Cannot tell a culprit's pull request"):
            tell_authors(history, github, leave_out=busy)
    if webhook and not done.interrupted:
        with _step(done, "Cannot announce"):
            done.announced = announce(history, webhook, leave_out=busy)
    with _step(done, "Cannot compact the store"):
        if project.store.loose_files() > _LOOSE_FILES and not done.interrupted:
            project.store.compact()
    done.history, done.alarms = history, history.alarms(options.patterns, options.targets)
    done.incidents = [
        i for i in history.incidents(options.patterns, options.targets) if i.state is State.OPEN
    ]
    return done


def _connect(project: Project) -> GitHub | None:
    origin = project.require_repository("A schedule").web_address()
    return connect_if_possible(project.config.github, origin)


def _notice_lost_store(project: Project, github: GitHub, done: RoundReport) -> None:
    """An empty store has no incident, which must not read as a sound trunk."""
    with contextlib.suppress(GitHubError):  # a token without `actions: read` cannot tell
        if has_lost_its_rounds(project, github):
            done.troubles.append(
                f"The store {project.store.location} has lost the earlier rounds, and their incidents. "
                f"This round begins it anew. {REMEDY}"
            )


def _measure(
    project: Project,
    history: History,
    line: Sequence[str],
    options: ScheduleOptions,
    deadline: float,
    done: RoundReport,
) -> None:
    selection = Selection(patterns=options.patterns, quick=options.quick, processes=project.config.processes)
    donor = options.suites_from and project.require_repository("A schedule").resolve(options.suites_from)
    with open_session(project, address=options.address, is_schedule=True) as session:

        def out_of_time() -> None:
            done.out_of_time = not session.interrupted
            session.interrupt("the schedule's time budget ran out")

        def run_target(target: str) -> None:
            report = reports[target]
            try:
                with session.sole_claim(f"schedule {project.store.address} {target}") as ours:
                    report.busy = not ours
                    if ours:
                        TargetRound(
                            session, history, report, line, selection, donor, deadline, options.skip
                        ).run()
            except TrackerError as error:
                report.trouble = str(error)
                done.has_bad_input |= isinstance(error, InputError)

        alarm = threading.Timer(min(deadline - time.monotonic(), threading.TIMEOUT_MAX), out_of_time)
        alarm.start()
        try:
            targets = choose_targets(session, options.targets, revision_at(project, line[-1], donor))
            reports = {target: TargetReport(target) for target in targets}
            done.reports = list(reports.values())
            project.store.add_record(round_record(session.run, selection))
            with _watching_the_runner(project, options, out_of_time):
                session.each_target(targets, run_target)
        finally:
            alarm.cancel()
    done.interrupted = session.interrupted and not done.out_of_time
    done.set_aside = session.set_aside


def _watching_the_runner(
    project: Project, options: ScheduleOptions, stop: Callable[[], None]
) -> contextlib.AbstractContextManager[None]:
    if options.give_way and (github := _connect(project)):
        return giving_way(github, stop)
    return contextlib.nullcontext()


def _as_configured_at(project: Project, tip: str) -> Project:
    """Fetching leaves the checkout behind, so an unedited tracker.toml gives way to the trunk's."""
    repository, config_file = project.require_repository("A schedule"), project.root / FILE_NAME
    head, committed = repository.lookup("HEAD"), repository.read_file("HEAD", project.folder + FILE_NAME)
    unedited = committed == (config_file.read_bytes() if config_file.is_file() else None)
    if head and unedited and repository.is_ancestor(head, tip) and (newest := project.config_at(tip)):
        return replace(project, config=newest)
    return replace(project, config=load_config(project.root))


@contextlib.contextmanager
def _step(done: RoundReport, failure: str) -> Iterator[None]:
    try:
        yield
    except TrackerError as error:
        done.troubles.append(f"{failure}: {error}")
