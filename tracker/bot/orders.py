"""Carries out the commands in a pull request's comments, each once."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tracker.bot.commands import Command, parse_command
from tracker.bot.ledger import Ledger
from tracker.bot.thread import Thread
from tracker.bot.verdict import is_red, key_of
from tracker.comparison import Comparison, Difference
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import Comment, PullRequest, WorkflowRun
from tracker.history.decisions import AcceptedSeries, accept_slowdown
from tracker.history.project import Project
from tracker.pipeline.ci_jobs import Jobs, commit_runs, is_tracker_run
from tracker.report.markdown import code, escape
from tracker.report.text import short_commit

_log = logging.getLogger(__name__)
_MOST_REFUSALS = 5  # replies to people without write access, on one pull request


class _Refused(Exception):
    """The reply, in Markdown."""


@dataclass
class Desk:
    project: Project
    github: GitHub
    pull: PullRequest
    ledger: Ledger
    thread: Thread
    found: Comparison
    jobs: Jobs
    dry_run: bool

    def handle_commands(self) -> bool:
        """Returns whether anything was started again."""
        answered = self.ledger.handled | {
            int(v) for v in self.thread.marked("reply").values() if v.isdecimal()
        }
        allowed: dict[str, bool] = {}
        restarted = False
        for comment in list(self.thread.comments):
            command = parse_command(comment.body)
            if not command or comment.id in answered or comment.by_bot or not comment.author:
                continue
            command = replace(command, reason=self.github.client.redact(command.reason))
            try:
                if comment.author not in allowed:
                    allowed[comment.author] = self.github.may_write(comment.author)
                if allowed[comment.author]:
                    restarted |= self._handle(comment, command)
                else:
                    self._turn_away(comment, command)
            except GitHubError as error:
                _log.warning("The command of %s was left for the next run: %s", comment.author, error)
        return restarted

    def _note(
        self, comment: Comment, command: Command, keys: Collection[str] = (), refusal: str = ""
    ) -> None:
        self.ledger.add_command(
            comment.id, command.verb, comment.author, command.reason, self.pull.head, keys, refusal
        )

    def _reply(self, comment: Comment, text: str, kind: str = "reply", value: str = "") -> None:
        if not self.dry_run:
            self.thread.reply(comment, f"{code(comment.author)}: {text}", kind, value)

    def _turn_away(self, comment: Comment, command: Command) -> None:
        self._note(comment, command, refusal="no write access")
        told = self.thread.marked("refusal").values()
        if comment.author not in told and len(told) < _MOST_REFUSALS:
            self._reply(comment, "commands need write access to this repository.", "refusal", comment.author)

    def _handle(self, comment: Comment, command: Command) -> bool:
        try:
            if command.problem:
                raise _Refused(command.problem)
            if command.verb == "rerun":
                return self._rerun(comment, command)
            self._note(comment, command, self._decide(comment, command))
        except _Refused as refusal:
            self._reply(comment, str(refusal))
            self._note(comment, command, refusal=str(refusal))
        return False

    def _decide(self, comment: Comment, command: Command) -> set[str]:
        seen = self._red_when_written(comment)
        if command.verb == "force":
            return set()
        if command.verb == "ignore":
            if not seen:
                raise _Refused("nothing was red when you wrote that, so nothing is waived.")
            return seen
        slower = [d for d in self.found.differences if d.blocks and key_of(d) in seen]
        if not slower:
            raise _Refused("no slowdown was shown when you wrote that, so there is none to accept.")
        if not self.dry_run:
            self._tell_trunk(slower, comment.author, command.reason)
        return set(map(key_of, slower))

    def _tell_trunk(self, slower: Sequence[Difference], author: str, reason: str) -> None:
        repository, head, base = self.project.repository, self.pull.head, self.found.base.commit
        at_hand = repository and repository.lookup(head) and repository.lookup(base)
        accept_slowdown(
            self.project.store,
            pull_request=self.pull.number,
            head=head,
            series=[AcceptedSeries(d.case, d.target, d.metric, d.change) for d in slower],
            author=author,
            reason=reason,
            commits=repository.first_parents(head, after=base) if repository and at_hand else (),
        )

    def _red_when_written(self, comment: Comment) -> set[str]:
        """Refuses unless the present head was the head then: a command never covers a later push."""
        shown = self.ledger.shown_before(comment.id)
        if shown and shown.head == self.pull.head:
            red = set(shown.red)
        elif any(0 < run.created < comment.created for run in self._runs()):
            red = set()
        else:
            raise _Refused(
                f"that was written before {code(short_commit(self.pull.head))} was reported on, and a "
                "command covers only the head that it was written for. Write it again if it holds."
            )
        # Jobs that GitHub showed as red, though our comment had not caught up.
        ended = {
            a.details.get("url") for a in self.jobs.attempts if 0 < a.started + a.duration < comment.created
        }
        return red | {key_of(f) for f in self.found.failures if is_red(f) and f.url and f.url in ended}

    def _runs(self) -> list[WorkflowRun]:
        return self.jobs.runs or commit_runs(self.github, self.pull.head)

    def _rerun(self, comment: Comment, command: Command) -> bool:
        lines, restarted = [], False
        for run in self._runs():
            measures = run in self.jobs.measuring or is_tracker_run(run)
            if run.finished and not measures and run.conclusion in ("success", "skipped", "neutral"):
                continue
            outcome = "started again" if run.finished else "still running, so ask again when it has ended"
            try:
                if run.finished and not self.dry_run:
                    self.github.rerun(run, failed_only=not measures)
                    restarted = True
            except GitHubError as error:
                outcome = f"not started, which needs `actions: write`. {escape(str(error))}"
            lines.append(f"- {code(run.workflow)}: {outcome}")
        self._note(comment, command)
        nothing = "no workflow run of this head can be started again. `tracker pr` measures it by hand."
        self._reply(comment, "\n".join(["rerun.\n", *lines[:100]]) if lines else nothing)
        return restarted
