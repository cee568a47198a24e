from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.options import Address, Json, NoSkip, Patterns, StoreLocation, Targets
from tracker.errors import InputError

app = typer.Typer()


@app.command()
def pr(
    number: Annotated[
        int | None, typer.Argument(min=1, max=2**31 - 1, help="Default: the one that started this workflow.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the comment, and post nothing.")] = False,
    stored: Annotated[bool, typer.Option("--stored", help="Judge stored attempts; measure nothing.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Every case, not only the quick set.")] = False,
    no_skip: NoSkip = False,
    save: Annotated[
        Path | None, typer.Option("--save", metavar="FILE", help="Measure into a file, and post nothing.")
    ] = None,
    load: Annotated[
        Path | None, typer.Option("--load", metavar="FILE", help="Post a file that --save wrote.")
    ] = None,
    base: Annotated[
        str | None,
        typer.Option("--base", metavar="BRANCH", help="With --save: measure HEAD, and ask GitHub nothing."),
    ] = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Read results, CI jobs and commands again; measure nothing.")
    ] = False,
    patterns: Patterns = None,
    targets: Targets = None,
    address: Address = None,
    store: StoreLocation = None,
    json: Json = False,
) -> None:
    """Judge a pull request, and update its comment and status."""
    from tracker.bot.dependabot import store_for_saving
    from tracker.bot.measuring import MeasureOptions
    from tracker.bot.rendering import document, status_line
    from tracker.bot.run import PullRequestOptions, review
    from tracker.cli.project import open_project
    from tracker.output.text import strict_json

    selection = MeasureOptions(stored, full, targets or None, patterns or None, address, not no_skip)
    if (load or refresh) and (save or base or selection != MeasureOptions()):
        raise InputError("--load and --refresh measure nothing, so they take no option about measuring.")
    project = open_project(store_for_saving(store, save) if save else store)
    found = review(project, PullRequestOptions(number, selection, save, load, refresh, dry_run, base))
    if json:
        print(strict_json(document(found.status, found.number) if found else {"cases": [], "failures": []}))
    elif found and found.url:
        print(f"{status_line(found.status)}\n{found.url}")
    elif found:
        print(found.comment, end="")
    raise typer.Exit(found.exit_code if found else 0)
