"""Starts Ray's driver, with Ray's outside requests switched off.

It imports little, so that a command can start Ray before it has imported the rest of itself.
"""

import contextlib
import multiprocessing
import os
import secrets
import shutil
import site
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import tracker
from tracker.errors import InfraError, InputError
from tracker.gpus import kfd
from tracker.gpus.this_host import amd_gpus
from tracker.harness.timing.timer_choice import TIMER, chosen_timer
from tracker.machine.cache_folder import cache_folder
from tracker.node.server_process import EARLY_SERVER, start_early_server
from tracker.node.spawn import under_reaper, without_secrets

_CONNECT_SECONDS = 5
_EXIT_SECONDS = 15
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://off",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_EMBEDDED = {
    "RAY_AUTH_MODE": "token",  # an older Ray would let any user of this machine in
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # otherwise Ray swaps 127.0.0.1 for the routable address
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill our actor for a benchmark's appetite
    "RAY_worker_niceness": "0",  # benchmarks would inherit its 15, and give way to every other process
}
_LAUNCH = "import sys; sys.path += sys.argv[1:2]; import tracker.cluster.ray.driver as d; d.main()"


class DriverProcess:
    """It starts a private Ray on this machine, or joins the cluster at the address, once `start` is called.

    For a private Ray, torch's import begins at once, since that takes longest.
    """

    def __init__(self, address: str | None) -> None:
        if address:
            _check_reachable(address)
        self.address = address
        # What a node must set again for its benchmarks.
        self.variables = {} if address else {"HOME": str(Path.home())}
        if timer := chosen_timer(os.environ):
            self.variables[TIMER] = timer
        self.scratch = scratch = Path(tempfile.mkdtemp(prefix="kt-", dir=_short_temporary_folder()))
        self._early_server = None
        # ROCm may choose its devices as torch is imported, which must then wait for Ray's choice.
        if not address and not kfd.control_file().exists():
            self._early_server = start_early_server(scratch / "torch")
            self.variables[EARLY_SERVER] = str(scratch / "torch")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self._process:
            return
        address, scratch = self.address, self.scratch
        self.pipe, theirs = multiprocessing.Pipe()
        watched, lifeline = os.pipe()
        self._lifeline = open(lifeline, "wb")  # noqa: SIM115, PTH123
        package = str(Path(tracker.__file__).parent.parent)
        driver = [sys.executable, "-c", _LAUNCH, package, str(theirs.fileno()), address or ""]
        with theirs:
            self._process = subprocess.Popen(
                # However we end, the reaper ends all of Ray's processes, and the shell removes their files.
                ["/bin/sh", "-c", '"$@"; /bin/rm -rf "$0"', scratch, *under_reaper(watched, driver)],
                cwd=scratch,  # Ray puts this folder on its workers' import path
                env=_environment(address, scratch),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno(), watched],
                start_new_session=True,
            )
        os.close(watched)

    def last_words(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:600]

    def abandon(self) -> None:
        """It ends without being waited for."""
        self._lifeline.close()

    def close(self) -> None:
        if self._process:
            self.abandon()
        if self._early_server:
            self._early_server.end()
        if self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
        else:
            shutil.rmtree(self.scratch, ignore_errors=True)
        self._log.close()


def _environment(address: str | None, scratch: Path) -> dict[str, str]:
    variables = without_secrets(os.environ) | _ALWAYS
    if path := variables.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, path.split(os.pathsep)))
    if address:
        if os.environ.get("RAY_AUTH_TOKEN"):
            variables.setdefault("RAY_AUTH_MODE", "token")  # or an older Ray does not send it
        return variables | {name: value for name, value in os.environ.items() if name.startswith("RAY_AUTH")}
    # Ray's head asks cloud metadata addresses where it runs, unless its home has this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    private = {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "TRACKER_CACHE": str(cache_folder()),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    if numbers := ",".join(amd_gpus()):
        # Ray gives out what the first lists if it has `amdsmi`, and otherwise the second.
        private |= {"HIP_VISIBLE_DEVICES": numbers, "CUDA_VISIBLE_DEVICES": numbers}
    return variables | _EMBEDDED | private


def _short_temporary_folder() -> str:
    """Ray puts sockets there, and a socket's path has room for only 107 bytes."""
    return "/tmp" if len(tempfile.gettempdir()) > 20 else tempfile.gettempdir()


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdigit() or int(port) > 65535:
        raise InputError(
            f"--address takes the Ray head's HOST:PORT (usually port 6379) or 'auto', not '{address}'."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=_CONNECT_SECONDS).close()
    except OSError as error:
        raise InfraError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None
