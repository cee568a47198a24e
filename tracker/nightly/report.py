"""What a round of `tracker schedule` did, for terminals and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from tracker.errors import ExitCode
from tracker.history.alarms import Alarm
from tracker.history.history import History
from tracker.history.report.incidents import incidents_document, print_alarm, print_incident
from tracker.model.changes import Incident
from tracker.output.console import cell, results_console
from tracker.units import counted


@dataclass
class TargetReport:
    """One target's part in a round."""

    target: str
    measured: list[str] = field(default_factory=list)  # commits, in the order of measuring
    untouched: list[str] = field(default_factory=list)  # commits that can touch no case
    lacking: int = 0  # older commits that are left for a later round
    confirmed: list[str] = field(default_factory=list)  # cases, as are the next three
    noise: list[str] = field(default_factory=list)
    bisected: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # their results
    busy: bool = False  # another schedule is at work on it
    trouble: str | None = None


@dataclass
class RoundReport:
    reports: Sequence[TargetReport] = ()
    history: History = field(init=False)  # as the round left it
    incidents: Sequence[Incident] = ()  # the open ones
    alarms: Sequence[Alarm] = ()
    announced: Sequence[str] = ()
    set_aside: Mapping[str, str] = field(default_factory=dict)  # nodes, and why
    troubles: list[str] = field(default_factory=list)
    out_of_time: bool = False
    interrupted: bool = False
    has_bad_input: bool = False

    @property
    def exit_code(self) -> ExitCode:
        if self.has_bad_input:
            return ExitCode.BAD_INPUT
        hindered = self.interrupted or self.troubles or any(report.trouble for report in self.reports)
        return ExitCode.NO_VERDICT if hindered else ExitCode.CLEAN


def round_document(done: RoundReport) -> dict[str, Any]:
    return {
        "targets": list(map(asdict, done.reports)),
        **incidents_document(done.incidents, done.alarms, done.history),
        **{key: getattr(done, key) for key in ("announced", "set_aside", "troubles", "out_of_time")},
    }


def print_round(done: RoundReport) -> None:
    console = results_console()
    for incident in done.incidents:
        print_incident(console, incident, done.history)
    for alarm in done.alarms:
        print_alarm(console, alarm)
    cut_short = done.out_of_time or done.interrupted
    for report in done.reports:
        console.print(
            cell(f"{report.target}: {_watch_words(report, cut_short)}.", "red" * bool(report.trouble))
        )
    for node, why in done.set_aside.items():
        console.print(cell(f"Set aside {node}: {why}.", "yellow"))
    for trouble in done.troubles:
        console.print(cell(trouble, "red"))
    if cut_short:
        cause = "The time budget ran out" if done.out_of_time else "Interrupted"
        console.print(f"{cause}; the next round goes on from here.")
    found = counted(len(done.incidents), "open incident") if done.incidents else "No open incident"
    told = f"; {len(done.announced):,} announced" if done.announced else ""
    console.print(cell(f"{found} on {done.history.trunk.branch}{told}."))


def _watch_words(report: TargetReport, cut_short: bool) -> str:
    if report.busy:
        return "another schedule is at work on it"
    parts = [
        words.format(counted(count, noun))
        for words, count, noun in (
            ("measured {}", len(report.measured), "commit"),
            ("passed over {} that can touch no case", len(report.untouched), "commit"),
            ("confirmed {}", len(report.confirmed), "slowdown"),
            ("closed {} as noise", len(report.noise), "suspicion"),
            ("bisected {}", len(report.bisected), "case"),
            ("found {}", len(report.changed), "changed result"),
            ("{} still to measure", report.lacking, "older commit"),
        )
        if count
    ]
    parts += [report.trouble.rstrip(".")] if report.trouble else []
    return "; ".join(parts) or ("no commit was finished" if cut_short else "up to date")
