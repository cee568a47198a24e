"""Gives each group of regressions and breakages a lasting id, and a state."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from tracker.analysis.aliases import aliased
from tracker.analysis.changes import Breakage, Change, Incident, Span, State, series_name
from tracker.analysis.incidents import Group, find_fixes, group_by_cause, is_back
from tracker.history.decisions import INCIDENT, SeriesName, clearly_larger
from tracker.history.trunk import Trunk
from tracker.model import Record

_MEMBERS_KEPT = 100  # of an incident's worst, to know it again
_STATE_ORDER = list(State)


def identity(incident: Incident, members: int = _MEMBERS_KEPT) -> dict[str, str]:
    """Enough to find the incident again after its range has moved or narrowed."""
    kept = [
        [*series_name(m), m.change if isinstance(m, Change) else None] for m in incident.members[:members]
    ]
    return {
        "first_bad": incident.first_bad,
        "last_good": incident.last_good or "",
        "kind": incident.kind,
        "series": json.dumps(kept),
    }


def build_incidents(
    changes: Sequence[Change],
    breakages: Sequence[Breakage],
    trunk: Trunk,
    arrivals: Mapping[str, str],
    sightings: Sequence[Record],
    aliases: Mapping[str, str],
) -> list[Incident]:
    """Open ones first, and worst first. `sightings` are the INCIDENT records, whose first id wins."""
    fixes: dict[int, Change] = {}
    for _, run in itertools.groupby(changes, attrgetter("case", "target", "metric", "timer", "unit")):
        own = list(run)
        fixes |= {id(own[place]): fix for place, fix in find_fixes(own).items()}
    regressions = [
        c for c in changes if c.blocks and c.verdict == "regressed" and not (c.by_card or c.accepted)
    ]
    groups = group_by_cause([*breakages, *regressions])
    matches = _matches(groups, [record for record in sightings if record.kind == INCIDENT], trunk, aliases)
    derived = _derived_ids(groups, trunk, arrivals)
    ids = _ids(matches, derived)
    incidents = [
        _incident(group, ids[place], derived[place], matches[place], fixes, trunk)
        for place, group in enumerate(groups)
    ]
    return sorted(incidents, key=_urgency)


def _urgency(incident: Incident) -> tuple[float, ...]:
    if incident.state is not State.OPEN:
        return _STATE_ORDER.index(incident.state), -incident.span.high
    breakages, changes = incident.standing
    worst = changes[0].severity if changes else 0
    return 0, incident.provisional, -len(breakages), -worst, -incident.span.high


@dataclass(frozen=True)
class _Match:
    record: Record
    sizes: Mapping[SeriesName, float | None]
    shared: int  # series
    order: int


def _matches(
    groups: Sequence[Group], records: Sequence[Record], trunk: Trunk, aliases: Mapping[str, str]
) -> list[list[_Match]]:
    """For each group, the records about it: those with one of its series, in about the same place."""
    homes: dict[SeriesName, list[tuple[int, Change | Breakage]]] = {}
    for place, group in enumerate(groups):
        for member in group.members:
            homes.setdefault(series_name(member), []).append((place, member))
    matches: list[list[_Match]] = [[] for _ in groups]
    for order, record in enumerate(records):
        if (position := trunk.positions.get(record.data["first_bad"])) is None:
            continue
        span = Span.between(trunk.positions.get(record.data["last_good"], position - 1), position)
        sizes = {(aliased(c, aliases), t, m): size for c, t, m, size in json.loads(record.data["series"])}
        places = [
            place
            for name in sizes
            for place, member in homes.get(name, ())
            if (member.reach.overlaps(span) or groups[place].span.overlaps(span))
            # A drift may first be seen as a step, but a step within an old drift's range is another matter.
            and (record.data["kind"] != "drift" or getattr(member, "kind", "") == "drift")
        ]
        for place in set(places):
            matches[place].append(_Match(record, sizes, places.count(place), order))
    return matches


def _derived_ids(groups: Sequence[Group], trunk: Trunk, arrivals: Mapping[str, str]) -> list[str]:
    """From the first bad commit to have been measured, which neither new commits nor bisection can change."""
    first_measured = [("~", 0)] * (len(trunk.commits) + 1)
    for position in reversed(range(len(trunk.commits))):
        own = arrivals.get(trunk.commits[position].id, "~"), position
        first_measured[position] = (
            min(own, first_measured[position + 1]) if own[0] != "~" else first_measured[position + 1]
        )
    ids = [""] * len(groups)
    taken: set[str] = set()
    for place, group in sorted(enumerate(groups), key=lambda pair: -pair[1].span.high):
        drift = getattr(group.members[0], "kind", "") == "drift"
        position = (group.span.low + 1 if drift else group.span.high) // 2
        seed = f"{trunk.commits[first_measured[position][1]].id} {drift} {group.span.high % 2}"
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
    claims = [(m.order, -m.shared, place, m.record.subject) for place, own in enumerate(matches) for m in own]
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
    fixes: Mapping[int, Change],
    trunk: Trunk,
) -> Incident:
    changes = sorted((m for m in group.members if isinstance(m, Change)), key=lambda c: (-c.severity, c.case))
    breakages = sorted(
        (m for m in group.members if isinstance(m, Breakage)), key=attrgetter("case", "target")
    )
    live = [change for change in changes if not change.refuted]
    fixing = {series_name(c): fixes[id(c)].commit for c in live if id(c) in fixes}
    fixing |= {series_name(breakage): breakage.fixed_by for breakage in breakages if breakage.fixed_by}
    # A noisy series may not show the fix as a step of its own.
    recovered = {*fixing, *(series_name(change) for change in live if fixing and is_back(change, change.now))}
    standing = {*map(series_name, live), *map(series_name, breakages)}
    fixed_by = (
        max(fixing.values(), key=trunk.positions.__getitem__) if fixing and standing <= recovered else None
    )

    decided = [match for match in matches if "state" in match.record.data]
    state = State.FIXED if fixed_by else State.OPEN if standing else State.NOISE
    if decided and (chosen := State(decided[-1].record.data["state"])) is not State.OPEN:
        if chosen is State.NOISE or not fixed_by:
            state = state if _has_grown(live, breakages, decided[-1]) else chosen
    elif decided and not fixed_by:
        state = State.OPEN

    first, last = group.span.low // 2, group.span.high // 2
    ever_good = bool(changes) or any(breakage.previous for breakage in breakages)
    return Incident(
        id=id_,
        state=state,
        first_bad=trunk.commits[last].id,
        last_good=trunk.commits[first].id if ever_good and first >= 0 else None,
        untested=[commit.id for commit in trunk.commits[first + 1 : last]],
        changes=live if standing else changes,
        breakages=breakages,
        recovered=frozenset(recovered),
        fixed_by=fixed_by,
        decisions=[match.record for match in decided],
        span=group.span,
        other_id=other_id,
    )


def _has_grown(changes: Sequence[Change], breakages: Sequence[Breakage], decision: _Match) -> bool:
    """A decision covers what its author saw, not a drift that went on, nor a failure that came later."""
    if breakages and decision.record.data["kind"] != "failure":
        return True
    return any(
        clearly_larger(change.change, decision.sizes[series_name(change)], change.threshold)
        for change in changes
        if series_name(change) in decision.sizes
    )
