"""The stored footprints that are nearest to a revision, and which of them still hold there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

from tracker.footprints.diff import Diff
from tracker.footprints.setting import Setting
from tracker.footprints.table import FootprintTable
from tracker.footprints.trees import Tree, Trees
from tracker.git import Repository
from tracker.model.records import FootprintsTaken, FootprintTableStored, SkipRefuted
from tracker.project.project import Project
from tracker.project.revision import Revision

_MOST_COMMITS = 20_000  # that are searched for footprints


@dataclass
class StoredTable:
    table: FootprintTable
    tree: Tree  # in which it was taken
    digest: str


class Footprints:
    """A project's. It serves one command, and keeps what it has read of git."""

    def __init__(self, project: Project, *, is_local: bool) -> None:
        """`is_local`: the devices are this machine's."""
        self.project, self.is_local = project, is_local
        self._tables: dict[str, FootprintTable] = {}  # by digest
        self._places: dict[str, int] = {}
        self._settings: WeakKeyDictionary[Revision, dict[str, Setting]] = WeakKeyDictionary()  # by target

    @cached_property
    def repository(self) -> Repository:
        return self.project.require_repository("Skipping cases")

    @cached_property
    def trees(self) -> Trees:
        return Trees(self.repository)

    def can_serve(self, revision: Revision) -> bool:
        """The bundled suites measure what is installed, unless the repository builds it."""
        is_ours = not revision.config.uses_bundled_suites or revision.config.build
        is_committed = self.project.repository and self.repository.lookup(revision.commit or "no commit")
        return bool(is_ours and is_committed)

    def setting(self, revision: Revision, target: str) -> Setting:
        """Kept, since making one looks through all that is installed."""
        settings = self._settings.setdefault(revision, {})
        if target not in settings:
            settings[target] = Setting(revision, target, is_local=self.is_local)
        return settings[target]

    def near(
        self, revision: Revision, target: str, environment: Mapping[str, str] | None = None
    ) -> "NearFootprints":
        """Without a node's `environment`, it is taken to be what it was last."""
        setting = self.setting(revision, target)
        forgotten = self.project.store.forgotten_runs()
        taken = self.project.store.records(FootprintsTaken, keys=[target])
        taken = [
            record for record in taken if record.setting == setting.digest and record.run not in forgotten
        ]
        if taken:
            software = taken[-1].software if environment is None else setting.software(environment)
            taken = self._by_distance([record for record in taken if record.software == software], revision)
        return NearFootprints(self, revision, target, setting, taken)

    def _by_distance(self, taken: Sequence[FootprintsTaken], revision: Revision) -> list[FootprintsTaken]:
        """Only those in the history of the revision, the checkout or the trunk. Of two, the later first."""
        if revision.commit not in self._places:
            tips = [revision.commit, "HEAD", self.repository.branch_tip(self.project.trunk_branch())]
            ancestors = self.repository.ancestors(list(filter(None, tips)), _MOST_COMMITS)
            self._places = {commit: place for place, commit in enumerate(ancestors)}
        places = self._places
        here = places.get(revision.commit, _MOST_COMMITS)
        known = [record for record in reversed(taken) if record.commit in places]
        return sorted(known, key=lambda record: abs(places[record.commit] - here))

    def tables(self, digests: Sequence[str]) -> dict[str, FootprintTable]:
        """Less those that the store has lost."""
        if unread := set(digests) - self._tables.keys():
            for record in self.project.store.records(FootprintTableStored, keys=unread):
                self._tables[record.digest] = FootprintTable.from_text(record.table)
        return {digest: self._tables[digest] for digest in digests if digest in self._tables}


@dataclass
class NearFootprints:
    footprints: Footprints
    revision: Revision
    target: str
    setting: Setting
    taken: Sequence[FootprintsTaken]  # the nearest first
    _diffs: dict[tuple[Tree, Tree], Diff] = field(default_factory=dict)

    @cached_property
    def tables(self) -> dict[str, StoredTable]:
        """By suite or script."""
        nearest: dict[str, FootprintsTaken] = {}
        for record in reversed(self.taken):
            nearest |= dict.fromkeys(record.tables, record)
        read = self.footprints.tables([record.tables[file].digest for file, record in nearest.items()])
        tables = {}
        for file, record in nearest.items():
            digest, values = record.tables[file]
            if digest in read and values == self.setting.values_of(read[digest].variables):
                tables[file] = StoredTable(read[digest], self._tree_of(record), digest)
        return tables

    @cached_property
    def files(self) -> list[str] | None:
        """Every suite and script of the revision. None where only a node can tell."""
        if not self.taken or self.diff_from(self._tree_of(self.taken[0])).changes_the_files_to_list:
            return None
        return self.taken[0].files

    @cached_property
    def never_finished(self) -> set[str]:
        """The suites and scripts that have not got to their ends at any commit."""
        listed = {file for record in self.taken for file in record.files}
        return listed - {file for record in self.taken for file in record.tables}

    @cached_property
    def entries(self) -> set[str]:
        """All that any case depends on."""
        return set[str]().union(*(stored.table.users for stored in self.tables.values()))

    @cached_property
    def _source_files(self) -> set[str]:
        return set[str]().union(*(stored.table.users_by_source_file for stored in self.tables.values()))

    @cached_property
    def never_skipped(self) -> set[str]:
        refuted = self.footprints.project.store.records(SkipRefuted, keys=[self.target])
        return {case for record in refuted for case in record.cases}

    def holding(self, file: str, cases: int) -> int:
        """Those of a file's cases whose footprints no change since they were taken can have altered."""
        stored = self.tables[file]
        return self.diff_from(stored.tree).untouched(stored.table, cases & stored.table.known, self.entries)

    def diff_from(self, old: Tree) -> Diff:
        return self._kept_diff(old, self.footprints.trees.of(self.revision))

    def diff_to(self, other: Revision) -> Diff:
        return self._kept_diff(self.footprints.trees.of(self.revision), self.footprints.trees.of(other))

    def diff(self, old: Tree, new: Tree) -> Diff:
        return Diff(self.footprints.trees, old, new, self.revision, self.setting.installed)

    def _kept_diff(self, old: Tree, new: Tree) -> Diff:
        if (old, new) not in self._diffs:
            self._diffs[old, new] = diff = self.diff(old, new)
            if diff.paths:  # or else git would be started for each table's files
                self.footprints.trees.read_ahead(old, self._source_files)
        return self._diffs[old, new]

    def _tree_of(self, record: FootprintsTaken) -> Tree:
        return self.footprints.trees.at(record.commit, record.suites_from, self.revision)
