"""A node's handle on a worker."""

import contextlib
import os
import secrets
import shutil
import signal
import threading
import time
from pathlib import Path

from tracker.cache_folder import cache_folder
from tracker.harness.process.messages import Exited, WorkerSettings
from tracker.node.checkouts import Checkout
from tracker.node.fork_servers import ForkServer
from tracker.node.receive import next_message
from tracker.node.spawn import log_tail

_EXIT_SECONDS = 30


def _visible_devices() -> dict[str, str]:
    """Ray sets these for the node, and an early fork server was started before it did."""
    return {name: value for name, value in os.environ.items() if name.endswith("_VISIBLE_DEVICES")}


class WorkerProcess:
    """A worker, which serves one checkout."""

    def __init__(
        self, server: ForkServer, checkout: Checkout, gpu: bool, scratch: Path, stop: threading.Event
    ):
        self.checkout, self._server = checkout, server
        self.name = secrets.token_hex(6)
        self.measured: set[str] = set()  # the cases that it has timed
        self.is_new = True
        self.held = 0  # bytes that its script keeps while it waits
        self.file = ""  # the only suite that it serves, since importing one may change the process
        self._log = scratch / f"{self.name}.log"
        self._pid, self.channel = server.fork(stop)
        self._gone = False
        settings = WorkerSettings(
            checkout=str(checkout.root),
            tree=str(checkout.tree),
            import_folders=checkout.import_folders,
            working_tree=checkout.spec.working_tree,
            variables=_visible_devices() | checkout.variables,
            cache=str(cache_folder()),
            log=str(self._log),
            scratch=str(self._log.with_suffix("")),
            gpu=gpu,
        )
        self.channel.send(settings)

    def note_imports(self, modules: list[str] | None) -> None:
        if modules is None:
            self.checkout.needs_own_server = True
        else:
            self._server.offer(modules)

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
        """Its memory on the device is free only once it has been reaped."""
        deadline, never = time.monotonic() + seconds, threading.Event()
        while not self._gone and (found := next_message([self.channel], deadline, never)):
            self._gone = isinstance(found[1], Exited)
        return self._gone

    def close(self) -> None:
        self.channel.close()
        self._log.unlink(missing_ok=True)
        shutil.rmtree(self._log.with_suffix(""), ignore_errors=True)
