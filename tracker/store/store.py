"""Adds facts to the store and reads them back."""

import itertools
import logging
import secrets
import time
from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tracker.errors import InputError
from tracker.model import FORGET, Attempt, Commit, Plan, Record
from tracker.store.files import Folder
from tracker.store.schema import ATTEMPTS, COMMITS, FORMAT_VERSION, PLANS, RECORDS, VERSION_KEY, Row, Table

_log = logging.getLogger(__name__)
_BATCH_ROWS = 50_000

Choice = Collection[str] | None  # None chooses everything


class Store:
    """Opening one creates nothing. Each `add_…` call publishes one file, whole or not at all."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.damaged: set[str] = set()  # files that reads have skipped
        self._folder = Folder(location)

    def add_attempts(self, attempts: Iterable[Attempt]) -> None:
        self._add(ATTEMPTS, attempts)

    def add_plans(self, plans: Iterable[Plan]) -> None:
        self._add(PLANS, plans)

    def add_commits(self, commits: Iterable[Commit]) -> None:
        known = self.commits()
        self._add(COMMITS, (c for c in commits if c.id not in known or c.in_git > known[c.id].in_git))

    def add_record(self, record: Record) -> None:
        self._add(RECORDS, [record])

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
        """Oldest first, less forgotten runs."""
        leave_out = () if samples else ("samples",)
        rows = self._read(
            ATTEMPTS, leave_out, commit=commits, case=cases, target=targets, run=runs, outcome=outcomes
        )
        forgotten = self.forgotten_runs()
        kept = (attempt for attempt in rows if attempt.run not in forgotten)
        return sorted(kept, key=lambda attempt: (attempt.started, attempt.run, attempt.number))

    def plans(self, *, commits: Choice = None, targets: Choice = None, runs: Choice = None) -> list[Plan]:
        """Oldest first, less forgotten runs."""
        forgotten = self.forgotten_runs()
        rows = self._read(PLANS, commit=commits, target=targets, run=runs)
        return sorted((plan for plan in rows if plan.run not in forgotten), key=lambda plan: plan.started)

    def commits(self) -> dict[str, Commit]:
        """In order of first appearance."""
        commits: dict[str, Commit] = {}
        for commit in self._read(COMMITS):
            if commit.id not in commits or commit.in_git > commits[commit.id].in_git:
                commits[commit.id] = commit
        return commits

    def records(self, *kinds: str) -> list[Record]:
        """Oldest first."""
        return sorted(self._read(RECORDS, kind=kinds or None), key=lambda record: record.time)

    def forgotten_runs(self) -> set[str]:
        return {record.subject for record in self.records(FORGET)}

    def _add(self, table: Table[Row], rows: Iterable[Row]) -> None:
        remaining = iter(rows)
        batch = list(itertools.islice(remaining, _BATCH_ROWS))
        if not batch:
            return
        name = f"{table.name}/{time.time_ns():020d}-{secrets.token_hex(4)}.parquet"
        with (
            self._folder.create(name) as sink,
            pq.ParquetWriter(sink, table.schema, compression="zstd", write_page_checksum=True) as writer,
        ):
            while batch:
                writer.write_table(table.encode(batch))
                batch = list(itertools.islice(remaining, _BATCH_ROWS))

    def _read(self, table: Table[Row], leave_out: Collection[str] = (), **choices: Choice) -> list[Row]:
        columns = [name for name in table.schema.names if name not in leave_out]
        rows: list[Row] = []
        for name in self._folder.names(table.name):
            try:
                with self._folder.open(name) as source:
                    file = pq.ParquetFile(source, page_checksum_verification=True)
                    self._check_version(name, file)
                    found = file.read(columns).select(columns)
                for column, chosen in choices.items():
                    if chosen is not None:
                        found = found.filter(pc.is_in(found[column], pa.array(list(chosen), pa.string())))
                rows += table.decode(found)
            except (OSError, pa.ArrowException, KeyError, ValueError) as error:
                if name not in self.damaged:
                    self.damaged.add(name)
                    _log.warning("Skipped the damaged file %s/%s: %s", self.location, name, error)
        return rows

    def _check_version(self, name: str, file: pq.ParquetFile) -> None:
        metadata = file.metadata.metadata or {}
        if VERSION_KEY not in metadata:
            raise ValueError("Kernel Tracker did not write it")
        if (version := int(metadata[VERSION_KEY])) > FORMAT_VERSION:
            raise InputError(
                f"{self.location}/{name} has format {version}, and this Kernel Tracker reads up to "
                f"format {FORMAT_VERSION}. Upgrade Kernel Tracker."
            )
