"""Reads the files that a command wrote, as `tracker import` would."""

import secrets
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tracker.cluster.command_runs import CommandRun
from tracker.config import CommandConfig
from tracker.importers.one_run import read_together
from tracker.importers.options import options_of
from tracker.importers.parsing.input_file import FileError
from tracker.model.facts import Attempt, AttemptReport, Measurement, Outcome
from tracker.model.work import CommandOutput


def read_output(config: CommandConfig, output: CommandOutput) -> CommandRun:
    """Results stand after an exit code that one of their own failures explains, as pytest's does."""
    whole = replace(output.report, process=secrets.token_hex(6))
    cases: dict[str, list[Attempt]] = defaultdict(list)
    try:
        for attempt in _attempts(config, output):
            cases[attempt.case].append(attempt)
        if not cases:
            raise FileError("its files hold no results.")
    except FileError as error:
        unread = replace(
            whole, outcome=Outcome.FAILED, message=f"the command's results cannot be read: {error}"
        )
        return CommandRun(unread if whole.outcome is Outcome.PASSED else whole, {})
    is_explained = any(attempt.outcome.is_failure for attempts in cases.values() for attempt in attempts)
    if whole.outcome is not Outcome.PASSED and (
        whole.outcome is Outcome.TIMED_OUT or whole.signal or not is_explained
    ):
        return CommandRun(whole, {})
    whole = replace(whole, outcome=Outcome.PASSED, message="", duration=whole.duration / len(cases))
    return CommandRun(
        whole,
        {case: [_report(whole, attempt) for attempt in _one_pass(each)] for case, each in cases.items()},
    )


def _attempts(config: CommandConfig, output: CommandOutput) -> list[Attempt]:
    options = replace(options_of(config.format, config.unit, config.better), commit="the one measured")
    return read_together(output.files, options)


def _one_pass(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Repetitions in one process share its luck, so they count as one attempt."""
    passes = [attempt for attempt in attempts if attempt.outcome is Outcome.PASSED]
    if len(passes) < 2:
        return list(attempts)
    values = defaultdict(list)
    for found in (found for attempt in passes for found in attempt.measurements):
        values[found.metric, found.unit, found.better, found.timer].append(found.value)
    merged = [
        Measurement(key[0], statistics.median(each), *key[1:], samples=each) for key, each in values.items()
    ]
    return [
        *(attempt for attempt in attempts if attempt.outcome is not Outcome.PASSED),
        replace(passes[0], measurements=merged),
    ]


def _report(whole: AttemptReport, attempt: Attempt) -> AttemptReport:
    return replace(
        whole,
        case=attempt.case,
        outcome=attempt.outcome,
        message=attempt.message,
        log=attempt.log or (whole.log if attempt.outcome.is_failure else ""),
        expected_failure=attempt.expected_failure,
        known=attempt.known,
        measurements=attempt.measurements,
        environment={**attempt.environment, **whole.environment},
        details=attempt.details,
    )
