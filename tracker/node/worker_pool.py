"""The processes that share one device."""

import contextlib
import hashlib
import os
import secrets
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from tracker.errors import InfraError
from tracker.gpus import kfd
from tracker.gpus.this_host import amd_gpus
from tracker.harness.process.import_check import top_level_names
from tracker.harness.process.messages import ScriptSettings
from tracker.node.case_files import files_to_list
from tracker.node.checkouts import Checkout
from tracker.node.fork_servers import ForkServer
from tracker.node.scratch import Scratch
from tracker.node.server_process import ServerSpec
from tracker.node.server_set import ServerSet
from tracker.node.spares import Spares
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
    def __init__(
        self,
        *,
        gpu: bool,
        devices_on_node: int,
        lock: int | None,
        stop: threading.Event,
        kept_servers: ServerSet | None = None,
    ) -> None:
        self.gpu, self._lock, self.stop = gpu, lock, stop
        self._scratch = Scratch()
        self._servers = kept_servers or ServerSet(self._scratch.path, is_kept=False)
        self.keeps_servers = self._servers.is_kept
        self.alive: list[WorkerProcess] = []  # without the spares
        self.spares = Spares(stop)
        self.gpu_is_shared = False  # a process that is not ours holds some of its memory
        self.cores = max(1, _usable_cores() // devices_on_node)
        self.memory = int(_USABLE_SHARE * _available_host_memory() / devices_on_node)  # for a suite's wave
        self.usable_bytes, self.process_bytes = self.memory, _HOST_BYTES_PER_PROCESS[gpu]
        # Each script needs a process for each side, and a core to prepare it on.
        most = max(_LARGEST_WAVE, min(self.cores, _MOST_PROCESSES))
        self.capacity = max(1, min(most, self.memory // self.process_bytes))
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
        self.usable_bytes, self.process_bytes = int(_SCRIPTS_SHARE * free_bytes), self._gpu_bytes

    def claim(self, needs: Sequence[WorkerNeed], busy: Collection[WorkerProcess] = ()) -> list[WorkerProcess]:
        """A different process for each need, none of which has measured its case before."""
        self.retire([process for process in self.alive if process.script])  # left waiting for a later pass
        taken = set(busy)
        claimed: list[WorkerProcess | None] = []
        for need in needs:
            claimed.append(found := self.idle_for(need, taken))
            taken |= {found} if found else set()
        excess = len(self.alive) + claimed.count(None) - self.size
        idle = sorted((p for p in self.alive if p not in taken), key=lambda process: -len(process.measured))
        self.retire(idle[: max(0, excess)])
        processes = [
            process or self._fork(need.checkout, need.file)
            for process, need in zip(claimed, needs, strict=True)
        ]
        for process, need in zip(processes, needs, strict=True):
            process.file = process.file or need.file
        return processes

    def start_unused(self, need: WorkerNeed) -> WorkerProcess:
        """One that has not even imported its suite."""
        process = self._fork(need.checkout, need.file)
        process.file, process.is_new = need.file, False
        return process

    def start_spares(self, needs: Sequence[WorkerNeed]) -> None:
        for need in needs:
            self.spares.add(
                self._new_process(self._preloaded_server(need.checkout, need.file), need.checkout)
            )

    def retire_spares(self, *, keeping: Collection[Checkout] = ()) -> None:
        leaving = self.spares.take_all(lambda process: process.checkout not in keeping)
        self.alive += leaving
        self.retire(leaving)

    def retire_all(self, *, keeping: Collection[WorkerProcess] = ()) -> None:
        """For work that may need all of the device's memory."""
        self.retire_spares()
        self.retire([process for process in self.alive if process not in keeping])

    def idle_for(self, need: WorkerNeed, busy: Collection[WorkerProcess]) -> WorkerProcess | None:
        return next(
            (process for process in self.alive if process not in busy and _suits(process, need)), None
        )

    def start(self, checkout: Checkout, script: ScriptSettings | None) -> WorkerProcess:
        """A new process, for a script."""
        assert script
        return self._fork(checkout, script.name, script)

    def starts_at_once(self, checkout: Checkout, script: ScriptSettings | None) -> bool:
        """Whether its server has no imports to do first."""
        shared, private = _server_specs(checkout, _variables_of(script))
        server = self._servers.running(private) or self._servers.running(shared)
        return bool(server and server.forks_at_once)

    @property
    def room(self) -> int:
        """The bytes that the tensors of the processes that are alive may take."""
        return self.usable_bytes - len(self.alive) * self.process_bytes

    def processes_within(self, held: int, *, besides: int) -> int:
        """How many fit, if each holds so many bytes."""
        fitting = (self.usable_bytes - besides) // (held + self.process_bytes)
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

    @contextlib.contextmanager
    def retiring(self, processes: Collection[WorkerProcess]) -> Iterator[None]:
        """They leave the device during the block."""
        for process in processes:
            process.kill()
        try:
            yield
        finally:
            self.retire(processes)

    def preload_ahead(self, checkout: Checkout) -> None:
        """Where a spare core can do it without disturbing the timing, so that no later worker waits."""
        shared = self._servers.running(_server_specs(checkout)[0])
        if shared and self.gpu and self.cores >= _CORES_TO_PRELOAD_AHEAD and not checkout.needs_own_server:
            shared.preload()

    def preload_expected(self, checkout: Checkout) -> bool:
        """Starts on what the checkout's files imported last time. Returns whether there is any such thing."""
        if self.server_spec(checkout) != _server_specs(checkout)[0]:
            return False
        names = []
        for file in files_to_list(checkout.case_files.values(), checkout.spec.patterns):
            if not _variables_of(file.script):
                names.append(file.script.name if file.script else file.name)
        server = self.server_of(checkout)
        server.offer(checkout.kept_imports.common_to(names))
        return server.preload()

    def keep_only(self, checkouts: Collection[Checkout]) -> None:
        self.retire([process for process in self.alive if process.checkout not in checkouts])
        self.retire_spares(keeping=checkouts)
        kept: set[ServerSpec] = set()
        for checkout in checkouts:
            for env in ((), *(table.env for table in checkout.spec.scripts)):
                kept.update(_server_specs(checkout, env))
        self._servers.keep_only(kept)

    def close(self) -> None:
        self.alive += self.spares.take_all(lambda _: True)
        if self.keeps_servers:
            self.retire(self.alive)
            self._servers.rest()
        else:
            self._servers.close()
        for process in self.alive:
            process.close()
        self.alive.clear()
        self._scratch.close()

    def _fork(self, checkout: Checkout, name: str, script: ScriptSettings | None = None) -> WorkerProcess:
        """For the suite or script of that name."""
        server = self._preloaded_server(checkout, name, _variables_of(script))
        spare = None if script else self.spares.take(lambda process: process.is_like_a_fork(server, checkout))
        if not spare and len(self.alive) + len(self.spares) >= self.capacity:
            self.retire_spares()
        self.alive.append(spare or self._new_process(server, checkout, script))
        return self.alive[-1]

    def _preloaded_server(self, checkout: Checkout, name: str, env: _Variables = ()) -> ForkServer:
        shared = _server_specs(checkout, env)[0]
        if self.server_spec(checkout, env) == shared:
            self._server(shared).offer(checkout.kept_imports.common_to([name]))
            self._server(shared).preload()  # the worker would take as long over these imports itself
        return self.server_of(checkout, env)  # those imports may clash with the checkout's own modules

    def _new_process(
        self, server: ForkServer, checkout: Checkout, script: ScriptSettings | None = None
    ) -> WorkerProcess:
        return WorkerProcess(server, checkout, self.gpu, self._scratch.path, self.stop, self._lock, script)

    def server_of(self, checkout: Checkout, env: _Variables = ()) -> ForkServer:
        return self._server(self.server_spec(checkout, env))

    def server_spec(self, checkout: Checkout, env: _Variables = ()) -> ServerSpec:
        """Commits share a server, unless one brings its own copy of something that the server imports."""
        shared, private = _server_specs(checkout, env)
        names = top_level_names(checkout.import_folders)
        if checkout.needs_own_server or names & {"torch", "triton"}:
            return private
        ready = self._server(shared).ready(self.stop)
        if names.intersection(ready.modules) or checkout.names_beside_cases.intersection(ready.preloaded):
            return private
        return shared

    def _server(self, spec: ServerSpec) -> ForkServer:
        return self._servers.get(spec, self._lock, self.stop)


def _variables_of(script: ScriptSettings | None) -> _Variables:
    return tuple(script.env.items()) if script else ()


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
