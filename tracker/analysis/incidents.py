"""Groups what began together, and finds what ended it."""

import bisect
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tracker.analysis.changes import Breakage, Change, Span, series_name

_FAINT = 4  # units of noise
# How many commits a step may stray from a group, and how many times larger that group has to be.
_FAINT_STRAY, _CLEAR_STRAY = (16, 3), (1, 10)

Member = Change | Breakage


@dataclass
class Group:
    span: Span
    members: list[Member] = field(default_factory=list)
    benchmarks: set[str] = field(default_factory=set)


def group_by_cause(members: Iterable[Member]) -> list[Group]:
    """The best located members found groups, and the vaguer ones join a group that they may belong to.

    A drift overlaps many steps by chance, so drifts are grouped among themselves.
    """
    steps: list[Member] = []
    drifts: list[Member] = []
    for member in members:
        (drifts if isinstance(member, Change) and member.kind == "drift" else steps).append(member)
    return _without_stragglers(_grouped(steps, narrow=True) + _grouped(drifts, narrow=False))


def _grouped(members: list[Member], *, narrow: bool) -> list[Group]:
    votes: dict[Span, int] = {}
    for member in members:
        votes[member.span] = votes.get(member.span, 0) + 1
    groups: list[Group] = []  # in order, and never overlapping
    for member in sorted(
        members, key=lambda m: (m.span.width, m.reach.width, -votes[m.span], m.span, m.case)
    ):
        benchmark = member.case.partition("[")[0]
        first = bisect.bisect_right(groups, member.reach.low, key=lambda group: group.span.high)
        last = bisect.bisect_left(groups, member.reach.high, key=lambda group: group.span.low)
        ranked = [
            (group.span.overlaps(member.span), benchmark in group.benchmarks, len(group.members), -place)
            for place, group in enumerate(groups[first:last], first)
        ]
        if ranked:
            group = groups[-max(ranked)[-1]]
            if narrow and group.span.overlaps(member.span):
                group.span = Span(
                    max(group.span.low, member.span.low), min(group.span.high, member.span.high)
                )
        else:
            groups.insert(first, group := Group(member.span))
        group.members.append(member)
        group.benchmarks.add(benchmark)
    return groups


def _without_stragglers(groups: list[Group]) -> list[Group]:
    """Among many shapes, noise misplaces a few faint steps by far, and an outlier a clear one by a point."""
    kept: list[Group] = []
    hosts: dict[str, list[Group]] = {}
    for group in sorted(groups, key=lambda group: -len(group.members)):
        changes = [m for m in group.members if isinstance(m, Change) and not m.confirmed]
        commits, ratio = _FAINT_STRAY if all(c.severity < _FAINT * c.noise for c in changes) else _CLEAR_STRAY
        near = Span(group.span.low - 2 * commits, group.span.high + 2 * commits)
        for host in hosts.get(min(group.benchmarks), ()) if len(changes) == len(group.members) else ():
            if (
                len(host.members) >= ratio * len(group.members)
                and host.span.overlaps(near)
                and host.benchmarks >= group.benchmarks
                and set(map(series_name, host.members)).isdisjoint(map(series_name, group.members))
            ):
                host.members += group.members
                break
        else:
            kept.append(group)
            for benchmark in group.benchmarks if getattr(group.members[0], "kind", "") != "drift" else ():
                hosts.setdefault(benchmark, []).append(group)
    return kept


def find_fixes(changes: Sequence[Change]) -> dict[int, Change]:
    """For one series' changes in order: the improvement that undid each regression, by the latter's place.

    An improvement undoes the regressions whose old level it returns to, or else one of its own size.
    """
    fixes: dict[int, Change] = {}
    unfixed: list[int] = []
    for place, change in enumerate(changes):
        if change.verdict == "regressed":
            unfixed.append(place)
            continue
        undone = [earlier for earlier in unfixed if is_back(changes[earlier], change.after)]
        if not undone:
            undone = [earlier for earlier in unfixed if _same_size(changes[earlier], change)][-1:]
        fixes |= dict.fromkeys(undone, change)
        unfixed = [earlier for earlier in unfixed if earlier not in fixes]
    return fixes


def is_back(regression: Change, level: float) -> bool:
    """Whether what remains of a regression, at this level, is too small to matter or to tell from noise."""
    size = regression.after - regression.before
    slack = abs(regression.before / size) * max(regression.threshold, 2 * regression.noise)
    return (level - regression.before) / size <= min(slack, 0.5)


def _same_size(regression: Change, improvement: Change) -> bool:
    one, other = math.log1p(regression.severity), math.log1p(improvement.severity)
    return abs(one - other) <= min(max(regression.threshold, 2 * regression.noise), one / 4)
