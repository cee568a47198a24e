"""The Ray actor that holds a device. It streams a call's events as they happen."""

import os
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ray

from tracker import __version__
from tracker.cluster.ray.requests import Answered, Grant
from tracker.errors import InfraError, Interrupted, TrackerError
from tracker.gpus.this_host import is_amd_host
from tracker.model.work import NodeEvent, ReportedFaultError
from tracker.node.calls import NodeCall
from tracker.node.device import Device
from tracker.node.server_set import ServerSet

HEARTBEAT = "heartbeat"
_HEARTBEAT_SECONDS = 5


class DeviceActor:
    def __init__(self) -> None:
        self._gpu = ""
        self._kept_servers: ServerSet | None = None
        threading.Thread(target=_exit_with_raylet, args=[os.getppid()], daemon=True).start()

    def open(self, gpu: bool, devices_on_node: int, variables: Mapping[str, str], kept_folder: str) -> Grant:
        """With a `kept_folder`, it may be opened again once its processes have ended."""
        os.environ.update(variables)
        if gpu and not self._gpu:
            self._gpu = _take_gpu()
        if kept_folder and not self._kept_servers:
            self._kept_servers = ServerSet(Path(kept_folder), is_kept=True)
        self._replies: queue.SimpleQueue[NodeEvent | Answered | InfraError] = queue.SimpleQueue()
        self._thread = ThreadPoolExecutor(1)
        node = ray.get_runtime_context().get_node_id()
        self._device = Device(
            gpu=self._gpu or None,
            node=node[:8],
            devices_on_node=devices_on_node,
            emit=self._replies.put,
            kept_servers=self._kept_servers,
        )
        return Grant(__version__, node, self._gpu)

    def call(self, call: NodeCall[Any]) -> Iterator[NodeEvent | Answered | InfraError | str]:
        replies = self._replies
        self._thread.submit(lambda: replies.put(self._answer(call)))
        while True:
            try:
                reply = replies.get(timeout=_HEARTBEAT_SECONDS)
            except queue.Empty:
                yield HEARTBEAT
                continue
            yield reply
            if not isinstance(reply, NodeEvent):
                return

    def end_processes(self) -> None:
        self._device.stop.set()
        self._thread.shutdown()
        self._device.close()

    def _answer(self, call: NodeCall[Any]) -> Answered | InfraError:
        try:
            return Answered(call.run(self._device))
        except Interrupted:
            return InfraError("the run was interrupted")
        except ReportedFaultError as error:
            return error
        except TrackerError as error:
            return InfraError(str(error))
        except OSError as error:
            return InfraError(f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}")
        except Exception as error:
            return InfraError(f"{type(error).__name__}: {error}")


def _take_gpu() -> str:
    """Returns its number, and leaves this process and its children no other.

    Without `amdsmi`, Ray sets only CUDA_VISIBLE_DEVICES, which ROCm ignores beside HIP_VISIBLE_DEVICES.
    """
    given = ray.get_gpu_ids()[0]
    if not is_amd_host():
        return str(given)
    listed = list(filter(None, os.environ.get("HIP_VISIBLE_DEVICES", "").split(",")))
    # Ray gives text where it has looked the GPU up in such a list, and otherwise its place.
    number = listed[given] if isinstance(given, int) and given < len(listed) else str(given)
    os.environ["HIP_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"] = number
    return number


def _exit_with_raylet(raylet: int) -> None:
    """Ray lets a worker run on without its raylet, while its GPU may be given out again."""
    while os.getppid() == raylet:
        time.sleep(0.5)
    os._exit(1)  # the reapers end our processes
