from typing import Annotated

import typer

from tracker.cli.options import Json, StoreLocation

app = typer.Typer()


@app.command()
def forget(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The id that `run` or `import` printed.")],
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Kept with the record.")] = "",
    store: StoreLocation = None,
    as_json: Json = False,
) -> None:
    """Withdraw a bad run or a mistaken import."""
    from tracker.history.project import Project
    from tracker.importers.names import clean_text
    from tracker.pipeline.forgetting import forget_run
    from tracker.report.text import strict_json
    from tracker.units import counted

    run = clean_text(run)
    attempts = forget_run(Project.open(store), run, clean_text(reason))
    if as_json:
        print(strict_json({"run": run, "attempts": attempts or 0}))
    elif attempts is None:
        print(f"Run {run} was already forgotten.")
    else:
        print(f"Forgot run {run} and its {counted(attempts, 'attempt')}.")
