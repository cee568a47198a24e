"""A run's view of Ray: its nodes, who else wants them, and slots that each hold one device."""

import contextlib
import hashlib
import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import IntEnum
from typing import Any

from tracker import __version__
from tracker.errors import InfraError
from tracker.scheduling.connection import Link
from tracker.scheduling.guarded import Interrupted
from tracker.scheduling.locks import host_lock
from tracker.scheduling.nodes import LostError, Node, UnfitError

_POLL_SECONDS = 0.25
_SILENCE_SECONDS = 60  # a node that does not answer a poll for this long is lost
_CLOSE_SECONDS = 40
_GPU_WANTED = "a run wants this host's GPUs"


class Rank(IntEnum):
    """Between batches, a run gives its devices up to any that ranks before it."""

    PULL_REQUEST = 0
    COMMAND = 1
    SCHEDULE = 2


class Cluster:
    def __init__(self, link: Link, rank: Rank, stop: threading.Event) -> None:
        self.link, self.rank, self.stop = link, rank, stop
        self.is_embedded = link.address is None

    def nodes(self) -> list[Node]:
        nodes: list[Node] = self.link.call("nodes")
        hosts = Counter(node.host for node in nodes if node.cpus or node.gpus)
        return [replace(node, shares_host=hosts[node.host] > 1) for node in nodes]

    def queues(self, nodes: list[Node], *, gpu: bool) -> tuple[Counter[str], Counter[str]]:
        """By node id: the devices that runs hold or wait for, and those of them that rank before ours."""
        everyone: Counter[str] = Counter()
        ahead: Counter[str] = Counter()
        sizes = {node.id: node.gpus if gpu else 1 for node in nodes}
        if self.is_embedded:
            # Embedded Rays know nothing of each other, yet share the host's GPUs.
            if gpu and self.rank is Rank.SCHEDULE:
                with host_lock(_GPU_WANTED) as nobody_waits:
                    ahead.update({} if nobody_waits else sizes)
            return everyone, ahead
        for _, rank, node, device, *_ in (
            n.split() for n in self.link.call("names") if n.startswith("slot ")
        ):
            size = 1 if device == "gpu" else sizes.get(node, 0)
            everyone[node] += size
            ahead[node] += size * (int(rank) < self.rank)
        return everyone, ahead

    @contextlib.contextmanager
    def demand(self, selector: Mapping[str, str], *, gpu: bool) -> Iterator[None]:
        """An autoscaler starts a node for an actor that none can take."""
        name = f"demand {secrets.token_hex(8)}"
        self.link.call("add_demand", name, selector, int(gpu))
        try:
            yield
        finally:
            self.remove(name)

    @contextlib.contextmanager
    def sole_claim(self, what: str) -> Iterator[bool]:
        """Yields whether we alone, on this host and in this cluster, hold it. A killed holder's is freed."""
        name = f"claim {hashlib.sha256(os.fsencode(what)).hexdigest()[:16]}"
        with host_lock(what) as ours:
            try:
                yield ours and (self.is_embedded or self._claim(name))
            finally:
                self.remove(name)

    def _claim(self, name: str) -> bool:
        for _ in range(10):  # the head takes a moment to see that a holder has died
            if self.link.call("add_claim", name):
                return True
            time.sleep(0.5)
        return False

    def remove(self, name: str) -> None:
        with contextlib.suppress(InfraError, Interrupted):
            self.link.call("remove", name)


class Slot:
    """A claim on one GPU, or on all the cores of a node. Ray queues it while another job holds them."""

    def __init__(self, cluster: Cluster, node: Node, *, gpu: bool) -> None:
        self.node, self.asked = node, time.monotonic()
        self.card = ""  # the device's name, once Ray has given us one
        self._cluster, self._link = cluster, cluster.link
        self._name = f"slot {cluster.rank} {node.id} {'gpu' if gpu else 'cpu'} {secrets.token_hex(8)}"
        self._is_open = False
        self._holds = contextlib.ExitStack()
        if gpu and cluster.is_embedded and cluster.rank < Rank.SCHEDULE:
            self._holds.enter_context(host_lock(_GPU_WANTED, shared=True))
        share = node.gpus if gpu else 1
        self._link.call("add_device", self._name, node.id, int(gpu), node.cpus // share)
        self._link.call("send", self._name, "open", (gpu, share, self._link.variables))

    def is_open(self) -> bool:
        """Whether Ray has given us the device yet."""
        if not self.card:
            for version, number in self._link.call("receive", self._name, 0):
                if version != __version__:
                    raise UnfitError(f"it has Kernel Tracker {version}, and the driver has {__version__}")
                self.card = f"{self.node.name} GPU {number}" if number else self.node.name
                self._is_open = True
        return self._is_open

    def call(self, method: str, *arguments: Any, on_event: Callable[[str, Any], None]) -> Any:
        """Runs a method of the node's `Device`. Raises InfraError if the slot is no longer of use."""
        self._ask("begin", method, arguments)
        while not self._cluster.stop.is_set():
            for kind, value in self._ask("poll", _POLL_SECONDS):
                if kind == "error":
                    raise InfraError(value)
                if kind == "result":
                    return value
                on_event(kind, value)
        for kind, value in self.empty():
            if kind == "attempt":
                on_event(kind, value)
        raise Interrupted

    def empty(self) -> list[tuple[str, Any]]:
        """Ends the device's processes, but keeps the claim. Returns the events that were not yet fetched."""
        events = []
        if self._is_open:
            with contextlib.suppress(InfraError, Interrupted):
                events = self._ask("close", seconds=_CLOSE_SECONDS)
        self._is_open = False
        return events

    def close(self) -> None:
        self.empty()
        self._cluster.remove(self._name)
        self._holds.close()

    def _ask(self, method: str, *arguments: Any, seconds: float = _SILENCE_SECONDS) -> Any:
        deadline = time.monotonic() + seconds
        try:
            self._link.call("send", self._name, method, arguments)
            while time.monotonic() < deadline:
                for answer in self._link.call("receive", self._name, 1):
                    return answer
            raise LostError(f"it has not answered for {seconds} s")
        except InfraError:
            self._is_open = False
            raise
