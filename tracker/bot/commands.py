"""Carries out the commands in a pull request's comments, each once."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tracker.bot.command_parser import CommentCommand, parse_command
from tracker.bot.comments import Comments
from tracker.bot.merge_status import is_red, is_slower, key_of
from tracker.bot.pr_state import PullRequestState
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import Comment, PullRequest, WorkflowRun
from tracker.history.decisions import accept_slowdown
from tracker.importers.github_jobs import Jobs, commit_runs, is_tracker_run
from tracker.model.comparison import Comparison
from tracker.model.records import OUTPUTS, SeriesChange
from tracker.names.commit_ids import short_commit
from tracker.output.markdown import code, escape
from tracker.project.project import Project

_log = logging.getLogger(__name__)
_MOST_REFUSALS = 5  # replies to people without write access, on one pull request


class _Refused(Exception):
    """The reply, in Markdown."""


@dataclass
class CommandHandler:
    project: Project
    github: GitHub
    pull: PullRequest
    state: PullRequestState
    comments: Comments
    found: Comparison
    jobs: Jobs
    dry_run: bool

    def handle_commands(self) -> bool:
        """Returns whether anything was started again."""
        answered = self.state.handled | {
            int(v) for v in self.comments.marked("reply").values() if v.isdecimal()
        }
        allowed: dict[str, bool] = {}
        restarted = False
        for comment in list(self.comments.comments):
            command = parse_command(comment.body)
            if not command or comment.id in answered or comment.author_type == "Bot" or not comment.author:
                continue
            command = replace(command, reason=self.github.client.redact(command.reason))
            try:
                if comment.author not in allowed:
                    allowed[comment.author] = self.github.may_write(comment.author)
                if allowed[comment.author]:
                    restarted |= self._handle(comment, command)
                else:
                    self._refuse_outsider(comment, command)
            except GitHubError as error:
                _log.warning("The command of %s was left for the next run: %s", comment.author, error)
        return restarted

    def _record(
        self, comment: Comment, command: CommentCommand, keys: Collection[str] = (), refusal: str = ""
    ) -> None:
        self.state.add_command(comment, command, self.pull.head, keys, refusal)

    def _reply(self, comment: Comment, text: str, kind: str = "reply", value: str = "") -> None:
        if not self.dry_run:
            self.comments.reply(comment, f"{code(comment.author)}: {text}", kind, value)

    def _refuse_outsider(self, comment: Comment, command: CommentCommand) -> None:
        self._record(comment, command, refusal="no write access")
        told = self.comments.marked("refusal").values()
        if comment.author not in told and len(told) < _MOST_REFUSALS:
            self._reply(comment, "commands need write access to this repository.", "refusal", comment.author)

    def _handle(self, comment: Comment, command: CommentCommand) -> bool:
        try:
            if command.problem:
                raise _Refused(command.problem)
            if command.verb == "rerun":
                return self._rerun(comment, command)
            self._record(comment, command, self._decide(comment, command))
        except _Refused as refusal:
            self._reply(comment, str(refusal))
            self._record(comment, command, refusal=str(refusal))
        return False

    def _decide(self, comment: Comment, command: CommentCommand) -> set[str]:
        seen = self._red_when_written(comment)
        if command.verb == "force":
            return set()
        if command.verb == "ignore":
            if not seen:
                raise _Refused("nothing was red when you wrote that, so nothing is waived.")
            return seen
        slower = [d for d in self.found.differences if is_slower(d) and key_of(d) in seen]
        lost = seen.intersection(map(key_of, self.found.lost))
        changed = [result for result in self.found.changed_results if key_of(result) in seen]
        if not (slower or lost or changed):
            raise _Refused(
                "no slowdown, changed result or lost coverage was shown when you wrote that, "
                "so there is none to accept."
            )
        series = [SeriesChange(d.case, d.target, d.metric, d.change) for d in slower]
        series += [SeriesChange(result.case, result.target, OUTPUTS, None) for result in changed]
        if series and not self.dry_run:
            self._accept_on_trunk(series, comment.author, command.reason)
        return {*map(key_of, slower), *map(key_of, changed), *lost}

    def _accept_on_trunk(self, series: Sequence[SeriesChange], author: str, reason: str) -> None:
        repository, head, base = self.project.repository, self.pull.head, self.found.base.commit
        in_clone = repository and repository.lookup(head) and repository.lookup(base)
        accept_slowdown(
            self.project.store,
            pull_request=self.pull.number,
            head=head,
            series=series,
            author=author,
            reason=reason,
            commits=repository.first_parents(head, after=base) if repository and in_clone else (),
        )

    def _red_when_written(self, comment: Comment) -> set[str]:
        """The findings that were red when the comment was written. Refuses if the head has changed since."""
        shown = self.state.posted_before(comment.id)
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
        ended = {a.facts.url for a in self.jobs.attempts if 0 < a.started + a.duration < comment.created}
        return red | {key_of(f) for f in self.found.failures if is_red(f) and f.url and f.url in ended}

    def _runs(self) -> list[WorkflowRun]:
        return self.jobs.runs or commit_runs(self.github, self.pull.head)

    def _rerun(self, comment: Comment, command: CommentCommand) -> bool:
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
        self._record(comment, command)
        nothing = "no workflow run of this head can be started again. `tracker pr` measures it by hand."
        self._reply(comment, "\n".join(["rerun.\n", *lines[:100]]) if lines else nothing)
        return restarted
