"""The process that is Ray's driver. It answers `connection.Link`.

Ray ends a driver whose head or raylet has died, with exit code 1, and can block it for ever. That must
not happen to the process that holds the results and gives the verdict.
"""

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tracker.errors import InfraError
from tracker.scheduling.actor import DeviceActor
from tracker.scheduling.nodes import LostError, Node, UnfitError
from tracker.scheduling.seat import seat_in

_NAMESPACE = "kernel-tracker"
_OBJECT_STORE_BYTES = 256 << 20  # archives larger than this spill to disk


class _Marker:
    """An actor that matters only by its name, or by what it asks of the cluster."""


class Driver:
    """Actors go by name. They belong to this job, so they end with it, however it ends."""

    def __init__(self) -> None:
        self._actors: dict[str, Any] = {}
        self._answers: dict[str, Any] = {}

    def nodes(self) -> list[Node]:
        return [
            Node(
                id=node["NodeID"],
                host=node["NodeManagerHostname"],
                cpus=node["Resources"].get("CPU", 0),
                gpus=int(node["Resources"].get("GPU", 0)),
                labels=node.get("Labels", {}),
            )
            for node in ray.nodes()
            if node["Alive"]
        ]

    def names(self) -> list[Any]:
        """Of every job's actors, those that still wait for a device included."""
        return list(ray.util.list_named_actors())

    def add_device(self, name: str, node: str, gpus: int, cpus: float) -> None:
        place = NodeAffinitySchedulingStrategy(node, soft=False)
        self._add(DeviceActor, name, num_gpus=gpus, num_cpus=cpus, scheduling_strategy=place)

    def add_demand(self, name: str, selector: Mapping[str, str], gpus: int) -> None:
        self._add(_Marker, name, num_gpus=gpus, num_cpus=1, label_selector=dict(selector))

    def add_claim(self, name: str) -> bool:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        try:
            self._add(_Marker, name, num_cpus=0, scheduling_strategy=here)
        except ValueError:  # the name is taken
            return False
        return True

    def remove(self, name: str) -> None:
        self._answers.pop(name, None)
        if name in self._actors:
            ray.kill(self._actors.pop(name))

    def send(self, name: str, method: str, arguments: tuple[Any, ...]) -> None:
        self._answers[name] = getattr(self._actors[name], method).remote(*arguments)

    def receive(self, name: str, seconds: float) -> list[Any]:
        """The answer to what was last sent; an empty list while there is none."""
        try:
            return [ray.get(self._answers[name], timeout=seconds)]
        except ray.exceptions.GetTimeoutError:
            return []
        except ray.exceptions.RayError as error:
            if "No module named 'tracker" in str(error):
                raise UnfitError("Kernel Tracker is not installed in its Ray's environment") from None
            if isinstance(error, ray.exceptions.RayTaskError):
                raise InfraError(str(error.cause)) from None
            if isinstance(error, ray.exceptions.OutOfMemoryError):
                raise LostError("Ray killed its worker, because the node ran out of memory") from None
            raise LostError("the node or its Ray worker was lost") from None

    def _add(self, kind: type, name: str, **options: Any) -> None:
        # Ray must not restart or retry anything: a silent second try would hide a flake.
        actor: Any = ray.remote(max_restarts=0, max_task_retries=0)(kind)
        self._actors[name] = actor.options(name=name, **options).remote()


def main() -> None:
    descriptor, address = sys.argv[-2:]
    os.set_inheritable(int(descriptor), False)
    owner, scratch = Connection(int(descriptor)), Path.cwd()
    sending = threading.Lock()
    driver = Driver()

    def answer(number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            value = getattr(driver, method)(*arguments)
        except Exception as error:
            value = error if isinstance(error, InfraError) else InfraError(_one_line(error))
        with sending, contextlib.suppress(OSError):
            owner.send((number, value))

    try:
        _join(address, scratch) if address else _start_embedded(scratch)
        owner.send((0, None))
    except Exception as error:
        with contextlib.suppress(OSError):
            owner.send((0, InfraError(_one_line(error))))
    with contextlib.suppress(EOFError, OSError):
        while True:
            threading.Thread(target=answer, args=owner.recv(), daemon=True).start()
    os._exit(0)


def _join(address: str, scratch: Path) -> None:
    ray.init(
        address,
        namespace=_NAMESPACE,
        logging_level=logging.CRITICAL,
        log_to_driver=False,
        _temp_dir=seat_in(address, scratch),
    )


def _start_embedded(scratch: Path) -> None:
    # One node needs no autoscaler, log relay or usage reporter, and `ray.init` has no switch for them.
    for unneeded in ("start_monitor", "start_log_monitor", "start_api_server"):
        setattr(ray._private.node.Node, unneeded, lambda *_, **__: None)
    ray.init(
        "local",
        namespace=_NAMESPACE,
        num_cpus=1,  # Ray starts an idle worker for each; ours are forked by the harness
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
