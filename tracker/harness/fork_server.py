"""The parent of all measured processes. It imports torch once, and never touches the GPU."""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import traceback
from typing import NoReturn

from tracker.harness.channel import Channel

# Each of these costs every process a second or more on first use. All are optional.
_COMPILER_MODULES = (
    "torch._dynamo",
    "torch._inductor.compile_fx",
    "torch._inductor.runtime.triton_heuristics",
    "torch.nn.attention.flex_attention",
    "triton",
)


def serve(control_fd: int) -> None:
    """Forks a worker for each request, and reports each worker's end on that worker's own socket."""
    control = socket.socket(fileno=control_fd)
    _preload()
    ended, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    workers: dict[int, Channel] = {}
    Channel(control).send("ready", modules=sorted({name.partition(".")[0] for name in sys.modules}))
    while True:
        readable, _, _ = select.select([control, ended], [], [])
        if ended in readable:
            ended.recv(4096)
            _reap(workers)
        if control in readable:
            request, descriptors, _, _ = socket.recv_fds(control, 1, 1)
            if not request:
                return
            connection = socket.socket(fileno=descriptors[0])
            connection.set_inheritable(False)
            channel = Channel(connection)
            if pid := os.fork():
                workers[pid] = channel
                control.sendall(json.dumps({"kind": "forked", "pid": pid}).encode() + b"\n")
            else:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for inherited in (control, ended, wake):
                    inherited.close()
                for sibling in workers.values():
                    sibling.close()
                _become_worker(channel)


def _preload() -> None:
    gc.disable()  # collections are a third of these imports' time
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the other check starts CUDA, which a fork breaks
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # we compile in parallel by process
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        sys.exit(f"torch is not installed for {sys.executable}. Install it, or our `kernels` extra.")
    for name in _COMPILER_MODULES:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    with contextlib.suppress(Exception):
        torch._inductor.codecache.torch_key()  # hashes all of torch's source
    with contextlib.suppress(Exception):
        importlib.import_module("torch.utils._triton")
        importlib.import_module("triton.runtime.cache").triton_key()  # hashes Triton's binaries
    importlib.import_module("tracker.harness.worker")
    gc.freeze()  # collections in a worker then skip, and do not copy, all of the above
    gc.enable()


def _reap(workers: dict[int, Channel]) -> None:
    for pid in list(workers):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)  # its compilers and other children
            channel = workers.pop(pid)
            channel.send("exit", code=os.waitstatus_to_exitcode(status))
            channel.close()


def _become_worker(channel: Channel) -> NoReturn:
    from tracker.harness.worker import Worker

    try:
        os.setsid()
        Worker(channel).serve()
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
