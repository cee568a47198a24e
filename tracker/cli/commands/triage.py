from enum import StrEnum
from typing import Annotated

import typer

from tracker.cli.options import Json, StoreLocation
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
    store: StoreLocation = None,
    json: Json = False,
) -> None:
    """Accept an incident, call it noise, or reopen it.

    With only an ID, show it in full. With nothing, list every incident and the decisions on it.
    """
    from tracker.analysis.changes import Incident, State
    from tracker.history.history import History
    from tracker.history.project import Project
    from tracker.report.console import results_console
    from tracker.report.incidents import incidents_document, print_alarm, print_incident, print_regressions
    from tracker.report.text import strict_json

    if decision is None and (reason or author):
        raise InputError("Say what you decide, as in `tracker triage ID accepted --reason TEXT`.")
    project = Project.open(store)
    history = History(project)
    if id_ is None:
        incidents, alarms = history.incidents(), history.alarms(dismissed=True)
    else:
        if decision:
            found = history.triage(id_, State(decision), author=author or project.user_name(), reason=reason)
        else:
            found = history.find(id_)
        incidents, alarms = ([found], []) if isinstance(found, Incident) else ([], [found])
    if json:
        print(strict_json(incidents_document(incidents, alarms)))
    elif id_ is None:
        print_regressions(incidents, alarms, history.trunk, closed=True, measured=history.has_results())
    elif incidents:
        print_incident(results_console(), incidents[0], history.trunk, rows=None)
    else:
        print_alarm(results_console(), alarms[0], rows=None)
