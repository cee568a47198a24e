from typing import Annotated

import typer

from tracker.cli import options
from tracker.errors import InputError

app = typer.Typer()


@app.command()
def compare(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The commit to compare against.")],
    head: Annotated[
        str | None, typer.Argument(metavar="HEAD", help="The commit to judge. Default: the working tree.")
    ] = None,
    stored: Annotated[bool, typer.Option("--stored", help="Judge stored attempts; measure nothing.")] = False,
    patterns: options.Patterns = None,
    quick: options.Quick = False,
    suites_from: options.SuitesFrom = None,
    targets: options.Targets = None,
    address: options.Address = None,
    store: options.StoreLocation = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    json: options.Json = False,
) -> None:
    """Say whether HEAD is slower than BASE, or broken, and why."""
    if json and markdown:
        raise InputError("Choose one of --json and --markdown.")
    if stored and (quick or suites_from):
        raise InputError("--quick and --suites-from choose what to measure, and --stored measures nothing.")

    from tracker.history.project import Project
    from tracker.report.comparison_json import comparison_document
    from tracker.report.comparison_markdown import comparison_markdown
    from tracker.report.comparison_terminal import print_comparison
    from tracker.report.text import strict_json

    project = Project.open(store)
    if stored:
        from tracker.history.stored_comparison import compare_stored

        snapshot = "" if head else project.require_repository("Leaving out HEAD").snapshot()
        comparison = compare_stored(
            project,
            project.resolve_stored(base),
            project.resolve_stored(head or "HEAD"),
            head_snapshot=snapshot,
            targets=targets,
            patterns=patterns,
        )
    else:
        from tracker.pipeline.compare import compare_commits

        repository = project.require_repository("Measuring a commit")
        comparison = compare_commits(
            project,
            repository.resolve(base),
            repository.resolve(head) if head else None,
            targets=targets,
            patterns=patterns,
            quick=quick,
            suites_from=repository.resolve(suites_from) if suites_from else None,
            address=address,
        )
    if json:
        print(strict_json(comparison_document(comparison)))
    elif markdown:
        print(comparison_markdown(comparison), end="")
    else:
        print_comparison(comparison)
    raise typer.Exit(comparison.exit_code)
