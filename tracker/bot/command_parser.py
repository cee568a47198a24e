"""Reads `/tracker …` out of a comment."""

import difflib
import re
from dataclasses import dataclass

from tracker.github.comments import MARKER
from tracker.model.records import PullRequestCommand
from tracker.output.markdown import code

VERBS = {
    "ignore": "`/tracker ignore [reason]` waives what is red now.",
    "force": "`/tracker force <reason>` passes the status, whatever it shows.",
    "accept": "`/tracker accept <reason>` accepts the slowdowns, changed results and lost coverage shown.",
    "rerun": "`/tracker rerun` measures again, and runs failed and cancelled jobs again. "
    "`/tracker rerun all` also measures the cases that the change cannot touch.",
}
HELP = "\n".join(f"- {line}" for line in VERBS.values())
_MAX_REASON = 500
# Commands inside code blocks and HTML comments are ignored.
_INERT = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(
    r"^ {0,3}/([a-z]{5,9}):?(?:[ \t]+(\S+)[ \t]*(.*))?[ \t]*$", re.IGNORECASE | re.MULTILINE
)


@dataclass(frozen=True)
class CommentCommand:
    verb: str
    reason: str = ""
    problem: str = ""  # Markdown; a command with a problem is not carried out


def asks_for_all(command: PullRequestCommand) -> bool:
    """A plain rerun still skips, since a whole library may take hours."""
    return command.verb == "rerun" and command.reason.lower() in ("all", "--no-skip")


def parse_command(body: str) -> CommentCommand | None:
    """The first line that starts with `/tracker`, or with something much like it."""
    if MARKER in body:
        return None  # our own comment, which may quote a log that contains a command
    text = _INERT.sub("", body.replace("\r\n", "\n"))
    for found in _COMMAND.finditer(text):
        name, word = found[1].lower(), (found[2] or "").lower().rstrip(":,")
        nearest = difflib.get_close_matches(word, VERBS, n=1)
        if name == "tracker" and word in VERBS:
            reason = " ".join((found[3].strip() or text[found.end() :]).split())[:_MAX_REASON]
            if word in ("force", "accept") and not reason:
                return CommentCommand(word, problem=f"`{word}` needs a reason, for the log. {VERBS[word]}")
            return CommentCommand(word, reason)
        if name == "tracker" or (nearest and difflib.get_close_matches(name, ["tracker"], cutoff=0.8)):
            typed = "" if word in ("", "help") else f"{code(f'/{name} {word}', 60)} is not a command. "
            guess = f"Did you mean `/tracker {nearest[0]}`? " if nearest else ""
            return CommentCommand("", problem=f"{typed}{guess}The commands are:\n\n{HELP}")
    return None
