"""Runs one of tracker.toml's `[commands]` once, and collects the files that it wrote."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tracker.errors import InfraError
from tracker.gpus.this_host import describe_gpu
from tracker.harness.process.faults import telling_line
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import CommandOutput, CommandSpec
from tracker.node.checkouts import Checkout
from tracker.node.command_imports import foreign_import, watching_variables
from tracker.node.full_disk import lack_of_room
from tracker.node.result_files import MOST_BYTES, ResultFiles
from tracker.node.shell import ShellEnding


def run_command(
    checkout: Checkout, command: CommandSpec, environment: Mapping[str, str], lock: int | None
) -> CommandOutput:
    # Another device of this node would write the same files.
    with checkout.held_alone(), checkout.with_own_products(), tempfile.TemporaryDirectory() as notes:
        variables = watching_variables(checkout, Path(notes))
        results = ResultFiles(checkout.root, command.results, checkout.headers_file)
        ending = checkout.run(command.run, command.timeout, lock, variables)
        if results.may_hold_older_results:  # once for each checkout, since those files then go
            results.remove()
            results = ResultFiles(checkout.root, command.results, checkout.headers_file)
            ending = checkout.run(command.run, command.timeout, lock, variables)
        # A program may not notice that its file was cut short, so its exit code proves nothing.
        if reason := lack_of_room(ending.log if ending.code else ""):
            results.remove()
            raise InfraError(reason)
        foreign = foreign_import(checkout, Path(notes))
        is_too_large = results.are_too_large
        files = {} if is_too_large else results.read()
        results.remove()
    outcome, message = _outcome(ending, command)
    if outcome is Outcome.INFRA:
        raise InfraError(message)
    if foreign:  # it says nothing against the node, so the device goes on
        outcome, message, files = Outcome.INFRA, foreign, {}
    if outcome is Outcome.PASSED and not files:
        lack = f"over {MOST_BYTES >> 20} MiB of results" if is_too_large else "no fresh file"
        outcome, message = Outcome.FAILED, f"the command wrote {lack} at {', '.join(command.results)}"
    report = AttemptReport(
        case=command.case,
        suite=command.name,
        outcome=outcome,
        message=message,
        log=ending.log,
        started=ending.started,
        duration=ending.duration,
        environment=environment,
    )
    return CommandOutput(replace(report, signal=ending.signal), files)


def _outcome(ending: ShellEnding, command: CommandSpec) -> tuple[Outcome, str]:
    if ending.code is None:
        return Outcome.TIMED_OUT, f"the command took over {command.timeout:g} s"
    if not ending.code:
        return Outcome.PASSED, ""
    outcome, line = telling_line(ending.log) or (
        Outcome.CRASHED if ending.signal else Outcome.FAILED,
        ending.deciding_line,
    )
    how = f"was killed by {ending.signal}" if ending.signal else f"exited with code {ending.code}"
    return outcome, f"the command {how}{line and ': '}{line}"


def describe_without_torch(gpu: str | None) -> dict[str, str] | None:
    """So that a project with only commands needs no torch. None where only torch can tell."""
    return {"device": "CPU"} if gpu is None else describe_gpu(gpu)
