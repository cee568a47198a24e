"""Groups the regressions and breakages that began together, and finds the improvements that fixed them."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tracker.model.changes import Breakage, Change, Member, ResultChange, Span, series_name
from tracker.names.case_names import benchmark_of

_FAINT, _CLEAR_GAIN = 4, 3  # units of noise
# A group merges into one this many commits away and this many times larger: for faint and for clear steps.
_FAINT_STRAY, _CLEAR_STRAY = (16, 3), (1, 10)


@dataclass(eq=False)
class Group:
    span: Span
    members: list[Member] = field(default_factory=list)
    benchmarks: set[str] = field(default_factory=set)


def group_by_cause(changes: Sequence[Change], breakages: Sequence[Breakage]) -> list[Group]:
    """Members with the narrowest ranges start groups, and the others join a group that they overlap.

    A drift overlaps many steps by chance, so drifts are grouped among themselves. Followers come last, and
    leave the other groups' ranges as they are.
    """
    kinds: dict[tuple[bool, bool], list[Member]] = defaultdict(list)
    for change in changes:
        kinds[is_drift(change), is_follower(change)].append(change)
    steps, drifts = kinds[False, False], kinds[True, False]
    groups = _merge_misplaced(_grouped(steps, [], narrow=True) + _grouped(drifts, [], narrow=False))
    for drift in (False, True):
        alike = sorted((g for g in groups if is_drift(g.members[0]) == drift), key=lambda group: group.span)
        joined = _grouped(kinds[drift, True], alike, narrow=False)
        groups += [group for group in joined if is_follower(group.members[0])]
    return _with_failures(groups, _grouped(list(breakages), [], narrow=True))


def group_results(results: Sequence[ResultChange]) -> list[Group]:
    """Apart from slowdowns and failures, so that accepting one of those never accepts a wrong answer."""
    return _grouped(list(results), [], narrow=True)


def _with_failures(slowdowns: list[Group], failures: list[Group]) -> list[Group]:
    """Joins each group of failures with the slowdowns that began in its range.

    A failure never narrows a slowdown's range: while a case was broken, any commit may have slowed it.
    """
    steps = [group for group in slowdowns if not is_drift(group.members[0])]
    steps.sort(key=lambda group: -len(group.members))
    alone = []
    for failing in failures:
        fitting = [group for group in steps if _lies_in(group, failing.span)]
        if not fitting:
            alone.append(failing)
            continue
        group = max(fitting, key=lambda group: group.span.overlaps(failing.span))
        steps.remove(group)
        if is_follower(group.members[0]) or not group.span.overlaps(failing.span):
            group.span = failing.span
        else:
            group.span = Span(max(group.span.low, failing.span.low), group.span.high)
        group.members[:0] = failing.members
    return slowdowns + alone


def _lies_in(group: Group, span: Span) -> bool:
    """Whether a group's range has no commit outside the span, unless noise has misplaced it."""
    if group.span.overlaps(span):
        return span.low // 2 <= group.span.low // 2 and group.span.high <= span.high
    return group.span.width <= span.width and all(member.reach.overlaps(span) for member in group.members)


def is_follower(member: Member) -> bool:
    return isinstance(member, Change) and member.follows


def is_drift(member: Member) -> bool:
    return isinstance(member, Change) and member.kind == "drift"


def is_summed(member: Member) -> bool:
    return isinstance(member, Change) and member.summed


def _grouped(members: list[Member], groups: list[Group], *, narrow: bool) -> list[Group]:
    """Adds to `groups`, which are in order and never overlap."""
    votes = Counter(member.span for member in members)
    for member in sorted(
        members, key=lambda m: (m.span.width, m.reach.width, -votes[m.span], m.span, m.case)
    ):
        benchmark = benchmark_of(member.case)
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


def _merge_misplaced(groups: list[Group]) -> list[Group]:
    """Merges a small group into a nearby larger one of the same benchmarks: noise misplaces some steps."""
    kept: list[Group] = []
    larger_groups: dict[str, list[Group]] = {}
    for group in sorted(groups, key=lambda group: -len(group.members)):
        changes = [m for m in group.members if isinstance(m, Change) and not m.confirmed]
        commits, ratio = _FAINT_STRAY if all(c.severity < _FAINT * c.noise for c in changes) else _CLEAR_STRAY
        near = Span(group.span.low - 2 * commits, group.span.high + 2 * commits)
        for larger in (
            larger_groups.get(min(group.benchmarks), ()) if len(changes) == len(group.members) else ()
        ):
            if (
                len(larger.members) >= ratio * len(group.members)
                and larger.span.overlaps(near)
                and larger.benchmarks >= group.benchmarks
                and set(map(series_name, larger.members)).isdisjoint(map(series_name, group.members))
            ):
                larger.members += group.members
                break
        else:
            kept.append(group)
            for benchmark in () if is_drift(group.members[0]) else group.benchmarks:
                larger_groups.setdefault(benchmark, []).append(group)
    return kept


def find_fixes(changes: Sequence[Change]) -> dict[int, Change]:
    """Takes one series' changes in order. Maps each regression's index to the improvement that undid it.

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


def find_partial_fixes(changes: Sequence[Change], fixes: Mapping[int, Change]) -> dict[int, float]:
    """Maps the index of each regression that has been partly undone to the best level since.

    A later regression is an incident of its own, and does not add to an earlier one.
    """
    left = {}
    for place, change in enumerate(changes):
        if change.verdict != "regressed" or place in fixes:
            continue
        levels, scale = [], 1.0
        for later in changes[place + 1 :]:
            if later.after and any(fix is later and earlier < place for earlier, fix in fixes.items()):
                scale *= later.before / later.after  # that gain is not this regression's
            elif later.verdict == "improved":
                levels.append(later.after * scale)
        if change.kind == "step" or change.summed:  # the newest level lags behind a slide that goes on
            levels.append(change.now * scale)
        size = change.after - change.before
        share = min([1, *(part for level in levels if (part := (level - change.before) / size) > 0)])
        if (1 - share) * abs(size) > _CLEAR_GAIN * change.noise * abs(change.after):
            left[place] = change.before + share * size
    return left


def is_back(regression: Change, level: float) -> bool:
    """Whether what remains of a regression, at this level, is too small to matter or to tell from noise."""
    size = regression.after - regression.before
    slack = abs(regression.before / size) * max(regression.threshold, 2 * regression.noise)
    return (level - regression.before) / size <= min(slack, 0.5)


def _same_size(regression: Change, improvement: Change) -> bool:
    one, other = math.log1p(regression.severity), math.log1p(improvement.severity)
    return abs(one - other) <= min(max(regression.threshold, 2 * regression.noise), one / 4)
