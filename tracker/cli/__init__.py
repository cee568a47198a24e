"""Arguments and exit codes, with a module for each command.

A command opens the project, calls the package that does the work, and prints that package's report. It
imports them late, so that `--help` is quick.
"""

import gc
import logging
import sys
from typing import Annotated, NoReturn

import typer

from tracker import __version__
from tracker.cli.commands import (
    bisect,
    changes,
    compact,
    compare,
    dashboard,
    debug,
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
from tracker.errors import ExitCode, TrackerError
from tracker.machine.imports import do_without_pandas
from tracker.output.streams import NoticeHandler, OutputError, guard_streams

app = typer.Typer(
    help="Finds what got slower or broke in your GPU kernels, and the commit that did it.",
    epilog="Exit codes: 0 clean; 1 a regression or a blocking failure; 2 bad input; 3 no verdict.",
    no_args_is_help=True,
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
    debug,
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
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if context.invoked_subcommand not in ("dashboard", "demo", "debug"):  # these run others' code here
        do_without_pandas()


def main() -> None:
    gc.set_threshold(100_000)  # imports and store reads make many objects and little garbage
    guard_streams()
    output = sys.stdout  # a command may put another in its place
    notices = logging.getLogger("tracker")
    notices.addHandler(NoticeHandler())
    notices.setLevel(logging.INFO)
    notices.propagate = False
    try:
        try:
            app(prog_name="tracker")
        finally:
            gc.freeze()  # or Python walks every imported object on its way out
            output.flush()
    except TrackerError as error:
        _fail(error, error.exit_code)
    except OutputError as error:
        _fail(None if error.reader_left else error, error.exit_code)
    except OSError as error:  # such as a full disk under a temporary file
        _fail(error, ExitCode.NO_VERDICT)


def _fail(error: BaseException | None, exit_code: int) -> NoReturn:
    from tracker.output.text import printable

    if error:
        print(f"Error: {printable(str(error), lines=True)}", file=sys.stderr)
    sys.exit(exit_code)
