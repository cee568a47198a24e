import typer

from tracker.cli.options import Json, Patterns, StoreLocation, Targets

app = typer.Typer()


@app.command()
def changes(
    patterns: Patterns = None, targets: Targets = None, store: StoreLocation = None, json: Json = False
) -> None:
    """List the steps and drifts along the trunk, newest first."""
    from tracker.cli.project import open_project
    from tracker.history.history import History
    from tracker.history.report.changes import change_document, print_changes, print_no_results
    from tracker.names.patterns import matches
    from tracker.output.text import strict_json

    history = History(open_project(store))
    history.warn_of_typos(targets)
    found = history.changes(patterns, targets)
    if json:
        print(strict_json({"changes": list(map(change_document, found))}))
    elif series := sum(matches(found.case, patterns) for found in history.search(targets=targets)):
        print_changes(found, history.trunk, series, brief=not patterns)
    else:
        print_no_results(history.trunk, filtered=bool(patterns or targets), what="figures")
