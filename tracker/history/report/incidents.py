"""Incidents and alarms, for terminals and JSON."""

import shlex
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

from tracker.history.alarms import Alarm
from tracker.history.history import History
from tracker.history.incident_arguments import incident_arguments, incident_ends
from tracker.history.incident_lines import incident_lines
from tracker.history.report.changes import (
    partial_fix_words,
    place_words,
    print_no_results,
    shift_words,
)
from tracker.model.changes import Breakage, Change, Incident, State, series_name
from tracker.model.records import AlarmDecided, IncidentSeen
from tracker.names.commit_ids import short_commit
from tracker.output.console import ResultsConsole, cell, plain_table, print_table, results_console
from tracker.output.source_lines import print_lines
from tracker.project.trunk import Trunk
from tracker.units import counted, format_change, format_value

_ROWS = 10
_SHIFTS = 5


def incidents_document(
    incidents: Sequence[Incident], alarms: Sequence[Alarm], history: History
) -> dict[str, Any]:
    return {
        "incidents": [_incident_document(incident, history) for incident in incidents],
        "alarms": list(map(_alarm_document, alarms)),
    }


def _incident_document(incident: Incident, history: History) -> dict[str, Any]:
    keys = ("id", "state", "first_bad", "last_good", "untested", "kind", "provisional", "fixed_by")
    failures = [
        {"case": b.case, "target": b.target, "metric": None, "change": None, "outcome": b.outcome}
        for b in incident.breakages
    ]
    slowdowns = [
        {"case": c.case, "target": c.target, "metric": c.metric, "change": c.change} for c in incident.changes
    ]
    results = [
        {"case": r.case, "target": r.target, "metric": None, "change": None, "how": r.how}
        for r in incident.results
    ]
    return {key: getattr(incident, key) for key in keys} | {
        "cases": failures + results + slowdowns,
        "notes": [*map(shift_words, incident.shifts), *incident_notes(incident)],
        "lines": list(map(asdict, incident_lines(history, incident))),
        "decisions": list(map(_decision_document, incident.decisions)),
    }


def _alarm_document(alarm: Alarm) -> dict[str, Any]:
    document = {key: getattr(alarm, key) for key in ("id", "kind", "target", "commit", "message", "cases")}
    return document | {"state": alarm.dismissed.state if alarm.dismissed else "open"}


def _decision_document(record: IncidentSeen) -> dict[str, Any]:
    return {key: getattr(record, key) for key in ("state", "author", "reason", "time")}


def incident_headline(incident: Incident) -> str:
    """What happened, such as "2 cases fail, 12 series regressed by up to 8.0% on h100"."""
    parts = []
    breakages, changes = incident.unrecovered
    if failing := len(breakages):
        parts.append(f"{counted(failing, 'case')} {'fails' if failing == 1 else 'fail'}")
    if changed := len(incident.unrestored):
        parts.append(f"{counted(changed, 'result')} changed")
    if changes:
        worst = changes[0].change
        size = "" if worst is None else f" by {'up to ' if changes[1:] else ''}{abs(worst):.1%}"
        parts.append(f"{counted(len(changes), 'series', 'series')} regressed{size}")
    return f"{', '.join(parts)} on {', '.join(sorted({member.target for member in incident.members}))}"


def incident_notes(incident: Incident) -> list[str]:
    """What its figures and its range do not tell."""
    notes = []
    if alike := [change for change in incident.unrecovered[1] if change.baseline_change is not None]:
        which = f"The baseline of {alike[0].case} moved too, by {format_change(alike[0].baseline_change)}"
        others = f", as did those of {len(alike) - 1:,} more series" if alike[1:] else ""
        notes.append(f"{which}{others}, so the cause may be the environment")
    if incident.failing:
        notes.append(f"Now failing, so the figures are from before that: {_some_cases(incident.failing)}")
    if incident.stopped:
        notes.append(f"No longer running, so a fix cannot show: {_some_cases(incident.stopped)}")
    return notes


def _some_cases(cases: Collection[tuple[str, str]]) -> str:
    case, target = min(cases)
    more = f", and {len(cases) - 1:,} more" if len(cases) > 1 else ""
    return f"{case} on {target}{more}"


def origin_words(incident: Incident) -> str:
    """How a part came to be apart. The id of the whole follows."""
    return "Taken from" if incident.decisions else "Not covered by the decision on"


def incident_place(incident: Incident, trunk: Trunk) -> str:
    return place_words(incident.last_good, incident.first_bad, trunk, drift=incident.kind == "drift")


def next_command(incident: Incident, history: History) -> str | None:
    """The command that narrows the range or reproduces the incident, where there is one."""
    if len(incident_ends(history, incident)) < 2:
        return None
    verb = "bisect" if incident.untested and incident.kind != "drift" else "compare"
    return shlex.join(["tracker", verb, *incident_arguments(history, incident)])


def decision_words(record: IncidentSeen | AlarmDecided) -> str:
    verb = {"open": "Reopened", "accepted": "Accepted", "noise": "Called noise"}[record.state or "open"]
    return (
        f"{verb} by {record.author} on {time.strftime('%Y-%m-%d', time.gmtime(record.time))}: {record.reason}"
    )


def print_regressions(
    incidents: Sequence[Incident],
    alarms: Sequence[Alarm],
    history: History,
    *,
    closed: bool,
    measured: bool,
    filtered: bool = False,
) -> None:
    console, trunk = results_console(), history.trunk
    for incident in incidents:
        if closed or incident.state is State.OPEN:
            print_incident(console, incident, history)
    for alarm in alarms:
        print_alarm(console, alarm)
    if not measured:
        print_no_results(trunk, filtered=filtered)
        return
    states = Counter(incident.state for incident in incidents)
    summary = counted(states[State.OPEN], "open incident") if states[State.OPEN] else "No open incident"
    summary += f" on {trunk.branch}"
    if raised := sum(not alarm.dismissed for alarm in alarms):
        summary += f"; {counted(raised, 'alarm')}"
    if others := [
        f"{states[state]:,} {state}" for state in State if states[state] and state is not State.OPEN
    ]:
        summary += f". Closed: {', '.join(others)}{'' if closed else ' (--all lists them)'}"
    console.print(cell(f"{summary}."))


def print_incident(
    console: ResultsConsole, incident: Incident, history: History, rows: int | None = _ROWS
) -> None:
    trunk = history.trunk
    state = f"{incident.state}{', provisional' if incident.provisional else ''}"
    style = "bold red" if incident.state is State.OPEN else "bold"
    console.print(cell(f"{incident.id}  {state}  {incident_headline(incident)}", style))
    lines = [f"Began {incident_place(incident, trunk)}"]
    if incident.part_of:
        lines.append(f"{origin_words(incident)} {incident.part_of}")
    if shifts := incident.shifts:
        more = f"; and {len(shifts) - _SHIFTS:,} more" if shifts[_SHIFTS:] else ""
        lines.append(f"At the same time: {'; '.join(map(shift_words, shifts[:_SHIFTS]))}{more}")
    if wider := sum(
        m.span.width > incident.span.width + 1 for m in incident.members if incident.kind != "drift"
    ):
        lines.append(
            f"{counted(wider, 'series', 'series')} had no results so close, and may have another cause"
        )
    lines += incident_notes(incident)
    if incident.fixed_by:
        lines.append(f"Fixed {place_words(incident.last_bad, incident.fixed_by, trunk)}")
    refuted = (f"Closed as noise by {r.author}: {r.reason}" for c in incident.changes if (r := c.refuted))
    for line in (*lines, *dict.fromkeys(refuted), *map(decision_words, incident.decisions)):
        console.print(cell(f"  {line}"))

    if incident.results:
        _print_results(console, incident, rows)
    else:
        _print_figures(console, incident, rows)
    if rows and (more_rows := len(incident.members[rows:])):
        console.print(f"  and {more_rows:,} more: tracker triage {incident.id}")
    print_lines(console, incident_lines(history, incident), indent=2)
    if incident.state is State.OPEN and (command := next_command(incident, history)):
        console.print(cell(f"  Next: {command}"), soft_wrap=True)
    console.print()


def _print_results(console: ResultsConsole, incident: Incident, rows: int | None) -> None:
    for result in sorted(incident.results, key=lambda result: bool(result.fixed_by))[:rows]:
        back = " (restored)" if result.fixed_by and not incident.fixed_by else ""
        console.print(cell(f"  {result.case} on {result.target}{back}: {result.how}"))


def _print_figures(console: ResultsConsole, incident: Incident, rows: int | None) -> None:
    table = plain_table("", "case", "target", "metric", ">before", ">after", ">change", "")
    described: list[tuple[Change | Breakage, str, str, str, str]]
    described = [(b, "", "passed" if b.previous else "", b.outcome, "") for b in incident.breakages]
    for c in incident.changes:
        before, after = format_value(c.before, c.unit), format_value(c.after, c.unit)
        described.append((c, c.metric, before, after, format_change(c.change)))
    described.sort(key=lambda row: series_name(row[0]) in incident.recovered)
    for member, *words in described[:rows]:
        back = "recovered" if series_name(member) in incident.recovered and not incident.fixed_by else ""
        partly = partial_fix_words(member) if isinstance(member, Change) else ""
        table.add_row("", member.case, member.target, *words, back or partly)
    print_table(console, table)


def print_alarm(console: ResultsConsole, alarm: Alarm, rows: int | None = _ROWS) -> None:
    since = f"; last result at {short_commit(alarm.commit)}" if alarm.commit else ""
    state, style = ("dismissed", "bold") if alarm.dismissed else ("alarm", "bold yellow")
    console.print(cell(f"{alarm.id}  {state}  {alarm.message}{since}", style))
    if alarm.dismissed:
        console.print(cell(f"  {decision_words(alarm.dismissed)}"))
    for case in alarm.cases[:rows]:
        console.print(cell(f"  {case}"))
    if rows and alarm.cases[rows:]:
        console.print(f"  and {len(alarm.cases) - rows:,} more: tracker triage {alarm.id}")
    console.print()
