import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracker.cli import completion, options
from tracker.errors import InputError

if TYPE_CHECKING:
    from tracker.model.comparison import Comparison

app = typer.Typer()


def _for_side(side: str, metavar: str, text: str) -> Any:
    completing = completion.targets if metavar == "TARGET" else None
    return typer.Option(metavar=metavar, help=text.format(side), autocompletion=completing)


_ENV = "NAME=VALUE", "A variable for the {} only. Repeatable."
_PYTHON = "PATH", "The {}'s interpreter, with its own torch and Triton."
_TARGET = "TARGET", "The {}'s target. Gives ratios, and no verdict."


@app.command()
def compare(
    context: typer.Context,
    base: Annotated[str, options.revision("BASE", "The commit to compare against.")],
    head: Annotated[
        str | None, options.revision("HEAD", "The commit to judge. Default: the working tree.")
    ] = None,
    stored: Annotated[bool, typer.Option("--stored", help="Judge stored attempts; measure nothing.")] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Stay, and judge the working tree again after each save.")
    ] = False,
    patterns: options.Patterns = None,
    quick: options.Quick = False,
    no_skip: options.NoSkip = False,
    suites_from: options.SuitesFrom = None,
    allow_lost: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-lost",
            metavar="PATTERN",
            help="These cases are skipped, known to fail or gone on purpose.",
        ),
    ] = None,
    allow_changed: Annotated[
        list[str] | None,
        typer.Option("--allow-changed", metavar="PATTERN", help="These cases' results changed on purpose."),
    ] = None,
    targets: options.Targets = None,
    address: options.Address = None,
    store: options.StoreLocation = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    json: options.Json = False,
    artifacts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the changed cases' traces and assembly here.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the comparison as one page.")
    ] = None,
    base_env: Annotated[list[str] | None, _for_side("base", *_ENV)] = None,
    head_env: Annotated[list[str] | None, _for_side("head", *_ENV)] = None,
    base_python: Annotated[str | None, _for_side("base", *_PYTHON)] = None,
    head_python: Annotated[str | None, _for_side("head", *_PYTHON)] = None,
    base_target: Annotated[str | None, _for_side("base", *_TARGET)] = None,
    head_target: Annotated[str | None, _for_side("head", *_TARGET)] = None,
) -> None:
    """Say whether HEAD is slower than BASE, or broken, and why."""
    if json and markdown:
        raise InputError("Choose one of --json and --markdown.")
    if watch and head:
        raise InputError("--watch judges the working tree, so leave out HEAD.")
    if watch and stored:
        raise InputError("--watch measures after each save, and --stored measures nothing.")
    if watch and (base_target or head_target):
        raise InputError("--watch gives verdicts, and two targets get none.")
    if watch and (markdown or html or artifacts):
        raise InputError(
            "--watch prints text or --json. For --markdown, --html or --artifacts, compare once."
        )
    if stored and artifacts:
        raise InputError("--artifacts runs the changed cases, and --stored runs nothing.")
    if stored and (quick or suites_from):
        raise InputError("--quick and --suites-from choose what to measure, and --stored measures nothing.")
    if stored and any([base_env, head_env, base_python, head_python, base_target, head_target]):
        raise InputError(
            "A side's own environment or target must be measured, and --stored measures nothing."
        )
    if (base_target or head_target) and (artifacts or html or allow_lost or allow_changed):
        raise InputError(
            "--artifacts, --html, --allow-lost and --allow-changed go with a verdict, "
            "and two targets get none."
        )
    unnamed_sides = sum(not target for target in (base_target, head_target))
    if (base_target or head_target) and len(targets or ()) > unnamed_sides:
        raise InputError("Each side takes one target. --target can stand for the one side that names none.")

    def allowing(comparison: "Comparison") -> "Comparison":
        from tracker.compare.coverage import allowing_lost
        from tracker.compare.same_outputs import allowing_changed

        return allowing_changed(allowing_lost(comparison, allow_lost or ()), allow_changed or ())

    started = connect = None
    if watch:
        from tracker.cluster.ray.driver_process import DriverProcess

        started = context.with_resource(contextlib.closing(DriverProcess(address)))
        started.start()
    elif not (stored or address or base_target or head_target):
        from tracker.cluster.ray.early_start import started_early

        # Without one of these, it may well turn out that nothing has to run.
        is_likely_to_run = any([patterns, no_skip, base_env, head_env, base_python, head_python])
        connect = context.with_resource(started_early(with_ray=is_likely_to_run))

    from tracker.compare.experiment import Experiment, environment_of

    experiment = Experiment(
        environment_of("base", base_python, base_env), environment_of("head", head_python, head_env)
    )
    if watch:
        from tracker.cli.watching import print_verdicts
        from tracker.project.project import Project
        from tracker.watch.loop import Watch
        from tracker.watch.round import WatchOptions

        chosen = WatchOptions(
            base=base,
            suites_from=suites_from,
            targets=targets,
            patterns=patterns,
            quick=quick,
            skip=not no_skip,
            address=address,
            experiment=experiment,
        )
        raise typer.Exit(print_verdicts(Watch(Project.open(store), chosen, started), allowing, as_json=json))

    from tracker.cli.project import open_project
    from tracker.compare.report.as_json import comparison_document
    from tracker.compare.report.markdown import comparison_markdown
    from tracker.compare.report.page import check_page_file, render
    from tracker.compare.report.terminal import print_comparison
    from tracker.output.text import strict_json

    project = open_project(store)
    if html:
        check_page_file(html)
    if stored:
        from tracker.compare.stored import compare_stored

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
        from tracker.compare.commits import compare_commits

        repository = project.require_repository("Measuring a commit")
        commits = repository.resolve(base), repository.resolve(head) if head else None
        suites_from = repository.resolve(suites_from) if suites_from else None
        if base_target or head_target:
            from tracker.compare.across_targets import compare_targets
            from tracker.compare.report.ratios import print_ratios
            from tracker.measure.run import Selection

            usual = targets[0] if targets else None
            ratios = compare_targets(
                project,
                *commits,
                (base_target or usual, head_target or usual),
                Selection(patterns=patterns, quick=quick, processes=project.config.processes),
                experiment=experiment,
                suites_from=suites_from,
                address=address,
            )
            print_ratios(ratios, json=json, markdown=markdown)
            raise typer.Exit(ratios.exit_code)
        comparison = compare_commits(
            project,
            *commits,
            targets=targets,
            patterns=patterns,
            quick=quick,
            suites_from=suites_from,
            address=address,
            skip=not no_skip,
            artifacts=artifacts,
            experiment=experiment,
            connect=connect,
        )
    comparison = allowing(comparison)
    if json:
        print(strict_json(comparison_document(comparison)))
    elif markdown:
        print(comparison_markdown(comparison), end="")
    else:
        print_comparison(comparison)
    if html:
        html.write_text(render(comparison), encoding="utf-8")
    raise typer.Exit(comparison.exit_code)
