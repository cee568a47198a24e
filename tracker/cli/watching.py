"""Prints each verdict of `compare --watch` as it comes."""

import contextlib
import json
import sys
from collections.abc import Callable
from typing import Any

from tracker.compare.report.as_json import comparison_document
from tracker.compare.report.terminal import print_comparison
from tracker.errors import ExitCode, TrackerError
from tracker.model.comparison import Comparison
from tracker.output.text import printable, strict_json
from tracker.watch.loop import Watch


def print_verdicts(watch: Watch, allowing: Callable[[Comparison], Comparison], *, as_json: bool) -> ExitCode:
    """Returns the exit code for the tree as it stands at the end."""
    exit_code = ExitCode.NO_VERDICT
    with contextlib.closing(watch.verdicts()) as verdicts:
        for outcome in verdicts:
            if isinstance(outcome, TrackerError):
                _print_error(outcome, as_json=as_json)
            else:
                outcome = allowing(outcome)
                _print_verdict(outcome, as_json=as_json)
            sys.stdout.flush()
            exit_code = outcome.exit_code
    return exit_code if watch.is_judged else ExitCode.NO_VERDICT


def _print_verdict(comparison: Comparison, *, as_json: bool) -> None:
    if as_json:
        _print_line(comparison_document(comparison))
    else:
        print_comparison(comparison)


def _print_error(error: TrackerError, *, as_json: bool) -> None:
    print(f"Error: {printable(str(error), lines=True)}", file=sys.stderr)
    if as_json:  # its reader is waiting for a line
        _print_line({"error": str(error), "exit_code": int(error.exit_code)})


def _print_line(document: dict[str, Any]) -> None:
    print(json.dumps(json.loads(strict_json(document))))
