from typing import Annotated

import typer

from tracker.cli import options
from tracker.errors import InputError

app = typer.Typer()


@app.command()
def bisect(
    good: Annotated[
        str, options.revision("GOOD", "A commit without the slowdown, failure or changed result.")
    ],
    bad: Annotated[str, options.revision("BAD", "A later commit that has it.")],
    patterns: options.Patterns = None,
    suites_from: options.SuitesFrom = None,
    target: Annotated[
        str | None, typer.Option("--target", metavar="TARGET", help="Hardware: cpu, h100, mi300x, …")
    ] = None,
    address: options.Address = None,
    store: options.StoreLocation = None,
    json: options.Json = False,
) -> None:
    """Find the commit behind a case's slowdown, failure or changed result."""
    if not patterns:
        raise InputError("Name the case to bisect with -k. `tracker list` shows the cases.")

    from tracker.bisect.report import bisection_document, print_bisection
    from tracker.bisect.run import bisect_commits
    from tracker.cli.project import open_project
    from tracker.output.text import strict_json

    project = open_project(store)
    repository = project.require_repository("A bisect")
    found = bisect_commits(
        project,
        repository.resolve(good),
        repository.resolve(bad),
        patterns,
        target=target,
        suites_from=repository.resolve(suites_from) if suites_from else None,
        address=address,
    )
    if json:
        print(strict_json(bisection_document(found)))
    else:
        print_bisection(found)
    raise typer.Exit(found.exit_code)
