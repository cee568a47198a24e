"""What the store remembers of one pull request: its comparisons, what was posted, and its commands."""

import base64
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tracker.bot.command_parser import CommentCommand
from tracker.compare.damage import damaged_records_since, with_damage
from tracker.compare.report.as_json import comparison_document, parse_comparison
from tracker.github.objects import Comment
from tracker.model.comparison import Comparison
from tracker.model.records import (
    PullRequestCommand,
    PullRequestCompared,
    PullRequestPosted,
    PullRequestRecord,
)
from tracker.output.text import strict_json
from tracker.store import Store
from tracker.store.record_rows import SomeRecord


@dataclass(frozen=True)
class PostedState:
    head: str
    red: frozenset[str]  # the keys of the findings that blocked the merge
    sizes: Mapping[str, float | None] = field(default_factory=dict)  # of the slowdowns among them
    left_out: frozenset[str] = frozenset()  # those that the comment had no room for


class PullRequestState:
    """With `keep` false, what is added lasts only as long as this object."""

    def __init__(self, store: Store, repository: str, number: int, status: str, *, keep: bool) -> None:
        self._store, self._status, self._keep = store, status.lower(), keep
        self._key = f"{repository.lower()}#{number}"
        self._records = self._read()

    def _read(self) -> list[PullRequestRecord]:
        kinds = PullRequestCompared, PullRequestPosted, PullRequestCommand
        return [
            record
            for record in self._store.records(*kinds, keys=[self._key])
            if record.status == self._status
        ]

    def reload(self) -> bool:
        """Reads again, and says whether another run has added a comparison or a command."""
        before = len(self._of(PullRequestCompared, PullRequestCommand))
        self._records = self._read()
        return len(self._of(PullRequestCompared, PullRequestCommand)) != before

    def _of(self, *kinds: type[SomeRecord]) -> list[SomeRecord]:
        return [record for record in self._records if isinstance(record, kinds)]

    def _add(self, record: PullRequestRecord) -> None:
        self._records.append(record)
        if self._keep:
            self._store.add_record(record)

    def add_comparison(self, comparison: Comparison, started: float) -> None:
        packed = base64.b64encode(zlib.compress(strict_json(comparison_document(comparison)).encode()))
        head, base = comparison.head.commit, comparison.base.commit
        self._add(PullRequestCompared(self._key, self._status, head, base, started, packed.decode()))

    def _comparisons(self, head: str, base: str) -> list[PullRequestCompared]:
        return [found for found in self._of(PullRequestCompared) if (found.head, found.base) == (head, base)]

    def last_started(self, head: str, base: str) -> float | None:
        """None if the store has no comparison of these commits."""
        return max((record.started for record in self._comparisons(head, base)), default=None)

    def comparison(self, head: str, base: str) -> Comparison | None:
        """The comparison that started last, even if another ended later."""
        found = self._comparisons(head, base)
        if not found:
            return None
        newest = max(reversed(found), key=lambda record: record.started)
        stored = parse_comparison(zlib.decompress(base64.b64decode(newest.comparison)), "A stored comparison")
        # A file of records that was written later may hold a newer comparison.
        return with_damage(stored, damaged_records_since(self._store, newest.time))

    def add_posted(self, posted: PostedState, author: str, last_comment: int) -> None:
        """`author` is our comment's, if there is one."""
        if posted != self.posted_before(last_comment + 1) or (author and author not in self.authors):
            fields = self._key, self._status, posted.head, sorted(posted.red), last_comment
            sizes, left_out = dict(posted.sizes), sorted(posted.left_out)
            self._add(PullRequestPosted(*fields, author=author, sizes=sizes, left_out=left_out))

    @property
    def has_posted(self) -> bool:
        return bool(self._of(PullRequestPosted))

    @property
    def authors(self) -> set[str]:
        return {record.author for record in self._of(PullRequestPosted)}

    def posted_before(self, comment: int) -> PostedState | None:
        """What the writer of a comment could see. Ids order comments without trusting any clock."""
        found = [record for record in self._of(PullRequestPosted) if record.last_comment < comment]
        if not found:
            return None
        last = found[-1]
        return PostedState(last.head, frozenset(last.red), last.sizes, frozenset(last.left_out))

    def add_command(
        self,
        comment: Comment,
        command: CommentCommand,
        head: str,
        *,
        keys: Collection[str] = (),
        sizes: Mapping[str, float | None] | None = None,
        refusal: str = "",
    ) -> None:
        """`sizes` are those that its writer saw."""
        kept = {key: size for key, size in (sizes or {}).items() if key in keys}
        fields = self._key, self._status, head, comment.id, command.verb, sorted(keys), refusal
        self._add(PullRequestCommand(*fields, author=comment.author, reason=command.reason, sizes=kept))

    @property
    def handled(self) -> set[int]:
        return {record.comment for record in self._of(PullRequestCommand)}

    def commands(self, head: str) -> list[PullRequestCommand]:
        """Those that were carried out for this head, each once."""
        once = {record.comment: record for record in self._of(PullRequestCommand) if not record.refusal}
        return [record for record in once.values() if record.head == head]
