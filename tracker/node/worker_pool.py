"""The processes that share one device."""

import contextlib
import hashlib
import os
import secrets
import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from tracker.errors import InfraError
from tracker.gpus import kfd
from tracker.gpus.this_host import amd_gpus
from tracker.harness.process.import_check import top_level_names
from tracker.harness.process.messages import ScriptSettings
from tracker.node.checkouts import Checkout
from tracker.node.fork_servers import ForkServer, ServerSpec, open_server
from tracker.node.scratch import Scratch
from tracker.node.worker_process import WorkerProcess

_LARGEST_WAVE, _MOST_PROCESSES = 10, 20
_GB = 1 << 30
_HOST_BYTES_PER_PROCESS = {True: 2 * _GB, False: _GB}  # with and without a GPU context
_GPU_BYTES_PER_PROCESS = 3 * _GB // 2  # a context, the flush buffer and the padding
_AMD_BYTES_PER_PROCESS = 5 * _GB // 2  # its larger cache needs a larger flush buffer
_AMD_STREAM_QUEUES = 4  # the most that a process opens for its streams, unless GPU_MAX_HW_QUEUES is set
_USABLE_SHARE = 0.8
_SCRIPTS_SHARE = 0.9  # their processes tell what they use, so less is held back
_CORES_TO_PRELOAD_AHEAD = 4
_Variables = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class WorkerNeed:
    checkout: Checkout
    file: str = ""
    case: str = ""
    new: bool = False  # a retry must not meet whatever state made the first attempt fail


class WorkerPool:
    def __init__(self, *, gpu: bool, devices_on_node: int, lock: int | None, stop: threading.Event) -> None:
        self.gpu, self._lock, self.stop = gpu, lock, stop
        self._scratch = Scratch()
        self._servers: dict[ServerSpec, ForkServer] = {}
        self.alive: list[WorkerProcess] = []
        self.gpu_is_shared = False  # a process that is not ours holds some of its memory
        self.cores = max(1, _usable_cores() // devices_on_node)
        self.memory = int(_USABLE_SHARE * _available_host_memory() / devices_on_node)  # for a suite's wave
        self._usable_bytes, self._process_bytes = self.memory, _HOST_BYTES_PER_PROCESS[gpu]
        # Each script needs a process for each side, and a core to prepare it on.
        most = max(_LARGEST_WAVE, min(self.cores, _MOST_PROCESSES))
        self.capacity = max(1, min(most, self.memory // self._process_bytes))
        self._gpu_bytes = _GPU_BYTES_PER_PROCESS
        if gpu and (amd := next(iter(amd_gpus().values()), None)):
            self.capacity = min(self.capacity, _processes_within_queues(amd))
            self._gpu_bytes = _AMD_BYTES_PER_PROCESS

    @property
    def size(self) -> int:
        """The most processes that serve suites."""
        return min(self.capacity, _LARGEST_WAVE)

    def fit_to_gpu(self, free_bytes: int, total_bytes: int) -> None:
        """Our idle processes get at most a third of what is free."""
        self.gpu_is_shared = total_bytes - free_bytes > 2 * self._gpu_bytes
        self.capacity = max(1, min(self.capacity, free_bytes // 3 // self._gpu_bytes))
        self.memory = int(_USABLE_SHARE * free_bytes) - self.size * self._gpu_bytes
        self._usable_bytes, self._process_bytes = int(_SCRIPTS_SHARE * free_bytes), self._gpu_bytes

    def claim(self, needs: Sequence[WorkerNeed], busy: Collection[WorkerProcess] = ()) -> list[WorkerProcess]:
        """A different process for each need, none of which has measured its case before."""
        taken = set(busy)
        claimed: list[WorkerProcess | None] = []
        for need in needs:
            claimed.append(found := self.idle_for(need, taken))
            taken |= {found} if found else set()
        excess = len(self.alive) + claimed.count(None) - self.size
        idle = sorted((p for p in self.alive if p not in taken), key=lambda process: -len(process.measured))
        self.retire(idle[: max(0, excess)])
        processes = [
            process or self._fork(need.checkout) for process, need in zip(claimed, needs, strict=True)
        ]
        for process, need in zip(processes, needs, strict=True):
            process.file = process.file or need.file
        return processes

    def idle_for(self, need: WorkerNeed, busy: Collection[WorkerProcess]) -> WorkerProcess | None:
        return next(
            (process for process in self.alive if process not in busy and _suits(process, need)), None
        )

    def start(self, checkout: Checkout, script: ScriptSettings | None) -> WorkerProcess:
        """A new process, for a script."""
        return self._fork(checkout, script)

    @property
    def room(self) -> int:
        """The bytes that the tensors of the processes that are alive may take."""
        return self._usable_bytes - len(self.alive) * self._process_bytes

    def processes_within(self, held: int, *, besides: int) -> int:
        """How many fit, if each holds so many bytes."""
        fitting = (self._usable_bytes - besides) // (held + self._process_bytes)
        return min(fitting, self.capacity)

    def new_file(self) -> Path:
        return self._scratch.path / secrets.token_hex(8)

    def answers_folder(self, script: str) -> Path:
        return self._scratch.path / "answers" / hashlib.sha256(os.fsencode(script)).hexdigest()[:16]

    def retire(self, processes: Iterable[WorkerProcess]) -> None:
        leaving = [process for process in processes if process in self.alive]
        for process in leaving:
            process.kill()
        for process in leaving:
            gone = process.await_exit()
            self.alive.remove(process)
            process.close()
            if not gone:
                raise InfraError("a killed process will not leave the device: its driver seems stuck")

    def preload_ahead(self, checkout: Checkout) -> None:
        """Where a spare core can do it without disturbing the timing, so that no later worker waits."""
        shared = self._servers.get(_server_specs(checkout)[0])
        if shared and self.gpu and self.cores >= _CORES_TO_PRELOAD_AHEAD and not checkout.needs_own_server:
            shared.preload()

    def keep_only(self, checkouts: Collection[Checkout]) -> None:
        self.retire([process for process in self.alive if process.checkout not in checkouts])
        kept: set[ServerSpec] = set()
        for checkout in checkouts:
            for env in ((), *(table.env for table in checkout.spec.scripts)):
                kept.update(_server_specs(checkout, env))
        for spec in self._servers.keys() - kept:
            self._servers.pop(spec).end()

    def close(self) -> None:
        for server in self._servers.values():
            server.end()
        for process in self.alive:
            process.close()
        self._servers.clear()
        self.alive.clear()
        self._scratch.close()

    def _fork(self, checkout: Checkout, script: ScriptSettings | None = None) -> WorkerProcess:
        env = tuple(script.env.items()) if script else ()
        if (spec := self.server_spec(checkout, env)) == (shared := _server_specs(checkout, env)[0]):
            self._server(shared).preload()  # the worker would take as long over these imports itself
        self.alive.append(
            WorkerProcess(self._server(spec), checkout, self.gpu, self._scratch.path, self.stop, script)
        )
        return self.alive[-1]

    def server_spec(self, checkout: Checkout, env: _Variables = ()) -> ServerSpec:
        """Commits share a server, unless one brings its own copy of something that the server imports."""
        names, (shared, own) = top_level_names(checkout.import_folders), _server_specs(checkout, env)
        clashes = names & {"torch", "triton"} or names & self._server(shared).modules(self.stop)
        return own if clashes or checkout.needs_own_server else shared

    def _server(self, spec: ServerSpec) -> ForkServer:
        if spec in self._servers and not self._servers[spec].is_alive:
            self._servers.pop(spec).end()
        if spec not in self._servers:
            self._servers[spec] = open_server(spec, self._scratch.path, self._lock)
        return self._servers[spec]


def _server_specs(checkout: Checkout, env: _Variables = ()) -> tuple[ServerSpec, ServerSpec]:
    """The server that commits may share, and the checkout's own. `env` is a script's."""
    shared = ServerSpec(checkout.python, checkout.spec.environment.variables + env)
    return shared, shared._replace(import_folders=tuple(checkout.import_folders))


def _suits(process: WorkerProcess, need: WorkerNeed) -> bool:
    unused = process.is_new if need.new else need.case not in process.measured
    return unused and process.checkout is need.checkout and (not need.file or process.file in ("", need.file))


def _processes_within_queues(gpu: kfd.AmdGpu) -> int:
    """Past the hardware's number, queues take turns, and an idle one stalls the others for milliseconds."""
    setting = os.environ.get("GPU_MAX_HW_QUEUES", "")
    each = 1 + (int(setting) if setting.isdecimal() else _AMD_STREAM_QUEUES)  # the runtime has one of its own
    return max(2, gpu.queues // each)  # a comparison needs a process for each side


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # a container's quota; "max" where it has none
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, int(quota) // int(period)))
    return cores


def _available_host_memory() -> int:
    available = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        return min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available
