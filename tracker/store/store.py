"""Writes to the store, and reads from it."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from tracker.errors import InfraError
from tracker.machine.garbage_collection import without_garbage_collection
from tracker.model.facts import Attempt, Commit, Outcome, Plan, Purpose
from tracker.model.records import Record, RunForgotten
from tracker.store.columns import STORED_COLUMNS, AttemptColumns, Passes, to_columns, to_passes
from tracker.store.compaction import SEGMENT_BYTES, Compaction, commit_groups, compact_table
from tracker.store.files import Folder
from tracker.store.parts import checksum, is_segment, write_part
from tracker.store.reader import Reader
from tracker.store.record_rows import RecordRow, SomeRecord, from_row, to_row
from tracker.store.schema import ATTEMPTS, COMMITS, IDENTITY, PLANS, RECORDS, TABLES, Row, Table
from tracker.store.write_order import new_name

_BATCH_ROWS = 50_000

Choice = Collection[str] | None  # None chooses everything
OfRun = TypeVar("OfRun", Attempt, Plan)


class Store:
    """Opening one creates nothing. Each `add_…` call publishes one file, whole or not at all."""

    def __init__(self, location: str, *, is_read_only: bool = False) -> None:
        """A read-only one writes nothing. It keeps new records, such as footprints, in memory."""
        self.location, self.is_read_only = location, is_read_only
        self._unsaved: list[RecordRow] = []
        self._folder = Folder(location)
        self._reader = Reader(self._folder)
        self.damaged = self._reader.damaged  # files that reads have skipped

    @property
    def address(self) -> str:
        """The location, the same from any working directory."""
        return self._folder.root if self._folder.is_local else self.location

    def add_attempts(self, attempts: Iterable[Attempt]) -> None:
        self._add(ATTEMPTS, attempts)

    def add_plans(self, plans: Iterable[Plan]) -> None:
        self._add(PLANS, plans)

    def add_commits(self, commits: Iterable[Commit], *, replace: bool = False) -> None:
        """Adds those not yet stored. `replace` writes plain labels again, to correct their time or order."""
        known = {id_: commit for id_, commit in self.commits().items() if commit.in_git or not replace}
        self._add(COMMITS, (c for c in commits if c.id not in known or _says_more(c, known[c.id])))

    def add_record(self, record: Record) -> None:
        self.add_records([record])

    def add_records(self, records: Iterable[Record]) -> None:
        self.add_record_rows(map(to_row, records))

    def add_record_rows(self, rows: Iterable[RecordRow]) -> None:
        if self.is_read_only:
            self._unsaved.extend(rows)
        else:
            self._add(RECORDS, rows)

    def attempts(
        self,
        *,
        commits: Choice = None,
        cases: Choice = None,
        targets: Choice = None,
        runs: Choice = None,
        outcomes: Choice = None,
        samples: bool = False,
    ) -> list[Attempt]:
        """Oldest first, less forgotten runs. An experiment is left out too, unless `runs` names it."""
        leave_out = () if samples else ("samples",)
        rows = self._read(
            ATTEMPTS, leave_out, commit=commits, case=cases, target=targets, run=runs, outcome=outcomes
        )
        return sorted(self._counting(rows, runs), key=attrgetter("started", "run", "number"))

    def cases_by_run(self, commits: Collection[str]) -> dict[tuple[str, str, str], list[str]]:
        """Only the names, by run, commit and target, which is far quicker than reading the attempts."""
        keys = ["run", "commit", "target"]
        rows = self._reader.read(ATTEMPTS, [*keys, "case"], {"commit": commits})
        groups = rows.group_by(keys, use_threads=False).aggregate([("case", "distinct")]).to_pylist()
        return {(found["run"], found["commit"], found["target"]): found["case_distinct"] for found in groups}

    def cases_at(self, commits: Collection[str]) -> set[str]:
        """Their names alone, from which to choose the attempts that are worth reading."""
        return set[str]().union(*self.cases_by_run(commits).values())

    def attempt_counts(self) -> Counter[str]:
        """By commit, as the files' footers have them: copies and forgotten runs count."""
        counts: Counter[str] = Counter()
        for part in self._reader.retrying(lambda: self._reader.parts(ATTEMPTS)):
            counts.update(part.index.rows)
        return counts

    def target_spellings(self, target: str, commit: str) -> list[str]:
        """The names under which a target's attempts at a commit are stored. Other reads give only ours."""
        reader, choices = self._reader, {"commit": {commit}, "target": {target}}
        read = partial(reader.read_parts, ATTEMPTS, columns=["target"], choices=choices)
        rows = reader.retrying(lambda: read(reader.parts(ATTEMPTS)))
        return sorted(pc.unique(rows["target"]).to_pylist())

    def cases_with_attempts(self, cases: Collection[str], target: str) -> set[str]:
        """Those of `cases` that were ever tried on the target. It reads only their names."""
        rows = self._reader.read(ATTEMPTS, ["case"], {"case": set(cases), "target": {target}}, coded=True)
        return set(pc.unique(rows["case"].cast(pa.string())).to_pylist())

    def plans(self, *, commits: Choice = None, targets: Choice = None, runs: Choice = None) -> list[Plan]:
        """Oldest first, less those that `attempts` leaves out."""
        rows = self._read(PLANS, commit=commits, target=targets, run=runs)
        return sorted(self._counting(rows, runs), key=lambda plan: plan.started)

    def _counting(self, rows: Iterable[OfRun], runs: Choice) -> Iterator[OfRun]:
        forgotten, hidden = self.forgotten_runs(), Purpose.EXPERIMENT if runs is None else None
        return (row for row in rows if row.run not in forgotten and row.purpose is not hidden)

    def commits(self) -> dict[str, Commit]:
        """In order of first appearance."""
        commits: dict[str, Commit] = {}
        for commit in self._read(COMMITS):
            earlier = commits.get(commit.id)
            if earlier and not (earlier.in_git or commit.in_git):
                del commits[commit.id]  # a corrected label takes the later place
            if commit.id not in commits or _says_more(commit, commits[commit.id]):
                commits[commit.id] = commit
        return commits

    def records(self, *kinds: type[SomeRecord], keys: Choice = None) -> list[SomeRecord]:
        """In the order of writing: a record follows all that its author had read, whatever its `time`."""
        named = {kind.kind: kind for kind in kinds}
        return [from_row(row, named[row.kind]) for row in self.record_rows(named, keys)]

    def record_rows(self, kinds: Choice = None, keys: Choice = None) -> list[RecordRow]:
        """As `records`, with the kinds that only a later release knows."""
        rows = self._read(RECORDS, kind=kinds, subject=keys)
        for row in self._unsaved:
            if (kinds is None or row.kind in kinds) and (keys is None or row.subject in keys):
                rows.append(row)
        return rows

    def forgotten_runs(self) -> set[str]:
        return {record.run for record in self.records(RunForgotten)}

    def version(self) -> int:
        """Differs after any write. It costs only a listing."""
        return checksum("".join(name for table in TABLES for name in self._folder.names(table.name)))

    def commit_versions(self) -> dict[str, int]:
        """For each commit, a number that changes with its attempts and plans, and not with compaction."""
        forgotten = self.forgotten_runs()
        parts = self._reader.retrying(lambda: self._reader.parts(ATTEMPTS) + self._reader.parts(PLANS))
        versions: Counter[str] = Counter()
        withdrawn: set[tuple[str, str]] = set()
        for part in parts:
            versions.update(part.index.checksums)
            runs = part.index.runs
            withdrawn.update((run, commit) for run in forgotten & runs.keys() for commit in runs[run])
        for run, commit in withdrawn:
            versions[commit] += checksum(run)
        return dict(versions)

    def in_portions(self, commits: Collection[str]) -> list[set[str]]:
        """Splits commits into sets that are stored in the same files and fit in memory."""
        parts = self._reader.retrying(lambda: self._reader.parts(ATTEMPTS))
        parts.sort(key=lambda part: not is_segment(part.name))
        portions = [group.intersection(commits) for group in commit_groups(parts, SEGMENT_BYTES)]
        return [portion for portion in (*portions, set(commits).difference(*portions)) if portion]

    def history_columns(
        self, commits: Collection[str], environment: Sequence[str], details: Sequence[str]
    ) -> AttemptColumns:
        """The attempts that can count as history, with only the named keys of `environment` and `details`."""
        return to_columns(self._history_rows(STORED_COLUMNS, commit=commits), environment, details)

    def passes(
        self, commits: Collection[str], keys: Collection[tuple[str, str]], environment: Sequence[str] = ()
    ) -> Passes:
        """The commits at which cases passed, among the attempts that can count as history."""
        rows = self._history_rows(
            ["commit", "case", "target", *(["environment"] if environment else [])],
            commit=commits,
            case={case for case, _ in keys},
            target={target for _, target in keys},
            outcome=[Outcome.PASSED.value],
        )
        return to_passes(rows, keys, environment)

    def _history_rows(self, columns: Sequence[str], **choices: Collection[str]) -> pa.Table:
        """Leaves out forgotten runs, uncommitted changes, experiments, and forks' pull requests."""
        forgotten = pa.array(self.forgotten_runs(), pa.string())
        rows = self._reader.read(ATTEMPTS, [*columns, "run", "purpose", "dirty"], choices, coded=True)
        excluded = pc.or_(rows["dirty"], pc.equal(rows["purpose"], Purpose.FORK.value))
        excluded = pc.or_(excluded, pc.equal(rows["purpose"], Purpose.EXPERIMENT.value))
        excluded = pc.or_(excluded, pc.is_in(rows["run"], forgotten))
        return rows.filter(pc.invert(excluded)) if pc.any(excluded).as_py() else rows

    def check_writable(self) -> None:
        """Raises InfraError where results could not be stored. Leaves nothing behind."""
        if self.is_read_only:
            return
        if not self._folder.is_local:
            with self._folder.create(probe := f".probe-{new_name()}") as sink:
                sink.write(b"probe")
            self._folder.delete(probe)
            return
        table = Path(self._folder.root, ATTEMPTS.name)
        try:
            tempfile.TemporaryFile(dir=next(up for up in (table, *table.parents) if up.exists())).close()
        except OSError as error:
            raise InfraError(f"Cannot write to the store {self.location}: {error.strerror}.") from None

    def loose_files(self) -> int:
        """How many files have been added since the last compaction."""
        return sum(not is_segment(name) for table in TABLES for name in self._folder.names(table.name))

    def compact(self, segment_bytes: int = SEGMENT_BYTES) -> Compaction:
        """Safe beside readers, writers and other compactors, and when killed."""
        for table in TABLES:  # a newer format is refused before anything is changed
            self._reader.retrying(partial(self._reader.parts, table))
        done = Compaction()
        for table in TABLES:
            compact_table(self._reader, table, done, segment_bytes)
        return done

    def _add(self, table: Table[Row], rows: Iterable[Row]) -> None:
        if self.is_read_only:
            return
        remaining = iter(rows)
        name = self._reader.orders[table.name].next_name()

        def encoded() -> Iterator[pa.Table]:
            for line in itertools.count(0, _BATCH_ROWS):
                if not (some := list(itertools.islice(remaining, _BATCH_ROWS))):
                    return
                yield table.encode(some, name, line)

        groups = encoded()
        if (first := next(groups, None)) is not None:
            write_part(self._folder, table, name, itertools.chain([first], groups))

    def _read(self, table: Table[Row], leave_out: Collection[str] = (), **choices: Choice) -> list[Row]:
        columns = [name for name in table.schema.names if name not in leave_out]
        made = {column: set(chosen) for column, chosen in choices.items() if chosen is not None}
        rows = self._reader.read(table, columns, made)
        with without_garbage_collection():  # it would scan the new rows again and again
            return table.decode(rows.sort_by([(name, "ascending") for name in IDENTITY]))


def _says_more(new: Commit, old: Commit) -> bool:
    """A git commit replaces a plain label. One with parents replaces a shallow clone's, with none."""
    return new.in_git and (not old.in_git or bool(new.parents and not old.parents))
