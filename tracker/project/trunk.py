"""The order of the trunk's commits, from git where it knows them and from the store otherwise."""

import heapq
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tracker.git import Repository
from tracker.model.facts import Attempt, Commit, Purpose
from tracker.names.commit_ids import COMMIT_ID
from tracker.project.project import Project
from tracker.project.trunk_line import StoredTrunk, trunk_commits

_SHORT_ID = re.compile(r"[0-9a-f]{7,64}")


@dataclass(frozen=True)
class Trunk:
    commits: list[Commit] = field(default_factory=list)  # oldest first, measured or not
    branch: str = "main"
    web_address: str = ""
    dropped: Sequence[str] = ()  # on the trunk when the store last saw it, and not on git's now

    @cached_property
    def positions(self) -> dict[str, int]:
        return {commit.id: position for position, commit in enumerate(self.commits)}

    def holds(self, attempt: Attempt) -> bool:
        """Whether the attempt is part of the trunk's history."""
        return attempt.commit in self.positions and not attempt.dirty and attempt.purpose is not Purpose.FORK

    def commit_address(self, commit: str) -> str:
        """Where it can be browsed. Empty for a label, and where the remote is not on the web."""
        if not (self.web_address.startswith(("http://", "https://")) and COMMIT_ID.fullmatch(commit)):
            return ""
        word = "commits" if "//bitbucket.org/" in self.web_address else "commit"
        return f"{self.web_address}/{word}/{commit}"

    def between(self, older: str, newer: str) -> list[Commit]:
        """The commits strictly between two of the trunk's."""
        return self.commits[self.positions[older] + 1 : self.positions[newer]]


def load_trunk(project: Project) -> Trunk:
    stored, repository = StoredTrunk(project.store), project.repository
    commits = stored.commits
    known = repository.lookup_many(filter(COMMIT_ID.fullmatch, commits)) if repository and commits else {}
    if commits and not known:  # the store is another repository's, or this clone is too shallow to tell
        project, repository = replace(project, repository=None), None
    branch = project.trunk_branch(stored)
    line = stored_line = stored.line(branch)
    if repository and (tip := repository.branch_tip(branch)):
        line = _git_line(repository, branch, tip, stored, stored_line, known)
    on_line = {commit.id for commit in line}
    taken = on_line | known.keys()
    labels = [c for c in commits.values() if not c.in_git and c.id not in taken and c.branch in ("", branch)]
    remotes = [seen.remote for seen in stored.sightings(branch) if seen.remote]
    web_address = repository.web_address() if repository else ""
    if remotes and not web_address:
        web_address = remotes[-1]
    dropped = [commit.id for commit in stored_line if commit.id not in on_line]
    return Trunk(_with_labels(line, labels, commits), branch, web_address, dropped)


def _git_line(
    repository: Repository,
    branch: str,
    tip: str,
    stored: StoredTrunk,
    stored_line: list[Commit],
    known: Mapping[str, str],
) -> list[Commit]:
    """Git's line from the oldest stored commit on, and whatever of the stored line this clone lacks."""
    places = {commit.id: place for place, commit in enumerate(stored_line)}
    ids = stored.ids_in_git(repository, branch, tip)
    ids = ids[next((place for place, id_ in enumerate(ids) if id_ in stored.commits), -1) :]
    line = trunk_commits(repository, ids, branch)
    if repository.is_shallow():
        meeting = next((places[id_] for id_ in ids if id_ in places), len(stored_line))
        in_git = set(ids)
        line[0] = stored_line[meeting] if ids[0] in places else line[0]  # the store may know its parents
        line[:0] = [commit for commit in stored_line[:meeting] if commit.id not in in_git]
    if tip in places and stored_line[-1].id not in known:  # the clone has not fetched them yet
        line += stored_line[places[tip] + 1 :]
    return line


def dated(label: Commit, first_run: float | None) -> Commit:
    """A version or a build's number has an order of its own. An id has none, so it goes by when it ran."""
    if label.time is None and _SHORT_ID.fullmatch(label.id):
        return replace(label, time=first_run)
    return label


def _with_labels(line: list[Commit], labels: list[Commit], stored: Mapping[str, Commit]) -> list[Commit]:
    """Merges plain labels in by time. One without a time follows whatever was stored just before it."""
    if not labels:
        return line
    times: dict[str, float] = {}
    latest = -math.inf
    for commit in stored.values():
        times[commit.id] = latest if commit.time is None else commit.time
        latest = max(latest, times[commit.id])

    def when(commit: Commit) -> float:
        return times.get(commit.id, commit.time or 0.0)

    return list(heapq.merge(line, sorted(labels, key=when), key=when))
