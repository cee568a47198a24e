"""Starts a private Ray on this machine, or joins a cluster, with Ray's outside requests switched off."""

import contextlib
import itertools
import multiprocessing
import os
import queue
import re
import secrets
import site
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import tracker
from tracker.cluster.nodes import ClusterLostError
from tracker.cluster.ray.requests import Answered, DriverRequest
from tracker.cluster.ray.versions import version_advice
from tracker.errors import InfraError, InputError, Interrupted
from tracker.gpus import kfd
from tracker.gpus.this_host import amd_gpus
from tracker.harness.timing.timer_choice import TIMER, chosen_timer
from tracker.machine.cache_folder import cache_folder
from tracker.node.calls import Answer
from tracker.node.fork_servers import EARLY_SERVER, start_early_server
from tracker.node.spawn import under_reaper, without_secrets

_CONNECT_SECONDS = 5
_START_SECONDS = 180
_SILENCE_SECONDS = 90  # Ray itself gives a head 60 s to come back
_PARTING_SECONDS = 5  # for an answer, once the run has been interrupted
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
_REFUSED = re.compile(
    r"ConnectionError|Failed to connect to Ray"
)  # all that an older Ray says of a wrong token
_LAUNCH = "import sys; sys.path += sys.argv[1:2]; import tracker.cluster.ray.driver as d; d.main()"


class DriverClient:
    """Sends requests to the driver's process, from any thread, and never waits for ever."""

    def __init__(self, address: str | None, stop: threading.Event) -> None:
        if address:
            _check_reachable(address)
        self.address, self._stop = address, stop
        # What a node must set again for its benchmarks.
        self.variables = {} if address else {"HOME": str(Path.home())}
        if timer := chosen_timer(os.environ):
            self.variables[TIMER] = timer
        scratch = Path(tempfile.mkdtemp(prefix="kt-", dir=_short_temporary_folder()))
        self._early_server = None
        # ROCm may choose its devices as torch is imported, which must then wait for Ray's choice.
        if not address and not kfd.control_file().exists():
            self._early_server = start_early_server(scratch / "torch")
            self.variables[EARLY_SERVER] = str(scratch / "torch")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._numbers, self._sending = itertools.count(1), threading.Lock()
        self._replies: dict[int, queue.SimpleQueue[object]] = {0: queue.SimpleQueue()}
        self._gone = threading.Event()
        self._pipe, theirs = multiprocessing.Pipe()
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
        threading.Thread(target=self._listen, daemon=True).start()

    def await_start(self) -> None:
        try:
            self._answer(self._receive(0), _SILENCE_SECONDS if self.address else _START_SECONDS)
        except InfraError as error:
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:600]
            why = last_words or "it does not answer" if isinstance(error, ClusterLostError) else error
            what = f"join the Ray cluster at {self.address}" if self.address else "start Ray"
            advice = version_advice(str(why))
            if self.address and _REFUSED.match(str(why)):
                advice = ". Its port is open, so check the token in RAY_AUTH_TOKEN."
            raise InfraError(f"Cannot {what}: {why}{advice}") from None

    def call(self, request: DriverRequest[Answer]) -> Answer:
        return cast(Answer, self._answer(self.replies(request), _SILENCE_SECONDS))

    def replies(self, request: DriverRequest[Any]) -> Iterator[object]:
        """As they come, with None after each short silence. Raises the InfraError that ends them."""
        self._replies[number := next(self._numbers)] = queue.SimpleQueue()
        with self._sending, contextlib.suppress(OSError):
            self._pipe.send((number, request))
        return self._receive(number)

    def close(self) -> None:
        self._lifeline.close()
        if self._early_server:
            self._early_server.end()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._log.close()

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                number, reply = self._pipe.recv()
                if replies := self._replies.get(number):
                    replies.put(reply)
        self._gone.set()

    def _receive(self, number: int) -> Iterator[object]:
        replies = self._replies[number]
        try:
            while not (self._gone.is_set() and replies.empty()):
                try:
                    reply = replies.get(timeout=0.2)
                except queue.Empty:
                    reply = None
                if isinstance(reply, InfraError):
                    raise reply
                yield reply
        finally:
            del self._replies[number]
        raise self._give_up()

    def _answer(self, replies: Iterator[object], seconds: float) -> object:
        deadline = time.monotonic() + seconds
        for reply in replies:
            if isinstance(reply, Answered):
                return reply.value
            if self._stop.is_set():
                deadline = min(deadline, time.monotonic() + _PARTING_SECONDS)
            if time.monotonic() > deadline:
                break
        raise self._give_up()

    def _give_up(self) -> BaseException:
        self._gone.set()
        self._lifeline.close()
        if self._stop.is_set():
            return Interrupted()
        lost = f"the Ray cluster at {self.address} no longer answers"
        return ClusterLostError(lost if self.address else "the embedded Ray died")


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
