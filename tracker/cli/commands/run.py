"""`run`, `show` and `list`."""

import logging
from typing import Annotated

import typer

from tracker.cli import options
from tracker.errors import ExitCode
from tracker.patterns import matches

app = typer.Typer()
_log = logging.getLogger(__name__)


@app.command()
def run(
    revision: Annotated[
        str | None, typer.Argument(metavar="REV | A..B", help="Default: the working tree.")
    ] = None,
    patterns: options.Patterns = None,
    targets: options.Targets = None,
    quick: options.Quick = False,
    processes: Annotated[
        int | None, typer.Option(min=1, max=100, metavar="N", help="Processes for each case. Default: 3.")
    ] = None,
    suites_from: options.SuitesFrom = None,
    address: options.Address = None,
    store: options.StoreLocation = None,
    json: options.Json = False,
) -> None:
    """Measure the benchmarks and store the results."""
    from tracker.history.project import Project
    from tracker.history.results import exit_code_of
    from tracker.pipeline.run import Selection, run_revisions
    from tracker.report.results import print_results, results_document
    from tracker.report.text import strict_json

    project = Project.open(store)
    selection = Selection(patterns=patterns, quick=quick, processes=processes or project.config.processes)
    report = run_revisions(
        project, revision, selection, targets=targets, address=address, suites_from=suites_from
    )
    if json:
        print(strict_json({"run": report.run} | results_document(report.results)))
    elif report.results:
        print_results(report.results, project.store.commits())
    if report.results:
        hint = (
            " `tracker show --logs` has the failures' logs." if any(r.blocks for r in report.results) else ""
        )
        _log.info("Stored as run %s in %s.%s", report.run, project.store.location, hint)
    code = exit_code_of(report.results)
    raise typer.Exit(code or (ExitCode.NO_VERDICT if report.interrupted else ExitCode.CLEAN))


@app.command()
def show(
    revision: Annotated[str | None, typer.Argument(metavar="REV", help="Default: the working tree.")] = None,
    patterns: options.Patterns = None,
    targets: options.Targets = None,
    logs: Annotated[bool, typer.Option("--logs", help="Print the end of each failure's log.")] = False,
    store: options.StoreLocation = None,
    json: options.Json = False,
) -> None:
    """Print the stored results of one commit."""
    from tracker.history.project import Project
    from tracker.history.results import results_to_show
    from tracker.report.results import print_results, results_document
    from tracker.report.text import strict_json

    project = Project.open(store)
    stored = results_to_show(project, revision)
    results = [r for r in stored if matches(r.case, patterns) and (not targets or r.target in targets)]
    if json:
        print(strict_json(results_document(results)))
    elif results:
        print_results(results, project.store.commits(), logs=logs)
    if not stored:
        command = f"tracker run {revision}" if revision else "tracker run"
        _log.info(
            "No results for %s in %s. `%s` makes some.",
            revision or "any commit",
            project.store.location,
            command,
        )
    elif not results:
        _log.info("No stored result of that commit matches -k and --target.")


@app.command("list")
def list_cases(
    patterns: options.Patterns = None,
    targets: options.Targets = None,
    quick: options.Quick = False,
    store: options.StoreLocation = None,
    json: options.Json = False,
) -> None:
    """Print the cases that a run would plan. Needs no such GPU."""
    from tracker.history.project import Project
    from tracker.pipeline.listing import planned_cases
    from tracker.report.cases import cases_document, print_cases
    from tracker.report.text import strict_json

    planned = planned_cases(Project.open(store), targets, patterns, quick=quick)
    if json:
        print(strict_json(cases_document(planned)))
    else:
        print_cases(planned)
