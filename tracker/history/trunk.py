"""The order of the trunk's commits, from git where it knows them and from the store otherwise."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tracker.git import Repository
from tracker.history.project import Project
from tracker.model import TRUNK_TIP, Attempt, Commit, Purpose, Record

_USUAL_BRANCHES = ("main", "master", "trunk")
_GIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Trunk:
    commits: list[Commit] = field(default_factory=list)  # oldest first, measured or not
    branch: str = "main"
    web_address: str = ""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {commit.id: position for position, commit in enumerate(self.commits)}

    def holds(self, attempt: Attempt) -> bool:
        """Whether the attempt is part of the trunk's history."""
        return attempt.commit in self.positions and not attempt.dirty and attempt.purpose is not Purpose.FORK

    def between(self, older: str, newer: str) -> list[Commit]:
        """The commits strictly between two of the trunk's."""
        return self.commits[self.positions[older] + 1 : self.positions[newer]]


def load_trunk(project: Project) -> Trunk:
    stored = project.store.commits()
    sightings = project.store.records(TRUNK_TIP)
    repository = project.repository
    known = repository.lookup_many(filter(_GIT_ID.fullmatch, stored)) if repository and stored else {}
    if repository and (known or not stored):
        branch = repository.trunk_branch(project.config.branch)
    else:
        repository, branch = None, project.config.branch or _stored_branch(stored, sightings)
    sightings = [seen for seen in sightings if seen.data.get("branch", branch) == branch]

    line = _stored_line(stored, sightings, branch)
    if repository:
        line = _git_line(repository, branch, stored, line, known)
    taken = {commit.id for commit in line} | known.keys()
    labels = [c for c in stored.values() if not c.in_git and c.id not in taken and c.branch in ("", branch)]
    remotes = [seen.data["remote"] for seen in sightings if seen.data.get("remote")]
    web_address = (repository.web_address() if repository else "") or (remotes[-1] if remotes else "")
    return Trunk(_with_labels(line, labels, stored), branch, web_address)


def _stored_branch(stored: Mapping[str, Commit], sightings: Sequence[Record]) -> str:
    if sightings and sightings[-1].data.get("branch"):
        return sightings[-1].data["branch"]
    counts = Counter(commit.branch for commit in stored.values())
    if usual := [name for name in _USUAL_BRANCHES if name in counts]:
        return usual[0]
    return (counts.most_common(1)[0][0] if counts else "") or "main"


def _stored_line(stored: Mapping[str, Commit], sightings: Sequence[Record], branch: str) -> list[Commit]:
    """Follows first parents down from the newest tip.

    A shallow clone stores no parents. Where the line breaks off, it goes on from the tip seen before.
    """
    tips = [seen.subject for seen in sightings if seen.subject in stored]
    if not tips:
        candidates = [c for c in stored.values() if c.in_git and c.branch in ("", branch)]
        parents = {parent for commit in candidates for parent in commit.parents}
        heads = [commit for commit in candidates if commit.id not in parents]
        tips = [commit.id for commit in sorted(heads, key=lambda commit: commit.time or 0)]
    firsts = _first_places(tips)
    # A tip without parents that is seen again is an old job's, run again.
    tips = [tip for order, tip in enumerate(tips) if stored[tip].parents or order == firsts[tip]]
    first_seen = _first_places(tips)
    line: dict[str, Commit] = {}
    earliest = len(tips)
    while earliest:
        earliest -= 1
        commit = stored.get(tips[earliest])
        piece: dict[str, Commit] = {}
        while commit and commit.id not in line and commit.id not in piece:
            piece[commit.id] = commit
            commit = stored.get(commit.parents[0]) if commit.parents else None
        # A piece that runs into the line is a side branch, or was force-pushed away.
        if commit is None:
            line |= piece
            earliest = min(earliest, *(first_seen.get(id_, earliest) for id_ in piece))
    return list(line.values())[::-1]


def _first_places(tips: Sequence[str]) -> dict[str, int]:
    return {tip: order for order, tip in reversed(list(enumerate(tips)))}


def _git_line(
    repository: Repository,
    branch: str,
    stored: Mapping[str, Commit],
    stored_line: list[Commit],
    known: Mapping[str, str],
) -> list[Commit]:
    """Git's line from the oldest stored commit on, and whatever of the stored line this clone lacks."""
    tip = repository.branch_tip(branch)
    if tip is None:
        return stored_line
    places = {commit.id: place for place, commit in enumerate(stored_line)}
    ids = repository.run("rev-list", "--first-parent", tip, "--").decode().split()
    depth = max((depth for depth, id_ in enumerate(ids) if id_ in stored), default=0)
    line = [replace(commit, branch=branch) for commit in repository.first_parents(tip, limit=depth + 1)]
    if line[0].id in places and repository.is_shallow():
        line[:1] = stored_line[: places[line[0].id] + 1]
    if tip in places and stored_line[-1].id not in known:  # the clone has not fetched them yet
        line += stored_line[places[tip] + 1 :]
    return line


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
