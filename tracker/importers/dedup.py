"""Remembers what each import read, so that no result is stored twice.

The store is asked once for many files, since each question costs a look at all of its own.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from tracker.importers.detect_format import Format
from tracker.importers.parsing.input_file import InputFile
from tracker.importers.parsing.names import digest
from tracker.model.facts import Attempt
from tracker.model.records import FileImported, ImportEntry
from tracker.store import Store
from tracker.targets import canonical_target


def _digest(part: object) -> str:
    return digest(json.dumps(part, sort_keys=True), 16)


def _spans(entry: ImportEntry) -> list[range]:
    """The positions in the file of the attempts that the entry's run holds."""
    edges = [0, *(edge for span in entry.left_out for edge in span), entry.total]
    return [range(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


def same_path(stored: ImportEntry, new: ImportEntry) -> bool:
    return stored.file == new.file and stored.folder in ("", new.folder)


class ImportedFiles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_run: dict[str, ImportEntry] = {}
        self._filings: set[str] = set()
        self._by_content: dict[str, dict[str, list[ImportEntry]]] = defaultdict(dict)  # then by filed_under
        self._lengths: dict[tuple[str, str], set[int]] = defaultdict(set)  # by file and filed_under
        self._has_attempts: dict[str, bool] = {}
        self.forgotten = store.forgotten_runs()
        for record in store.records(FileImported):
            self._index(record.entry)

    def new_entry(self, run: str, file: InputFile, chosen: Format, folder: str) -> ImportEntry:
        options, text = file.options, file.text.rstrip()
        as_typed, where = (
            _digest([options.commit, target, chosen.from_file_name(file), options.name])
            for target in (options.target, canonical_target(options.target))
        )
        read_as: list[object] = [chosen.name, options.inputs, dict(options.units), dict(options.better)]
        if options.names_columns:
            read_as += [dict(options.columns), sorted(options.parameters)]
        where = as_typed if as_typed in self._filings else where
        name = digest(file.path.name, 16)
        return ImportEntry(
            run, name, digest(text, 32), len(text), where, _digest(read_as), folder=_digest(folder)
        )

    def add(self, entry: ImportEntry) -> None:
        """Called before the attempts are stored. An entry whose attempts never appear is ignored."""
        self._store.add_record(FileImported(entry.run, entry))
        self._index(entry)
        self._has_attempts[entry.run] = True

    def check_stored(self, entries: Iterable[ImportEntry]) -> None:
        """Learns whether their attempts are there. To do so for many at once only saves time."""
        unknown = {
            e.run: e for e in entries if e.run not in self._has_attempts and e.run not in self.forgotten
        }
        if unknown:
            commits, cases = {e.commit for e in unknown.values()}, {e.case for e in unknown.values()}
            found = {a.run for a in self._store.attempts(runs=unknown, commits=commits, cases=cases)}
            self._has_attempts |= {run: run in found for run in unknown}

    def related(self, files: Sequence[tuple[ImportEntry, str]]) -> Iterator[ImportEntry]:
        """The entries that may matter for these, each given with its text, whether stored or not."""
        for content in {entry.content for entry, _ in files}:
            for entries in self._by_content[content].values():
                yield from entries
        for entry, text in files:
            yield from self._prefixes(entry, text)

    def others_like(self, entries: Iterable[ImportEntry]) -> Iterator[ImportEntry]:
        for entry in entries:
            yield from (
                e for e in self._by_content[entry.content].get(entry.filed_under, ()) if e.run != entry.run
            )

    def copies(self, entry: ImportEntry) -> list[ImportEntry]:
        """Other imports of the same text for the same commit and target, under any file name."""
        others = self._by_content[entry.content].get(entry.filed_under, ())
        return [other for other in others if other.run != entry.run and self._is_stored(other)]

    def filed_elsewhere(self, entry: ImportEntry) -> ImportEntry | None:
        """The latest import of the same text for another commit or target."""
        filings = reversed(self._by_content[entry.content].items())
        others = (other for where, some in filings if where != entry.filed_under for other in reversed(some))
        return next(filter(self._is_stored, others), None)

    def earlier_prefixes(self, entry: ImportEntry, text: str) -> list[ImportEntry]:
        """Imports of this file from before more rows were appended to it."""
        return list(filter(self._is_stored, self._prefixes(entry, text)))

    def entry_of(self, run: str) -> ImportEntry | None:
        return self._by_run.get(run)

    def recent_commits(self, count: int) -> list[str]:
        commits = (
            entry.commit for entry in reversed(self._by_run.values()) if entry.run not in self.forgotten
        )
        return list(dict.fromkeys(commits))[:count]

    def splits_in_use(self) -> set[str]:
        return {
            id_ for entry in self._by_run.values() if entry.run not in self.forgotten for id_ in entry.splits
        }

    def _prefixes(self, entry: ImportEntry, text: str) -> Iterator[ImportEntry]:
        for length in sorted(self._lengths[entry.file, entry.filed_under]):
            if length < entry.length and text[length] == "\n":
                alike = self._by_content.get(digest(text[:length], 32), {}).get(entry.filed_under, ())
                yield from (earlier for earlier in alike if earlier.file == entry.file)

    def _index(self, entry: ImportEntry) -> None:
        self._by_run[entry.run] = entry
        self._filings.add(entry.filed_under)
        self._by_content[entry.content].setdefault(entry.filed_under, []).append(entry)
        self._lengths[entry.file, entry.filed_under].add(entry.length)

    def _is_stored(self, entry: ImportEntry) -> bool:
        self.check_stored([entry])
        return entry.run not in self.forgotten and self._has_attempts[entry.run]


class StoredResults:
    """Finds what earlier imports hold of a file by the results' names, not by their places in it."""

    def __init__(self, store: Store, runs: Collection[str], dated_commits: Collection[str]) -> None:
        self._store = store
        self._by_run: dict[str, list[Attempt]] = {}
        self._dated: dict[tuple[str, str, str, str], set[str]] = defaultdict(set)
        self._load(runs)
        self.add_dated(store.attempts(commits=dated_commits) if dated_commits else ())

    def add(self, run: str, attempts: list[Attempt]) -> None:
        self._by_run[run] = attempts

    def add_dated(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            self._dated[attempt.commit, attempt.target, attempt.case, attempt.process].add(attempt.run)

    def runs_with(self, attempt: Attempt) -> set[str]:
        """For a format in which `process` identifies a run."""
        return self._dated.get((attempt.commit, attempt.target, attempt.case, attempt.process), set())

    def not_in(self, runs: Collection[str], attempts: Iterable[Attempt]) -> Iterator[Attempt]:
        """Metric by metric, since an appended row may add one to a case that is stored."""
        self._load(runs)
        stored = (attempt for run in runs for attempt in self._by_run[run])
        held = Counter(key for attempt in stored for key in _results(attempt))
        for attempt in attempts:
            keys = _results(attempt)
            is_new = [held[key] <= 0 for key in keys]
            held.subtract(keys)
            if any(is_new):
                attempt.measurements = [
                    m for m, new in zip(attempt.measurements, is_new, strict=False) if new
                ]
                yield attempt

    def _load(self, runs: Collection[str]) -> None:
        if unread := {run for run in runs if run not in self._by_run}:
            self._by_run |= {run: [] for run in unread}
            for attempt in self._store.attempts(runs=unread):
                self._by_run[attempt.run].append(attempt)


def _results(attempt: Attempt) -> list[tuple[str, ...]]:
    kinds = [(found.metric, found.unit) for found in attempt.measurements] or [(attempt.outcome, "")]
    return [(attempt.commit, attempt.target, attempt.case, *kind) for kind in kinds]


def merged_spans(entries: list[ImportEntry]) -> list[list[int]]:
    return _merged(span for entry in entries for span in _spans(entry))


def spans_without(total: int, attempts: Iterable[Attempt]) -> list[list[int]]:
    """The positions in a file that none of these attempts has."""
    numbers = {attempt.number for attempt in attempts}
    return _merged(range(number, number + 1) for number in range(total) if number not in numbers)


def _merged(spans: Iterable[range]) -> list[list[int]]:
    merged: list[list[int]] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], span.stop)
        else:
            merged.append([span.start, span.stop])
    return merged
