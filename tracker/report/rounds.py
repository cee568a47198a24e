"""What a round of `tracker schedule` did, for terminals and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from tracker.analysis.changes import Incident
from tracker.errors import ExitCode
from tracker.history.coverage import Alarm
from tracker.history.trunk import Trunk
from tracker.report.console import cell, results_console
from tracker.report.incidents import incidents_document, print_alarm, print_incident
from tracker.units import counted


@dataclass
class Watch:
    """One target's part in a round."""

    target: str
    measured: list[str] = field(default_factory=list)  # commits, in the order of measuring
    lacking: int = 0  # older commits that are left for a later round
    confirmed: list[str] = field(default_factory=list)  # cases, as are the next two
    noise: list[str] = field(default_factory=list)
    bisected: list[str] = field(default_factory=list)
    busy: bool = False  # another schedule is at work on it
    trouble: str | None = None


@dataclass
class Round:
    watches: Sequence[Watch] = ()
    trunk: Trunk = field(default_factory=Trunk)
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
        hindered = self.interrupted or self.troubles or any(watch.trouble for watch in self.watches)
        return ExitCode.NO_VERDICT if hindered else ExitCode.CLEAN


def round_document(done: Round) -> dict[str, Any]:
    return {
        "targets": list(map(asdict, done.watches)),
        **incidents_document(done.incidents, done.alarms),
        **{key: getattr(done, key) for key in ("announced", "set_aside", "troubles", "out_of_time")},
    }


def print_round(done: Round) -> None:
    console = results_console()
    for incident in done.incidents:
        print_incident(console, incident, done.trunk)
    for alarm in done.alarms:
        print_alarm(console, alarm)
    cut_short = done.out_of_time or done.interrupted
    for watch in done.watches:
        console.print(cell(f"{watch.target}: {_watch_words(watch, cut_short)}.", "red" * bool(watch.trouble)))
    for node, why in done.set_aside.items():
        console.print(cell(f"Set aside {node}: {why}.", "yellow"))
    for trouble in done.troubles:
        console.print(cell(trouble, "red"))
    if cut_short:
        cause = "The time budget ran out" if done.out_of_time else "Interrupted"
        console.print(f"{cause}; the next round goes on from here.")
    found = counted(len(done.incidents), "open incident") if done.incidents else "No open incident"
    told = f"; {len(done.announced):,} announced" if done.announced else ""
    console.print(cell(f"{found} on {done.trunk.branch}{told}."))


def _watch_words(watch: Watch, cut_short: bool) -> str:
    if watch.busy:
        return "another schedule is at work on it"
    parts = [
        words.format(counted(count, noun))
        for words, count, noun in (
            ("measured {}", len(watch.measured), "commit"),
            ("confirmed {}", len(watch.confirmed), "slowdown"),
            ("closed {} as noise", len(watch.noise), "suspicion"),
            ("bisected {}", len(watch.bisected), "case"),
            ("{} still to measure", watch.lacking, "older commit"),
        )
        if count
    ]
    parts += [watch.trouble.rstrip(".")] if watch.trouble else []
    return "; ".join(parts) or ("no commit was finished" if cut_short else "up to date")
