"""A `MergeStatus` as a comment, a status line and JSON."""

from dataclasses import replace
from typing import Any

from tracker.bot.lead import lead
from tracker.bot.merge_status import MergeStatus, is_red, is_slower, key_of
from tracker.compare.report.as_json import comparison_document
from tracker.compare.report.markdown import comparison_markdown
from tracker.compare.report.phrases import outcome_sentence
from tracker.errors import ExitCode
from tracker.model.comparison import FailureClass
from tracker.model.records import PullRequestCommand
from tracker.names.commit_ids import short_commit
from tracker.output.markdown import Section, code, escape
from tracker.units import counted

_MARKS = {"success": "✅", "failure": "❌", "error": "⚠️", "pending": "⏳"}
_DONE = {
    "ignore": "ignored",
    "accept": "accepted",
    "force": "forced the status",
    "rerun": "asked for a rerun",
}


def status_line(status: MergeStatus) -> str:
    """Answers "can I merge?". It holds no text of the user's."""
    after_waivers = status.after_waivers
    outcome = outcome_sentence(after_waivers)
    detail = outcome.partition(": ")[2] or outcome[0].lower() + outcome[1:]

    def cases(*kinds: FailureClass) -> int:
        return len(
            {
                (f.case, f.target)
                for f in after_waivers.failures
                if f.side == "head" and f.classification in kinds
            }
        )

    if status.forced and after_waivers.exit_code is not ExitCode.CLEAN:
        return f"Can merge, by force: {detail}"
    if status.state == "failure":
        return f"Cannot merge: {detail}"
    if status.state == "pending":
        return f"No verdict yet: waiting for {counted(cases(FailureClass.PENDING), 'job')}"
    if status.obstacle and status.state == "error":
        return f"No verdict: {status.obstacle.cause}"
    if status.state == "error":
        # Jobs that are still running are no reason for the error.
        ended = tuple(f for f in after_waivers.failures if f.classification is not FailureClass.PENDING)
        left = replace(after_waivers, failures=ended)
        detail = outcome_sentence(left).partition(": ")[2]
        if cancelled := cases(FailureClass.CANCELLED):
            detail = f"{counted(cancelled, 'job')} {'was' if cancelled == 1 else 'were'} cancelled"
        return f"No verdict: {detail}{'. Please retry' * left.incomplete}"
    untouched = len(after_waivers.untouched)
    waived = len(status.red & status.waivers.keys())
    unrelated = cases(FailureClass.FLAKY, FailureClass.BROKEN_TRUNK, FailureClass.UNSTABLE)
    if untouched and not after_waivers.compared:
        detail = "nothing was compared"
    parts = [
        f"{counted(waived, 'finding')} waived" if waived else detail,
        f"{counted(untouched, 'untouched case')} not run" if untouched else "",
        counted(unrelated, "unrelated failure") if unrelated else "",
    ]
    return f"Can merge: {', '.join(filter(None, parts))}"


def render(status: MergeStatus, dashboard: str, limit: int) -> str:
    decisions = Section("Decisions", [_command_item(command) for command in status.commands])
    footer = []
    if dashboard:
        footer.append(f"[Dashboard]({dashboard})")
    if status.state in ("failure", "error"):
        footer.append("`/tracker help` lists the commands")
    headline = f"{_MARKS[status.state]} {status_line(status)}"
    return comparison_markdown(
        status.after_waivers,
        headline=headline,
        extra=[decisions],
        waived=status.waived_failures,
        footer=" · ".join(footer),
        lead=lead(status),
        limit=limit,
    )


def _command_item(command: PullRequestCommand) -> str:
    count = f" {counted(len(command.keys), 'finding')}" if command.keys else ""
    reason = f": {escape(command.reason)}" if command.reason else ""
    return (
        f"- {code(command.author)} {_DONE[command.verb]}{count} at {code(short_commit(command.head))}{reason}"
    )


def document(status: MergeStatus, number: int) -> dict[str, Any]:
    """A comparison's JSON, with every finding as it was found, and which of them are waived."""
    found = status.found
    result = comparison_document(found)
    for entry, difference in zip(result["cases"], found.differences + found.untouched, strict=True):
        entry["waived"] = is_slower(difference) and key_of(difference) in status.waivers
    for entry, failure in zip(result["failures"], found.failures, strict=True):
        entry["waived"] = is_red(failure) and key_of(failure) in status.waivers
    for entry, gap in zip(result["gaps"], found.gaps, strict=True):
        entry["waived"] = gap.missing and key_of(gap) in status.waivers
    decisions = [
        {"command": c.verb, "by": c.author, "reason": c.reason, "head": c.head} for c in status.commands
    ]
    return result | {
        "pull_request": number,
        "state": status.state,
        "headline": status_line(status),
        "decisions": decisions,
        "exit_code": int(status.exit_code),
    }
