"""The trunk's points and outcomes, kept in step with the store one commit at a time."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tracker.history.index.cache import CacheFolder
from tracker.history.index.points import DETAILS, ENVIRONMENT, Matrix, Names, points_and_outcomes
from tracker.model.facts import Outcome, Plan, Purpose
from tracker.project.project import Project
from tracker.project.trunk import Trunk
from tracker.series.batch import Flags, Integers
from tracker.store import Store
from tracker.store.columns import AttemptColumns
from tracker.store.read_ahead import read_ahead

_log = logging.getLogger(__name__)
_BLOCK_COMMITS = 64  # a new result rewrites one block; a series is a slice of each
_PORTIONS_WORTH_A_NOTICE = 5
LOST = -2  # the version of a commit whose block is gone or damaged


class Blocks:
    """One matrix in blocks of commits. Its first row is the key that sorts a block; the next, the commit."""

    def __init__(self, cache: CacheFolder, files: Sequence[Any] = ()) -> None:
        self.cache = cache
        self.files: dict[int, str] = dict(files)
        loaded = {number: cache.read_block(name) for number, name in self.files.items()}
        self.blocks = {number: block for number, block in loaded.items() if block is not None}
        self.lost = loaded.keys() - self.blocks.keys()
        self.files = {number: self.files[number] for number in self.blocks}
        self.replaced: list[str] = []

    def replace(self, commits: Sequence[int], rows: Matrix) -> Integers:
        """Puts `rows` in place of what those commits had. Returns the keys of both."""
        touched = [rows[0]]
        numbers = {commit // _BLOCK_COMMITS for commit in commits}
        self.flush(keep=numbers)
        for number in numbers:
            old = self.blocks.get(number, rows[:, :0])
            stale = np.isin(old[1], commits)
            touched.append(old[0][stale])
            old = old.compress(~stale, axis=1) if stale.any() else old
            merged = np.hstack([old, rows.compress(rows[1] // _BLOCK_COMMITS == number, axis=1)])
            self.blocks[number] = merged.take(np.argsort(merged[0], kind="stable"), axis=1)
            if number in self.files:
                self.replaced.append(self.files.pop(number))
        return np.unique(np.concatenate(touched))

    def flush(self, keep: Collection[int] = ()) -> None:
        for number in self.blocks.keys() - self.files.keys() - set(keep):
            name = self.cache.write_block(self.blocks[number])
            if name and (mapped := self.cache.read_block(name)) is not None:
                self.files[number], self.blocks[number] = name, mapped

    def of_keys(self, keys: Integers, positions: Integers, fields: Sequence[int]) -> list[Matrix]:
        """The given fields of the keys' rows, by key and in trunk order. `keys` must be sorted."""
        keys = keys.astype(np.int32)
        chosen: list[tuple[Matrix, Any]] = []
        for _, block in sorted(self.blocks.items()):
            starts, ends = np.searchsorted(block[0], keys), np.searchsorted(block[0], keys, side="right")
            if len(keys) and np.array_equal(starts[1:], ends[:-1]):
                chosen.append((block, slice(starts[0], ends[-1])))
            else:
                counts = ends - starts
                chosen.append((block, np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)))

        def column(row: int) -> Matrix:
            return np.concatenate([np.zeros(0, np.int32), *(block[row][at] for block, at in chosen)])

        places = positions[column(1)]
        order = np.argsort(column(0).astype(np.int64) << 32 | places, kind="stable")
        order = order[np.count_nonzero(places < 0) :]  # a position of -1 makes the key negative
        return [column(row)[order] for row in fields]

    def held(self, count: int) -> Flags:
        """Which of the first `count` keys have a row. A key stays after its results are forgotten."""
        found = np.zeros(count, bool)
        for block in self.blocks.values():
            found |= np.diff(np.searchsorted(block[0], np.arange(count + 1, dtype=np.int32))) > 0
        return found

    def of_commits(self, commits: Sequence[int], height: int) -> Matrix:
        numbers = sorted({commit // _BLOCK_COMMITS for commit in commits} & self.blocks.keys())
        blocks = (self.blocks[number] for number in numbers)
        pieces = (block.compress(np.isin(block[1], commits), axis=1) for block in blocks)
        return np.hstack([np.zeros((height, 0), np.int32), *pieces])


@dataclass
class CommitEntry:
    """What the index knows of a commit, beside its rows."""

    version: int
    arrived: str = "~"  # the first write that stored an attempt of it; these sort by time
    newest: dict[str, float] = field(default_factory=dict)  # by target: when a result last came
    planned: list[str] = field(default_factory=list)  # the targets on which a run was planned
    complete: list[str] = field(default_factory=list)  # those on which that was the full set
    filtered: list[str] = field(default_factory=list)  # those with any other plan, such as a comparison's


class SeriesIndex:
    def __init__(self, cache: CacheFolder, document: Mapping[str, Any] | None = None) -> None:
        document = document or {"points": (), "outcomes": (), "entries": {}}
        self.names = Names.from_document(document["names"]) if "names" in document else Names()
        self.points, self.outcomes = Blocks(cache, document["points"]), Blocks(cache, document["outcomes"])
        self.entries = {commit: CommitEntry(**entry) for commit, entry in document["entries"].items()}
        self.positions: Integers = np.zeros(0, np.int64)  # on the trunk, by commit number; -1 off it
        # Another process may have replaced a block since it saved this state.
        lost = self.points.lost | self.outcomes.lost
        for commit, entry in self.entries.items():
            if self.names.commits.numbers[commit] // _BLOCK_COMMITS in lost:
                entry.version = LOST

    def document(self) -> dict[str, Any]:
        return {
            "names": self.names.document(),
            "points": list(self.points.files.items()),
            "outcomes": list(self.outcomes.files.items()),
            "entries": {commit: vars(entry) for commit, entry in self.entries.items()},
        }

    def update(self, project: Project, trunk: Trunk) -> tuple[set[str], Integers]:
        """Reads the commits whose results have changed. Returns them, and the series that they touch."""
        store = project.store
        damaged = len(store.damaged)
        versions = {c: version for c, version in store.commit_versions().items() if c in trunk.positions}
        stale = {c for c in versions if c not in self.entries or self.entries[c].version != versions[c]}
        stale |= self.entries.keys() - versions.keys()
        portions = store.in_portions(stale) if stale else []
        if len(portions) >= _PORTIONS_WORTH_A_NOTICE:
            _log.info("Reading %s commits; later commands will read only what is new.", f"{len(stale):,}")
        touched = np.zeros(0, np.int32)
        reads = read_ahead(partial(_read_portion, store, versions), portions, readers=1)
        for portion, (attempts, plans) in zip(portions, reads, strict=True):
            ordered = sorted(portion, key=lambda commit: trunk.positions.get(commit, -1))
            numbers = list(map(self.names.commits.number, ordered))
            wanted = portion & versions.keys()
            points, outcomes = points_and_outcomes(attempts, plans, self.names, project.config.aliases)
            touched = np.union1d(touched, self.points.replace(numbers, points))
            self.outcomes.replace(numbers, outcomes)
            for commit in portion - wanted:
                del self.entries[commit]
            self.entries |= _entries({commit: versions[commit] for commit in wanted}, attempts, plans)
        if len(store.damaged) > damaged:
            # Commits with rows in a damaged file are read again next time, in case it has been restored.
            sound = store.commit_versions()
            for commit in stale & versions.keys():
                if sound.get(commit) != versions[commit]:
                    self.entries[commit].version = -1
        self.points.flush()
        self.outcomes.flush()
        self.positions = np.array([trunk.positions.get(c, -1) for c in self.names.commits.names], np.int64)
        return stale, touched


def _read_portion(
    store: Store, present: Collection[str], portion: set[str]
) -> tuple[AttemptColumns, list[Plan]]:
    commits = portion.intersection(present)
    plans = [p for p in store.plans(commits=commits) if not p.snapshot and p.purpose is not Purpose.FORK]
    return store.history_columns(commits, ENVIRONMENT, DETAILS), plans


def _entries(
    versions: Mapping[str, int], attempts: AttemptColumns, plans: Sequence[Plan]
) -> dict[str, CommitEntry]:
    entries = {commit: CommitEntry(version) for commit, version in versions.items()}
    commits, batches = attempts.commit, attempts.batch
    for pair in np.unique(commits.codes << 32 | batches.codes).tolist():
        entry = entries[commits.values[pair >> 32]]
        entry.arrived = min(entry.arrived, batches.values[pair & 0xFFFFFFFF])
    targets = sorted({target for _, target, _ in attempts.case.values})
    codes = attempts.case.mapped([targets.index(target) for _, target, _ in attempts.case.values])
    has_result = (
        attempts.outcome.mapped([not Outcome(name).is_absence for name in attempts.outcome.values]) > 0
    )
    newest = np.full((len(commits.values), len(targets)), -np.inf)
    np.maximum.at(newest, (commits.codes[has_result], codes[has_result]), attempts.started[has_result])
    for commit, target in zip(*np.nonzero(newest > -np.inf), strict=True):
        entries[commits.values[commit]].newest[targets[target]] = float(newest[commit, target])
    for plan in plans:
        entry = entries[plan.commit]
        if plan.purpose is Purpose.RUN:
            entry.planned = sorted({*entry.planned, plan.target})
        if plan.purpose is Purpose.RUN and plan.complete:
            entry.complete = sorted({*entry.complete, plan.target})
        else:
            entry.filtered = sorted({*entry.filtered, plan.target})
    return entries
