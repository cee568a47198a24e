"""The parent of all measured processes. It imports torch once, and never touches the GPU."""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

from tracker.gpus import kfd
from tracker.gpus.this_host import torch_advice
from tracker.harness.process.channel import Channel
from tracker.harness.process.messages import PRELOAD, Exited, Forked, Preload, ServerReady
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
    may_fork = _preload()
    if control.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):  # it was started ahead of its node
        with control as listener:
            control = listener.accept()[0]
    _Server(control, may_fork=may_fork).serve()


def serve_as_worker(channel_fd: int) -> NoReturn:
    """In a worker that was started afresh."""
    os.set_inheritable(channel_fd, False)
    _preload()
    _serve_worker(Channel(socket.socket(fileno=channel_fd)))


class _Server:
    """Forks a worker for each request, and reports each worker's end on that worker's own socket."""

    def __init__(self, control: socket.socket, *, may_fork: bool = True) -> None:
        self._control, self._may_fork = control, may_fork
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
            readable, _, _ = select.select([own for own in watched if own is not None], [], [])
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
        Channel(self._control).send(ServerReady(sorted({name.partition(".")[0] for name in sys.modules})))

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
        if not (pid := self._fork()):
            self._control.close()
            os.setsid()
            if not self._may_fork:
                _start_afresh(channel)
            _serve_worker(channel)
        self._workers[pid] = channel
        Channel(self._control).send(Forked(pid))

    def _fork_successor(self, channel: Channel) -> None:
        """The imports are tried in a copy, since they may spoil a process for forking.

        Meanwhile this one goes on reporting its workers' ends.
        """
        from tracker.harness.process.preload import preload

        wanted, (verdict, tell) = channel.receive(), os.pipe()
        assert isinstance(wanted, Preload)
        channel.close()
        if not (pid := self._fork()):
            try:
                signal.alarm(_PRELOAD_SECONDS)
                if preload(wanted.modules):
                    signal.alarm(0)
                    os.write(tell, b"y")
                    _Server(self._control).serve()
            finally:
                os._exit(0)
        os.close(tell)
        self._successor, self._verdict = pid, verdict


def _preload() -> bool:
    """Returns whether a fork of this process can use the GPU."""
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
    has_threads = bool(torch.version.hip) and len(list(Path("/proc/self/task").iterdir())) > 1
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
    # Some of ROCm's builds start their runtime as they are imported, and a fork has none of its threads.
    return not has_threads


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


def _start_afresh(channel: Channel) -> NoReturn:
    bootstrap, _, *import_folders = sys.argv
    try:
        os.set_inheritable(channel.fileno(), True)
        os.execv(
            sys.executable, [sys.executable, bootstrap, "worker", str(channel.fileno()), *import_folders]
        )
    finally:
        os._exit(1)


def _serve_worker(channel: Channel) -> NoReturn:
    from tracker.harness.process.worker import Worker

    try:
        Worker(channel).serve()
    except EOFError:  # before its settings came
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
