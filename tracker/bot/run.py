"""One run of `tracker pr`: finds the pull request, gets its comparison, and reports."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

from tracker.bot.base_rules import BaseRules
from tracker.bot.measuring import MeasureOptions, fetch_commits, measure, stop_when_superseded
from tracker.bot.merge_queue import report_to_queue
from tracker.bot.merge_status import MergeStatus
from tracker.bot.publisher import Publisher, Superseded
from tracker.bot.result_file import ResultFile, load_result_file, save_page_beside, save_result_file
from tracker.errors import ExitCode, InfraError, InputError, TrackerError
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import PullRequest
from tracker.github.settings import Event, Settings, drop_token_from_environment, find_settings, read_event
from tracker.importers.github_merges import store_merge, store_merges
from tracker.model.comparison import Comparison, Gap, Side
from tracker.names.commit_ids import short_commit
from tracker.output.text import printable
from tracker.project.project import Project

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PullRequestOptions:
    number: int | None
    selection: MeasureOptions
    save: Path | None = None
    load: Path | None = None
    refresh: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Review:
    number: int
    status: MergeStatus
    comment: str
    url: str
    exit_code: ExitCode


def review(project: Project, options: PullRequestOptions) -> Review | None:
    """None if there is no open pull request to report on."""
    origin = project.repository.web_address() if project.repository else ""
    settings, event = find_settings(project.config.github, origin), read_event()
    posting = not (options.dry_run or options.save)
    if posting and not settings.token:
        raise InputError("Posting needs a token in GITHUB_TOKEN. --dry-run prints the comment instead.")
    if options.save and not options.save.absolute().parent.is_dir():
        raise InputError(f"Cannot write {options.save}: its folder does not exist.")
    result_file = load_result_file(options.load) if options.load else None
    github = settings.connect()
    if event.queued and options.number in (None, event.queued):
        if options.save:
            raise InputError("Nothing is measured in a merge queue: `tracker pr --refresh` reports to it.")
        report_to_queue(github, event, project.config.github.status, posting=posting)
        return None
    if event.name == "push" and options.refresh and not options.number:
        if posting:
            store_merges(project, github)
        return None
    pull = _find_pull_request(github, event, options.number, result_file)
    if pull and posting:
        store_merge(project, pull)
    measuring = options.selection.stored or not (options.refresh or event.privileged)
    if pull and measuring and not (pull.is_open or pull.merge_commit):
        raise InfraError(f"#{pull.number} is closed, so nothing was judged.")
    if pull is None or not pull.is_open:
        _log.info("There is no open pull request to report on.")
        return None
    try:
        base = _merge_base(project, github, pull)
        rules = BaseRules(project, github, base, pull.head)
        project = replace(project, config=rules.config(options.selection.targets or ()))
        publisher = Publisher(
            project, github, pull, base, dry_run=not posting, on_default_branch=event.privileged
        )
        measuring_error = None
        if result_file:
            _check_result_file(result_file, pull, base)
        elif measuring:
            result_file, measuring_error = _measure(publisher, settings, options.selection)
            found = result_file.comparison
            result_file = replace(
                result_file, comparison=replace(found, notes=(*rules.notes(), *found.notes))
            )
        if result_file:
            publisher.state.add_comparison(result_file.comparison, result_file.started)
        if options.save:
            if result_file is None:
                raise InputError(f"Nothing is measured on a {event.name} event, which holds a write token.")
            save_result_file(options.save, result_file)
            save_page_beside(options.save, result_file.comparison)
        return _report(publisher, result_file, measuring_error, save_only=bool(options.save))
    except Superseded:
        raise _superseded(pull.number, pull.head) from None


def _superseded(number: int, head: str) -> InfraError:
    return InfraError(
        f"A newer push to #{number} replaced {short_commit(head)}, so its result is not posted."
    )


def _find_pull_request(
    github: GitHub, event: Event, number: int | None, result_file: ResultFile | None
) -> PullRequest | None:
    number = number or event.number or (result_file.pull_request if result_file else 0)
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
    """The merge base with the pull request's base branch, which in a stack is not the trunk."""
    try:
        return github.merge_base(pull)
    except GitHubError:
        repository = project.repository
        tip = repository.branch_tip(pull.base_branch) if repository else None
        if not (repository and tip and repository.lookup(pull.head)):
            raise
        return repository.merge_base(tip, pull.head)


def _check_result_file(result_file: ResultFile, pull: PullRequest, base: str) -> None:
    found = result_file.comparison
    if result_file.pull_request != pull.number:
        raise InputError(f"The file is about #{result_file.pull_request}, not #{pull.number}.")
    if found.head.commit != pull.head:
        raise _superseded(pull.number, found.head.commit)
    if found.base.commit != base:
        raise InfraError(
            f"The merge base is now {short_commit(base)}, which the file did not measure against."
        )


def _measure(
    publisher: Publisher, settings: Settings, selection: MeasureOptions
) -> tuple[ResultFile, TrackerError | None]:
    """An error becomes a comparison with no verdict, so that the status does not stay pending."""
    project, pull, base, started = publisher.project, publisher.pull, publisher.base, time.time()
    found = Comparison(base=Side(commit=base), head=Side(commit=pull.head), interrupted=True)
    if selection.stored:
        return ResultFile(pull.number, started, measure(project, pull, base, selection)), None
    fetch_commits(project.require_repository("Measuring a pull request"), pull, base)
    if not publisher.dry_run:
        try:
            publisher.post(*publisher.judge(measuring=True), measuring=True)
        except GitHubError as error:
            _log.warning("Cannot mark the pull request as pending: %s", error)
    drop_token_from_environment(settings.token)
    try:
        with stop_when_superseded(settings.connect(), pull) as superseded:
            found = measure(project, pull, base, selection)
    except TrackerError as error:
        _log.error("Error: %s", printable(str(error), lines=True))
        gap = Gap(case="benchmarks", target="", reason=str(error))
        return ResultFile(pull.number, started, replace(found, gaps=(gap,), interrupted=False)), error
    if superseded.is_set():
        raise Superseded
    return ResultFile(pull.number, started, found), None


def _report(
    publisher: Publisher,
    result_file: ResultFile | None,
    measuring_error: TrackerError | None,
    save_only: bool,
) -> Review:
    """`save_only` leaves CI jobs and commands to the posting run. Results are kept if GitHub fails."""
    status = MergeStatus(result_file.comparison) if result_file else None
    code = measuring_error.exit_code if measuring_error else ExitCode.CLEAN
    try:
        if not save_only:
            status, comments = publisher.judge()
            if not publisher.dry_run:
                status = publisher.post(status, comments)
    except GitHubError as error:
        if status is None:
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
    assert status
    publisher.write_step_summary(status)
    if status.exit_code is ExitCode.BLOCKED or not code:
        code = status.exit_code
    return Review(publisher.pull.number, status, publisher.comment(status), publisher.url, code)
