"""What the store remembers of one pull request: its comparisons, what was shown, and who ordered what."""

import base64
import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass

from tracker.comparison import Comparison
from tracker.model import Record
from tracker.report.comparison_json import comparison_document, parse_comparison
from tracker.report.text import strict_json
from tracker.store import Store

# Kinds of record. Their subject is "owner/name#number", and `status` in their data names the status.
COMPARISON, SHOWN, COMMAND = "pr_comparison", "pr_shown", "pr_command"


@dataclass(frozen=True)
class Shown:
    head: str
    red: frozenset[str]  # the keys of all that stood in the way


@dataclass(frozen=True)
class Order:
    """A command that was carried out."""

    verb: str
    author: str
    reason: str
    head: str
    keys: frozenset[str]  # what it waives or accepts


class Ledger:
    """With `keep` false, what is added lasts only as long as this object."""

    def __init__(self, store: Store, repository: str, number: int, status: str, *, keep: bool) -> None:
        self._store, self._status, self._keep = store, status.lower(), keep
        self._subject = f"{repository.lower()}#{number}"
        self._records = self._read()

    def _read(self) -> list[Record]:
        found = self._store.records(COMPARISON, SHOWN, COMMAND, subjects=[self._subject])
        return [record for record in found if record.data.get("status") == self._status]

    def catch_up(self) -> bool:
        """Reads again, and says whether another run has added a comparison or a command."""
        before = len(self._of(COMPARISON, COMMAND))
        self._records = self._read()
        return len(self._of(COMPARISON, COMMAND)) != before

    def _of(self, *kinds: str) -> list[Record]:
        return [record for record in self._records if record.kind in kinds]

    def _add(self, kind: str, author: str = "", reason: str = "", **data: str) -> None:
        data["status"] = self._status
        record = Record(kind=kind, subject=self._subject, author=author, reason=reason, data=data)
        self._records.append(record)
        if self._keep:
            self._store.add_record(record)

    def add_comparison(self, comparison: Comparison, started: float) -> None:
        packed = base64.b64encode(zlib.compress(strict_json(comparison_document(comparison)).encode()))
        sides = {"head": comparison.head.commit, "base": comparison.base.commit}
        self._add(COMPARISON, started=repr(started), comparison=packed.decode(), **sides)

    def comparison(self, head: str, base: str) -> Comparison | None:
        """The one that began last, whichever ended last."""
        found = [r.data for r in self._of(COMPARISON) if (r.data["head"], r.data["base"]) == (head, base)]
        if not found:
            return None
        newest = max(reversed(found), key=lambda data: float(data["started"]))
        return parse_comparison(
            zlib.decompress(base64.b64decode(newest["comparison"])), "A stored comparison"
        )

    def add_shown(self, shown: Shown, author: str, last_comment: int) -> None:
        """`author` is our comment's, if there is one."""
        if shown != self.shown_before(last_comment + 1) or (author and author not in self.authors):
            red = json.dumps(sorted(shown.red))
            self._add(SHOWN, author, head=shown.head, red=red, last_comment=str(last_comment))

    @property
    def authors(self) -> set[str]:
        return {record.author for record in self._of(SHOWN)}

    def shown_before(self, comment: int) -> Shown | None:
        """What the writer of a comment could see. Ids order comments without trusting any clock."""
        found = [record.data for record in self._of(SHOWN) if int(record.data["last_comment"]) < comment]
        return Shown(found[-1]["head"], frozenset(json.loads(found[-1]["red"]))) if found else None

    def add_command(
        self,
        comment: int,
        verb: str,
        author: str,
        reason: str,
        head: str,
        keys: Collection[str],
        refusal: str,
    ) -> None:
        data = {"comment": str(comment), "verb": verb, "head": head, "keys": json.dumps(sorted(keys))}
        self._add(COMMAND, author, reason, refusal=refusal, **data)

    @property
    def handled(self) -> set[int]:
        return {int(record.data["comment"]) for record in self._of(COMMAND)}

    def orders(self, head: str) -> list[Order]:
        once = {r.data["comment"]: r for r in self._of(COMMAND) if not r.data["refusal"]}
        return [
            Order(r.data["verb"], r.author, r.reason, head, frozenset(json.loads(r.data["keys"])))
            for r in once.values()
            if r.data["head"] == head
        ]
