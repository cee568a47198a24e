"""Runs one of tracker.toml's `[commands]` once, and collects the files that it wrote."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tracker.gpus.this_host import describe_gpu
from tracker.harness.process.faults import telling_line
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import CommandOutput, CommandSpec
from tracker.node.checkouts import Checkout
from tracker.node.shell import ShellEnding

_MOST_BYTES = 256 << 20


def run_command(
    checkout: Checkout, command: CommandSpec, environment: Mapping[str, str], lock: int | None
) -> CommandOutput:
    def results() -> list[Path]:
        found = (path for pattern in command.results for path in sorted(checkout.root.glob(pattern)))
        return list(dict.fromkeys(filter(Path.is_file, found)))

    with checkout.held_alone():  # another device of this node would write the same files
        earlier = {path: _stamp(path) for path in results()}
        ending = checkout.run(command.run, command.timeout, lock)
        fresh = [path for path in results() if earlier.get(path) != _stamp(path)]
        is_too_large = sum(path.stat().st_size for path in fresh) > _MOST_BYTES
        files = (
            {} if is_too_large else {str(own.relative_to(checkout.root)): own.read_bytes() for own in fresh}
        )
        for path in fresh:  # a program may append, or refuse to overwrite
            path.unlink()
    outcome, message = _outcome(ending, command)
    if outcome is Outcome.PASSED and not files:
        lack = f"over {_MOST_BYTES >> 20} MiB of results" if is_too_large else "no fresh file"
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


def _stamp(path: Path) -> tuple[int, int, int]:
    facts = path.stat()
    return facts.st_ino, facts.st_ctime_ns, facts.st_size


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
