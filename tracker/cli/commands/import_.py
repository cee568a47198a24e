import sys
from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.options import Json, StoreLocation
from tracker.errors import ExitCode, InputError

app = typer.Typer()

_FORMATS = (
    "csv, wide-csv, tritonbench, pytorch-v3, inductor, triton-perf-report, nvbench, google-benchmark, "
    "pytest-benchmark, github-action-benchmark or junit. Default: detected."
)


@app.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files or folders.", readable=False)],
    commit: Annotated[
        str | None, typer.Option("--commit", metavar="REV", help="A git revision, or any label.")
    ] = None,
    target: Annotated[
        str,
        typer.Option("--target", metavar="TARGET", help="The hardware. Default: the file's, else unknown."),
    ] = "",
    format_name: Annotated[str, typer.Option("--format", metavar="FORMAT", help=_FORMATS)] = "",
    unit: Annotated[
        list[str] | None,
        typer.Option(
            "--unit",
            metavar="[NAME=]UNIT",
            help="For figures with none. With a metric's, column's or case's NAME, it overrules the file.",
        ),
    ] = None,
    better: Annotated[
        list[str] | None,
        typer.Option("--better", metavar="[NAME=]WAY", help="lower, higher or unknown, in the same manner."),
    ] = None,
    name: Annotated[
        str,
        typer.Option(
            "--name", metavar="NAME", help="The benchmark's name, where only the file's name gives it."
        ),
    ] = "",
    inputs: Annotated[
        int | None,
        typer.Option("--inputs", metavar="N", min=1, help="How many columns of a perf_report are inputs."),
    ] = None,
    store: StoreLocation = None,
    as_json: Json = False,
) -> None:
    """Store other tools' results: CSV, JSON or JUnit XML."""
    from tracker.history.project import Project
    from tracker.importers.names import clean_name
    from tracker.importers.quantities import parse_direction
    from tracker.importers.source import Options
    from tracker.pipeline.importing import import_files
    from tracker.report.text import printable, strict_json

    if commit is not None and not commit.strip():
        raise InputError("--commit is empty. Is a variable not set?")
    options = Options(
        format=format_name.lower(),
        commit=(commit or "").strip(),
        target=clean_name(target),
        name=clean_name(name),
        inputs=inputs,
        units={key: clean_name(value) for key, value in _by_name("--unit", unit).items()},
        better={key: parse_direction(value) for key, value in _by_name("--better", better).items()},
    )
    results = []
    for imported in import_files(Project.open(store), files, options):
        results.append(imported)
        if imported.error:
            print(f"Error: {printable(imported.error)} Nothing in this file was imported.", file=sys.stderr)
        elif not as_json:
            print(imported.summary(), flush=True)
    if as_json:
        print(strict_json({"imports": [imported.document() for imported in results]}))
    if any(imported.error for imported in results):
        raise typer.Exit(ExitCode.BAD_INPUT)


def _by_name(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = [text.rpartition("=") for text in given or ()]
    if not all(value.strip() for _, _, value in pairs):
        raise InputError(f"{option} needs a value.")
    return {name.strip(): value for name, _, value in pairs}
