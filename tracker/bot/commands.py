"""Carries out the commands in a pull request's comments, each once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tracker.bot.command_parser import CommentCommand, parse_command
from tracker.bot.merge_status import has_grown, is_red, is_slower, key_of
from tracker.bot.pr_state import PostedState, PullRequestState
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.comments import Comments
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

    def _record(self, comment: Comment, command: CommentCommand, refusal: str = "") -> None:
        self.state.add_command(comment, command, self.pull.head, refusal=refusal)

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
            seen = self._seen_by_writer(comment)
            keys = self._decide(comment, command, seen)
            self.state.add_command(comment, command, self.pull.head, keys=keys, sizes=seen.sizes)
        except _Refused as refusal:
            self._reply(comment, str(refusal))
            self._record(comment, command, refusal=str(refusal))
        return False

    def _decide(self, comment: Comment, command: CommentCommand, seen: PostedState) -> set[str]:
        """Returns the keys of the findings that it waives."""
        if command.verb == "force":
            return set()
        if command.verb == "accept":
            return self._accept(comment.author, command.reason, seen)
        if not seen.red:
            raise _Refused("nothing was red when you wrote that, so nothing is waived.")
        return set(seen.red)

    def _accept(self, author: str, reason: str, seen: PostedState) -> set[str]:
        shown = seen.red - seen.left_out
        keys = set(shown.intersection(map(key_of, self.found.lost)))
        series = []
        for found in filter(is_slower, self.found.differences):
            key = key_of(found)
            if key in shown and not has_grown(found, seen.sizes):
                keys.add(key)
                size = seen.sizes.get(key, found.change)
                series.append(SeriesChange(found.case, found.target, found.metric, size))
        for result in self.found.changed_results:
            if key_of(result) in shown:
                keys.add(key_of(result))
                series.append(SeriesChange(result.case, result.target, OUTPUTS, None))
        if not keys:
            raise _Refused(
                "there is nothing to accept: when you wrote that, the comment showed none of the present "
                "slowdowns, changed results or lost coverage."
            )
        if series and not self.dry_run:
            self._accept_on_trunk(series, author, reason)
        return keys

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

    def _seen_by_writer(self, comment: Comment) -> PostedState:
        """What was red when the comment was written. Refuses if the head has changed since."""
        seen = self.state.posted_before(comment.id)
        had_report = any(report.id < comment.id for report in self.comments.marked("report"))
        if had_report and not seen:
            raise _Refused(
                "the store has lost its record of what was shown when you wrote that. "
                "Write it again if it holds."
            )
        if not seen or seen.head != self.pull.head:
            if not any(0 < run.created < comment.created for run in self._runs()):
                raise _Refused(
                    f"that was written before {code(short_commit(self.pull.head))} was reported on, and a "
                    "command covers only the head that it was written for. Write it again if it holds."
                )
            seen = PostedState(self.pull.head, frozenset())
        # Jobs that GitHub showed as red, though our comment had not caught up.
        ended = {a.facts.url for a in self.jobs.attempts if 0 < a.started + a.duration < comment.created}
        red_jobs = {key_of(f) for f in self.found.failures if is_red(f) and f.url and f.url in ended}
        return replace(seen, red=seen.red | red_jobs)

    def _runs(self) -> list[WorkflowRun]:
        return self.jobs.runs or commit_runs(self.github, self.pull.head)

    def _rerun(self, comment: Comment, command: CommentCommand) -> bool:
        runs = self._runs()
        self._record(comment, command)  # first, because the measuring job reads it
        lines, restarted = [], False
        for run in runs:
            measures = run in self.jobs.measuring or is_tracker_run(run)
            has_passed = run.conclusion in ("success", "neutral")
            if run.conclusion == "skipped" or (has_passed and not measures):
                continue
            outcome = "started again" if run.finished else "still running, so ask again when it has ended"
            try:
                if run.finished and not self.dry_run:
                    self.github.rerun(run, failed_only=not measures)
                    restarted = True
            except GitHubError as error:
                outcome = f"not started, which needs `actions: write`. {escape(str(error))}"
            lines.append(f"- {code(run.workflow)}: {outcome}")
        nothing = "no workflow run of this head can be started again. `tracker pr` measures it by hand."
        self._reply(comment, "\n".join(["rerun.\n", *lines[:100]]) if lines else nothing)
        return restarted
