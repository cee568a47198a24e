"""Options that several commands share."""

from typing import Annotated, Any

import typer

from tracker.cli import completion
from tracker.targets import canonical_target

Patterns = Annotated[
    list[str] | None,
    typer.Option(
        "-k",
        metavar="PATTERN",
        help="Only cases whose name contains this; * is a wildcard.",
        autocompletion=completion.benchmarks,
    ),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target",
        metavar="TARGET",
        help="Hardware: cpu, h100, mi300x, …",
        autocompletion=completion.targets,
        callback=lambda names: names and list(map(canonical_target, names)),
    ),
]
Address = Annotated[
    str | None,
    typer.Option("--address", metavar="HOST:PORT", help="A Ray cluster. Default: an embedded Ray."),
]
StoreLocation = Annotated[
    str | None,
    typer.Option(
        "--store", envvar="TRACKER_STORE", metavar="PLACE", help="A folder or s3://…  Default: .tracker/"
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NoSkip = Annotated[bool, typer.Option("--no-skip", help="Measure every case, whatever the diff.")]
Quick = Annotated[bool, typer.Option("--quick", help="Only the quick set.")]
SuitesFrom = Annotated[
    str | None,
    typer.Option(
        "--suites-from",
        metavar="REV",
        help="Take the benchmarks from this commit.",
        autocompletion=completion.revisions,
    ),
]


def revision(metavar: str, meaning: str) -> Any:
    return typer.Argument(metavar=metavar, help=meaning, autocompletion=completion.revisions)
