"""All incidents and alarms, or one: its shapes, culprit, likely cause, commands and triage."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import streamlit as st

from tracker.errors import InputError, TrackerError
from tracker.model.changes import Change, Incident, Member, State, series_name
from tracker_dashboard import address
from tracker_dashboard.benchmark_data import series_by_benchmark
from tracker_dashboard.causes import Cause, cause_of_change
from tracker_dashboard.data import Alarm, DashboardData
from tracker_dashboard.listing import listing, page_of
from tracker_dashboard.pictures import ShapeMap, heat, shape_map, sparkline
from tracker_dashboard.plot_names import benchmark_of
from tracker_dashboard.rendering import command, heading, notice, show
from tracker_dashboard.views.search import main_first

_PAGE = 15
_MAPS = 4
_NOT_RECORDED = "not-recorded"
_DECISIONS = {State.ACCEPTED: "Accept", State.NOISE: "Call it noise", State.OPEN: "Reopen"}


class IncidentCard(NamedTuple):
    incident: Incident
    benchmarks: list[str]
    picture: str


class HeatMap(NamedTuple):
    benchmark: str
    target: str
    metric: str  # empty for failures
    shapes: ShapeMap
    members: dict[str, Member]
    strength: dict[str, int]
    timed: set[str]  # the cases that have a series; a plain test has none


def incident_cards(data: DashboardData, incidents: Sequence[Incident]) -> list[IncidentCard]:
    positions, made = data.trunk.positions, []
    for incident in map(_still_wrong, incidents):
        case, target, metric = series_name(incident.members[0])
        of_case = data.series_by_case.get((case, target), [])
        kind = data.query_of(incident.members[0]) if isinstance(incident.members[0], Change) else {}
        metric = metric or (min(of_case, key=main_first).metric if of_case else "")
        view = data.view_named([series for series in of_case if series.metric == metric], kind)
        picture = sparkline(view, positions[incident.first_bad])
        made.append(
            IncidentCard(
                incident, list(dict.fromkeys(benchmark_of(m.case) for m in incident.members)), picture
            )
        )
    return made


def _still_wrong(incident: Incident) -> Incident:
    """An open incident is summed up without the series that have recovered."""
    if incident.results:
        return replace(incident, results=incident.unrestored)
    breakages, changes = incident.unrecovered
    return replace(incident, breakages=breakages, changes=changes) if breakages or changes else incident


def draw(data: DashboardData) -> None:
    if not (id_ := address.parameter("id")):
        _draw_list(data)
        return
    if refusal := st.session_state.pop(_NOT_RECORDED, ""):
        notice("Not recorded", refusal, tone="warn")
    alarms = data.alarms(now=data.now(), dismissed=True)
    found = data.incident(id_) or next((alarm for alarm in alarms if alarm.id == id_), None)
    if found is None:
        raise InputError(f"No incident or alarm has the id '{id_}'. More results may have explained it away.")
    if isinstance(found, Alarm):
        show("alarm.html", alarm=found)
        _draw_triage(data, found, [State.OPEN] if found.dismissed else [State.ACCEPTED])
    else:
        _draw_incident(data, found)


def _draw_list(data: DashboardData) -> None:
    state = address.parameter("state", "open")
    if state not in list(State):
        raise InputError(f"An incident is {', '.join(State)}; not '{state}'.")
    by_state = {name.value: [i for i in data.incidents() if i.state is name] for name in State}
    page = page_of(by_state[state], _PAGE)
    show(
        "incidents.html",
        by_state=by_state,
        state=state,
        page=page,
        cards=incident_cards(data, page.shown),
        alarms=data.alarms(now=data.now(), dismissed=True),
    )


def _draw_incident(data: DashboardData, incident: Incident) -> None:
    targets = {member.target for member in _still_wrong(incident).members}
    silent = [
        coverage
        for coverage in data.coverage()
        if coverage.target in targets and coverage.is_silent(data.now())
    ]
    show("incident_head.html", card=incident_cards(data, [incident])[0], silent=silent)
    main, side = st.columns([2, 1], gap="large")
    with side:
        _draw_commands(data, _still_wrong(incident))
        if incident.state is not State.FIXED:
            choices = [State.ACCEPTED, State.NOISE] if incident.state is State.OPEN else [State.OPEN]
            _draw_triage(data, incident, choices)
    with main:
        if incident.results:
            show("incident_results.html", incident=incident)
        else:
            _draw_cause(data, _still_wrong(incident))
            _draw_shapes(data, incident)


def _draw_shapes(data: DashboardData, incident: Incident) -> None:
    groups: dict[tuple[str, str, str], dict[str, Member]] = defaultdict(dict)
    for member in incident.members:
        case, target, metric = series_name(member)
        groups[benchmark_of(case), target, metric][case] = member
    listed = listing("benchmarks", groups.items(), _MAPS, step=20)
    severities = [change.severity for change in _still_wrong(incident).changes]
    maps = [_heat_map(data, key, members, severities) for key, members in listed.shown]
    show("incident.html", incident=incident, maps=maps, listed=listed)


def _draw_cause(data: DashboardData, incident: Incident) -> None:
    """What else differs across the worst change, and an attempt that shows the first failure."""
    failure, cause = None, Cause()
    for breakage in incident.breakages[:1]:
        attempts = data.attempts(breakage.case, breakage.target, breakage.commit)
        failure = next((attempt for attempt in attempts if attempt.outcome.is_failure), None)
    worst = next(iter(incident.changes), None)
    if worst and worst.previous != worst.commit:
        cause = cause_of_change(data, worst)
    show("incident_cause.html", cause=cause, worst=worst, failure=failure, lines=data.source_lines(incident))


def _heat_map(
    data: DashboardData,
    key: tuple[str, str, str],
    members: dict[str, Member],
    severities: Sequence[float],
) -> HeatMap:
    """It has the benchmark's unaffected shapes too, which helps to find the cause."""
    benchmark, target, metric = key
    related = series_by_benchmark(data).get(benchmark, ())
    siblings = {s.case for s in related if s.target == target and metric in ("", s.metric)}
    strength = {case: heat(m.severity, severities) for case, m in members.items() if isinstance(m, Change)}
    shapes = shape_map(sorted(siblings | members.keys()))
    return HeatMap(benchmark, target, metric, shapes, members, strength, siblings)


def _draw_commands(data: DashboardData, incident: Incident) -> None:
    ends, arguments = data.ends_and_arguments(incident)
    if not ends:
        return
    heading("Reproduce")
    command(shlex.join(["tracker", "compare" if ends[1:] else "run", *arguments]))
    if ends[1:] and incident.kind != "drift":
        heading("Bisect", "" if incident.untested else "only to check: the culprit is known")
        command(shlex.join(["tracker", "bisect", *arguments]))


def _draw_triage(data: DashboardData, shown: Incident | Alarm, choices: Sequence[State]) -> None:
    heading("Triage")
    headers = st.context.headers
    if refusal := data.access.refusal(headers):
        notice(refusal, "With access to the store, use the command line:")
        command(shlex.join(["tracker", "triage", shown.id, choices[0], "--reason", "…"]))
        return
    form = f"triage-{shown.id}-{choices[0]}"
    with st.form(form, enter_to_submit=False):
        hint = "The next reader will want to know why"
        st.text_input("Reason", max_chars=1000, placeholder=hint, key=f"{form}-reason")
        if visitor := data.access.visitor(headers):
            show("signer.html", author=visitor)
        else:
            local = data.local_user() if data.access.is_local(headers) else ""
            st.text_input("Your name", local, max_chars=100, key=f"{form}-author")
        with st.container(horizontal=True):
            for state in choices:
                st.form_submit_button(
                    _DECISIONS[state], on_click=_decide, args=(data, shown, state, form, visitor)
                )


def _decide(data: DashboardData, shown: Incident | Alarm, state: State, form: str, visitor: str) -> None:
    """Runs before the page is drawn again, with the incident as the visitor saw it."""
    author = (visitor or st.session_state.get(f"{form}-author", "")).strip()
    try:
        if not author:
            raise InputError("Give your name: it is kept with the decision.")
        data.triage(shown, state, author=author, reason=st.session_state.get(f"{form}-reason", ""))
    except TrackerError as error:
        st.session_state[_NOT_RECORDED] = str(error)
