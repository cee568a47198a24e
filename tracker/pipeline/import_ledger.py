"""Remembers what each import read, so that no result is stored twice."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field

from tracker.importers.formats import Format
from tracker.importers.names import digest
from tracker.importers.source import Source
from tracker.model import Record
from tracker.store import Store

IMPORT = "import"  # a kind of record; subject: a run; data: entry


@dataclass
class ImportEntry:
    """One import of one file."""

    run: str
    file: str  # a digest of its name
    content: str  # a digest of its text
    length: int
    filed_under: str  # a digest of the options that say whose results they are
    read_as: str  # a digest of the options that say what its figures mean
    total: int = 0  # attempts in the file
    left_out: list[list[int]] = field(default_factory=list)  # spans of them that earlier imports hold
    commit: str = ""  # of its first stored attempt
    case: str = ""

    @classmethod
    def of(cls, run: str, source: Source, chosen: Format) -> "ImportEntry":
        options, text = source.options, source.text.rstrip()
        filed_under = [options.commit, options.target, chosen.from_file_name(source), options.name]
        read_as = [chosen.name, options.inputs, dict(options.units), dict(options.better)]
        where, how = (digest(json.dumps(part, sort_keys=True), 16) for part in (filed_under, read_as))
        return cls(run, digest(source.path.name, 16), digest(text, 32), len(text), where, how)

    @property
    def spans(self) -> list[range]:
        """The positions in the file of the attempts that this run holds."""
        edges = [0, *(edge for span in self.left_out for edge in span), self.total]
        return [range(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


class ImportLedger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_content: dict[str, list[ImportEntry]] = defaultdict(list)
        self._by_file: dict[tuple[str, str], list[ImportEntry]] = defaultdict(list)
        self.forgotten = store.forgotten_runs()
        for record in store.records(IMPORT):
            self._index(ImportEntry(**json.loads(record.data["entry"])))

    def add(self, entry: ImportEntry) -> None:
        """Called before the attempts are published: an entry whose run never appeared counts for nothing."""
        self._store.add_record(
            Record(kind=IMPORT, subject=entry.run, data={"entry": json.dumps(asdict(entry))})
        )
        self._index(entry)

    def copies(self, entry: ImportEntry) -> list[ImportEntry]:
        """Other imports of the same text for the same commit and target, under any file name."""
        others = (e for e in self._by_content[entry.content] if e.run != entry.run)
        return [
            other for other in others if other.filed_under == entry.filed_under and self._is_stored(other)
        ]

    def filed_elsewhere(self, entry: ImportEntry) -> ImportEntry | None:
        """The latest import of the same text for another commit or target."""
        others = (e for e in reversed(self._by_content[entry.content]) if e.filed_under != entry.filed_under)
        return next(filter(self._is_stored, others), None)

    def beginnings(self, entry: ImportEntry, text: str) -> list[ImportEntry]:
        """Imports of this file from before more rows were appended to it."""
        return [
            earlier
            for earlier in self._by_file[entry.file, entry.filed_under]
            if earlier.length < entry.length
            and text[earlier.length] == "\n"
            and digest(text[: earlier.length], 32) == earlier.content
            and self._is_stored(earlier)
        ]

    def _index(self, entry: ImportEntry) -> None:
        self._by_content[entry.content].append(entry)
        self._by_file[entry.file, entry.filed_under].append(entry)

    def _is_stored(self, entry: ImportEntry) -> bool:
        if entry.run in self.forgotten:
            return False
        return bool(self._store.attempts(runs=[entry.run], commits=[entry.commit], cases=[entry.case]))


def merged_spans(entries: list[ImportEntry]) -> list[list[int]]:
    merged: list[list[int]] = []
    for span in sorted((span for entry in entries for span in entry.spans), key=lambda span: span.start):
        if merged and span.start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], span.stop)
        else:
            merged.append([span.start, span.stop])
    return merged
