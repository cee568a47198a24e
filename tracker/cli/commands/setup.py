"""`init` and `doctor`."""

import typer

from tracker.cli import options
from tracker.errors import ExitCode

app = typer.Typer()


@app.command()
def init() -> None:
    """Write tracker.toml and an example suite."""
    from tracker.history.project import Project
    from tracker.pipeline.scaffold import scaffold

    for path in scaffold(Project.open()):
        print(f"Wrote {path}")
    print("Next: `tracker run` measures the suites. Commit these files, so that results join the history.")


@app.command()
def doctor(
    targets: options.Targets = None,
    address: options.Address = None,
    store: options.StoreLocation = None,
    json: options.Json = False,
) -> None:
    """Check the devices, cluster, store and token."""
    from dataclasses import asdict

    from tracker.history.project import Project
    from tracker.pipeline.doctor import examine
    from tracker.report.text import printable, strict_json

    checks = examine(Project.open(store), targets, address)
    if json:
        print(strict_json({"checks": [asdict(check) for check in checks]}))
    else:
        for check in checks:
            print(f"{check.state:8} {check.name:8} {printable(check.found)}")
            if check.remedy:
                print(f"{'':17} {check.remedy}")
    if any(check.state == "problem" for check in checks):
        raise typer.Exit(ExitCode.NO_VERDICT)
