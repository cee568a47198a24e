"""A pull request's comments: keeps exactly one report of ours, and posts replies and notices."""

import contextlib
import re
from collections.abc import Collection
from decimal import Decimal
from urllib.parse import quote

from tracker.github.api import GitHub
from tracker.github.client import GitHubError, UncertainWrite
from tracker.github.objects import Comment

MARKER = "<!-- kernel-tracker "
_ACTIONS = "github-actions[bot]"
_CREATE_TRIES = 3
_REPORTED = re.compile(r"(?P<commits>[0-9a-f]+)(?:@(?P<started>-?\d+(?:\.\d+)?))?")
_STARTED = re.compile(r"@-?[\d.]+(?= -->\s*\Z)")


class Comments:
    """Each comment of ours ends in a hidden marker. Anyone can paste one, so its author must be us too."""

    def __init__(self, github: GitHub, number: int, status: str, authors: Collection[str]) -> None:
        """`authors` are the logins that we have posted under. An app's token cannot look up its own."""
        self._github, self._number = github, number
        self._authors = {_ACTIONS, *authors}
        self._prefix = f"{MARKER}{quote(status.lower(), safe='')} "
        self._marker = re.compile(re.escape(self._prefix) + r"(\S+) (\S+) -->\s*\Z")
        self.comments: list[Comment] = []
        self.reload()

    def reload(self) -> None:
        self.comments = self._github.comments(self._number)

    def marked(self, kind: str) -> dict[Comment, str]:
        """Our comments of one kind, oldest first, each with its marker's value."""
        found = ((comment, self._marker.search(comment.body[-1000:])) for comment in self.comments)
        return {c: mark[2] for c, mark in found if mark and mark[1] == kind and self._is_ours(c)}

    def _is_ours(self, comment: Comment) -> bool:
        author = comment.author
        return bool(author) and (author in self._authors or author == self._github.login)

    def _signed(self, text: str, kind: str, value: str) -> str:
        return f"{self._github.client.redact(text).rstrip()} {self._prefix}{kind} {value} -->"

    def reported(self, head: str, base: str) -> float | None:
        """When the newest comparison of these commits that was ever reported began. None if none was."""
        for value in self.marked("report").values():
            found = _REPORTED.fullmatch(value)
            if found and found["commits"] == head + base:
                return float(found["started"] or 0)
        return None

    def report(
        self, text: str, head: str, base: str, started: float | None, *, create: bool = True
    ) -> Comment | None:
        """`started` is of the store's newest comparison. The marker keeps it, since a store can be lost."""
        known = [time for time in (started, self.reported(head, base)) if time is not None]
        value = "-"
        if known:
            # With every digit: two comparisons can begin in one second.
            value = f"{head}{base}@{Decimal(repr(max(known))):f}"
        body = self._signed(text, "report", value)
        for comment in self.marked("report"):
            try:
                return self._update(comment, body)
            except GitHubError as error:
                if error.status != 404:  # deleted since we listed it
                    raise
        if not create:
            return None
        created = self._create(body)
        self._authors.add(created.author)
        # Two runs may both have created a report. Each keeps the oldest, and deletes its own if it is newer.
        self.reload()
        oldest = next(iter(self.marked("report")), created)
        if oldest.id >= created.id:
            return created
        with contextlib.suppress(GitHubError):
            self._github.delete_comment(created.id)
        return self._update(oldest, body)

    def _update(self, comment: Comment, body: str) -> Comment:
        """A later comparison that says the very same needs no edit."""
        is_same = _STARTED.sub("", comment.body) == _STARTED.sub("", body)
        return comment if is_same else self._github.update_comment(comment.id, body)

    def reply(self, command: Comment, text: str, kind: str = "reply", value: str = "") -> None:
        self.add(text, kind, value or str(command.id))

    def add(self, text: str, kind: str, value: str) -> None:
        self.comments.append(self._create(self._signed(text, kind, value)))

    def _create(self, body: str) -> Comment:
        before = {comment.id for comment in self.comments}
        for tried in range(_CREATE_TRIES):
            try:
                return self._github.create_comment(self._number, body)
            except UncertainWrite as error:
                self._github.client.pause(2**tried, str(error).rstrip("."))
                self.reload()
                for comment in self.comments:
                    fresh = comment.id not in before and comment.body == body
                    if fresh and (self._is_ours(comment) or not self._github.login):
                        return comment
        raise GitHubError("GitHub would not take the comment.")
