"""One run of `tracker pr`: finds the pull request, gets its comparison, and reports."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from tracker.bot.base_rules import BaseRules
from tracker.bot.catching_up import awaiting_a_report
from tracker.bot.command_parser import asks_for_all
from tracker.bot.measuring import MeasureOptions, fetch_commits, measure_to_result, stop_when_superseded
from tracker.bot.merge_queue import report_to_queue
from tracker.bot.merge_status import MergeStatus
from tracker.bot.offline import measure_offline
from tracker.bot.publisher import Publisher, Superseded
from tracker.bot.rendering import render, status_line
from tracker.bot.result_file import ResultFile, load_result_file, save_page_beside, save_result_file
from tracker.errors import ExitCode, InfraError, InputError, TrackerError
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import PullRequest
from tracker.github.settings import Event, Settings, drop_token_from_environment, find_settings, read_event
from tracker.importers.github_merges import store_merge, store_merges
from tracker.names.commit_ids import short_commit
from tracker.output.markdown import COMMENT_LIMIT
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
    base: str | None = None  # the base branch, for a machine that cannot ask GitHub

    @property
    def posting(self) -> bool:
        return not (self.dry_run or self.save)


@dataclass(frozen=True)
class Review:
    number: int
    status: MergeStatus
    comment: str
    url: str
    exit_code: ExitCode


def review(project: Project, options: PullRequestOptions) -> Review | None:
    """None if there is no one open pull request to report on."""
    if options.save and not options.save.absolute().parent.is_dir():
        raise InputError(f"Cannot write {options.save}: its folder does not exist.")
    if options.base:
        return _review_offline(project, options, options.base)
    origin = project.repository.web_address() if project.repository else ""
    settings, event = find_settings(project.config.github, origin), read_event()
    if options.posting and not settings.token:
        raise InputError("Posting needs a token in GITHUB_TOKEN. --dry-run prints the comment instead.")
    result_file = load_result_file(options.load) if options.load else None
    github = settings.connect()
    if event.queued and options.number in (None, event.queued):
        if options.save:
            raise InputError("Nothing is measured in a merge queue: `tracker pr --refresh` reports to it.")
        report_to_queue(github, event, project.config.github.status, posting=options.posting)
        return None
    if options.refresh and not options.number:
        if event.name == "push":
            if options.posting:
                store_merges(project, github)
            return None
        if event.name in ("schedule", "workflow_dispatch"):
            _catch_up(project, options, settings, github, event)
            return None
    pull = _find_pull_request(github, event, options.number, result_file)
    return _review_pull(project, options, settings, github, event, pull, result_file)


def _review_offline(project: Project, options: PullRequestOptions, base_branch: str) -> Review:
    number = options.number or read_event().number
    if not (number and options.save):
        raise InputError("--base needs a number and a file, as in `tracker pr 123 --base main --save FILE`.")
    result_file, error = measure_offline(project, number, base_branch, options.selection, options.save)
    status = MergeStatus(result_file.comparison)
    code = error.exit_code if error else status.exit_code
    return Review(number, status, render(status, "", COMMENT_LIMIT), "", code)


def _catch_up(
    project: Project, options: PullRequestOptions, settings: Settings, github: GitHub, event: Event
) -> None:
    """One pull request's trouble must not keep the others waiting."""
    for number in awaiting_a_report(github, project.config.github.status):
        try:
            found = _review_pull(project, options, settings, github, event, github.pull_request(number), None)
        except TrackerError as error:
            _log.warning("#%s is left for the next time: %s", number, printable(str(error)))
            continue
        if found:
            _log.info("#%s: %s", number, status_line(found.status))


def _review_pull(
    project: Project,
    options: PullRequestOptions,
    settings: Settings,
    github: GitHub,
    event: Event,
    pull: PullRequest | None,
    result_file: ResultFile | None,
) -> Review | None:
    if pull and options.posting:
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
        publisher = Publisher(project, github, pull, base, dry_run=not options.posting, event=event)
        measuring_error = None
        if result_file:
            _check_result_file(result_file, pull, base)
        elif measuring:
            result_file, measuring_error = _measure(publisher, settings, rules, options.selection)
        if result_file:
            publisher.add_result(result_file)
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
    publisher: Publisher, settings: Settings, rules: BaseRules, selection: MeasureOptions
) -> tuple[ResultFile, TrackerError | None]:
    project, pull = publisher.project, publisher.pull
    if selection.stored:
        return measure_to_result(project, pull, rules, selection)
    if any(map(asks_for_all, publisher.state.commands(pull.head))):
        selection = replace(selection, skip=False)
    fetch_commits(project.require_repository("Measuring a pull request"), pull, rules.base)
    if not publisher.dry_run:
        try:
            publisher.post(*publisher.judge(measuring=True), measuring=True)
        except GitHubError as error:
            _log.warning("Cannot mark the pull request as pending: %s", error)
    drop_token_from_environment(settings.token)
    with stop_when_superseded(settings.connect(), pull) as superseded:
        measured = measure_to_result(project, pull, rules, selection)
    if superseded.is_set():
        raise Superseded
    return measured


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
                "It needs `pull-requests: write` and `statuses: write`. A fork's token is always read-only, "
                "so another run must post for it, with --refresh or --load.",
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
