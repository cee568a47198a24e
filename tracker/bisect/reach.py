"""Groups a bisect's commits by those that can reach its case. The others need not be measured."""

from collections.abc import Sequence
from itertools import pairwise

from tracker.bisect.testers import BisectRange
from tracker.footprints.known import NearFootprints


def groups_of(commit_range: BisectRange) -> Sequence[int]:
    """For each commit, the position of the last that can have changed the case, by the ends' footprints."""
    session, commits, case = commit_range.session, commit_range.commits, commit_range.case
    ends = [commit_range.revision_of(commit.id) for commit in (commits[0], commits[-1])]
    nears = []
    for end in ends:
        session.store_footprints(end)
        near = session.footprints.near(end, commit_range.target)
        if case.file not in near.tables or case.name in near.never_skipped:
            return range(len(commits))
        nears.append(near)
    groups = [0]
    for position, (parent, commit) in enumerate(pairwise(commits), 1):
        is_reached = any(_reaches(near, commit_range, parent.id, commit.id) for near in nears)
        groups.append(position if is_reached else groups[-1])
    return groups


def _reaches(near: NearFootprints, commit_range: BisectRange, parent: str, commit: str) -> bool:
    table = near.tables[commit_range.case.file].table
    case = table.named([commit_range.case.name]) & table.known
    donor = near.revision.suites_from or commit_range.revision_of(commit_range.commits[0].id).suites_from
    old, new = (near.footprints.trees.at(end, donor, near.revision) for end in (parent, commit))
    return not case or bool(near.diff(old, new).touched(table, case, near.entries))
