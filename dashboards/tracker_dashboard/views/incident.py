"""All incidents and alarms, or one: its shapes, culprit, likely cause, commands and triage."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import streamlit as st

from tracker.analysis.changes import Breakage, Change, Incident, State, series_name
from tracker.analysis.explanations import explain
from tracker.errors import InputError, TrackerError
from tracker.history.coverage import Alarm
from tracker.model import Attempt, Outcome
from tracker.report.changes import change_notes
from tracker.report.text import short_commit
from tracker_dashboard import address
from tracker_dashboard.pictures import ShapeMap, benchmark_of, heat, shape_map, sparkline
from tracker_dashboard.rendering import command, heading, notice, show
from tracker_dashboard.site import Site

_PAGE = 15
_MAPS = 6
_DECISIONS = {State.ACCEPTED: "Accept", State.NOISE: "Call it noise", State.OPEN: "Reopen"}


class Card(NamedTuple):
    incident: Incident
    benchmarks: list[str]
    picture: str


class HeatMap(NamedTuple):
    benchmark: str
    target: str
    metric: str  # empty for failures
    shapes: ShapeMap
    members: dict[str, Change | Breakage]
    strength: dict[str, int]
    timed: set[str]  # the cases that have a series; a plain test has none


def cards(site: Site, incidents: Sequence[Incident]) -> list[Card]:
    positions, made = site.history.trunk.positions, []
    for incident in map(_still_wrong, incidents):
        case, target, metric = series_name(incident.members[0])
        picture = sparkline(site.series(case, target, metric or "time"), positions[incident.first_bad])
        made.append(
            Card(incident, list(dict.fromkeys(benchmark_of(m.case) for m in incident.members)), picture)
        )
    return made


def _still_wrong(incident: Incident) -> Incident:
    """An open incident is summed up without the series that have recovered."""
    breakages, changes = incident.standing
    return replace(incident, breakages=breakages, changes=changes) if breakages or changes else incident


def draw(site: Site) -> None:
    if not (id_ := address.parameter("id")):
        _draw_list(site)
        return
    alarms = site.history.alarms(now=site.now(), dismissed=True)
    found = site.history.incident(id_) or next((alarm for alarm in alarms if alarm.id == id_), None)
    if found is None:
        raise InputError(f"No incident or alarm has the id '{id_}'. More results may have explained it away.")
    if isinstance(found, Alarm):
        show("alarm.html", trunk=site.history.trunk, alarm=found)
        _draw_triage(site, found.id, [State.OPEN] if found.dismissed else [State.ACCEPTED])
    else:
        _draw_incident(site, found)


def _draw_list(site: Site) -> None:
    state, page = address.parameter("state", "open"), address.number("page", 1)
    if state not in list(State):
        raise InputError(f"An incident is {', '.join(State)}; not '{state}'.")
    by_state = {own.value: [i for i in site.history.incidents() if i.state is own] for own in State}
    show(
        "incidents.html",
        trunk=site.history.trunk,
        by_state=by_state,
        state=state,
        page=page,
        size=_PAGE,
        cards=cards(site, by_state[state][(page - 1) * _PAGE : page * _PAGE]),
        alarms=site.history.alarms(now=site.now(), dismissed=True),
    )


def _draw_incident(site: Site, incident: Incident) -> None:
    trunk = site.history.trunk
    show("incident_head.html", trunk=trunk, card=cards(site, [incident])[0])
    main, side = st.columns([5, 3], gap="large")
    with side:
        _draw_commands(site, _still_wrong(incident))
        if incident.state is not State.FIXED:
            choices = [State.ACCEPTED, State.NOISE] if incident.state is State.OPEN else [State.OPEN]
            _draw_triage(site, incident.id, choices)
    with main:
        causes, failure = site.remember(
            lambda: _evidence(site, _still_wrong(incident)), "evidence", incident.id
        )
        maps, more = _heat_maps(site, incident)
        show(
            "incident.html",
            trunk=trunk,
            incident=incident,
            causes=causes,
            worst=_still_wrong(incident).changes[:1],
            failure=failure,
            maps=maps,
            more=more,
        )


def _evidence(site: Site, incident: Incident) -> tuple[list[str], Attempt | None]:
    """What else differs across the worst change, and an attempt that shows the first failure."""
    causes: list[str] = []
    failure = None
    for breakage in incident.breakages[:1]:
        attempts = site.history.attempts(breakage.case, breakage.target, breakage.commit)
        failure = next((attempt for attempt in attempts if attempt.outcome.is_failure), None)
    for worst in incident.changes[:1]:
        if worst.previous != worst.commit:
            sides = (
                site.history.attempts(worst.case, worst.target, c) for c in (worst.previous, worst.commit)
            )
            causes = explain(*([a for a in side if a.outcome is Outcome.PASSED] for side in sides))
        causes = causes or change_notes(worst)
    return causes, failure


def _heat_maps(site: Site, incident: Incident) -> tuple[list[HeatMap], int]:
    """Each holds the benchmark's untouched shapes too: which ones escaped is a clue."""
    groups: dict[tuple[str, str, str], dict[str, Change | Breakage]] = defaultdict(dict)
    for member in incident.members:
        case, target, metric = series_name(member)
        groups[benchmark_of(case), target, metric][case] = member
    severities = [change.severity for change in _still_wrong(incident).changes]
    everything = site.all_series()
    maps = []
    for (benchmark, target, metric), members in list(groups.items())[:_MAPS]:
        siblings = {s.case for s in everything if s.target == target and benchmark_of(s.case) == benchmark}
        strength = {
            case: heat(m.severity, severities) for case, m in members.items() if isinstance(m, Change)
        }
        shapes = shape_map(sorted(siblings | members.keys()))
        maps.append(HeatMap(benchmark, target, metric, shapes, members, strength, siblings))
    return maps, len(groups) - len(maps)


def _draw_commands(site: Site, incident: Incident) -> None:
    trunk, worst = site.history.trunk, incident.members[0]
    ends = [end for end in dict.fromkeys([incident.last_good, incident.first_bad]) if end]
    if not all(trunk.commits[trunk.positions[end]].in_git for end in ends):
        return  # a plain label cannot be checked out
    arguments = [*map(short_commit, ends), "-k", worst.case, "--target", worst.target]
    heading("Reproduce")
    command(shlex.join(["tracker", "compare" if ends[1:] else "run", *arguments]))
    if ends[1:] and incident.kind != "drift":
        heading("Bisect", "" if incident.untested else "only to check: the culprit is known")
        command(shlex.join(["tracker", "bisect", *arguments]))


def _draw_triage(site: Site, id_: str, choices: Sequence[State]) -> None:
    heading("Triage")
    headers = st.context.headers
    if refusal := site.access.refusal(headers):
        notice(refusal, "With access to the store, use the command line:")
        command(shlex.join(["tracker", "triage", id_, choices[0], "--reason", "…"]))
        return
    with st.form(f"triage-{id_}-{choices[0]}", enter_to_submit=False):
        reason = st.text_input("Reason", max_chars=1000, placeholder="The next reader will want to know why")
        author = site.access.visitor(headers) or st.text_input(
            "Your name", site.local_user() if site.access.is_local(headers) else "", max_chars=100
        )
        with st.container(horizontal=True):
            pressed = [state for state in choices if st.form_submit_button(_DECISIONS[state])]
    if not pressed:
        return
    try:
        if not author.strip():
            raise InputError("Give your name: it is kept with the decision.")
        site.history.triage(id_, pressed[0], author=author.strip(), reason=reason)
    except TrackerError as error:
        notice("Not recorded", str(error), tone="warn")
    else:
        site.changed()
        st.rerun()
