"""Stores other tools' result files: each as one run, whole or not at all, and only once.

Files go in batches, so that their cases are named together and the store is read once for all of them.
"""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tracker.errors import InputError
from tracker.importers.commits import NamedCommits
from tracker.importers.dedup import ImportedFiles, StoredResults, merged_spans, same_path, spans_without
from tracker.importers.detect_format import check_options, read_input
from tracker.importers.lasting_names import describe_origins, keep_stored_names, path_labels
from tracker.importers.parsing.input_file import FileError, InputFile, NoResults, Options
from tracker.importers.parsing.names import clean_name
from tracker.importers.parsing.origin import add_to_origin
from tracker.importers.paths import FoundFile, list_files
from tracker.importers.pending import PendingFile
from tracker.importers.report import Imported
from tracker.importers.splits import Splits
from tracker.importers.stated_cards import UNKNOWN_TARGET, use_stated_cards
from tracker.machine.garbage_collection import without_garbage_collection
from tracker.model.facts import Attempt, Purpose, new_run_id
from tracker.model.records import ImportEntry, RunForgotten
from tracker.output.text import printable
from tracker.project.project import Project
from tracker.targets import canonical_target

_log = logging.getLogger(__name__)
_BATCH_FILES = 1000
_BATCH_CHARACTERS = 32 * 2**20

_Step = PendingFile | Imported | FileError  # how far a file has come


def import_files(project: Project, paths: Sequence[Path], options: Options) -> Iterator[Imported]:
    """A bad file does not stop the others."""
    check_options(options)
    files = iter(list_files(paths))
    importer = _Importer(project, options)
    recognised = False
    try:
        while batch := importer.prepare(files):
            for found, step in batch:
                if isinstance(step, PendingFile):
                    step = importer.store(step)
                if isinstance(step, NoResults) and found.in_folder:
                    _notice(found.path, f"skipped: it {step}")
                    continue
                recognised = True
                yield step if isinstance(step, Imported) else Imported.refused(found.path, step)
    finally:
        importer.finish()
    if not recognised:
        raise InputError(f"Found no results in {', '.join(map(str, paths))}.")


class _Importer:
    def __init__(self, project: Project, options: Options) -> None:
        self._store = project.store
        self._imported, self._commits = ImportedFiles(self._store), NamedCommits(project)
        self._splits = Splits(self._store, self._imported)
        self._results = StoredResults(self._store, (), ())
        self._entries: list[ImportEntry] = []
        if options.commit:
            found = self._commits.from_user(options.commit)
            if project.repository and not found:
                _log.info("git does not know '%s', so it is a plain label.", printable(options.commit))
            options = replace(options, commit=found or clean_name(options.commit))
        self._options = options

    def prepare(self, files: Iterator[FoundFile]) -> list[tuple[FoundFile, _Step]]:
        """Reads the next batch of files, and names their cases."""
        batch: list[tuple[FoundFile, _Step]] = []
        size = 0
        # The collector would scan a large file's live rows again and again, to find no cycle in them.
        with without_garbage_collection():
            while len(batch) < _BATCH_FILES and size < _BATCH_CHARACTERS and (found := next(files, None)):
                batch.append((found, step := self._open(found)))
                size += len(step.file.text) if isinstance(step, PendingFile) else 0
            opened = [(pending.entry, pending.file.text) for pending in _pending(batch)]
            self._imported.check_stored(self._imported.related(opened))
            batch = [(found, self._read(s) if isinstance(s, PendingFile) else s) for found, s in batch]
            self._name([pending for pending in _pending(batch) if pending.attempts])
        return batch

    def _open(self, found: FoundFile) -> _Step:
        try:
            file = InputFile.open(found.path, self._options, "" if self._options.commit else found.commit)
            chosen, attempts = read_input(file)
            if file.folder_commit and (first := next(attempts, None)):
                attempts = itertools.chain([first], attempts)
                if not first.commit:
                    commit = self._commits.ids([file.folder_commit])[file.folder_commit]
                    file.options = replace(file.options, commit=commit)
        except FileError as error:
            return error
        entry = self._imported.new_entry(new_run_id(), file, chosen, found.folder_names)
        return PendingFile(found, file, chosen, entry, self._labelled(attempts, file, entry, chosen.streams))

    def _read(self, pending: PendingFile) -> _Step:
        kept, _ = self._earlier(pending, any_name=False)
        if self._is_complete(pending, kept):
            return Imported(str(pending.file.path), pending.format.name, kept[0].run)
        try:
            first = next(pending.unread)
            pending.unread = itertools.chain([first], pending.unread)
            if not pending.format.streams or first.details or any(path_labels(pending).values()):
                pending.attempts = list(pending.unread)
        except FileError as error:
            return error
        return pending

    def _name(self, files: list[PendingFile]) -> None:
        seen, replaced = set(), set()
        for pending in files:
            entry = pending.entry
            copies = self._imported.copies(entry)
            is_stored = any(other.read_as == entry.read_as for other in copies)
            pending.is_copy = is_stored or (entry.content, entry.filed_under) in seen
            seen.add((entry.content, entry.filed_under))
            replaced.update(self._earlier(pending, any_name=False)[1])
            describe_origins(pending)
        keep_stored_names(self._store, [attempt for pending in files for attempt in pending.attempts])
        use_stated_cards(self._store, self._splits, files)
        self._splits.rename(files, replaced)
        runs = {
            e.run for pending in files if not pending.format.dated_runs for e in self._earlier(pending)[0]
        }
        dated = {
            attempt.commit for pending in files if pending.format.dated_runs for attempt in pending.attempts
        }
        self._results = StoredResults(self._store, runs, dated)

    def _earlier(self, pending: PendingFile, *, any_name: bool = True) -> tuple[list[ImportEntry], list[str]]:
        """The imports that hold some of the file's results, and the runs that read it with other options."""
        entry = pending.entry
        earlier = self._imported.copies(entry)
        if pending.format.syntax == "CSV":
            earlier += self._imported.earlier_prefixes(entry, pending.file.text)
        # Two files that are told apart by their paths may happen to have the same text.
        earlier = [e for e in earlier if same_path(e, entry) or (any_name and e.label == entry.label)]
        kept = [other for other in earlier if other.read_as == entry.read_as]
        return kept, [other.run for other in earlier if other.read_as != entry.read_as]

    def _is_complete(self, pending: PendingFile, kept: list[ImportEntry]) -> bool:
        # If an import was killed before it stored the file's commits, the file is read again.
        same = (e for e in kept if e.content == pending.entry.content and e.commit in self._commits.stored)
        if pending.format.dated_runs:  # any run may hold some of it
            return any(same) and not self._imported.forgotten
        spans = merged_spans(kept)
        return any(spans == [[0, other.total]] for other in same)

    def store(self, pending: PendingFile) -> Imported | FileError:
        file, entry = pending.file, pending.entry
        kept, corrected = self._earlier(pending)
        imported = Imported(str(file.path), pending.format.name, kept[0].run if kept else "")
        if self._is_complete(pending, kept):
            return imported
        try:
            with without_garbage_collection():
                attempts = self._not_yet_stored(pending, kept, corrected, imported)
                self._store.add_attempts(self._counted(attempts, entry, imported))
        except FileError as error:
            return error
        self._commits.keep(file)
        if imported.outcomes:
            if left_out := entry.total - imported.outcomes.total():
                file.notice(f"left out {left_out:,} results that were imported before.")
            for run in corrected:
                self._forget(run, f"imported again with other options, as {entry.run}")
                file.notice(f"replaces run {run}, which read this file with other options.")
            if other := self._imported.filed_elsewhere(entry):
                file.notice(
                    "the same results are stored under another commit, target or name. "
                    f"If that was a mistake: tracker forget {other.run}"
                )
            for text in file.notices.values():
                _notice(file.path, text)
        return imported

    def finish(self) -> None:
        runs = {entry.run for entry in self._entries}
        self._commits.store(runs, any_forgotten=bool(self._imported.forgotten))
        if self._entries:
            self._forget_concurrent_copies()

    def _labelled(
        self, attempts: Iterator[Attempt], file: InputFile, entry: ImportEntry, streams: bool
    ) -> Iterator[Attempt]:
        """Gives each attempt its run, commit and target."""
        commit, target, now, number = file.options.commit, file.options.target, time.time(), 0
        run, purpose = entry.run, Purpose.IMPORT
        while batch := list(itertools.islice(attempts, 10_000)):
            labels = dict.fromkeys([commit] if commit else (attempt.commit for attempt in batch))
            if "" in labels:
                raise FileError("does not say which commit it measured. Add --commit REV, such as HEAD.")
            ids = self._commits.ids(labels)
            targets = {
                stated: canonical_target(target or stated) or UNKNOWN_TARGET
                for stated in {a.target for a in batch}
            }
            for attempt in batch:
                if attempt.snapshot:
                    _handle_dirty_tree(attempt, file)
                stated = attempt.target
                if target and stated and (attempt.details or not streams):  # --target must not pool two GPUs
                    add_to_origin(attempt, {"target": canonical_target(stated)})
                attempt.run, attempt.number, attempt.purpose = run, number, purpose
                attempt.commit, attempt.target = ids[commit or attempt.commit], targets[stated]
                if attempt.started:
                    self._commits.ran_at(attempt.commit, attempt.started)
                attempt.started = attempt.started or now
                number += 1
            yield from batch
        entry.total = number
        if not number:
            raise NoResults("holds no results.")

    def _not_yet_stored(
        self, pending: PendingFile, kept: list[ImportEntry], corrected: list[str], imported: Imported
    ) -> Iterator[Attempt]:
        entry = pending.entry
        if not pending.attempts:
            spans = entry.left_out = merged_spans(kept)
            if not spans:
                return pending.unread
            return (a for a in pending.unread if not any(start <= a.number < end for start, end in spans))
        if pending.format.dated_runs:
            new = []
            for attempt in pending.attempts:
                runs = self._results.runs_with(attempt).difference(corrected) - self._imported.forgotten
                if runs and (attempt.process or imported.run):
                    imported.run = max(runs)
                else:
                    new.append(attempt)
            self._results.add_dated(new)
            return iter(new)
        new = (
            list(self._results.not_in([e.run for e in kept], pending.attempts)) if kept else pending.attempts
        )
        entry.left_out = spans_without(entry.total, new) if kept else []
        self._results.add(entry.run, new)
        return iter(new)

    def _counted(
        self, attempts: Iterator[Attempt], entry: ImportEntry, imported: Imported
    ) -> Iterator[Attempt]:
        while batch := list(itertools.islice(attempts, 10_000)):
            if not imported.outcomes:
                imported.run, entry.commit, entry.case = entry.run, batch[0].commit, batch[0].case
            imported.outcomes.update([attempt.outcome for attempt in batch])
            imported.commits.update([attempt.commit for attempt in batch])
            imported.targets.update([attempt.target for attempt in batch])
            yield from batch
        if imported.outcomes:
            self._imported.add(entry)
            self._entries.append(entry)

    def _forget_concurrent_copies(self) -> None:
        """If two imports of one file ran at once, the one that ends last forgets the later run."""
        imported = ImportedFiles(self._store)
        imported.check_stored(imported.others_like(self._entries))
        for entry in self._entries:
            copies = [other.run for other in imported.copies(entry) if _is_same_import(other, entry)]
            first, *others = sorted([entry.run, *copies])
            for run in others:
                self._forget(run, f"a copy of {first}")
                _log.info("Withdrew run %s: run %s imported the same file at the same time.", run, first)

    def _forget(self, run: str, reason: str) -> None:
        self._store.add_record(RunForgotten(run, reason=reason))
        self._imported.forgotten.add(run)


def _pending(batch: Iterable[tuple[FoundFile, _Step]]) -> Iterator[PendingFile]:
    return (step for _, step in batch if isinstance(step, PendingFile))


def _is_same_import(one: ImportEntry, other: ImportEntry) -> bool:
    return replace(one, run=other.run, file=other.file, folder=other.folder, splits=other.splits) == other


def _handle_dirty_tree(attempt: Attempt, file: InputFile) -> None:
    if file.options.commit:
        attempt.snapshot = ""
        file.notice("was measured with uncommitted changes; --commit files it as that commit's own result.")
    else:
        file.notice(
            "results measured with uncommitted changes stay out of the trunk's history. "
            "To count them in, import with --commit."
        )


def _notice(path: Path, text: str) -> None:
    _log.info("%s", printable(f"{path}: {text}"))
