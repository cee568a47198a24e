from typing import Annotated

import typer

from tracker.cli.options import Json, Patterns, StoreLocation, Targets

app = typer.Typer()


@app.command()
def regressions(
    patterns: Patterns = None,
    targets: Targets = None,
    closed: Annotated[
        bool, typer.Option("--all", help="Also fixed, accepted and noise. JSON always has them.")
    ] = False,
    store: StoreLocation = None,
    json: Json = False,
) -> None:
    """List the trunk's open incidents, worst first, and its alarms."""
    from tracker.cli.project import open_project
    from tracker.history.history import History
    from tracker.history.report.incidents import incidents_document, print_regressions
    from tracker.output.text import strict_json

    history = History(open_project(store))
    history.warn_of_typos(targets)
    incidents = history.incidents(patterns, targets)
    alarms = history.alarms(patterns, targets, dismissed=closed or json)
    if json:
        print(strict_json(incidents_document(incidents, alarms, history)))
    else:
        measured = history.has_results(patterns, targets)
        print_regressions(
            incidents,
            alarms,
            history,
            closed=closed,
            measured=measured,
            filtered=bool(patterns or targets),
        )
