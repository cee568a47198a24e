"""Reads a table's files as one, while writers add files and compactors replace them."""

import logging
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracker.errors import InfraError
from tracker.store.files import Folder
from tracker.store.parts import Choices, Part, is_segment
from tracker.store.schema import IDENTITY, TABLES, Table
from tracker.store.write_order import WriteOrder
from tracker.targets import canonical_target

_log = logging.getLogger(__name__)
_TRIES = 50
_S3_REQUESTS = 16
_LOCAL_READS = 2  # each holds a few row groups in memory
_MANY_SEGMENTS = 4
_KEPT_ANSWERS, _KEPT_ANSWER_BYTES = 32, 1024 * 1024

Found = TypeVar("Found")


class VanishedError(Exception):
    """A compactor replaced a file after it was listed."""


class Reader:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.damaged: set[str] = set()
        self.orders = {table.name: WriteOrder() for table in TABLES}
        self._parts: dict[str, dict[str, Part]] = {}  # files never change, so their footers are kept
        self._answers: dict[Hashable, pa.Table] = {}  # and small answers, by the question and the files

    def names(self, table: Table[Any]) -> list[str]:
        """A listing is not atomic: one taken during a compaction may miss both a file and its segment."""
        names = self.folder.names(table.name)
        for _ in range(_TRIES):
            earlier, names = set(names), self.folder.names(table.name)
            if earlier.issubset(names) and all(name in earlier for name in names if is_segment(name)):
                return names
        raise self._keeps_changing()

    def parts(self, table: Table[Any]) -> list[Part]:
        """The undamaged files. Raises VanishedError; see `retrying`."""
        names = [name for name in self.names(table) if name not in self.damaged]
        known = self._parts.get(table.name, {})
        self.orders[table.name].saw(new := [name for name in names if name not in known])
        known |= self._each(new, lambda name: Part(self.folder, table, name))
        self._parts[table.name] = parts = {name: known[name] for name in names if name in known}
        return list(parts.values())

    def read(
        self, table: Table[Any], columns: Sequence[str], choices: Choices, *, coded: bool = False
    ) -> pa.Table:
        """Each row once, in no particular order."""
        rows = self.retrying(lambda: self._answer(table, columns, choices, coded=coded))
        return _with_canonical_targets(rows) if "target" in columns else rows

    def _answer(
        self, table: Table[Any], columns: Sequence[str], choices: Choices, *, coded: bool
    ) -> pa.Table:
        """Commits and records are asked for again and again: each read of attempts needs some."""
        parts = self.parts(table)
        if "commit" in table.schema.names:
            return self.read_parts(table, parts, columns, choices, coded=coded)
        chosen = frozenset((column, frozenset(values)) for column, values in choices.items())
        question = table.name, tuple(columns), chosen, tuple(part.name for part in parts)
        if (rows := self._answers.get(question)) is None:
            rows = self.read_parts(table, parts, columns, choices, coded=coded)
            if len(self._answers) >= _KEPT_ANSWERS:
                self._answers.clear()
            if rows.nbytes < _KEPT_ANSWER_BYTES:
                self._answers[question] = rows
        return rows

    def read_parts(
        self,
        table: Table[Any],
        parts: Sequence[Part],
        columns: Sequence[str],
        choices: Choices,
        *,
        coded: bool = False,
    ) -> pa.Table:
        wanted = list(dict.fromkeys([*columns, *IDENTITY]))
        chosen = {part.name: part for part in parts if part.may_hold(choices)}
        pieces = self._each(list(chosen), lambda name: chosen[name].read(wanted, choices, coded=coded))
        if not pieces:
            return table.schema.empty_table().select(wanted)
        rows = pa.concat_tables(pieces.values())
        if len(rows) and "commit" not in table.schema.names:  # a segment's name may be older than its rows
            self.orders[table.name].saw([pc.max(rows["batch"]).as_py()])
        return _distinct(rows) if len(pieces) > 1 and any(map(is_segment, pieces)) else rows

    def retrying(self, action: Callable[[], Found]) -> Found:
        for _ in range(_TRIES):
            try:
                return action()
            except VanishedError:
                continue
        raise self._keeps_changing()

    def _keeps_changing(self) -> InfraError:
        return InfraError(f"The files of the store {self.folder.location} keep changing. Try again.")

    def _each(self, names: Sequence[str], action: Callable[[str], Found]) -> dict[str, Found]:
        """Leaves out the damaged files."""

        def guarded(name: str) -> Found | None:
            try:
                return action(name)
            except (OSError, pa.ArrowException, KeyError, ValueError, TypeError) as error:
                self._handle_error(name, error)
                return None

        # Arrow decodes large files outside the interpreter's lock; threads only slow small ones down.
        if len(names) < 2 or (self.folder.is_local and sum(map(is_segment, names)) < _MANY_SEGMENTS):
            results = list(map(guarded, names))
        else:
            with ThreadPoolExecutor(_LOCAL_READS if self.folder.is_local else _S3_REQUESTS) as pool:
                results = list(pool.map(guarded, names))
        return {name: found for name, found in zip(names, results, strict=True) if found is not None}

    def _handle_error(self, name: str, error: Exception) -> None:
        if name not in self.folder.names(name.partition("/")[0]):
            raise VanishedError(name)
        # An outage or a lack of rights says nothing about the file, and must not read as "no results".
        if isinstance(error, PermissionError | MemoryError) or "AWS Error" in str(error):
            raise InfraError(f"Cannot read {self.folder.location}/{name}: {error}") from None
        self.damaged.add(name)
        _log.warning("Skipped the damaged file %s/%s: %s", self.folder.location, name, str(error).strip())


def _with_canonical_targets(rows: pa.Table) -> pa.Table:
    """A stored target may be a driver's name for a GPU. Its series are those of our name for that GPU."""
    stored = pc.unique(rows["target"])
    names = pa.array(map(canonical_target, stored.to_pylist()), pa.string())
    if names.equals(stored):
        return rows
    renamed = names.take(pc.index_in(rows["target"], stored))
    return rows.set_column(rows.column_names.index("target"), "target", renamed)


def _distinct(rows: pa.Table) -> pa.Table:
    batches = pc.unique(rows["batch"]).sort()
    keys = pc.index_in(rows["batch"], batches).to_numpy().astype(np.int64) << 32 | rows["line"].to_numpy()
    firsts = np.unique(keys, return_index=True)[1]
    return rows if len(firsts) == len(rows) else rows.take(firsts)
