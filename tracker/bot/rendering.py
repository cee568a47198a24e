"""A verdict as a comment, a status line and JSON."""

from typing import Any

from tracker.bot.ledger import Order
from tracker.bot.verdict import Verdict, is_red, key_of
from tracker.errors import ExitCode
from tracker.findings import FailureClass
from tracker.report.comparison_json import comparison_document
from tracker.report.comparison_markdown import comparison_markdown, failure_section
from tracker.report.comparison_words import outcome_sentence
from tracker.report.markdown import Section, code, escape
from tracker.report.text import short_commit
from tracker.units import counted

_MARKS = {"success": "✅", "failure": "❌", "error": "⚠️", "pending": "⏳"}
_DONE = {
    "ignore": "ignored",
    "accept": "accepted",
    "force": "forced the status",
    "rerun": "asked for a rerun",
}


def status_line(verdict: Verdict) -> str:
    """Answers "can I merge?". It holds no text of the user's."""
    standing = verdict.standing
    outcome = outcome_sentence(standing)
    detail = outcome.partition(": ")[2] or outcome[0].lower() + outcome[1:]

    def cases(*kinds: FailureClass) -> int:
        return len(
            {(f.case, f.target) for f in standing.failures if f.side == "head" and f.classification in kinds}
        )

    if verdict.forced and standing.exit_code is not ExitCode.CLEAN:
        return f"Can merge, by force: {detail}"
    if verdict.state == "failure":
        return f"Cannot merge: {detail}"
    if verdict.state == "pending":
        return f"No verdict yet: waiting for {counted(cases(FailureClass.PENDING), 'job')}"
    if verdict.state == "error":
        if cancelled := cases(FailureClass.CANCELLED):
            detail = f"{counted(cancelled, 'job')} {'was' if cancelled == 1 else 'were'} cancelled"
        return f"No verdict: {detail}{'. Please retry' * standing.incomplete}"
    waived = len(verdict.red & verdict.waivers.keys())
    unrelated = cases(FailureClass.FLAKY, FailureClass.BROKEN_TRUNK, FailureClass.UNSTABLE)
    parts = [
        f"{counted(waived, 'finding')} waived" if waived else detail,
        counted(unrelated, "unrelated failure") if unrelated else "",
    ]
    return f"Can merge: {', '.join(filter(None, parts))}"


def render(verdict: Verdict, dashboard: str, limit: int) -> str:
    extra = [
        Section("Decisions", [_order_item(order) for order in verdict.orders]),
        failure_section("Waived failures", verdict.waived_failures, folded=True),
    ]
    footer = " · ".join(filter(None, [dashboard and f"[Dashboard]({dashboard})", _advice(verdict)]))
    headline = f"{_MARKS[verdict.state]} {status_line(verdict)}"
    return comparison_markdown(verdict.standing, headline=headline, extra=extra, footer=footer, limit=limit)


def _order_item(order: Order) -> str:
    count = f" {counted(len(order.keys), 'finding')}" if order.keys else ""
    reason = f": {escape(order.reason)}" if order.reason else ""
    return f"- {code(order.author)} {_DONE[order.verb]}{count} at {code(short_commit(order.head))}{reason}"


def _advice(verdict: Verdict) -> str:
    if verdict.state in ("success", "pending"):
        return ""
    slower = any(difference.blocks for difference in verdict.standing.differences)
    red = bool(verdict.red - verdict.waivers.keys())
    choices = ["rerun", *["accept <reason>"] * slower, *["ignore [reason]"] * red, "force <reason>"]
    return "With write access, comment " + " or ".join(f"`/tracker {choice}`" for choice in choices)


def document(verdict: Verdict, number: int) -> dict[str, Any]:
    """A comparison's JSON, with every finding as it was found, and which of them are waived."""
    found = verdict.found
    result = comparison_document(found)
    for entry, difference in zip(result["cases"], found.differences, strict=True):
        entry["waived"] = difference.blocks and key_of(difference) in verdict.waivers
    for entry, failure in zip(result["failures"], found.failures, strict=True):
        entry["waived"] = is_red(failure) and key_of(failure) in verdict.waivers
    decisions = [
        {"command": o.verb, "by": o.author, "reason": o.reason, "head": o.head} for o in verdict.orders
    ]
    return result | {
        "pull_request": number,
        "state": verdict.state,
        "headline": status_line(verdict),
        "decisions": decisions,
        "exit_code": int(verdict.exit_code),
    }
