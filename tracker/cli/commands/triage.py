from enum import StrEnum
from typing import Annotated

import typer

from tracker.cli.options import Json, Patterns, StoreLocation, Targets
from tracker.errors import InputError

app = typer.Typer()


class Decision(StrEnum):
    ACCEPTED = "accepted"
    NOISE = "noise"
    OPEN = "open"


@app.command()
def triage(
    id_: Annotated[str | None, typer.Argument(metavar="ID", help="An incident or an alarm.")] = None,
    decision: Annotated[Decision | None, typer.Argument(metavar="DECISION", help="What you decide.")] = None,
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. A decision needs one.")] = "",
    author: Annotated[str, typer.Option("--by", metavar="NAME", help="Who decides. Default: you.")] = "",
    patterns: Patterns = None,
    targets: Targets = None,
    store: StoreLocation = None,
    json: Json = False,
) -> None:
    """Accept an incident, call it noise, or reopen it.

    With -k or --target, decide on only that part, which gets an ID of its own.

    With only an ID, show it in full. With nothing, list every incident and the decisions on it.
    """
    from tracker.cli.project import open_project
    from tracker.history import decisions
    from tracker.history.alarms import Alarm
    from tracker.history.history import History
    from tracker.history.report.incidents import (
        incidents_document,
        print_alarm,
        print_incident,
        print_regressions,
    )
    from tracker.model.changes import Incident, State
    from tracker.output.console import results_console
    from tracker.output.text import strict_json

    if decision is None and (reason or author or (id_ and (patterns or targets))):
        raise InputError("Say what you decide, as in `tracker triage ID accepted --reason TEXT`.")
    project = open_project(store)
    history = History(project)
    if id_ is None:
        history.warn_of_typos(targets)
        incidents = history.incidents(patterns, targets)
        alarms = history.alarms(patterns, targets, dismissed=True)
    else:
        if decision:
            author, state = author or project.user_name(), State(decision)
            found = decisions.triage(
                history, id_, state, author=author, reason=reason, patterns=patterns, targets=targets
            )
        else:
            found = history.find(id_)
        shown = history.with_parts(found)
        incidents = [item for item in shown if isinstance(item, Incident)]
        alarms = [item for item in shown if isinstance(item, Alarm)]
    if json:
        print(strict_json(incidents_document(incidents, alarms, history)))
    elif id_ is None:
        measured, filtered = history.has_results(patterns, targets), bool(patterns or targets)
        print_regressions(incidents, alarms, history, closed=True, measured=measured, filtered=filtered)
    else:
        for incident in incidents:
            print_incident(results_console(), incident, history, rows=None)
        for alarm in alarms:
            print_alarm(results_console(), alarm, rows=None)
