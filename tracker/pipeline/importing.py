"""Stores other tools' result files: each as one run, whole or not at all, and only once."""

import contextlib
import gc
import itertools
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from tracker.errors import InputError
from tracker.history.project import Project
from tracker.importers.formats import check_format_name, read_source
from tracker.importers.names import clean_name
from tracker.importers.source import FileError, NoResults, Options, Source
from tracker.model import FORGET, Attempt, Commit, Purpose, Record, new_run_id
from tracker.pipeline.import_ledger import ImportEntry, ImportLedger, merged_spans
from tracker.pipeline.recording import record_commits
from tracker.report.imports import Imported
from tracker.report.text import printable

_log = logging.getLogger(__name__)
_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".xml", ".js")
# In a large repository, git would take a build number or `aaa1` for the start of some commit's id.
_REVISION = re.compile(r"(?![0-9a-fA-F]{1,6}\Z)\w[\w./+~^-]{0,200}")


def import_files(project: Project, paths: Sequence[Path], options: Options) -> Iterator[Imported]:
    """A bad file does not stop the others."""
    check_format_name(options.format)
    files = _list_files(paths)
    importer = _Importer(project, options)
    recognised = False
    try:
        for path, from_folder in files:
            try:
                with _no_collections():
                    imported = importer.add(path)
            except FileError as error:
                if from_folder and isinstance(error, NoResults):
                    _notice(path, f"skipped: it {error}")
                    continue
                place = f"{path}, line {error.line}" if error.line else path
                imported = Imported(str(path), error=f"{place}: {error}")
            recognised = True
            yield imported
    finally:
        importer.finish()
    if not recognised:
        raise InputError(f"Found no results in {', '.join(map(str, paths))}.")


class _Importer:
    def __init__(self, project: Project, options: Options) -> None:
        self._project, self._store = project, project.store
        self._ledger = ImportLedger(self._store)
        self._stored_commits = self._store.commits()
        self._new_commits: dict[str, Commit] = {}
        self._in_git: dict[str, str | None] = {}  # by the name that a file or the user gave
        self._entries: list[ImportEntry] = []
        if options.commit and project.repository:
            found = self._in_git[options.commit] = project.repository.lookup(options.commit)
            if found:
                self._in_git[found] = found
                options = replace(options, commit=found)
            else:
                _log.info("git does not know '%s', so it is a plain label.", printable(options.commit))
        if options.commit not in self._in_git.values():
            options = replace(options, commit=clean_name(options.commit))
        self._options = options

    def add(self, path: Path) -> Imported:
        source = Source.open(path, self._options)
        chosen, attempts = read_source(source)
        entry = ImportEntry.of(new_run_id(), source, chosen)
        earlier = self._ledger.copies(entry)
        if chosen.syntax == "CSV":
            earlier += self._ledger.beginnings(entry, source.text)
        kept = [other for other in earlier if other.read_as == entry.read_as]
        corrected = [other.run for other in earlier if other.read_as != entry.read_as]
        imported = Imported(str(path), chosen.name, kept[0].run if kept else "")

        attempts = self._filed(attempts, source, entry)
        if chosen.dated_runs:
            attempts = self._not_yet_stored(list(attempts), corrected, imported)
        elif kept:
            entry.left_out = merged_spans(kept)
            # After an import that was killed, the file is read again for the sake of its commits.
            same = (e for e in kept if e.content == entry.content and e.commit in self._stored_commits)
            if any(entry.left_out == [[0, other.total]] for other in same):
                return imported
            attempts = (a for a in attempts if not any(i <= a.number < j for i, j in entry.left_out))
        self._store.add_attempts(self._counted(attempts, entry, imported))

        self._keep_commits(source)
        if imported.outcomes:
            if left_out := entry.total - imported.outcomes.total():
                source.notice(f"left out {left_out:,} results that were imported before.")
            for run in corrected:
                self._forget(run, f"imported again with other options, as {entry.run}")
                source.notice(f"replaces run {run}, which read this file with other options.")
            if other := self._ledger.filed_elsewhere(entry):
                source.notice(
                    "the same results are stored under another commit, target or name. "
                    f"If that was a mistake: tracker forget {other.run}"
                )
            for text in source.notices.values():
                _notice(path, text)
        return imported

    def finish(self) -> None:
        """Commits are stored once for all files, since each such write reads those that came before."""
        commits = self._new_commits.values()
        labels = [commit for commit in commits if not commit.in_git]
        if corrected := self._corrected_labels(labels):
            self._store.add_commits(corrected, replace=True)
        if any(label.id not in self._stored_commits for label in labels):
            self._store.add_commits(labels)
        if in_git := [commit.id for commit in commits if commit.in_git]:
            record_commits(self._project, in_git)
        if self._entries:
            self._withdraw_twins()

    def _filed(self, attempts: Iterator[Attempt], source: Source, entry: ImportEntry) -> Iterator[Attempt]:
        """Gives each attempt its run, commit and target."""
        commit, target, now, number = self._options.commit, self._options.target, time.time(), 0
        in_git, run, purpose = self._in_git, entry.run, Purpose.IMPORT
        while batch := list(itertools.islice(attempts, 10_000)):
            labels = dict.fromkeys([commit] if commit else (attempt.commit for attempt in batch))
            if "" in labels:
                raise FileError("does not say which commit it measured. Add --commit REV, such as HEAD.")
            self._look_up(labels)
            ids = {label: in_git[label] or label for label in labels}
            for attempt in batch:
                if attempt.snapshot:
                    _settle_dirty_tree(attempt, source)
                attempt.run, attempt.number, attempt.purpose = run, number, purpose
                attempt.commit = ids[commit or attempt.commit]
                attempt.target = target or attempt.target or "unknown"
                attempt.started = attempt.started or now
                number += 1
            yield from batch
        entry.total = number
        if not number:
            raise NoResults("holds no results.")

    def _look_up(self, labels: Iterable[str]) -> None:
        new = dict.fromkeys(label for label in labels if label not in self._in_git)
        self._in_git |= new
        if self._project.repository and (revisions := list(filter(_REVISION.fullmatch, new))):
            self._in_git |= self._project.repository.lookup_many(revisions)

    def _not_yet_stored(
        self, attempts: list[Attempt], corrected: list[str], imported: Imported
    ) -> Iterator[Attempt]:
        stored = self._store.attempts(commits={attempt.commit for attempt in attempts})
        runs = {(a.commit, a.target, a.case, a.process): a.run for a in stored if a.run not in corrected}
        for attempt in attempts:
            run = runs.get((attempt.commit, attempt.target, attempt.case, attempt.process))
            if run and (attempt.process or imported.run):
                imported.run = run
            else:
                yield attempt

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
            self._ledger.add(entry)
            self._entries.append(entry)

    def _keep_commits(self, source: Source) -> None:
        described = source.commits
        if label := self._options.commit:
            if len(described.keys() - {""}) > 1:
                source.notice(
                    f"has {len(described):,} commits of its own, and --commit files them all as one."
                )
            # What the file says of another commit does not hold for this one.
            about = described.get(label) or described.get("") or Commit(id=label, in_git=False)
            described = {label: replace(about, id=label)}
        for label, commit in described.items():
            if found := self._in_git.get(label):
                self._new_commits.setdefault(found, Commit(id=found))
            elif label in self._in_git:
                self._new_commits.setdefault(label, commit)

    def _corrected_labels(self, labels: list[Commit]) -> list[Commit]:
        """The time, branch and order that a forgotten import gave its labels must not outlive it."""
        stored = self._stored_commits
        again = {label.id: label for label in labels if label.id in stored and not stored[label.id].in_git}
        placing = attrgetter("id", "time", "branch")
        before = [placing(commit) for commit in stored.values() if commit.id in again]
        if not self._ledger.forgotten or before == list(map(placing, again.values())):
            return []
        ours = {entry.run for entry in self._entries}
        in_use = {
            attempt.commit for attempt in self._store.attempts(commits=again) if attempt.run not in ours
        }
        return [label for label in again.values() if label.id not in in_use]

    def _withdraw_twins(self) -> None:
        """Of two imports of one file at the same moment, whichever ends last sees both and keeps one."""
        ledger = ImportLedger(self._store)
        for entry in self._entries:
            twins = [
                other.run
                for other in ledger.copies(entry)
                if replace(other, run=entry.run, file=entry.file) == entry
            ]
            first, *others = sorted([entry.run, *twins])
            for run in others:
                self._forget(run, f"a copy of {first}")
                _log.info("Withdrew run %s: run %s imported the same file at the same time.", run, first)

    def _forget(self, run: str, reason: str) -> None:
        self._store.add_record(Record(kind=FORGET, subject=run, reason=reason))
        self._ledger.forgotten.add(run)


def _settle_dirty_tree(attempt: Attempt, source: Source) -> None:
    if source.options.commit:
        attempt.snapshot = ""
        source.notice("was measured with uncommitted changes; --commit files it as that commit's own result.")
    else:
        source.notice(
            "results measured with uncommitted changes stay out of the trunk's history. "
            "To count them in, import with --commit."
        )


def _list_files(paths: Sequence[Path]) -> list[tuple[Path, bool]]:
    """Each file, and whether it was only found in a folder."""
    files = []
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
            files.append((path, False))
            continue
        found = []
        for folder, subfolders, names in os.walk(path, onerror=_refuse_folder):
            subfolders[:] = [name for name in subfolders if name == ".benchmarks" or name[0] != "."]
            found += [
                Path(folder, name) for name in names if name[0] != "." and name.lower().endswith(_ENDINGS)
            ]
        files += [(file, True) for file in sorted(found, key=_natural_order)]
    return files


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")


def _natural_order(path: Path) -> list[str]:
    """run-2 before run-10, since first appearance may be all that orders commits."""
    return [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _notice(path: Path, text: str) -> None:
    _log.info("%s", printable(f"{path}: {text}"))


@contextlib.contextmanager
def _no_collections() -> Iterator[None]:
    """The collector would scan a large file's live rows again and again, to find no cycle in them."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
