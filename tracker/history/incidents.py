"""Gives each group of regressions, breakages or changed results a lasting id, and a state."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from tracker.history.acceptances import clearly_larger
from tracker.history.incident_grouping import (
    Group,
    find_fixes,
    find_partial_fixes,
    group_by_cause,
    group_results,
    is_back,
    is_drift,
    is_follower,
    is_summed,
)
from tracker.model.changes import (
    Breakage,
    Change,
    Incident,
    Member,
    ResultChange,
    SeriesName,
    Span,
    State,
    series_name,
)
from tracker.model.records import IncidentPartDecided, IncidentSeen, SeriesChange
from tracker.names.aliases import aliased
from tracker.names.natural_order import natural_order
from tracker.project.trunk import Trunk

_MEMBERS_KEPT = 100  # a record that is no decision keeps this many of the worst series, to recognise it later
_STATE_ORDER = list(State)


def incident_record(incident: Incident, members: int = _MEMBERS_KEPT) -> IncidentSeen:
    return IncidentSeen(incident.id, *_place(incident), _sizes(incident.members[:members]))


def decision_record(incident: Incident) -> IncidentSeen:
    """It lists every series, since a decision covers no others."""
    return IncidentSeen(incident.id, *_place(incident), _sizes(incident.members), lists_all=True)


def part_record(incident: Incident, members: Sequence[Member]) -> IncidentPartDecided:
    """For some members of an incident, or all those of one that is a part already."""
    id_, part_of = incident.id, incident.part_of or incident.id
    if len(members) < len(incident.members):
        id_ = _unused(repr((id_, sorted(map(series_name, members)))), set())
    return IncidentPartDecided(id_, *_place(incident), _sizes(members), part_of=part_of, lists_all=True)


def _place(incident: Incident) -> tuple[str, str, str]:
    return incident.first_bad, incident.last_good or "", incident.kind


def _sizes(members: Sequence[Member]) -> list[SeriesChange]:
    return [SeriesChange(*series_name(m), m.change if isinstance(m, Change) else None) for m in members]


def build_incidents(
    changes: Sequence[Change],
    breakages: Sequence[Breakage],
    results: Sequence[ResultChange],
    trunk: Trunk,
    arrivals: Mapping[str, str],
    seen: Sequence[IncidentSeen],
    aliases: Mapping[str, str],
) -> list[Incident]:
    """Open ones first, and worst first. An incident keeps the id of its earliest record in `seen`."""
    recovery = _Recovery({}, {})
    for _, run in itertools.groupby(changes, attrgetter("case", "target", "metric", "timer", "unit")):
        in_series = list(run)
        fixes = find_fixes(in_series) if in_series[1:] else {}
        for place, fix in fixes.items():
            recovery.fixes[id(in_series[place])] = fix
        for place, level in find_partial_fixes(in_series, fixes).items():
            recovery.left[id(in_series[place])] = level
    regressions = [
        c for c in changes if c.blocks and c.verdict == "regressed" and not (c.awaits_pairs or c.accepted)
    ]
    groups = group_by_cause(regressions, breakages) + group_results(results)
    matches = _matches(groups, seen, trunk, aliases)
    derived = _derived_ids(groups, trunk, arrivals)
    ids = _ids(matches, derived)
    incidents, taken = [], set(ids)
    for group, id_, other_id, about_group in zip(groups, ids, derived, matches, strict=True):
        for part, members, about in _parts(group, id_, about_group):
            piece = Group(group.span, members)
            if part is None:
                incidents.append(_incident(piece, id_, other_id, about, recovery, trunk))
            else:
                own_id = _unused(part, taken) if part in taken else part  # its range has split
                taken.add(own_id)
                incidents.append(
                    replace(_incident(piece, own_id, own_id, about, recovery, trunk), part_of=id_)
                )
    return sorted(incidents, key=_urgency)


def _urgency(incident: Incident) -> tuple[float, ...]:
    if incident.state is not State.OPEN:
        return _STATE_ORDER.index(incident.state), -incident.span.high
    breakages, changes = incident.unrecovered
    worst = changes[0].severity if changes else 0
    return 0, incident.provisional, -len(breakages), -len(incident.unrestored), -worst, -incident.span.high


@dataclass(frozen=True)
class _Recovery:
    """By a regression's `id()`: the improvement that undid it, or the level that a partial one left."""

    fixes: dict[int, Change]
    left: dict[int, float]


@dataclass(frozen=True)
class _Match:
    record: IncidentSeen
    sizes: Mapping[SeriesName, float | None]
    shared: int  # series
    order: int

    def covers(self, member: Member) -> bool:
        """Whether the record's author was shown this series."""
        if series_name(member) in self.sizes:
            return True
        record = self.record
        if record.lists_all or isinstance(record, IncidentPartDecided) or len(record.series) < _MEMBERS_KEPT:
            return False
        # The list was cut short, so what it left out was no worse than its last entry.
        mildest = record.series[-1]
        if not mildest.metric:
            return True
        if not isinstance(member, Change):
            return False
        return not clearly_larger(member.change, mildest.change, member.threshold)


def _matches(
    groups: Sequence[Group], records: Sequence[IncidentSeen], trunk: Trunk, aliases: Mapping[str, str]
) -> list[list[_Match]]:
    """For each group, the records about it: those with one of its series, in about the same place."""
    members_by_series: dict[SeriesName, list[tuple[int, Member]]] = {}
    for place, group in enumerate(groups):
        for member in group.members:
            members_by_series.setdefault(series_name(member), []).append((place, member))
    matches: list[list[_Match]] = [[] for _ in groups]
    for order, record in enumerate(records):
        if (position := trunk.positions.get(record.first_bad)) is None:
            continue
        span = Span.between(trunk.positions.get(record.last_good, position - 1), position)
        sizes = {(aliased(c, aliases), t, m): size for c, t, m, size in record.series}
        places = []
        for name in sizes:
            near = [
                (place, member)
                for place, member in members_by_series.get(name, ())
                if (member.reach.overlaps(span) or groups[place].span.overlaps(span))
                # A drift may first be seen as a step, but a step in an old drift's range is another matter.
                and (record.incident_kind != "drift" or is_drift(member))
            ]
            # Small steps may lie on both sides of the large one that the record is about.
            large_steps = [place for place, member in near if not is_summed(member)]
            places += large_steps or [place for place, _ in near]
        for place in set(places):
            matches[place].append(_Match(record, sizes, places.count(place), order))
    return matches


def _parts(
    group: Group, id_: str, matches: Sequence[_Match]
) -> Iterator[tuple[str | None, list[Member], list[_Match]]]:
    """The id, members and records of each part, and with no id those of the rest.

    A part is what triage has taken with a filter, or what has come since the whole was closed.
    """
    of_parts = [match for match in matches if isinstance(match.record, IncidentPartDecided)]
    of_whole = [match for match in matches if not isinstance(match.record, IncidentPartDecided)]
    decided = [match for match in of_whole if match.record.state]
    is_closed = bool(decided) and decided[-1].record.state != State.OPEN
    owners = {name: match.record.id for match in of_parts for name in match.sizes}
    parts: dict[str | None, list[Member]] = {}
    later = []
    for member in group.members:
        owner = owners.get(series_name(member)) if owners else None
        if owner is None and is_closed and not any(match.covers(member) for match in decided):
            later.append(member)
        else:
            parts.setdefault(owner, []).append(member)
    for part, members in parts.items():
        covering = [match for match in of_parts if any(map(match.covers, members))]
        if covering:  # a decision on the whole covers a part only if it came before the part was taken
            earlier = [m for m in decided if m.order < covering[0].order and any(map(m.covers, members))]
            yield part, members, earlier + covering
        else:
            yield part, members, of_whole
    if later:
        yield _unused(f"after {id_}", {match.record.id for match in of_parts}), later, []


def _derived_ids(groups: Sequence[Group], trunk: Trunk, arrivals: Mapping[str, str]) -> list[str]:
    """Ids made from the bad commit that was measured first, which new commits and bisection cannot change."""
    first_measured = [("~", 0)] * (len(trunk.commits) + 1)
    for position in reversed(range(len(trunk.commits))):
        arrival = arrivals.get(trunk.commits[position].id, "~"), position
        first_measured[position] = (
            min(arrival, first_measured[position + 1]) if arrival[0] != "~" else first_measured[position + 1]
        )
    ids = [""] * len(groups)
    taken: set[str] = set()
    for place, group in sorted(
        enumerate(groups), key=lambda pair: (is_follower(pair[1].members[0]), -pair[1].span.high)
    ):
        drift = is_drift(group.members[0])
        position = (group.span.low + 1 if drift else group.span.high) // 2
        seed = f"{trunk.commits[first_measured[position][1]].id} {drift} {group.span.high % 2}"
        if isinstance(group.members[0], ResultChange):  # it was bisected before it was stored
            seed = f"{trunk.commits[position].id} result"
        ids[place] = _unused(seed, taken)
    return ids


def _unused(seed: str, taken: set[str]) -> str:
    while (seed := hashlib.sha256(seed.encode()).hexdigest()[:8]) in taken:
        pass
    taken.add(seed)
    return seed


def _ids(matches: Sequence[Sequence[_Match]], derived: Sequence[str]) -> list[str]:
    """Where an incident has split, the part with most of its series keeps the id."""
    ids = [""] * len(matches)
    claims = [
        (match.order, -match.shared, place, match.record.id)
        for place, found in enumerate(matches)
        for match in found
        if not isinstance(match.record, IncidentPartDecided)
    ]
    taken: set[str] = set()
    for *_, place, id_ in sorted(claims):
        if not ids[place] and id_ not in taken:
            ids[place] = id_
            taken.add(id_)
    for place, id_ in enumerate(derived):
        if not ids[place]:
            ids[place] = _unused(id_, taken) if id_ in taken else id_
            taken.add(ids[place])
    return ids


def _incident(
    group: Group,
    id_: str,
    other_id: str,
    matches: Sequence[_Match],
    recovery: _Recovery,
    trunk: Trunk,
) -> Incident:
    fixes, left = recovery.fixes, recovery.left
    changes = [member for member in group.members if isinstance(member, Change)]
    changes = [replace(c, after=left[id(c)], at_first=c.after) if id(c) in left else c for c in changes]
    changes.sort(key=lambda change: (-change.severity, change.case))
    breakages = sorted(
        (m for m in group.members if isinstance(m, Breakage)), key=attrgetter("case", "target")
    )
    results = [member for member in group.members if isinstance(member, ResultChange)]
    results.sort(key=lambda result: (natural_order(result.case), result.target))
    live = [change for change in changes if not change.refuted]
    fixing = {series_name(c): (fixes[id(c)].previous, fixes[id(c)].commit) for c in live if id(c) in fixes}
    fixing |= {
        series_name(breakage): (breakage.last_bad, breakage.fixed_by)
        for breakage in breakages
        if breakage.fixed_by
    }
    for result in results:
        if result.last_bad and result.fixed_by:
            fixing[series_name(result)] = result.last_bad, result.fixed_by
    # A noisy series may not show the fix as a step of its own.
    recovered = {*fixing, *(series_name(change) for change in live if fixing and is_back(change, change.now))}
    affected = {*map(series_name, live), *map(series_name, breakages), *map(series_name, results)}
    last_bad = fixed_by = None
    if fixing and affected <= recovered:
        last_bad, fixed_by = (
            max(ends, key=trunk.positions.__getitem__) for ends in zip(*fixing.values(), strict=True)
        )

    decided = [match for match in matches if match.record.state]
    state = State.FIXED if fixed_by else State.OPEN if affected else State.NOISE
    if decided and (chosen := State(decided[-1].record.state or "")) is not State.OPEN:
        if chosen is State.NOISE or not fixed_by:
            state = chosen if _still_applies(decided, [*breakages, *results, *live]) else state
    elif decided and not fixed_by:
        state = State.OPEN

    first, last = group.span.low // 2, group.span.high // 2
    ever_good = bool(changes or results) or any(breakage.previous for breakage in breakages)
    return Incident(
        id=id_,
        state=state,
        first_bad=trunk.commits[last].id,
        last_good=trunk.commits[first].id if ever_good and first >= 0 else None,
        untested=[commit.id for commit in trunk.commits[first + 1 : last]],
        changes=live if affected else changes,
        breakages=breakages,
        results=results,
        recovered=frozenset(recovered),
        fixed_by=fixed_by,
        last_bad=last_bad,
        decisions=[match.record for match in decided],
        span=group.span,
        other_id=other_id,
    )


def _still_applies(decisions: Sequence[_Match], members: Sequence[Member]) -> bool:
    """Whether each series was closed by the last decision on it, and has not clearly grown since."""
    for member in members:
        last = next((match for match in reversed(decisions) if match.covers(member)), None)
        if last is None or last.record.state == State.OPEN:
            return False
        if isinstance(member, Change):
            size = last.sizes.get(series_name(member), member.change)
            if clearly_larger(member.change, size, member.threshold):
                return False
    return True
