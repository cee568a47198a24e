"""One run of `tracker pr`: finds the pull request, gets its comparison, and reports."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

from tracker.bot.handover import Handover, load_handover, save_handover
from tracker.bot.measuring import Selection, fetch_commits, measure, stop_when_superseded
from tracker.bot.reporter import Reporter, Superseded
from tracker.bot.verdict import Verdict
from tracker.comparison import Comparison, Gap, Side
from tracker.errors import ExitCode, InfraError, InputError, TrackerError
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import PullRequest
from tracker.github.settings import Event, Settings, drop_token_from_environment, find_settings, read_event
from tracker.history.decisions import ACCEPTED, MERGED, link_merge
from tracker.history.project import Project
from tracker.report.text import printable, short_commit

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    number: int | None
    selection: Selection
    save: Path | None = None
    load: Path | None = None
    refresh: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Review:
    number: int
    verdict: Verdict
    comment: str
    url: str
    exit_code: ExitCode


def review(project: Project, request: Request) -> Review | None:
    """None where there is no open pull request to speak of."""
    origin = project.repository.web_address() if project.repository else ""
    settings, event = find_settings(project.config.github, origin), read_event()
    posting = not (request.dry_run or request.save)
    if posting and not settings.token:
        raise InputError("Posting needs a token in GITHUB_TOKEN. --dry-run prints the comment instead.")
    if request.save and not request.save.absolute().parent.is_dir():
        raise InputError(f"Cannot write {request.save}: its folder does not exist.")
    handover = load_handover(request.load) if request.load else None
    github = settings.connect()
    pull = _find_pull_request(github, event, request.number, handover)
    if pull and pull.merge_commit and posting:
        _note_merge(project, pull)
    measuring = request.selection.stored or not (request.refresh or event.privileged)
    if pull and measuring and not (pull.is_open or pull.merge_commit):
        raise InfraError(f"#{pull.number} is closed, so nothing was judged.")
    if pull is None or not pull.is_open:
        _log.info("There is no open pull request to report on.")
        return None
    try:
        base = _merge_base(project, github, pull)
        reporter = Reporter(project, github, pull, base, dry_run=not posting)
        trouble = None
        if handover:
            _check_handover(handover, pull, base)
        elif measuring:
            handover, trouble = _measure(reporter, settings, request.selection)
        if handover:
            reporter.ledger.add_comparison(handover.comparison, handover.started)
        if request.save:
            if handover is None:
                raise InputError(f"Nothing is measured on a {event.name} event, which holds a write token.")
            save_handover(request.save, handover)
        return _report(reporter, handover, trouble, alone=bool(request.save))
    except Superseded:
        raise _superseded(pull.number, pull.head) from None


def _note_merge(project: Project, pull: PullRequest) -> None:
    """An accepted slowdown must be recognised on the trunk even if the squash's subject was rewritten."""
    kinds = {record.kind for record in project.store.records(ACCEPTED, MERGED, subjects=[str(pull.number)])}
    if kinds == {ACCEPTED}:
        link_merge(project.store, pull.number, [pull.merge_commit])


def _superseded(number: int, head: str) -> InfraError:
    return InfraError(
        f"A newer push to #{number} replaced {short_commit(head)}, so its result is not posted."
    )


def _find_pull_request(
    github: GitHub, event: Event, number: int | None, handover: Handover | None
) -> PullRequest | None:
    number = number or event.number or (handover.pull_request if handover else 0)
    if number:
        pull = github.pull_request(number)
    elif event.head_repository:
        # The event lists no pull request from a fork.
        found = github.open_pull_requests(event.head_repository.partition("/")[0], event.head_branch)
        return next((pull for pull in found if pull.head == event.head), None)
    else:
        raise InputError("Give the pull request's number, as in `tracker pr 123`.")
    if event.head_repository and event.head_repository.lower() != pull.head_repository.lower():
        raise InputError(f"The workflow that ended ran in {event.head_repository}, not for #{number}.")
    if event.head and event.head != pull.head and event.number in (0, number):
        raise _superseded(number, event.head)
    return pull


def _merge_base(project: Project, github: GitHub, pull: PullRequest) -> str:
    """With the branch that it asks to merge into, which in a stack is not the trunk."""
    try:
        return github.merge_base(pull)
    except GitHubError:
        repository = project.repository
        tip = repository.branch_tip(pull.base_branch) if repository else None
        if not (repository and tip and repository.lookup(pull.head)):
            raise
        return repository.merge_base(tip, pull.head)


def _check_handover(handover: Handover, pull: PullRequest, base: str) -> None:
    found = handover.comparison
    if handover.pull_request != pull.number:
        raise InputError(f"The file is about #{handover.pull_request}, not #{pull.number}.")
    if found.head.commit != pull.head:
        raise _superseded(pull.number, found.head.commit)
    if found.base.commit != base:
        raise InfraError(
            f"The merge base is now {short_commit(base)}, which the file did not measure against."
        )


def _measure(
    reporter: Reporter, settings: Settings, chosen: Selection
) -> tuple[Handover, TrackerError | None]:
    """An error becomes a comparison with no verdict, so that the status does not stay pending."""
    project, pull, base, started = reporter.project, reporter.pull, reporter.base, time.time()
    found = Comparison(base=Side(commit=base), head=Side(commit=pull.head), interrupted=True)
    if chosen.stored:
        return Handover(pull.number, started, measure(project, pull, base, chosen)), None
    fetch_commits(project.require_repository("Measuring a pull request"), pull, base)
    if not reporter.dry_run:
        try:
            reporter.post(*reporter.judge(measuring=True), measuring=True)
        except GitHubError as error:
            _log.warning("Cannot mark the pull request as pending: %s", error)
    drop_token_from_environment(settings.token)
    try:
        with stop_when_superseded(settings.connect(), pull) as superseded:
            found = measure(project, pull, base, chosen)
    except TrackerError as error:
        _log.error("Error: %s", printable(str(error), lines=True))
        gap = Gap(case="benchmarks", target="", reason=str(error))
        return Handover(pull.number, started, replace(found, gaps=(gap,), interrupted=False)), error
    if superseded.is_set():
        raise Superseded
    return Handover(pull.number, started, found), None


def _report(
    reporter: Reporter, handover: Handover | None, trouble: TrackerError | None, alone: bool
) -> Review:
    """`alone` leaves CI jobs and commands to the run that posts. Results outlast any fault of GitHub's."""
    verdict = Verdict(handover.comparison) if handover else None
    code = trouble.exit_code if trouble else ExitCode.CLEAN
    try:
        if not alone:
            verdict, thread = reporter.judge()
            if not reporter.dry_run:
                verdict = reporter.post(verdict, thread)
    except GitHubError as error:
        if verdict is None:
            raise
        if error.status in (403, 404):
            _log.warning(
                "%s\nThe token may not post here, so the report is only in this output and the step summary. "
                "It needs `pull-requests: write` and `statuses: write`. A fork's token is always read-only: "
                "measure with --save, and post from another workflow with --load.",
                error,
            )
        else:
            _log.error("The report was not posted. %s", error)
            code = code or ExitCode.NO_VERDICT
    assert verdict
    reporter.write_step_summary(verdict)
    if verdict.exit_code is ExitCode.BLOCKED or not code:
        code = verdict.exit_code
    return Review(reporter.pull.number, verdict, reporter.comment(verdict), reporter.url, code)
