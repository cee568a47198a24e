"""A node's handles on fork servers."""

import contextlib
import os
import secrets
import select
import socket
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

from tracker import harness
from tracker.errors import InfraError
from tracker.harness.process.channel import Channel
from tracker.harness.process.messages import FORK, PRELOAD, Forked, Preload, Reply, ServerReady
from tracker.node.receive import next_message
from tracker.node.spawn import ReapedProcess, log_tail

START_SECONDS = 600  # importing torch and a suite, from a cold network disk
_WORTH_PRELOADING = 100  # modules
EARLY_SERVER = "TRACKER_EARLY_SERVER"  # the variable that names its socket


class StartError(InfraError):
    """The subject's interpreter could not import torch."""

    def __init__(self, log: str) -> None:
        super().__init__(log.splitlines()[-1].rstrip(".") if log else "the interpreter ended without a word")
        self.log = log


class ServerSpec(NamedTuple):
    python: str = sys.executable
    variables: tuple[tuple[str, str], ...] = ()  # set before torch is imported, since it reads many then
    import_folders: tuple[str, ...] = ()


class ForkServer:
    def __init__(
        self, control: socket.socket, log: Path, process: ReapedProcess | None, lock: int | None
    ) -> None:
        """`lock` is the device's. Workers inherit it, so it is free only once they have all gone."""
        self._socket, self._channel, self._log, self._process = control, Channel(control), log, process
        self._locks = [] if lock is None else [lock]
        self._modules: set[str] | None = None
        self._offered: list[str] = []
        self._tried: set[str] = set()

    @property
    def is_alive(self) -> bool:
        poller = select.poll()
        poller.register(self._socket, select.POLLHUP)
        return not poller.poll(0)

    def modules(self, stop: threading.Event) -> set[str]:
        """Waits until the server is up, and returns the top-level names that it has imported."""
        if self._modules is None:
            self._modules = set(self._reply(ServerReady, stop).modules)
        return self._modules

    def offer(self, modules: list[str]) -> None:
        """Installed modules that a worker has imported."""
        self._offered = max(self._offered, [name for name in modules if name not in self._tried], key=len)

    def preload(self) -> None:
        """Starts to import what was offered. The next fork waits for that."""
        if self._modules is not None and len(self._offered) >= _WORTH_PRELOADING:
            ours, theirs = socket.socketpair()
            with ours, contextlib.suppress(OSError):
                with theirs:
                    socket.send_fds(self._socket, [PRELOAD], [theirs.fileno()])
                Channel(ours).send(Preload(self._offered))
            self._tried.update(self._offered)
            self._offered, self._modules = [], None

    def fork(self, stop: threading.Event) -> tuple[int, Channel]:
        self.modules(stop)
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):  # the reply tells of a server that has gone
            socket.send_fds(self._socket, [FORK], [theirs.fileno(), *self._locks])
        return self._reply(Forked, stop).pid, Channel(ours)

    def end(self) -> None:
        self._channel.close()  # which ends an early server too
        if self._process:
            self._process.end()

    def _reply(self, kind: type[Reply], stop: threading.Event) -> Reply:
        found = next_message([self._channel], time.monotonic() + START_SECONDS, stop)
        if found is None or not isinstance(found[1], kind):
            if self._process:
                self._process.end()
            raise StartError(log_tail(self._log))
        return found[1]


def open_server(spec: ServerSpec, scratch: Path, lock: int | None) -> ForkServer:
    """Takes the early server if it suits and nobody has; otherwise starts one."""
    if spec == ServerSpec() and (early := os.environ.get(EARLY_SERVER)):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as control:
            control.connect(str(Path(early).rename(f"{early}-taken")))
            return ForkServer(control.dup(), Path(early).with_suffix(".log"), None, lock)
    log = scratch / f"server-{secrets.token_hex(4)}.log"
    control, theirs = socket.socketpair()
    return ForkServer(control, log, _start(spec, theirs, log, lock), lock)


def start_early_server(address: Path) -> ReapedProcess:
    """Imports torch while an embedded Ray starts, which takes as long. The first device takes it over."""
    listener = socket.create_server(str(address), family=socket.AF_UNIX)
    return _start(ServerSpec(), listener, address.with_suffix(".log"), None)


def _start(spec: ServerSpec, control: socket.socket, log: Path, lock: int | None) -> ReapedProcess:
    bootstrap = str(Path(harness.__file__).parent / "process/bootstrap.py")
    with control:
        return ReapedProcess(
            [spec.python, bootstrap, str(control.fileno()), *spec.import_folders],
            folder=log.parent,
            log=log,
            variables=dict(spec.variables) | {"PYTHONUNBUFFERED": "1"},
            descriptors=[control.fileno(), *([] if lock is None else [lock])],
        )
