"""A node's handles on fork servers."""

import contextlib
import os
import secrets
import select
import socket
import threading
import time
from pathlib import Path

from tracker.errors import InfraError
from tracker.harness.process.channel import Channel
from tracker.harness.process.messages import FORK, PRELOAD, Description, Forked, Preload, Reply, ServerReady
from tracker.node.receive import next_message
from tracker.node.server_process import BOOTSTRAP, EARLY_SERVER, ServerSpec, start_server
from tracker.node.spawn import ReapedProcess, end_adopted, log_tail

START_SECONDS = 600  # importing torch and a suite, from a cold network disk
_WORTH_PRELOADING = 100  # modules


class StartError(InfraError):
    """The subject's interpreter could not import torch."""

    def __init__(self, log: str) -> None:
        super().__init__(log.splitlines()[-1].rstrip(".") if log else "the interpreter ended without a word")
        self.log = log


class ForkServer:
    def __init__(self, control: socket.socket, log: Path, process: ReapedProcess | None) -> None:
        self._socket, self._channel, self._log, self._process = control, Channel(control), log, process
        self._ready: ServerReady | None = None  # the latest
        self._is_importing = True
        self.may_preload = True
        self.has_preloaded_too_soon = False  # before a variable that a checkout sets
        self.descriptions: dict[int, Description] = {}  # by the memory that others held on the card
        self._offered: list[str] = []
        self._tried: set[str] = set()

    @property
    def is_alive(self) -> bool:
        poller = select.poll()
        poller.register(self._socket, select.POLLHUP)
        return not poller.poll(0)

    @property
    def forks_at_once(self) -> bool:
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        has_imported = not self._is_importing or bool(poller.poll(0))
        return has_imported and len(self._offered) < _WORTH_PRELOADING

    def ready(self, stop: threading.Event) -> ServerReady:
        """Waits until the server is up, and has done its imports."""
        if self._is_importing or not self._ready:
            self._ready, self._is_importing = self._reply(ServerReady, stop), False
        return self._ready

    @property
    def preloaded(self) -> list[str]:
        """As of its latest word."""
        return self._ready.preloaded if self._ready else []

    def has_refused_a_preload(self, stop: threading.Event) -> bool:
        return not self._tried.issubset(self.ready(stop).preloaded)

    def is_outdated(self, stop: threading.Event) -> bool:
        """Whether a package was installed, removed or edited since it started."""
        ready = self.ready(stop)
        try:
            return any(os.stat(path).st_ctime_ns >= ready.started for path in ready.sources)  # noqa: PTH116
        except OSError:
            return True

    def offer(self, modules: list[str]) -> None:
        """Installed modules that a worker has imported."""
        untried = [name for name in modules if name not in self._tried]
        if self.may_preload and len(untried) > len(self._offered):
            self._offered = untried

    def preload(self, least: int = _WORTH_PRELOADING) -> bool:
        """Starts to import what was offered, if that is enough. The next fork waits for it."""
        if self._is_importing or len(self._offered) < least:
            return False
        ours, theirs = socket.socketpair()
        with ours, contextlib.suppress(OSError):
            with theirs:
                socket.send_fds(self._socket, [PRELOAD], [theirs.fileno()])
            Channel(ours).send(Preload(self._offered))
        self._tried.update(self._offered)
        self._offered, self._is_importing = [], True
        return True

    def fork(self, stop: threading.Event, lock: int | None = None) -> tuple[int, Channel]:
        """`lock` is the device's. Workers inherit it, so it is free only once they have all gone."""
        self.ready(stop)
        locks = [] if lock is None else [lock]
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):  # the reply tells of a server that has gone
            socket.send_fds(self._socket, [FORK], [theirs.fileno(), *locks])
        # It comes at once. Left unread, it would be taken for the reply to the next request.
        forked = self._reply(Forked, threading.Event())
        return forked.pid, Channel(ours)

    def end_strays(self) -> None:
        """What its workers left running in other sessions, and its reaper has adopted."""
        if self._ready:
            end_adopted(self._ready.first_pid, BOOTSTRAP)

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
            return ForkServer(control.dup(), Path(early).with_suffix(".log"), None)
    log = scratch / f"server-{secrets.token_hex(4)}.log"
    control, theirs = socket.socketpair()
    return ForkServer(control, log, start_server(spec, theirs, log, lock))
