"""Arguments and exit codes. Commands import their work lazily, so that `--help` is quick."""

import gc
import logging
import os
import sys
from typing import Annotated

import typer

from tracker import __version__
from tracker.cli.commands import (
    bisect,
    changes,
    compact,
    compare,
    dashboard,
    export,
    flaky,
    forget,
    import_,
    pr,
    regressions,
    run,
    schedule,
    setup,
    triage,
)
from tracker.errors import TrackerError

app = typer.Typer(
    help="Finds what got slower or broke in your GPU kernels, and the commit that did it.",
    epilog="Exit codes: 0 clean; 1 a regression or a blocking failure; 2 bad input; 3 no verdict.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
# In the order of the help: measure, judge, read the history, look after the store.
for module in (
    setup,
    run,
    compare,
    bisect,
    pr,
    schedule,
    changes,
    regressions,
    triage,
    flaky,
    dashboard,
    import_,
    export,
    forget,
    compact,
):
    app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kernel-tracker {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # imports and store reads make many objects and little garbage
    notices = logging.getLogger("tracker")
    notices.addHandler(logging.StreamHandler(sys.stderr))
    notices.setLevel(logging.INFO)
    notices.propagate = False
    try:
        app(prog_name="tracker")
    except TrackerError as error:
        from tracker.report.text import printable

        print(f"Error: {printable(str(error), lines=True)}", file=sys.stderr)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; keep Python from complaining as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
