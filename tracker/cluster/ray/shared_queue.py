"""Tells the runs on a cluster of each other's leases, since Ray has no priorities of its own."""

import contextlib
import threading
import time
from typing import Any

import ray

from tracker.cluster.interface import QueueEntry
from tracker.cluster.nodes import NODE_ID

_REFRESH_SECONDS = 1
_EXPIRY_SECONDS = 5  # a killed run cannot withdraw its entries


class QueueActor:
    """There is one, by name. It ends with the run that made it, and the others then make it again."""

    def __init__(self) -> None:
        self._runs: dict[str, tuple[float, list[QueueEntry]]] = {}

    def exchange(self, run: str, entries: list[QueueEntry]) -> list[QueueEntry]:
        """Replaces a run's entries, and returns those of the others."""
        now = time.monotonic()
        others = {
            key: announced
            for key, announced in self._runs.items()
            if key != run and now - announced[0] < _EXPIRY_SECONDS
        }
        self._runs = others | {run: (now, entries)}
        return [entry for _, entries in others.values() for entry in entries]


class SharedQueue:
    """This run's view of it."""

    def __init__(self) -> None:
        self.others: list[QueueEntry] = []
        self._own: dict[str, QueueEntry] = {}
        self._changed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep_exchanging, daemon=True).start()

    def put(self, name: str, entry: QueueEntry) -> None:
        self._own[name] = entry
        self._changed.set()

    def remove(self, name: str) -> None:
        self._own.pop(name, None)
        self._changed.set()

    def _keep_exchanging(self) -> None:
        context = ray.get_runtime_context()
        kind: Any = ray.remote(num_cpus=0, label_selector={NODE_ID: context.get_node_id()})(QueueActor)
        while True:
            with contextlib.suppress(ray.exceptions.RayError, ValueError):  # its owner has ended
                actor = kind.options(name="queue", get_if_exists=True).remote()
                while True:
                    self._changed.clear()
                    self.others = ray.get(
                        actor.exchange.remote(context.get_job_id(), list(self._own.values()))
                    )
                    self._changed.wait(_REFRESH_SECONDS)
            self.others = []
            time.sleep(0.2)
