"""The lines under a comment's summary: the worst findings with their causes, and the one thing to do."""

import json

from tracker.bot.merge_status import MergeStatus, is_red, is_slower
from tracker.compare.report.phrases import short_names
from tracker.config import FILE_NAME
from tracker.model.comparison import Comparison, Difference, Failure, Verdict
from tracker.output.markdown import code, code_block, escape
from tracker.output.source_lines import line_sentence
from tracker.output.text import printable
from tracker.units import format_change

_MOST_FINDINGS = 3
_LONGEST_CAUSE = 200
_ALIAS_BYTES = 15_000
_ACCEPT = "someone with write access comments `/tracker accept <reason>`"


def lead(status: MergeStatus) -> str:
    """Empty while nobody needs to act."""
    if status.state in ("success", "pending"):
        return ""
    left = status.after_waivers
    paragraphs = ["\n".join(_worst_findings(left)), f"**Next:** {_next_step(status)}", _aliases_to_add(left)]
    return "\n\n".join(filter(None, paragraphs))


def _worst_findings(left: Comparison) -> list[str]:
    """One line for each case: wrong results first, then failures, then the largest slowdowns."""
    causes: dict[tuple[str, str], str] = {}
    for result in left.changed_results:
        if result.blocks:
            how = escape(result.how, _LONGEST_CAUSE)
            causes.setdefault((result.case, result.target), f"**computes something else**: {how}.")
    for failure in left.failures:
        if failure.blocks:
            causes.setdefault((failure.case, failure.target), _failure_cause(failure))
    for found in filter(is_slower, left.listed(Verdict.REGRESSED) + left.probable):
        causes.setdefault((found.case, found.target), _slowdown_cause(found))
    names = short_names(left)
    lines = []
    for (case, target), cause in list(causes.items())[:_MOST_FINDINGS]:
        lines.append(f"- {code(names.show(case))} on {escape(target, 60)} {cause}")
    return lines


def _failure_cause(failure: Failure) -> str:
    said = failure.message or failure.signature
    if not said:
        return "**fails**."
    return f"**fails**: {code(said, _LONGEST_CAUSE)}"


def _slowdown_cause(found: Difference) -> str:
    verb = "is probably worse" if found.probable else "is worse"
    sentence = f"**{verb}**: {escape(found.metric, 60)} {format_change(found.change)}."
    if found.lines:
        return f"{sentence} {line_sentence(found.lines[0])}"
    if not found.why:
        return sentence
    return f"{sentence} {escape(found.why[0], _LONGEST_CAUSE)}"


def _next_step(status: MergeStatus) -> str:
    left = status.after_waivers
    if any(failure.blocks for failure in left.failures):
        return "Mend the failure, and push."
    if status.state == "failure":
        return f"Mend it, and push. If it is meant, {_ACCEPT}."
    if status.obstacle:
        return status.obstacle.remedy
    if left.lost and left.aliases_to_add:
        return f"Add the alias below, and push. If it is no rename, {_ACCEPT}."
    if left.lost:
        return f"Bring the lost coverage back. If it is meant to go, {_ACCEPT}."
    if left.damaged:
        return "Restore the store's damaged files, or comment `/tracker rerun`."
    if left.probable or left.interrupted or left.missing or any(map(is_red, left.failures)):
        return "Someone with write access comments `/tracker rerun`."
    return "Mend what kept the cases from being judged, or comment `/tracker force <reason>`."


def _aliases_to_add(left: Comparison) -> str:
    if not (left.lost and left.aliases_to_add):
        return ""
    lines = ["[aliases]"]
    room = _ALIAS_BYTES
    for shown, (old, new) in enumerate(left.aliases_to_add):
        line = printable(f"{_toml(old)} = {_toml(new)}")
        room -= len(line.encode())
        if room < 0:
            lines.append(f"# and {len(left.aliases_to_add) - shown:,} more, which the next comment gives")
            break
        lines.append(line)
    block = code_block("\n".join(lines), "toml")
    return f"A renamed case keeps its history with this in `{FILE_NAME}`:\n\n{block}"


def _toml(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
