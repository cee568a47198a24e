"""The parent of all measured processes. It imports torch once, and never touches the GPU.

Where that import leaves it unfit to fork, each worker is a new interpreter, which imports torch itself.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, NoReturn

from tracker.gpus import kfd
from tracker.gpus.this_host import torch_advice
from tracker.harness.process.channel import Channel
from tracker.harness.process.fork_safety import is_safe_to_fork
from tracker.harness.process.messages import PRELOAD, Exited, Forked, Preload, ServerReady, WorkerSettings
from tracker.harness.process.versions import too_old

_PRELOAD_SECONDS = 120
# Each of these costs every process a second or more on first use. All are optional.
_COMPILER_MODULES = (
    "torch._dynamo",
    "torch._inductor.compile_fx",
    "torch._inductor.runtime.triton_heuristics",
    "torch.nn.attention.flex_attention",
    "torch.utils._triton",
)


def serve(control_fd: int) -> None:
    control = socket.socket(fileno=control_fd)
    origin = _Origin(time.time_ns(), os.getpid(), [])
    new_interpreter = _NewInterpreter(dict(os.environ))
    _preload()
    must_spawn = not is_safe_to_fork()
    if control.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):  # it was started ahead of its node
        with control as listener:
            control = listener.accept()[0]
    _Server(control, origin, new_interpreter if must_spawn else None).serve()


def work(connection_fd: int) -> NoReturn:
    """In a worker that is a new interpreter."""
    connection = socket.socket(fileno=connection_fd)
    connection.set_inheritable(False)
    _become_worker(Channel(connection), is_new_interpreter=True)


class _Origin(NamedTuple):
    started: int
    first_pid: int
    preloaded: list[str]


class _NewInterpreter(NamedTuple):
    variables: dict[str, str]  # from before the server's own imports

    def start(self, channel: Channel) -> int:
        """It inherits the device's lock, as a fork does."""
        os.set_inheritable(channel.fileno(), True)
        bootstrap, _, *import_folders = sys.argv
        command = [sys.executable, bootstrap, "worker", str(channel.fileno()), *import_folders]
        try:
            return os.posix_spawn(sys.executable, command, self.variables)
        finally:
            os.set_inheritable(channel.fileno(), False)


class _Server:
    """Forks a worker for each request, and reports each worker's end on that worker's own socket."""

    def __init__(
        self, control: socket.socket, origin: _Origin, new_interpreter: _NewInterpreter | None = None
    ) -> None:
        self._control, self._origin, self._new_interpreter = control, origin, new_interpreter
        control.set_inheritable(False)
        self._ended, self._wake = socket.socketpair()
        self._workers: dict[int, Channel] = {}
        self._successor = 0  # a copy with more libraries imported, which then takes the requests
        self._verdict: int | None = None  # the pipe of a copy that is still importing

    def serve(self) -> None:
        self._wake.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake.fileno())
        self._say_ready()
        while not self._successor_has_ended():
            watched = [self._ended, self._verdict, None if self._successor else self._control]
            readable, _, _ = select.select([source for source in watched if source is not None], [], [])
            if self._verdict in readable:
                self._read_verdict()
            if self._ended in readable:
                self._ended.recv(4096)
                _reap(self._workers)
            if self._control in readable:
                request, descriptors, _, _ = socket.recv_fds(self._control, 1, 2)
                if not request:
                    return
                connection = socket.socket(fileno=descriptors[0])
                connection.set_inheritable(False)
                (self._fork_successor if request == PRELOAD else self._fork_worker)(Channel(connection))
                for lock in descriptors[1:]:  # the device's, for the worker to inherit
                    os.close(lock)

    def _successor_has_ended(self) -> bool:
        return bool(self._successor and self._verdict is None and os.waitpid(self._successor, os.WNOHANG)[0])

    def _read_verdict(self) -> None:
        assert self._verdict is not None
        if not os.read(self._verdict, 1):
            self._successor = 0
            self._say_ready()
        os.close(self._verdict)
        self._verdict = None

    def _say_ready(self) -> None:
        names = sorted({name.partition(".")[0] for name in sys.modules})
        started, first_pid, preloaded = self._origin
        Channel(self._control).send(ServerReady(names, preloaded, _sources(), started, first_pid))

    def _fork(self) -> int:
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._ended.close()
            self._wake.close()
            for sibling in self._workers.values():
                sibling.close()
        return pid

    def _fork_worker(self, channel: Channel) -> None:
        if self._new_interpreter:
            pid = self._new_interpreter.start(channel)
        elif not (pid := self._fork()):
            self._control.close()
            _become_worker(channel)
        self._workers[pid] = channel
        Channel(self._control).send(Forked(pid))

    def _fork_successor(self, channel: Channel) -> None:
        """The imports are tried in a copy, since they may spoil a process for forking.

        Meanwhile this one goes on reporting its workers' ends.
        """
        from tracker.harness.process.preload import preload

        wanted = channel.receive()
        assert isinstance(wanted, Preload)
        channel.close()
        if self._new_interpreter:  # it would inherit nothing
            self._say_ready()
            return
        verdict, tell = os.pipe()
        if not (pid := self._fork()):
            try:
                signal.alarm(_PRELOAD_SECONDS)
                if preload(wanted.modules):
                    signal.alarm(0)
                    os.write(tell, b"y")
                    origin = self._origin._replace(preloaded=self._origin.preloaded + wanted.modules)
                    _Server(self._control, origin).serve()
            finally:
                os._exit(0)
        os.close(tell)
        self._successor, self._verdict = pid, verdict


def _sources() -> list[str]:
    sources = [folder for folder in sys.path if folder.endswith("-packages")]
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and os.path.isfile(file):  # noqa: PTH113 (there are thousands)
            sources.append(file)
    return sources


def _preload() -> None:
    gc.disable()  # collections are a third of these imports' time
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the other check starts CUDA, which a fork breaks
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # we compile in parallel by process
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ["MPLBACKEND"] = "Agg"  # a script's plots must not wait for a window to close
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        sys.exit(f"torch is not installed for {sys.executable}. {torch_advice()}.")
    with _counting_gpus_without_rocm(torch), ThreadPoolExecutor(1) as thread:
        with contextlib.suppress(Exception):
            thread.submit(importlib.import_module("triton.runtime.cache").triton_key)  # hashes its binaries
        for name in _COMPILER_MODULES:
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        with contextlib.suppress(Exception):
            torch._inductor.codecache.torch_key()  # hashes all of torch's source
    if refusal := too_old():
        sys.exit(refusal)
    importlib.import_module("tracker.harness.process.worker")
    gc.freeze()  # collections in a worker then skip, and do not copy, all of the above
    gc.enable()


@contextlib.contextmanager
def _counting_gpus_without_rocm(torch: Any) -> Iterator[None]:
    """Inductor asks for a GPU as it is imported. Without `amdsmi`, torch would start ROCm to find out."""
    if not (torch.version.hip and (gpus := kfd.visible_gpus())):
        yield
        return
    count, torch._C._cuda_getDeviceCount = torch._C._cuda_getDeviceCount, lambda: len(gpus)
    try:
        yield
    finally:
        torch._C._cuda_getDeviceCount = count


def _reap(workers: dict[int, Channel]) -> None:
    for pid in list(workers):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)  # its compilers and other children
            channel = workers.pop(pid)
            channel.send(Exited(os.waitstatus_to_exitcode(status)))
            channel.close()


def _choose_devices(settings: WorkerSettings) -> None:
    """Before torch is imported, since that may start the GPU."""
    for name, value in settings.variables.items():
        if name.endswith("_VISIBLE_DEVICES"):
            os.environ[name] = value


def _become_worker(channel: Channel, *, is_new_interpreter: bool = False) -> NoReturn:
    try:
        os.setsid()
        settings = channel.receive()
        assert isinstance(settings, WorkerSettings)
        if is_new_interpreter:
            _choose_devices(settings)
            _preload()

        from tracker.harness.process.worker import Worker

        Worker(channel, settings).serve()
    except EOFError:  # before its settings came
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
