"""Groups a bisect's commits by those that can reach its case. The others need not be measured."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tracker.bisect.testers import BisectRange
from tracker.footprints.known import NearFootprints
from tracker.model.facts import Commit
from tracker.model.work import Case


class Reach(NamedTuple):
    groups: Sequence[int]  # for each commit, the position of the last that can have changed the case
    likely: set[int]  # the positions of those that touch it by more than a doubt


def reach_of(commit_range: BisectRange) -> Reach:
    """By the ends' footprints."""
    session, commits, case = commit_range.session, commit_range.commits, commit_range.case
    good, bad = commit_range.revision_of(commits[0].id), commit_range.revision_of(commits[-1].id)
    reaching, likely = set[int](), set[int]()
    for end in (good, bad):
        session.store_footprints(end)
        near = session.footprints.near(end, commit_range.target)
        if case.file not in near.tables or case.name in near.never_skipped:
            return Reach(range(len(commits)), set())
        for position, is_likely in _reaching(near, case, commits, end.suites_from or good.suites_from):
            reaching.add(position)
            if is_likely:
                likely.add(position)
    groups = [0]
    for position in range(1, len(commits)):
        groups.append(position if position in reaching else groups[-1])
    return Reach(groups, likely)


def _reaching(
    near: NearFootprints, case: Case, commits: Sequence[Commit], donor: str
) -> Iterator[tuple[int, bool]]:
    """The commits that touch one end's footprint, and whether surely. `donor` lends them its benchmarks."""
    table = near.tables[case.file].table
    known = table.named([case.name]) & table.known
    trees = (near.footprints.trees.at(commit.id, donor, near.revision) for commit in commits)
    for position, (old, new) in enumerate(pairwise(trees), 1):
        diff = near.diff(old, new)
        if not diff.untouched(table, known, near.entries):
            yield position, bool(diff.touched(table, known, near.entries, with_doubts=False))
