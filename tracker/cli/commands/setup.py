"""`init` and `doctor`."""

from typing import Annotated

import typer

from tracker.cli import options
from tracker.errors import ExitCode, InputError

app = typer.Typer()


@app.command()
def init(
    github: Annotated[bool, typer.Option("--github", help="Write the GitHub workflow too.")] = False,
    forks: Annotated[
        bool, typer.Option("--forks", help="With --github: measure forks' pull requests, once approved.")
    ] = False,
) -> None:
    """Write tracker.toml for the benchmark scripts here, or for an example suite."""
    from tracker.cli.project import open_project
    from tracker.config import FILE_NAME
    from tracker.output.text import printable
    from tracker.project.find_scripts import find_scripts
    from tracker.project.found_report import closing_report
    from tracker.project.github_workflows import next_steps, write_workflows
    from tracker.project.init import scaffold
    from tracker.project.package_source import package_source

    if forks and not github:
        raise InputError("--forks adds to the GitHub workflow, so it goes with --github.")
    project = open_project()
    if github:
        source = package_source()
        print(*write_workflows(project, source, forks=forks), sep="\n")
    if not (github and (project.root / FILE_NAME).exists()):
        found = find_scripts(project)
        written = scaffold(project, found)
        for path in written:
            print(f"Wrote {path}")
        print(*map(printable, closing_report(found)), sep="\n")
    if github:
        print(next_steps(project, source, forks=forks))


@app.command()
def doctor(
    targets: options.Targets = None,
    address: options.Address = None,
    store: options.StoreLocation = None,
    json: options.Json = False,
) -> None:
    """Check the cluster, store and token, and time a known kernel on each device."""
    from dataclasses import asdict

    from tracker.cli.project import open_project
    from tracker.measure.doctor import examine
    from tracker.output.text import printable, strict_json

    checks = examine(open_project(store), targets, address)
    if json:
        print(strict_json({"checks": [asdict(check) for check in checks]}))
    else:
        for check in checks:
            print(f"{check.state:8} {check.name:11} {printable(check.found)}")
            if check.remedy:
                print(f"{'':20} {check.remedy}")
    if any(check.state == "problem" for check in checks):
        raise typer.Exit(ExitCode.NO_VERDICT)
