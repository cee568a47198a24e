"""The commits that imported files name: which of them git knows, and what the files say of the others."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from operator import attrgetter

from tracker.importers.parsing.input_file import InputFile
from tracker.model.facts import Commit
from tracker.project.commits import record_commits
from tracker.project.project import Project
from tracker.project.trunk import dated

# In a large repository, git would take a build number or `aaa1` for the start of some commit's id.
_REVISION = re.compile(r"(?![0-9a-fA-F]{1,6}\Z)\w[\w./+~^-]{0,200}")


class NamedCommits:
    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store
        self.stored = self._store.commits()
        self._new: dict[str, Commit] = {}
        self._in_git: dict[str, str | None] = {}  # by the name that a file or the user gave
        self._first_runs: dict[str, float] = {}  # the earliest time that a file states, by commit

    def from_user(self, revision: str) -> str | None:
        """The id of any revision that git understands."""
        found = self._project.repository.lookup(revision) if self._project.repository else None
        self._in_git |= {revision: found} | ({found: found} if found else {})
        return found

    def ids(self, labels: Iterable[str]) -> dict[str, str]:
        """What each label's results are filed under."""
        labels = list(labels)
        new = dict.fromkeys(label for label in labels if label not in self._in_git)
        self._in_git |= new
        if self._project.repository and (revisions := list(filter(_REVISION.fullmatch, new))):
            found = self._project.repository.lookup_many(revisions)
            self._in_git |= found | {id_: id_ for id_ in found.values()}
        return {label: self._in_git[label] or label for label in labels}

    def ran_at(self, commit: str, time: float) -> None:
        self._first_runs[commit] = min(time, self._first_runs.get(commit, time))

    def keep(self, file: InputFile) -> None:
        described = file.commits
        if label := file.options.commit:
            if len(described.keys() - {""}) > 1:
                file.notice(f"has {len(described):,} commits of its own, and --commit files them all as one.")
            # What the file says of another commit does not hold for this one.
            about = described.get(label) or described.get("") or Commit(id=label, in_git=False)
            described = {label: replace(about, id=label)}
        for label, commit in described.items():
            if found := self._in_git.get(label):
                self._new.setdefault(found, Commit(id=found))
            elif label in self._in_git:
                first = self._new.setdefault(label, commit)
                if first.time is None:  # another of its files may state one
                    first.time = commit.time

    def store(self, new_runs: Collection[str], *, any_forgotten: bool) -> None:
        """Once for all files, since each such write reads those that came before."""
        labels = [dated(c, self._first_runs.get(c.id)) for c in self._new.values() if not c.in_git]
        if any_forgotten and (corrected := self._corrected_labels(labels, new_runs)):
            self._store.add_commits(corrected, replace=True)
        if any(label.id not in self.stored for label in labels):
            self._store.add_commits(labels)
        if in_git := [commit.id for commit in self._new.values() if commit.in_git]:
            record_commits(self._project, in_git)

    def _corrected_labels(self, labels: list[Commit], new_runs: Collection[str]) -> list[Commit]:
        """The labels to store again, because their time, branch or order came from a forgotten import."""
        stored = self.stored
        again = {label.id: label for label in labels if label.id in stored and not stored[label.id].in_git}
        placing = attrgetter("id", "time", "branch")
        before = [placing(commit) for commit in stored.values() if commit.id in again]
        if before == list(map(placing, again.values())):
            return []
        in_use = {a.commit for a in self._store.attempts(commits=again) if a.run not in new_runs}
        return [label for label in again.values() if label.id not in in_use]
