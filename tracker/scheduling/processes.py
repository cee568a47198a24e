"""The node runner's handles on fork servers and on the workers that they fork."""

import contextlib
import os
import secrets
import select
import signal
import socket
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tracker import harness
from tracker.errors import InfraError
from tracker.harness.channel import Channel, Message
from tracker.scheduling.checkouts import Checkout, cache_folder
from tracker.scheduling.guarded import Guarded, Interrupted, log_tail

START_SECONDS = 600  # importing torch and a suite, from a cold network disk
_EXIT_SECONDS = 30


class StartError(InfraError):
    """The subject's interpreter could not import torch."""

    def __init__(self, log: str) -> None:
        super().__init__(log.splitlines()[-1].rstrip(".") if log else "the interpreter ended without a word")
        self.log = log


def first_to_speak(
    channels: Sequence[Channel], deadline: float, stop: threading.Event
) -> tuple[int, Message] | None:
    """The next message and its channel's index; None at the deadline. A closed channel says `lost`."""
    while True:
        for index, channel in enumerate(channels):
            if message := channel.take():
                return index, message
        if stop.is_set():
            raise Interrupted
        remaining = deadline - time.monotonic()
        poller = select.poll()  # select() cannot take the high descriptors of a Ray worker
        for channel in channels:
            poller.register(channel, select.POLLIN)
        readable = {descriptor for descriptor, _ in poller.poll(1000 * min(max(remaining, 0), 0.2))}
        if not readable and remaining <= 0:
            return None
        for index, channel in enumerate(channels):
            if channel.fileno() in readable:
                try:
                    channel.pump()
                except EOFError:
                    return index, {"kind": "lost"}


class ForkServer:
    def __init__(self, python: str, import_folders: Sequence[str], scratch: Path, lock: int | None) -> None:
        """`lock` is the device's. The guard inherits it, so it is free only once every process has gone."""
        self._log = scratch / f"server-{secrets.token_hex(4)}.log"
        self._socket, theirs = socket.socketpair()
        self._channel = Channel(self._socket)
        self._modules: set[str] | None = None
        launch = str(Path(harness.__file__).with_name("launch.py"))
        with theirs:
            self._process = Guarded(
                [python, launch, str(theirs.fileno()), *import_folders],
                folder=scratch,
                log=self._log,
                variables={"PYTHONUNBUFFERED": "1"},
                descriptors=[theirs.fileno(), *([] if lock is None else [lock])],
            )

    @property
    def is_alive(self) -> bool:
        return self._process.wait(0) is None

    def modules(self, stop: threading.Event) -> set[str]:
        """Waits until the server is up, and returns the top-level names that it has imported."""
        if self._modules is None:
            self._modules = set(self._reply(stop)["modules"])
        return self._modules

    def fork(self, stop: threading.Event) -> tuple[int, Channel]:
        self.modules(stop)
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):  # the reply tells of a server that has gone
            socket.send_fds(self._socket, [b"f"], [theirs.fileno()])
        return self._reply(stop)["pid"], Channel(ours)

    def end(self) -> None:
        self._process.end()
        self._channel.close()

    def _reply(self, stop: threading.Event) -> Message:
        heard = first_to_speak([self._channel], time.monotonic() + START_SECONDS, stop)
        if heard is None or heard[1]["kind"] == "lost":
            self._process.end()
            raise StartError(log_tail(self._log))
        return heard[1]


class Process:
    """A worker, which serves one checkout."""

    def __init__(
        self, server: ForkServer, checkout: Checkout, gpu: bool, scratch: Path, stop: threading.Event
    ):
        self.checkout = checkout
        self.name = secrets.token_hex(6)
        self.served: set[str] = set()  # cases that it has been an observation of
        self.is_new = True
        self._log = scratch / f"{self.name}.log"
        self._pid, self.channel = server.fork(stop)
        self._gone = False
        self.channel.send(
            "settings",
            checkout=str(checkout.root),
            import_folders=checkout.import_folders,
            working_tree=checkout.code.working_tree,
            variables=checkout.variables,
            choices=str(cache_folder() / "autotune"),
            log=str(self._log),
            gpu=gpu,
        )

    def command(self, kind: str, /, **arguments: Any) -> None:
        self.channel.send(kind, **arguments)

    def clear_log(self) -> None:
        self._log.write_bytes(b"")

    def log_tail(self) -> str:
        return log_tail(self._log)

    def note_gone(self) -> None:
        self._gone = True

    def kill(self, signal_number: int = signal.SIGKILL) -> None:
        if not self._gone:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal_number)

    def await_exit(self, seconds: float = _EXIT_SECONDS) -> bool:
        """Its context has left the card only once it has been reaped."""
        deadline, never = time.monotonic() + seconds, threading.Event()
        while not self._gone and (heard := first_to_speak([self.channel], deadline, never)):
            self._gone = heard[1]["kind"] in ("exit", "lost")
        return self._gone

    def close(self) -> None:
        self.channel.close()
        self._log.unlink(missing_ok=True)
