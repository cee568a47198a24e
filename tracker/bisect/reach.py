"""Groups a bisect's commits by those that can reach its case. The others need not be measured."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tracker.bisect.testers import BisectRange
from tracker.footprints.known import NearFootprints
from tracker.model.facts import Commit
from tracker.model.work import Case


def groups_of(commit_range: BisectRange) -> Sequence[int]:
    """For each commit, the position of the last that can have changed the case, by the ends' footprints."""
    session, commits, case = commit_range.session, commit_range.commits, commit_range.case
    good, bad = commit_range.revision_of(commits[0].id), commit_range.revision_of(commits[-1].id)
    reaching: set[int] = set()
    for end in (good, bad):
        session.store_footprints(end)
        near = session.footprints.near(end, commit_range.target)
        if case.file not in near.tables or case.name in near.never_skipped:
            return range(len(commits))
        reaching.update(_reaching(near, case, commits, end.suites_from or good.suites_from))
    groups = [0]
    for position in range(1, len(commits)):
        groups.append(position if position in reaching else groups[-1])
    return groups


def _reaching(near: NearFootprints, case: Case, commits: Sequence[Commit], donor: str) -> Iterator[int]:
    """The positions of those commits that touch one end's footprint. `donor` lends them its benchmarks."""
    table = near.tables[case.file].table
    known = table.named([case.name]) & table.known
    trees = (near.footprints.trees.at(commit.id, donor, near.revision) for commit in commits)
    for position, (old, new) in enumerate(pairwise(trees), 1):
        if not near.diff(old, new).untouched(table, known, near.entries):
            yield position
