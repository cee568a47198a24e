"""The processes that share one device."""

import contextlib
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracker.errors import InfraError
from tracker.harness.isolation import top_level_names
from tracker.scheduling.checkouts import Checkout
from tracker.scheduling.processes import ForkServer, Process

_MOST_PROCESSES = 10
_GB = 1 << 30
_HOST_BYTES_PER_PROCESS = {True: 2 * _GB, False: _GB}  # with and without a GPU context
_CARD_BYTES_PER_PROCESS = 3 * _GB // 2  # a context, the flush buffer and the padding
_USABLE_SHARE = 0.8


@dataclass(frozen=True)
class Need:
    checkout: Checkout
    case: str
    new: bool = False  # a retry must not meet whatever state made the first attempt fail


class Pool:
    def __init__(self, *, gpu: bool, devices_on_node: int, lock: int | None, stop: threading.Event) -> None:
        self.gpu, self._lock, self._stop = gpu, lock, stop
        self._scratch = Path(tempfile.mkdtemp(prefix="tracker-"))
        self._servers: dict[tuple[str, ...], ForkServer] = {}
        self.alive: list[Process] = []
        self.card_is_shared = False  # a process that is not ours holds some of its memory
        self.memory = int(_USABLE_SHARE * _available_host_memory() / devices_on_node)
        self.size = max(1, min(_MOST_PROCESSES, self.memory // _HOST_BYTES_PER_PROCESS[gpu]))
        self.cores = max(1, (_usable_cores()) // devices_on_node)

    def fit_to_card(self, free_bytes: int, total_bytes: int) -> None:
        """Our idle processes get at most a third of what is free."""
        self.card_is_shared = total_bytes - free_bytes > 2 * _CARD_BYTES_PER_PROCESS
        self.size = max(1, min(self.size, free_bytes // 3 // _CARD_BYTES_PER_PROCESS))
        self.memory = int(_USABLE_SHARE * free_bytes) - self.size * _CARD_BYTES_PER_PROCESS

    def claim(self, needs: Sequence[Need], busy: Collection[Process] = ()) -> list[Process]:
        """A different process for each need, none of which has measured its case before."""
        taken = set(busy)
        claimed: list[Process | None] = []
        for need in needs:
            suitable = (p for p in self.alive if p not in taken and _suits(p, need))
            claimed.append(found := next(suitable, None))
            taken |= {found} if found else set()
        excess = len(self.alive) + claimed.count(None) - self.size
        idle = sorted((p for p in self.alive if p not in taken), key=lambda process: -len(process.served))
        self.retire(idle[: max(0, excess)])
        return [process or self._fork(need.checkout) for process, need in zip(claimed, needs, strict=True)]

    def retire(self, processes: Iterable[Process]) -> None:
        leaving = [process for process in processes if process in self.alive]
        for process in leaving:
            process.kill()
        for process in leaving:
            gone = process.await_exit()
            self.alive.remove(process)
            process.close()
            if not gone:
                raise InfraError("a killed process will not leave the device: its driver seems stuck")

    def keep_only(self, checkouts: Collection[Checkout]) -> None:
        self.retire([process for process in self.alive if process.checkout not in checkouts])
        pythons = {(checkout.python,) for checkout in checkouts}
        wanted = pythons | {(checkout.python, *checkout.import_folders) for checkout in checkouts}
        for key in self._servers.keys() - wanted:
            self._servers.pop(key).end()

    def close(self) -> None:
        for server in self._servers.values():
            server.end()
        for process in self.alive:
            process.close()
        self._servers.clear()
        self.alive.clear()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _fork(self, checkout: Checkout) -> Process:
        self.alive.append(Process(self._server_for(checkout), checkout, self.gpu, self._scratch, self._stop))
        return self.alive[-1]

    def _server_for(self, checkout: Checkout) -> ForkServer:
        """Commits share a server, unless one brings its own copy of something that the server imports."""
        own = top_level_names(checkout.import_folders)
        if not own & {"torch", "triton"}:
            shared = self._server(checkout.python)
            if not own & shared.modules(self._stop):
                return shared
        return self._server(checkout.python, *checkout.import_folders)

    def _server(self, *key: str) -> ForkServer:
        if key in self._servers and not self._servers[key].is_alive:
            self._servers.pop(key).end()
        if key not in self._servers:
            self._servers[key] = ForkServer(key[0], key[1:], self._scratch, self._lock)
        return self._servers[key]


def _suits(process: Process, need: Need) -> bool:
    unused = process.is_new if need.new else need.case not in process.served
    return unused and process.checkout is need.checkout


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # a container's quota; "max" where it has none
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, int(quota) // int(period)))
    return cores


def _available_host_memory() -> int:
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError):
        if found := re.search(r"MemAvailable:\s+(\d+) kB", Path("/proc/meminfo").read_text()):
            available = int(found[1]) * 1024
    with contextlib.suppress(OSError, ValueError):
        return min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available
