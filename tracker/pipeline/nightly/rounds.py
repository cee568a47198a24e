"""A round of `tracker schedule`: fetch, measure, follow up, tidy and announce."""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tracker.analysis.changes import State
from tracker.config import FILE_NAME, load_config, parse_config
from tracker.errors import InfraError, InputError, TrackerError
from tracker.history.history import History
from tracker.history.project import Project
from tracker.pipeline.ci_jobs import store_trunk_jobs
from tracker.pipeline.listing import check_targets
from tracker.pipeline.nightly.announcing import announce, find_webhook
from tracker.pipeline.nightly.backlog import round_record
from tracker.pipeline.nightly.watch import Watcher
from tracker.pipeline.recording import record_commits
from tracker.pipeline.run import Selection
from tracker.pipeline.session import open_session
from tracker.pipeline.sources import commit_source
from tracker.report.rounds import Round, Watch
from tracker.report.text import printable

_log = logging.getLogger(__name__)
_LOOSE_FILES = 200  # more than these are compacted


@dataclass(frozen=True, kw_only=True)
class Duty:
    targets: Sequence[str] | None
    patterns: Sequence[str] | None
    quick: bool
    commits: int
    budget: float
    address: str | None


def run_rounds(project: Project, duty: Duty, every: float) -> Iterator[Round]:
    """Ends only when interrupted. A store that is away, or a bad commit, costs one round."""
    for number in itertools.count():
        started = time.monotonic()
        try:
            yield (done := run_round(project, duty))
            if done.interrupted:
                return
        except TrackerError as error:
            if isinstance(error, InputError) and not number:
                raise
            _log.warning("%s", printable(str(error)))
        time.sleep(max(0.0, started + every - time.monotonic()))


def run_round(project: Project, duty: Duty) -> Round:
    """A step that fails does not stop the later ones: a dead cluster is just what must be announced."""
    deadline, done, webhook = time.monotonic() + duty.budget, Round(), find_webhook()
    repository = project.require_repository("A schedule")
    branch = repository.trunk_branch(project.config.branch)
    with _step(done, f"Cannot fetch {branch}"):
        repository.fetch_branch(branch)
    tip = repository.branch_tip(branch)
    if tip is None:
        raise InputError(f"The trunk, {branch}, has no commit here. Set `branch` in {FILE_NAME}.")
    project = _as_configured_at(project, tip)
    check_targets(project, duty.targets or [])
    line = [commit.id for commit in repository.first_parents(tip, limit=duty.commits)]
    record_commits(project, [tip])
    history = History(project)

    with _step(done, "Cannot read the trunk's CI jobs"):
        store_trunk_jobs(project)
    try:
        _measure(project, history, line, duty, deadline, done)
    except InfraError as error:
        done.troubles.append(str(error))
    history.refresh()
    if webhook and not done.interrupted:
        with _step(done, "Cannot announce"):
            busy = [watch.target for watch in done.watches if watch.busy]
            done.announced = announce(history, webhook, leave_out=busy)
    with _step(done, "Cannot compact the store"):
        if project.store.loose_files() > _LOOSE_FILES and not done.interrupted:
            project.store.compact()
    done.trunk, done.alarms = history.trunk, history.alarms(duty.patterns, duty.targets)
    done.incidents = [i for i in history.incidents(duty.patterns, duty.targets) if i.state is State.OPEN]
    return done


def _measure(
    project: Project, history: History, line: Sequence[str], duty: Duty, deadline: float, done: Round
) -> None:
    selection = Selection(patterns=duty.patterns, quick=duty.quick, processes=project.config.processes)
    with open_session(project, address=duty.address, patient=True) as session:

        def out_of_time() -> None:
            done.out_of_time = not session.interrupted
            session.interrupt("the schedule's time budget ran out")

        def keep_watch(target: str) -> None:
            watch = watches[target]
            try:
                with session.sole_claim(f"schedule {project.store.address} {target}") as ours:
                    watch.busy = not ours
                    if ours:
                        Watcher(session, history, watch, line, selection, deadline).keep()
            except TrackerError as error:
                watch.trouble = str(error)
                done.has_bad_input |= isinstance(error, InputError)

        alarm = threading.Timer(min(deadline - time.monotonic(), threading.TIMEOUT_MAX), out_of_time)
        alarm.start()
        try:
            targets = session.targets(duty.targets, commit_source(project, line[-1]))
            watches = {target: Watch(target) for target in targets}
            done.watches = list(watches.values())
            project.store.add_record(round_record(session.run, selection))
            session.each_target(targets, keep_watch)
        finally:
            alarm.cancel()
    done.interrupted = session.interrupted and not done.out_of_time
    done.set_aside = session.set_aside


def _as_configured_at(project: Project, tip: str) -> Project:
    """Fetching leaves the checkout behind, so an unedited tracker.toml gives way to the trunk's."""
    repository, own = project.require_repository("A schedule"), project.root / FILE_NAME
    head, newest = repository.lookup("HEAD"), repository.read_file(tip, FILE_NAME)
    unedited = repository.read_file("HEAD", FILE_NAME) == (own.read_bytes() if own.is_file() else None)
    if head and newest is not None and unedited and repository.is_ancestor(head, tip):
        return replace(project, config=parse_config(newest, f"{FILE_NAME} at {tip[:10]}"))
    return replace(project, config=load_config(project.root))


@contextlib.contextmanager
def _step(done: Round, failure: str) -> Iterator[None]:
    try:
        yield
    except TrackerError as error:
        done.troubles.append(f"{failure}: {error}")
