"""Brings a pull request's comment and status up to date with the store and with GitHub."""

import contextlib
import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from tracker.bot import unmeasured
from tracker.bot.ci_failures import judge_jobs
from tracker.bot.commands import CommandHandler
from tracker.bot.measuring_runs import Collected, collect_result
from tracker.bot.merge_status import MergeStatus, Obstacle, key_of
from tracker.bot.pr_state import PostedState, PullRequestState
from tracker.bot.rendering import render, status_line
from tracker.bot.result_file import ResultFile
from tracker.bot.workflows import Workflows
from tracker.compare.report.markdown import left_out
from tracker.errors import InputError
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.comments import Comments
from tracker.github.objects import PullRequest
from tracker.github.settings import Event
from tracker.importers.github_jobs import Jobs
from tracker.model.comparison import Comparison, Side
from tracker.project.lost_store import has_lost_its_rounds
from tracker.project.project import Project

_log = logging.getLogger(__name__)

_COMMENT_BYTES = 62_000
_SUMMARY_BYTES = 1_000_000
_ROUNDS = 3


class Superseded(Exception):
    """A newer push has replaced the head that this run is about."""


@dataclass
class Publisher:
    project: Project
    github: GitHub
    pull: PullRequest
    base: str
    dry_run: bool
    event: Event = field(default_factory=Event)
    state: PullRequestState = field(init=False)
    url: str = field(init=False, default="")  # of the comment

    def __post_init__(self) -> None:
        place = self.github.repository, self.pull.number, self._status
        self.state = PullRequestState(self.project.store, *place, keep=not self.dry_run)
        self._workflows = Workflows(self.project.repository, on_default_branch=self.event.privileged)
        self._has_result = False  # this run measured or loaded one, so it needs none of the workflow's

    @property
    def _status(self) -> str:
        return self.project.config.github.status

    def add_result(self, result: ResultFile) -> None:
        self.state.add_comparison(result.comparison, result.started)
        self._has_result = True

    def judge(self, *, measuring: bool = False) -> tuple[MergeStatus, Comments]:
        """Carries out new commands. `measuring` sets an earlier comparison of this head aside."""
        comments = Comments(self.github, self.pull.number, self._status, self.state.authors)
        if not self.dry_run:
            self.state.reload()  # or what another run has just stored and posted would seem lost
        notes = [unmeasured.LOST_STORE_NOTE] if self._store_is_lost(comments) else []
        status, jobs = self._findings(comments, notes, measuring)
        # A command written during the measuring refers to the findings that were shown before it.
        shown = status.found
        if latest := self.state.comparison(self.pull.head, self.base):
            shown = replace(latest, failures=shown.failures)
        handler = CommandHandler(
            self.project, self.github, self.pull, self.state, comments, shown, jobs, self.dry_run
        )
        if handler.handle_commands():
            status, _ = self._findings(comments, notes, measuring)
        return replace(status, commands=self.state.commands(self.pull.head)), comments

    def _store_is_lost(self, comments: Comments) -> bool:
        if not self.event.name:
            return False  # a person's own store has never held the workflow's records
        if comments.marked("report") and not self.state.has_posted:
            return True
        with contextlib.suppress(GitHubError):
            return has_lost_its_rounds(self.project, self.github)
        return False

    def _findings(self, comments: Comments, notes: list[str], measuring: bool) -> tuple[MergeStatus, Jobs]:
        is_refused = self.pull.from_fork and self._workflows.refuse_forks()
        collected = Collected(is_awaited=measuring)
        # A fork that is refused may still have edited the workflow, to leave a result of its own making.
        if not (measuring or self._has_result or is_refused):
            collected = self._collect(notes)
        found = self.state.comparison(self.pull.head, self.base)
        obstacle = None
        if collected.is_awaited:
            found = None
        elif self._lacks_what_was_reported(comments, found):
            found, obstacle = None, unmeasured.LOST_STORE
        elif is_refused and not found:
            obstacle = unmeasured.FORK
        judged = judge_jobs(self.project, self.github, self.pull, self.base, self._workflows)
        found = found or self._unmeasured(judged.jobs, collected, obstacle)
        all_notes = tuple(dict.fromkeys([*notes, *found.notes, *judged.notes]))
        found = replace(found, failures=(*found.failures, *judged.failures), notes=all_notes)
        return MergeStatus(found, obstacle=obstacle), judged.jobs

    def _collect(self, notes: list[str]) -> Collected:
        collected = collect_result(self.github, self.pull, self.base)
        result, stored = collected.result, self.state.last_started(self.pull.head, self.base)
        if result and (stored is None or result.started > stored):
            self.state.add_comparison(result.with_notes(notes).comparison, result.started)
        return collected

    def _lacks_what_was_reported(self, comments: Comments, found: Comparison | None) -> bool:
        """An older comparison must not take the place of a lost one, which may have been red."""
        if found and found.damaged:
            return False  # it cannot pass, and it names the files that may hold the later one
        reported = comments.reported(self.pull.head, self.base)
        stored = self.state.last_started(self.pull.head, self.base)
        if reported is None or (stored is not None and stored >= reported):
            return False
        if not self.event.name:
            raise InputError(
                f"The comment reports a comparison that the store {self.project.store.location} lacks. "
                "Every run of `tracker pr` must use the same store: set TRACKER_STORE."
            )
        return True

    def _unmeasured(self, jobs: Jobs, collected: Collected, obstacle: Obstacle | None) -> Comparison:
        if obstacle:
            placeholder = unmeasured.blocked_by(obstacle)
        elif collected.is_awaited:
            placeholder = unmeasured.awaited(jobs.measuring)
        else:
            placeholder = unmeasured.not_delivered(jobs.measuring, is_useless=collected.is_useless)
        return Comparison(
            base=Side(commit=self.base), head=Side(commit=self.pull.head), failures=(placeholder,)
        )

    def post(self, status: MergeStatus, comments: Comments, *, measuring: bool = False) -> MergeStatus:
        """Returns what it posted last. Runs overlap, so it posts again if another stored something new."""
        for _ in range(_ROUNDS):
            if self._newer_push():
                raise Superseded
            self._write(status, comments, create=not measuring)
            if newer := self._newer_push():
                self._restore_report_of(newer)
                raise Superseded
            if measuring or not self.state.reload():
                break
            status, comments = self.judge()
        return status

    def _newer_push(self) -> PullRequest | None:
        present = self.github.pull_request(self.pull.number)
        return present if present.head != self.pull.head else None

    def _restore_report_of(self, newer: PullRequest) -> None:
        """A write delayed by a rate limit may have overwritten the newer head's report."""
        successor = replace(self, pull=newer, base=self.github.merge_base(newer))
        successor._write(*successor.judge(), create=False)

    def _write(self, status: MergeStatus, comments: Comments, *, create: bool) -> None:
        head, comment, refusal = self.pull.head, None, None
        text = self.comment(status)
        started = self.state.last_started(head, self.base)
        try:
            comment = comments.report(text, head, self.base, started, create=create)
            self.url = comment.url if comment else ""
        except GitHubError as error:
            refusal = error  # the status decides the merge, so it is still worth trying
        self.github.set_status(head, self._status, status.state, status_line(status), self.url)
        comments.reload()
        last_comment = max((c.id for c in comments.comments), default=0)
        unseen = left_out(status.after_waivers, status.waived_failures, text if comment else "")
        posted = PostedState(head, status.red, status.sizes, frozenset(map(key_of, unseen)))
        self.state.add_posted(posted, comment.author if comment else "", last_comment)
        if refusal:
            raise refusal

    def comment(self, status: MergeStatus, limit: int = _COMMENT_BYTES) -> str:
        site = (self.project.config.dashboard_url or "").rstrip("/")
        link = f"{quote(site, safe=':/%')}/compare?base={self.base}&head={self.pull.head}"
        return self.github.client.redact(render(status, link if site.startswith("http") else "", limit))

    def write_step_summary(self, status: MergeStatus) -> None:
        if name := os.environ.get("GITHUB_STEP_SUMMARY"):
            try:
                with Path(name).open("a", encoding="utf-8") as file:
                    file.write(self.comment(status, _SUMMARY_BYTES - file.tell()))
            except OSError as error:
                _log.warning("Cannot write the step summary %s: %s.", name, error.strerror)
