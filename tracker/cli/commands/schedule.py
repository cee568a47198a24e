import re
import signal
from typing import Annotated

import typer

from tracker.cli import options
from tracker.errors import InputError

app = typer.Typer()

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _seconds(option: str, text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) ?([smhd]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise InputError(f"{option} takes a time such as 90s, 30m or 4h, not '{text}'.")
    return float(found[1]) * _SECONDS[found[2]]


@app.command()
def schedule(
    budget: Annotated[str, typer.Option(metavar="TIME", help="Stop measuring after this long.")] = "4h",
    commits: Annotated[
        int, typer.Option(min=1, max=100_000, metavar="N", help="Keep the trunk's newest N commits measured.")
    ] = 50,
    every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Keep running, and start a round this often.")
    ] = None,
    give_way: Annotated[
        bool, typer.Option("--give-way", help="In GitHub Actions: stop when a job waits for this runner.")
    ] = False,
    patterns: options.Patterns = None,
    quick: options.Quick = False,
    no_skip: options.NoSkip = False,
    suites_from: options.SuitesFrom = None,
    targets: options.Targets = None,
    address: options.Address = None,
    store: options.StoreLocation = None,
    json: options.Json = False,
) -> None:
    """Keep the trunk measured, and confirm and bisect what is new."""
    seconds, interval = _seconds("--budget", budget), _seconds("--every", every) if every else None

    from tracker.cli.project import open_project
    from tracker.nightly.report import print_round, round_document
    from tracker.nightly.round import ScheduleOptions, run_round, run_rounds
    from tracker.output.text import strict_json

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    project = open_project(store)
    options = ScheduleOptions(
        targets=targets,
        patterns=patterns,
        quick=quick,
        suites_from=suites_from,
        commits=commits,
        budget=seconds,
        address=address,
        skip=not no_skip,
        give_way=give_way,
    )
    for done in run_rounds(project, options, interval) if interval else [run_round(project, options)]:
        if json:
            print(strict_json(round_document(done)), flush=True)
        else:
            print_round(done)
    raise typer.Exit(done.exit_code)
