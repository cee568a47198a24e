"""A node's handle on a worker."""

import contextlib
import os
import secrets
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tracker.errors import InfraError
from tracker.harness.process.messages import Exited, MemoryUse, ScriptSettings, WorkerSettings
from tracker.machine.cache_folder import cache_folder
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
        self,
        server: ForkServer,
        checkout: Checkout,
        gpu: bool,
        scratch: Path,
        stop: threading.Event,
        lock: int | None,
        script: ScriptSettings | None = None,
    ):
        self.checkout, self._server = checkout, server
        self.name = secrets.token_hex(6)
        self.measured: set[str] = set()  # the cases that it has timed
        self.is_new = True
        self.script = script
        self.memory = MemoryUse()  # as a script's worker last told it
        self._freed_so_far = 0
        self.file = ""  # the only suite that it serves, since importing one may change the process
        self._log = scratch / f"{self.name}.log"
        self._pid, self.channel = server.fork(stop, lock)
        self._inherited = server.ready(stop).preloaded
        self._can_preload = not server.has_refused_a_preload(stop)
        self.is_gone = False
        settings = WorkerSettings(
            checkout=str(checkout.root),
            tree=str(checkout.tree),
            import_folders=checkout.import_folders,
            working_tree=checkout.spec.working_tree,
            variables=_visible_devices() | checkout.variables_with(script.env if script else {}),
            cache=str(cache_folder()),
            log=str(self._log),
            scratch=str(self._log.with_suffix("")),
            gpu=gpu,
        )
        self.channel.send(settings)

    def is_like_a_fork(self, server: ForkServer, checkout: Checkout) -> bool:
        """One that the server would make now."""
        return self._server is server and self.checkout is checkout and self._inherited == server.preloaded

    def note_imports(self, modules: list[str] | None) -> None:
        name = self.script.name if self.script else self.file
        if modules is None:
            self.checkout.needs_own_server = self._server.has_preloaded_too_soon = True
            self.checkout.kept_imports.note(name, [], [])
        else:
            self._server.offer(modules)
            # The next command should not wait for imports that are then thrown away.
            self.checkout.kept_imports.note(name, modules if self._can_preload else [], self._inherited)

    def check_libraries(self) -> None:
        """Raises InfraError if it has loaded what another checkout's build put in the place of its own."""
        for library in self.checkout.outside_products.replaced():
            with contextlib.suppress(OSError):
                if os.fsencode(Path(library).resolve()) in Path(f"/proc/{self._pid}/maps").read_bytes():
                    raise InfraError(
                        f"the build writes {library}, so the sides would share one copy of it. "
                        "Let `build` write inside its checkout"
                    )

    def begin_log(self) -> None:
        """For a new case. A script's output stays, since it leads up to the case."""
        if not self.script:
            self._log.write_bytes(b"")

    def take_freed(self) -> int:
        """The bytes that it has given back to the driver since this was last asked."""
        earlier, self._freed_so_far = self._freed_so_far, self.memory.freed
        return self.memory.freed - earlier

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self._signal_group(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal_group(signal.SIGCONT)

    def _signal_group(self, signal_number: int) -> None:
        """Its compilers too. A new worker has no group of its own yet."""
        self.kill(signal_number)
        if not self.is_gone:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal_number)

    def log_tail(self) -> str:
        return log_tail(self._log)

    def note_gone(self) -> None:
        self.is_gone = True

    def kill(self, signal_number: int = signal.SIGKILL) -> None:
        if not self.is_gone:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal_number)

    def await_exit(self, seconds: float = _EXIT_SECONDS) -> bool:
        """Its memory on the device is free only once it has been reaped."""
        deadline, never = time.monotonic() + seconds, threading.Event()
        while not self.is_gone and (found := next_message([self.channel], deadline, never)):
            self.is_gone = isinstance(found[1], Exited)
        return self.is_gone

    def close(self) -> None:
        self.channel.close()
        self._log.unlink(missing_ok=True)
        shutil.rmtree(self._log.with_suffix(""), ignore_errors=True)
