"""Brings a pull request's comment and status up to date with the store and with GitHub."""

import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from tracker.bot.jobs import judge_jobs
from tracker.bot.ledger import Ledger, Shown
from tracker.bot.orders import Desk
from tracker.bot.rendering import render, status_line
from tracker.bot.thread import Thread
from tracker.bot.verdict import Verdict
from tracker.comparison import Comparison, Side
from tracker.errors import InputError
from tracker.findings import Failure, FailureClass
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import PullRequest
from tracker.history.project import Project
from tracker.model import Outcome
from tracker.pipeline.ci_jobs import Jobs

_log = logging.getLogger(__name__)

_COMMENT_BYTES = 62_000
_SUMMARY_BYTES = 1_000_000
_ROUNDS = 3


class Superseded(Exception):
    """A newer push has replaced the head that this run is about."""


@dataclass
class Reporter:
    project: Project
    github: GitHub
    pull: PullRequest
    base: str
    dry_run: bool
    ledger: Ledger = field(init=False)
    url: str = field(init=False, default="")  # of the comment

    def __post_init__(self) -> None:
        place = self.github.repository, self.pull.number, self._status
        self.ledger = Ledger(self.project.store, *place, keep=not self.dry_run)

    @property
    def _status(self) -> str:
        return self.project.config.github.status

    def judge(self, *, measuring: bool = False) -> tuple[Verdict, Thread]:
        """Carries out new commands. `measuring` sets an earlier comparison of this head aside."""
        thread = Thread(self.github, self.pull.number, self._status, self.ledger.authors)
        latest = self.ledger.comparison(self.pull.head, self.base)
        measured = None if measuring else latest
        posted = self.pull.head + self.base in thread.marked("report").values()
        if posted and not measured and not measuring:
            raise InputError(
                f"The comment reports a comparison that the store {self.project.store.location} lacks. "
                "Every run of `tracker pr` must use the same store: set TRACKER_STORE."
            )
        found, jobs = self._findings(measured, measuring)
        # A command that waited for this run is about the slowdowns that were shown before it.
        shown = replace(found, differences=latest.differences) if latest else found
        desk = Desk(self.project, self.github, self.pull, self.ledger, thread, shown, jobs, self.dry_run)
        if desk.handle_commands():
            found, _ = self._findings(measured, measuring)
        return Verdict(found, self.ledger.orders(self.pull.head), measured is not None), thread

    def _findings(self, measured: Comparison | None, measuring: bool) -> tuple[Comparison, Jobs]:
        judged = judge_jobs(self.project, self.github, self.pull, self.base)
        found = measured or self._unmeasured(judged.jobs, measuring)
        return replace(found, failures=(*found.failures, *judged.failures)), judged.jobs

    def _unmeasured(self, jobs: Jobs, measuring: bool) -> Comparison:
        lost = [
            r for r in jobs.measuring if r.finished and r.conclusion not in ("success", "action_required")
        ]
        if lost and not measuring:
            kind = FailureClass.CANCELLED if lost[0].conclusion == "cancelled" else FailureClass.INFRA
            evidence = "the measuring workflow ended without a result: run it again"
        else:
            kind, evidence = FailureClass.PENDING, "not measured yet: wait for it"
        absence = Failure(
            case="benchmarks",
            target="",
            outcome=Outcome.MISSING,
            classification=kind,
            evidence=evidence,
            url=next((run.url for run in jobs.measuring), ""),
            unresolved=True,
        )
        return Comparison(base=Side(commit=self.base), head=Side(commit=self.pull.head), failures=(absence,))

    def post(self, verdict: Verdict, thread: Thread, *, measuring: bool = False) -> Verdict:
        """Returns what it posted last: runs overlap, so each looks again at what the others stored."""
        for _ in range(_ROUNDS):
            if self._newer_push():
                raise Superseded
            self._write(verdict, thread, create=not measuring)
            if newer := self._newer_push():
                self._make_way_for(newer)
                raise Superseded
            if measuring or not self.ledger.catch_up():
                break
            verdict, thread = self.judge()
        return verdict

    def _newer_push(self) -> PullRequest | None:
        present = self.github.pull_request(self.pull.number)
        return present if present.head != self.pull.head else None

    def _make_way_for(self, newer: PullRequest) -> None:
        """A write that a rate limit held up may have landed on top of the newer head's report."""
        successor = replace(self, pull=newer, base=self.github.merge_base(newer))
        successor._write(*successor.judge(), create=False)

    def _write(self, verdict: Verdict, thread: Thread, *, create: bool) -> None:
        head, comment, refusal = self.pull.head, None, None
        try:
            comment = thread.report(
                self.comment(verdict), (head + self.base) * verdict.measured, create=create
            )
            self.url = comment.url if comment else ""
        except GitHubError as error:
            refusal = error  # the status decides the merge, so it is still worth trying
        self.github.set_status(head, self._status, verdict.state, status_line(verdict), self.url)
        thread.reload()
        last_comment = max((c.id for c in thread.comments), default=0)
        self.ledger.add_shown(Shown(head, verdict.red), comment.author if comment else "", last_comment)
        if refusal:
            raise refusal

    def comment(self, verdict: Verdict, limit: int = _COMMENT_BYTES) -> str:
        site = (self.project.config.dashboard_url or "").rstrip("/")
        link = f"{quote(site, safe=':/%')}/compare?base={self.base}&head={self.pull.head}"
        return self.github.client.redact(render(verdict, link if site.startswith("http") else "", limit))

    def write_step_summary(self, verdict: Verdict) -> None:
        if name := os.environ.get("GITHUB_STEP_SUMMARY"):
            try:
                with Path(name).open("a", encoding="utf-8") as file:
                    file.write(self.comment(verdict, _SUMMARY_BYTES - file.tell()))
            except OSError as error:
                _log.warning("Cannot write the step summary %s: %s.", name, error.strerror)
