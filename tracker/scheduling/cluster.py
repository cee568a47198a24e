"""The driver's view of Ray: its nodes, and slots that each hold one device."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tracker import __version__
from tracker.errors import InfraError
from tracker.scheduling.actor import DeviceActor, Event
from tracker.scheduling.guarded import Interrupted
from tracker.scheduling.nodes import Node

_POLL_SECONDS = 0.25
_SILENCE_SECONDS = 60  # a node that does not answer a poll for this long is lost
_CLOSE_SECONDS = 40


def live_nodes() -> list[Node]:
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


class Slot:
    """A claim on one GPU, or on all the cores of a node. Ray queues it while another job holds them."""

    def __init__(self, node: Node, *, gpu: bool, variables: Mapping[str, str], stop: threading.Event) -> None:
        self.node, self._stop = node, stop
        share = node.gpus if gpu else 1
        # Ray must not restart or retry anything: a silent second try would hide a flake.
        actor: Any = ray.remote(max_restarts=0, max_task_retries=0)(DeviceActor)
        self._actor = actor.options(
            num_gpus=int(gpu),
            num_cpus=node.cpus // share,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
        ).remote()
        self._opening = self._actor.open.remote(gpu, share, dict(variables))
        self._is_open = False

    def is_open(self, wait: float = 0) -> bool:
        """Whether Ray has given us the device yet."""
        if not self._is_open:
            with self._failures(), contextlib.suppress(ray.exceptions.GetTimeoutError):
                version = ray.get(self._opening, timeout=wait)
                if version != __version__:
                    raise InfraError(f"it has Kernel Tracker {version}, and the driver has {__version__}")
                self._is_open = True
        return self._is_open

    def call(self, method: str, *arguments: Any, on_event: Callable[[str, Any], None]) -> Any:
        """Runs a method of the node's `Device`. Raises InfraError if the slot is no longer of use."""
        with self._failures():
            self._get(self._actor.begin.remote(method, arguments))
            while not self._stop.is_set():
                for kind, value in self._get(self._actor.poll.remote(_POLL_SECONDS)):
                    if kind == "error":
                        raise InfraError(value)
                    if kind == "result":
                        return value
                    on_event(kind, value)
        for kind, value in self.close():
            if kind == "attempt":
                on_event(kind, value)
        raise Interrupted

    def close(self) -> list[Event]:
        events: list[Event] = []
        was_open, self._is_open = self._is_open, False
        with contextlib.suppress(ray.exceptions.RayError):
            if was_open:
                events = ray.get(self._actor.close.remote(), timeout=_CLOSE_SECONDS)
        with contextlib.suppress(ray.exceptions.RayError):
            ray.kill(self._actor)
        return events

    def _get(self, answer: Any) -> Any:
        deadline = time.monotonic() + _SILENCE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(ray.exceptions.GetTimeoutError):
                return ray.get(answer, timeout=1)
        self._is_open = False
        raise InfraError(f"it has not answered for {_SILENCE_SECONDS} s")

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except ray.exceptions.RayError as error:
            self._is_open = False
            if "No module named 'tracker" in str(error):
                raise InfraError("Kernel Tracker is not installed in its Ray's environment") from None
            if isinstance(error, ray.exceptions.RayTaskError):
                raise InfraError(str(error.cause)) from None
            raise InfraError("the node or its Ray worker was lost") from None
