"""`run`, `show` and `list`."""

import contextlib
import gc
import logging
from typing import Annotated

import typer

from tracker.baselines import Baselines
from tracker.cli import options
from tracker.errors import ExitCode, InfraError
from tracker.names.patterns import is_chosen

app = typer.Typer()
_log = logging.getLogger(__name__)


@app.command()
def run(
    revision: Annotated[str | None, options.revision("REV | A..B", "Default: the working tree.")] = None,
    patterns: options.Patterns = None,
    targets: options.Targets = None,
    quick: options.Quick = False,
    processes: Annotated[
        int | None, typer.Option(min=1, max=100, metavar="N", help="Processes for each case. Default: 3.")
    ] = None,
    suites_from: options.SuitesFrom = None,
    address: options.Address = None,
    store: options.StoreLocation = None,
    no_store: Annotated[bool, typer.Option("--no-store", help="Print the results, and keep none.")] = False,
    json: options.Json = False,
) -> None:
    """Measure the benchmarks and store the results."""
    from tracker.cli.project import open_project, without_store
    from tracker.measure.report import print_results, results_document
    from tracker.measure.run import Selection, run_revisions
    from tracker.output.text import strict_json
    from tracker.project.results import exit_code_of
    from tracker.project.speedups import speedups

    with without_store() if no_store else contextlib.nullcontext(open_project(store)) as project:
        selection = Selection(patterns=patterns, quick=quick, processes=processes or project.config.processes)
        report = run_revisions(
            project, revision, selection, targets=targets, address=address, suites_from=suites_from
        )
        baselines = Baselines(project.config.baselines)
        ratios = speedups(report.results, baselines)
        if json:
            print(strict_json({"run": report.run} | results_document(report.results, ratios)))
        elif report.results:
            print_results(report.results, project.store.commits(), ratios, logs=no_store)
    if report.interrupted:
        _log.warning("Interrupted. A suite or script that had not given its cases by then is not shown.")
    if not (report.is_stored or no_store):
        raise InfraError(f"Run {report.run} is not stored in {project.store.location}.")
    if report.results and not no_store:
        hint = (
            " `tracker show --logs` has the failures' logs." if any(r.blocks for r in report.results) else ""
        )
        _log.info("Stored as run %s in %s.%s", report.run, project.store.location, hint)
    code = exit_code_of([r for r in report.results if not baselines.is_baseline(r.case)] or report.results)
    raise typer.Exit(code or (ExitCode.NO_VERDICT if report.interrupted else ExitCode.CLEAN))


@app.command()
def show(
    revision: Annotated[str | None, options.revision("REV", "Default: the working tree.")] = None,
    patterns: options.Patterns = None,
    targets: options.Targets = None,
    logs: Annotated[bool, typer.Option("--logs", help="Print the end of each failure's log.")] = False,
    store: options.StoreLocation = None,
    json: options.Json = False,
) -> None:
    """Print the stored results of one commit."""
    from tracker.cli.project import open_project
    from tracker.measure.report import print_results, results_document
    from tracker.output.text import strict_json
    from tracker.project.results import results_to_show
    from tracker.project.speedups import speedups

    gc.disable()  # it would scan every result again and again, to find no garbage
    project = open_project(store)
    stored = results_to_show(project, revision)
    results = [r for r in stored if is_chosen(r.case, r.target, patterns, targets)]
    ratios = speedups(stored, Baselines(project.config.baselines))
    if json:
        print(strict_json(results_document(results, ratios)))
    elif results:
        print_results(results, project.store.commits(), ratios, logs=logs)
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
    from tracker.cli.project import open_project
    from tracker.measure.case_list import cases_document, print_cases
    from tracker.measure.listing import planned_cases
    from tracker.output.text import strict_json

    planned, error = planned_cases(open_project(store), targets, patterns, quick=quick)
    if planned and not json:
        print_cases(planned)
    if error:  # and no JSON, since a program would take it for the whole list
        raise error
    if json:
        print(strict_json(cases_document(planned)))
