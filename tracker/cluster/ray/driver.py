"""The process that is Ray's driver. It answers the requests of a `DriverClient`.

It is not the command's own process because Ray ends a driver whose head or raylet has died, or blocks it
for ever, and the command must still store its results and give its verdict.
"""

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray

from tracker.cluster.interface import QueueEntry
from tracker.cluster.nodes import NODE_ID, LostError, Node, UnfitError
from tracker.cluster.ray import requests
from tracker.cluster.ray.actor import DeviceActor
from tracker.cluster.ray.local_raylet import ensure_local_raylet
from tracker.cluster.ray.requests import Answered, DriverRequest, Grant
from tracker.cluster.ray.shared_queue import SharedQueue
from tracker.errors import InfraError
from tracker.gpus.this_host import amd_gpus

_NAMESPACE = "kernel-tracker"
_OBJECT_STORE_BYTES = 256 << 20  # archives larger than this spill to disk
_END_SECONDS = 40


class _Marker:
    """An actor that matters only by its name, or by what it asks of the cluster."""


class Driver:
    """Its actors belong to this job, so they end with it, however it ends."""

    def __init__(self) -> None:
        self.queue = SharedQueue()
        self._actors: dict[str, Any] = {}
        self._opening: dict[str, tuple[Any, requests.AddLease]] = {}

    def replies(self, request: DriverRequest[Any]) -> Iterator[object]:
        try:
            if isinstance(request, requests.CallNode):
                yield from map(ray.get, self._actors[request.name].call.remote(request.call))
            else:
                yield Answered(self._answer(request))
        except Exception as error:
            yield _as_infra_error(error)

    def _answer(self, request: DriverRequest[Any]) -> object:
        match request:
            case requests.ListNodes():
                return [_node(found) for found in ray.nodes() if found["Alive"]]
            case requests.ListOtherLeases():
                return self.queue.others
            case requests.AddLease():
                self._add_lease(request)
            case requests.CheckLease(name):
                return self._check_lease(name)
            case requests.EndProcesses(name):
                ray.get(self._actors[name].end_processes.remote(), timeout=_END_SECONDS)
            case requests.AddDemand(name, selector, gpu):
                # An autoscaler starts a node for an actor that none can take.
                self._add(_Marker, name, num_gpus=int(gpu), num_cpus=1, label_selector=dict(selector))
            case requests.AddClaim(name):
                here = {NODE_ID: ray.get_runtime_context().get_node_id()}
                try:
                    self._add(_Marker, name, num_cpus=0, label_selector=here)
                except ValueError:  # the name is taken
                    return False
                return True
            case requests.RemoveActor(name):
                self._opening.pop(name, None)
                self.queue.remove(name)
                if name in self._actors:
                    ray.kill(self._actors.pop(name))
        return None

    def _add_lease(self, lease: requests.AddLease) -> None:
        request, ids = lease.request, frozenset(node.id for node in lease.request.nodes)
        devices = request.nodes[0].gpus if request.gpu else 1
        rested = self._actors.get(lease.name)
        actor = rested or self._add(
            DeviceActor,
            lease.name,
            num_gpus=int(request.gpu),
            num_cpus=request.nodes[0].cpus // devices,
            label_selector={NODE_ID: f"in({','.join(sorted(ids))})"},
            max_concurrency=2,  # so that a call can be stopped
        )
        opened = actor.open.remote(request.gpu, devices, lease.variables, lease.kept_folder)
        if rested:
            ray.wait([opened], timeout=_END_SECONDS)
        self._opening[lease.name] = opened, lease
        self.queue.put(lease.name, QueueEntry(lease.priority, ids))

    def _check_lease(self, name: str) -> Grant | None:
        opened, lease = self._opening[name]
        try:
            grant: Grant = ray.get(opened, timeout=0)
        except ray.exceptions.GetTimeoutError:
            return None
        self.queue.put(name, QueueEntry(lease.priority, frozenset([grant.node]), granted=True))
        return grant

    def _add(self, kind: type, name: str, **options: Any) -> Any:
        # Ray must not restart or retry anything: a silent second try would hide a flake.
        actor: Any = ray.remote(max_restarts=0, max_task_retries=0)(kind)
        self._actors[name] = actor.options(name=name, **options).remote()
        return self._actors[name]


def _node(found: dict[str, Any]) -> Node:
    cpus, gpus = (found["Resources"].get(name, 0) for name in ("CPU", "GPU"))
    return Node(found["NodeID"], found["NodeManagerHostname"], cpus, int(gpus), found.get("Labels", {}))


def _as_infra_error(error: Exception) -> InfraError:
    if not isinstance(error, ray.exceptions.RayError):
        return InfraError(_one_line(error))
    if "No module named 'tracker" in str(error):
        return UnfitError("Kernel Tracker is not installed in its Ray's environment")
    if isinstance(error, ray.exceptions.RayTaskError):
        return InfraError(str(error.cause))
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return LostError("Ray killed its worker, because the node ran out of memory")
    return LostError("the node or its Ray worker was lost")


def main() -> None:
    descriptor, address = sys.argv[-2:]
    os.set_inheritable(int(descriptor), False)
    client, scratch = Connection(int(descriptor)), Path.cwd()
    sending = threading.Lock()
    driver = Driver()

    def send(number: int, reply: object) -> None:
        with sending, contextlib.suppress(OSError):
            client.send((number, reply))

    def answer(number: int, request: DriverRequest[Any]) -> None:
        for reply in driver.replies(request):
            send(number, reply)

    try:
        if address:
            _join(address, scratch)
            driver.queue.start()
        else:
            _start_embedded(scratch)
        send(0, Answered())
    except Exception as error:
        send(0, InfraError(_one_line(error)))
    with contextlib.suppress(EOFError, OSError):
        while True:
            threading.Thread(target=answer, args=client.recv(), daemon=True).start()
    os._exit(0)


def _join(address: str, scratch: Path) -> None:
    ray.init(
        address,
        namespace=_NAMESPACE,
        logging_level=logging.CRITICAL,
        log_to_driver=False,
        _temp_dir=ensure_local_raylet(address, scratch),
    )


def _start_embedded(scratch: Path) -> None:
    # One node needs no autoscaler, log relay or usage reporter, and `ray.init` has no switch for them.
    for unneeded in ("start_monitor", "start_log_monitor", "start_api_server"):
        setattr(ray._private.node.Node, unneeded, lambda *_, **__: None)
    ray.init(
        "local",
        namespace=_NAMESPACE,
        num_cpus=1,  # Ray starts an idle worker for each; ours are forked by the harness
        num_gpus=len(amd_gpus()) or None,  # Ray counts AMD's only with `amdsmi`
        resources={"TPU": 0},  # or Ray looks for some, on the network
        include_dashboard=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        logging_level=logging.CRITICAL,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=str(scratch),
    )


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:600] or type(error).__name__
