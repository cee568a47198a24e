"""Merges a table's files into sorted segments, with no lock, rename or conditional write.

A file is deleted only after this compactor has itself published all its rows under new names. A kill or a
second compactor can therefore leave a row in two files, but never in none. Readers count such a row once,
and the next compaction merges the two files, since they share a commit.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tracker.model.facts import Outcome
from tracker.store.parts import SEGMENT_PREFIX, Part, is_segment, write_part
from tracker.store.reader import Reader, VanishedError
from tracker.store.schema import ATTEMPTS, Table

# In memory. Reading one commit costs a whole segment; reading one case costs a row group of every segment.
SEGMENT_BYTES = 128 * 1024 * 1024
_GROUP_BYTES = 2 * 1024 * 1024


@dataclass
class Compaction:
    merged: int = 0  # files deleted
    written: int = 0  # segments
    rows: int = 0


def compact_table(reader: Reader, table: Table[Any], done: Compaction, segment_bytes: int) -> None:
    reader.retrying(lambda: _merge(reader, table, done, segment_bytes))
    reader.folder.sweep(table.name)


def _merge(reader: Reader, table: Table[Any], done: Compaction, segment_bytes: int) -> None:
    inputs = _worth_merging(reader.parts(table), segment_bytes)
    unwritten = {part.name: set(part.index.rows) for part in inputs}
    for commits in commit_groups(inputs, segment_bytes):
        choices = {"commit": commits} if "commit" in table.schema.names else {}
        rows = reader.read_parts(table, inputs, table.schema.names, choices)
        if not reader.damaged.isdisjoint(unwritten):
            raise VanishedError  # plan again, and leave the damaged file where it is
        stem = SEGMENT_PREFIX + reader.orders[table.name].next_name()
        write_part(reader.folder, table, stem, _row_groups(table, rows))
        done.written += 1
        done.rows += len(rows)
        for name, remaining in list(unwritten.items()):
            remaining -= commits
            if not remaining:
                reader.folder.delete(name)
                del unwritten[name]
                done.merged += 1


def _worth_merging(parts: Sequence[Part], segment_bytes: int) -> list[Part]:
    file_counts = Counter(commit for part in parts for commit in part.index.rows)
    split = {commit for commit, count in file_counts.items() if count > 1}
    loose = [part for part in parts if not is_segment(part.name) or split.intersection(part.index.rows)]
    small = [part for part in parts if part.index.bytes < segment_bytes / 2]
    if not loose and len(small) < 2:
        return []
    chosen = {part.name for part in loose + small}
    return sorted((part for part in parts if part.name in chosen), key=lambda part: not is_segment(part.name))


def commit_groups(parts: Sequence[Part], limit: int) -> Iterator[set[str]]:
    """The parts' commits, in groups of about `limit` bytes. A commit is never split."""
    sizes: dict[str, float] = {}
    for part in parts:
        row_bytes = part.index.bytes / sum(part.index.rows.values())
        for commit, rows in part.index.rows.items():
            sizes[commit] = sizes.get(commit, 0) + rows * row_bytes
    group: set[str] = set()
    total = 0.0
    for commit, size in sizes.items():
        if group and total + size > limit:
            yield group
            group, total = set(), 0.0
        group.add(commit)
        total += size
    if group:
        yield group


def _row_groups(table: Table[Any], rows: pa.Table) -> Iterator[pa.Table]:
    """Attempts are sorted by case, and those that did not pass get row groups of their own."""
    size = max(1, _GROUP_BYTES * len(rows) // rows.nbytes)
    rows = rows.combine_chunks()
    orders = [pa.array(range(len(rows)))]
    if table is ATTEMPTS:
        order = pc.sort_indices(rows, [("case", "ascending"), ("target", "ascending")])
        passed = pc.equal(rows["outcome"], Outcome.PASSED.value).take(order).combine_chunks()
        orders = [order.filter(passed), order.filter(pc.invert(passed))]
    for order in orders:
        for start in range(0, len(order), size):
            yield rows.take(order[start : start + size])
