"""Runs the user's shell commands in a checkout: its build, and those that give results."""

import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tracker.errors import Interrupted
from tracker.node.spawn import ReapedProcess, log_tail, signal_name


class ShellEnding(NamedTuple):
    code: int | None  # None after the time limit
    log: str  # its tail
    started: float
    duration: float

    @property
    def signal(self) -> str:
        return signal_name((self.code or 0) - 128)

    @property
    def deciding_line(self) -> str:
        lines = [line.strip() for line in self.log.splitlines() if line.strip()]
        errors = [line for line in lines if "error:" in line.lower() and not line.startswith("raise ")]
        return (errors[:1] or lines[-1:] or [""])[0][:400]


def run_shell(
    command: str,
    *,
    folder: Path,
    python: str,
    variables: Mapping[str, str],
    log: Path,
    timeout: float,
    stop: threading.Event,
    lock: int | None = None,
) -> ShellEnding:
    """`python` in the command is the interpreter that runs the benchmarks."""
    log.unlink(missing_ok=True)
    path = os.pathsep.join(
        [str(Path(python).parent), variables.get("PATH") or os.environ.get("PATH", os.defpath)]
    )
    started = time.time()
    process = ReapedProcess(
        ["sh", "-c", command],
        folder=folder,
        log=log,
        variables={**variables, "PATH": path},
        descriptors=[] if lock is None else [lock],
    )
    try:
        while (code := process.wait(0.2)) is None and time.time() < started + timeout:
            if stop.is_set():
                raise Interrupted
    finally:
        process.end()
    return ShellEnding(code, log_tail(log), started, time.time() - started)
