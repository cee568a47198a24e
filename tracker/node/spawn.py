"""Starts the subject's processes: under the reaper, and without our secrets."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

_SECRETS = re.compile(
    r"(GITHUB|GH|GH_ENTERPRISE|GITHUB_ENTERPRISE|RAY_AUTH)_TOKEN.*|ACTIONS_.*|INPUT_.*TOKEN.*"
    r"|TRACKER_.*(TOKEN|WEBHOOK).*|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|WEB_IDENTITY_.*)"
)
_TAIL_BYTES = 6000
_REAPER = str(Path(__file__).with_name("reaper.py"))
_EXIT_SECONDS = 30


def without_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not _SECRETS.fullmatch(name)}


def under_reaper(lifeline: int, command: Sequence[str]) -> list[str]:
    return [sys.executable, "-I", "-S", _REAPER, str(lifeline), *command]


def end_adopted(pid: int, program: str) -> None:
    """Ends the orphans that the reaper of this process has adopted. The process runs `program`."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        reaper = process.parent()
        if not (reaper and {_REAPER, program}.issubset(reaper.cmdline())):
            return  # another parent's children are not ours
        orphans = set(reaper.children(recursive=True)) - {process, *process.children(recursive=True)}
        for orphan in orphans:
            with contextlib.suppress(psutil.Error):
                orphan.kill()
        psutil.wait_procs(orphans, _EXIT_SECONDS)


def signal_name(number: int) -> str:
    """Empty for a number that has no name."""
    return signal.Signals(number).name if number in set(signal.Signals) else ""


def log_tail(log: Path) -> str:
    with contextlib.suppress(OSError), log.open("rb") as file:
        start = max(0, log.stat().st_size - _TAIL_BYTES)
        file.seek(start)
        text = file.read(_TAIL_BYTES).decode(errors="replace")
        # A fatal error's report ends with a long list of modules, which would push the cause out.
        text = re.sub(r"^Extension modules: .*\n?", "", text, flags=re.MULTILINE)
        return (text.partition("\n")[2] or text if start else text).strip()
    return ""


class ReapedProcess:
    def __init__(
        self,
        command: Sequence[str],
        *,
        folder: Path,
        log: Path,
        variables: Mapping[str, str],
        descriptors: Sequence[int] = (),
    ) -> None:
        watched, self._lifeline = os.pipe()
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                under_reaper(watched, command),
                cwd=folder,
                env=without_secrets({**os.environ, **variables}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(watched, *descriptors),
                start_new_session=True,
            )
        os.close(watched)

    def wait(self, seconds: float) -> int | None:
        """The exit code, or None while it runs."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def end(self) -> None:
        if self._lifeline >= 0:
            os.close(self._lifeline)
            self._lifeline = -1
        self.wait(_EXIT_SECONDS)
