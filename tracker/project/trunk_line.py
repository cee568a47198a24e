"""Which commits make up the trunk, by the parents that git or the store knows.

The trunk follows first parents, with one exception. Merging the trunk into a branch, and pushing that as the
trunk, makes its measured commits second-parent history. The store has seen them as its tips, so the line
stays with them.
"""

import contextlib
import graphlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tracker.git import USUAL_BRANCHES, Repository
from tracker.model.facts import Commit
from tracker.model.records import TrunkTip
from tracker.store import Store


class StoredTrunk:
    """What the store's writers have seen of the trunk."""

    def __init__(self, store: Store) -> None:
        self.commits = store.commits()
        self._sightings = store.records(TrunkTip)

    def branch(self) -> str:
        """Empty where the store names none."""
        named = [seen for seen in self._sightings if seen.branch]
        # A shallow clone, whose tip has no parents, may have taken its topic branch for the trunk.
        whole = {commit.id for commit in self.commits.values() if commit.parents}
        credible = [seen for seen in named if seen.branch in USUAL_BRANCHES or seen.commit in whole]
        if credible:
            return credible[-1].branch
        counts = Counter(commit.branch for commit in self.commits.values())
        usual = (name for name in USUAL_BRANCHES if name in counts)
        commonest = counts.most_common(1)[0][0] if counts else ""
        return next(usual, commonest or (named[-1].branch if named else ""))

    def sightings(self, branch: str) -> list[TrunkTip]:
        return [seen for seen in self._sightings if seen.branch in ("", branch)]

    def line(self, branch: str) -> list[Commit]:
        """Follows parents down from the newest tip, and returns the oldest commit first.

        A shallow clone stores no parents. Where the line breaks off, it goes on from the tip seen before.
        """
        stored = self.commits
        tips = [seen.commit for seen in self.sightings(branch) if seen.commit in stored]
        below = _trunk_parents(self._parents(), set(tips))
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
                commit = stored.get(below[commit.id]) if commit.parents else None
            # A piece that runs into the line is a side branch, or was force-pushed away.
            if commit is None:
                line |= piece
                earliest = min(earliest, *(first_seen.get(id_, earliest) for id_ in piece))
        return list(line.values())[::-1]

    def ids_in_git(self, repository: Repository, branch: str, tip: str) -> list[str]:
        """The line up to git's tip, oldest first, as far back as this clone has it."""
        parents = repository.parents(tip, "--first-parent")
        former_tips = {seen.commit for seen in self.sightings(branch)}
        below = {commit: of_commit[0] for commit, of_commit in parents.items() if of_commit}
        if any(of_commit[1:] for of_commit in parents.values()) and not former_tips <= parents.keys():
            parents = repository.parents(tip)
            # The store may know the parents that a shallow clone lacks.
            known = self._parents() | {
                commit: of_commit for commit, of_commit in parents.items() if of_commit
            }
            below = _trunk_parents(known, former_tips)
        ids = [tip]
        while below.get(ids[-1]) in parents:
            ids.append(below[ids[-1]])
        return ids[::-1]

    def _parents(self) -> dict[str, Sequence[str]]:
        return {commit.id: commit.parents for commit in self.commits.values()}


def trunk_commits(repository: Repository, ids: Sequence[str], branch: str) -> list[Commit]:
    return [replace(commit, branch=branch) for commit in repository.commits(ids)]


def _trunk_parents(parents: Mapping[str, Sequence[str]], former_tips: Collection[str]) -> dict[str, str]:
    """Each commit's parent on the trunk: the one whose line has most former tips, or else the first."""
    chosen = {commit: of_commit[0] for commit, of_commit in parents.items() if of_commit}
    if not any(of_commit[1:] for of_commit in parents.values()):
        return chosen
    roots: dict[str, str] = {}
    tips: dict[str, int] = {}
    with contextlib.suppress(graphlib.CycleError):
        for commit in graphlib.TopologicalSorter(parents).static_order():
            roots[commit], tips[commit] = commit, int(commit in former_tips)
            if of_commit := parents.get(commit):
                roots[commit] = roots[of_commit[0]]
                # Lines that break off at different commits cannot be weighed against each other.
                chosen[commit] = max(
                    (p for p in of_commit if roots[p] == roots[commit]), key=tips.__getitem__
                )
                tips[commit] += tips[chosen[commit]]
    return chosen


def _first_places(tips: Sequence[str]) -> dict[str, int]:
    return {tip: order for order, tip in reversed(list(enumerate(tips)))}
