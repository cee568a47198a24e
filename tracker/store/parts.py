"""One Parquet file of a table, and the index in its footer that lets readers skip it."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tracker.errors import InputError
from tracker.model.facts import Outcome
from tracker.store.files import Folder
from tracker.store.schema import FORMAT_VERSION, VERSION_KEY, Table
from tracker.targets import canonical_target

SEGMENT_PREFIX = "segment-"
_INDEX_KEY = b"tracker.index"
_SMALL_BYTES = 256 * 1024
_SMALL_SHARE = 0.05  # of a segment's rows
_GROUPS_AT_ONCE = 8  # bounds the memory
_MAPS = ("environment", "details")
_MAP_TEXTS = [f"{name}.key_value.{side}" for name in _MAPS for side in ("key", "value")]

Choices = Mapping[str, Collection[str]]  # for each column, the values wanted


def is_segment(name: str) -> bool:
    return f"/{SEGMENT_PREFIX}" in name


def checksum(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest())


@dataclass
class Index:
    """Tables without a `commit` column file all their rows under the commit ""."""

    bytes: int = 0  # in memory
    rows: dict[str, int] = field(default_factory=dict)  # by commit
    # By commit, a sum over its rows. The total over all files is the same before and after a compaction.
    checksums: dict[str, int] = field(default_factory=dict)
    runs: dict[str, list[str]] = field(default_factory=dict)  # each run's commits
    # For each row group of attempts: the first and last case in sorted order, and the outcomes.
    groups: list[tuple[str, str, list[str]]] = field(default_factory=list)

    def add_group(self, rows: pa.Table) -> None:
        self.bytes += rows.nbytes
        keys = [name for name in ("commit", "run", "batch") if name in rows.column_names]
        for found in rows.group_by(keys, use_threads=False).aggregate([([], "count_all")]).to_pylist():
            commit, count = found.get("commit", ""), found["count_all"]
            self.rows[commit] = self.rows.get(commit, 0) + count
            self.checksums[commit] = self.checksums.get(commit, 0) + count * checksum(found["batch"])
            if "run" in found:
                self.runs.setdefault(found["run"], []).append(commit)
        if "case" in rows.column_names:
            ends = pc.min_max(rows["case"]).as_py()
            self.groups.append((ends["min"], ends["max"], pc.unique(rows["outcome"]).to_pylist()))


def write_part(folder: Folder, table: Table[Any], stem: str, groups: Iterable[pa.Table]) -> None:
    index = Index()
    with (
        folder.create(f"{table.name}/{stem}.parquet") as sink,
        pq.ParquetWriter(
            sink,
            table.schema,
            compression="zstd",
            write_page_checksum=True,
            # Statistics serve other tools' filters; on every column they would double the footer.
            write_statistics=[c for c in ("commit", "target", "case", "outcome") if c in table.schema.names],
        ) as writer,
    ):
        for rows in groups:
            writer.write_table(rows, row_group_size=len(rows))
            index.add_group(rows)
        index.runs = {run: sorted(set(commits)) for run, commits in index.runs.items()}
        writer.add_key_value_metadata({_INDEX_KEY: json.dumps(vars(index))})


class Part:
    """Raises OSError, ValueError, KeyError or an Arrow error where the file is damaged."""

    def __init__(self, folder: Folder, table: Table[Any], name: str) -> None:
        self.name = name
        self._folder = folder
        self._whole: pa.Table | None = None
        with folder.open(name) as stream:
            self._footer = pq.read_metadata(stream)
        metadata = self._footer.metadata or {}
        if (version := int(metadata.get(VERSION_KEY, 0))) > FORMAT_VERSION:
            raise InputError(
                f"{folder.location}/{name} has format {version}, and this Kernel Tracker reads up to "
                f"format {FORMAT_VERSION}. Upgrade Kernel Tracker."
            )
        if not version or _INDEX_KEY not in metadata:
            raise ValueError("Kernel Tracker did not write it")
        self.index = Index(**json.loads(metadata[_INDEX_KEY]))
        # The small tables are read whole, again and again.
        self._keep = "commit" not in table.schema.names and self.index.bytes < _SMALL_BYTES
        self._schema = table.schema

    def may_hold(self, choices: Choices) -> bool:
        listed = {"commit": self.index.rows.keys(), "run": self.index.runs.keys()}
        if any(name in choices and held.isdisjoint(choices[name]) for name, held in listed.items()):
            return False
        return bool(self._groups(choices))

    def read(self, columns: list[str], choices: Choices, *, coded: bool = False) -> pa.Table:
        """`coded` leaves the text in maps dictionary-encoded, which is several times quicker."""
        if self._whole is not None:
            return _chosen(self._whole, choices).select(columns)
        with self._folder.open(self.name) as stream:
            file = pq.ParquetFile(
                stream,
                metadata=self._footer,
                page_checksum_verification=True,
                read_dictionary=_MAP_TEXTS if coded else None,
                pre_buffer=not self._folder.is_local,
            )
            if self._keep:
                self._whole = self._checked(file.read(use_threads=False), self._schema.names)
                return self.read(columns, choices)
            groups = self._groups(choices)
            if len(groups) > 1 and self._may_miss_groups(choices):
                groups = self._groups_with_rows(file, groups, choices)
            needed = list(dict.fromkeys([*columns, *choices]))
            threads = self.index.bytes > _SMALL_BYTES
            maps = [name for name in needed if coded and name in _MAPS]
            plain = [name for name in needed if name not in maps]
            pieces = [] if groups else [file.schema_arrow.empty_table().select(needed)]
            for start in range(0, len(groups), _GROUPS_AT_ONCE):
                some = groups[start : start + _GROUPS_AT_ONCE]
                rows = self._checked(file.read_row_groups(some, plain, use_threads=threads), plain)
                for name in maps:  # Arrow reads nested dictionaries from only one row group at a time
                    chunks = (file.read_row_group(group, [name], use_threads=False) for group in some)
                    rows = rows.append_column(name, pa.concat_tables(chunks)[name])
                pieces.append(_chosen(rows, choices))
        return pa.concat_tables(pieces).select(columns)

    def _may_miss_groups(self, choices: Choices) -> bool:
        """Plans and large imports are in no known order. A small commit lies in few groups."""
        if not (is_segment(self.name) and self.index.groups):
            return bool(choices)
        if "commit" not in choices:
            return "run" in choices
        wanted = sum(self.index.rows[commit] for commit in self.index.rows.keys() & choices["commit"])
        return wanted < _SMALL_SHARE * sum(self.index.rows.values())

    def _groups_with_rows(self, file: pq.ParquetFile, groups: list[int], choices: Choices) -> list[int]:
        """Narrow columns are cheap to look through."""
        sizes = [self._footer.row_group(group).num_rows for group in groups]
        rows = file.read_row_groups(groups, list(choices), use_threads=False)
        rows = rows.append_column("group", pa.array(np.repeat(groups, sizes)))
        return sorted(pc.unique(_chosen(rows, choices)["group"]).to_pylist())

    def _checked(self, rows: pa.Table, columns: list[str]) -> pa.Table:
        rows = rows.select(columns)
        if rows.schema.types != [self._schema.field(name).type for name in columns]:
            raise ValueError("its columns have the wrong types")
        return rows

    def _groups(self, choices: Choices) -> list[int]:
        if not self.index.groups:
            return list(range(self._footer.num_row_groups))
        cases, outcomes = choices.get("case"), choices.get("outcome", tuple(Outcome))
        return [
            group
            for group, (first, last, held) in enumerate(self.index.groups)
            if any(outcome in outcomes for outcome in held)
            and (cases is None or any(first <= case <= last for case in cases))
        ]


def _chosen(rows: pa.Table, choices: Choices) -> pa.Table:
    for column, wanted in choices.items():
        if column == "target":
            wanted = [
                name for name in pc.unique(rows[column]).to_pylist() if canonical_target(name) in wanted
            ]
        mask = pc.is_in(rows[column], pa.array(list(wanted), pa.string()))
        if not pc.all(mask).as_py():
            rows = rows.filter(mask)
    return rows
