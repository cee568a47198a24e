"""The `Cluster` interface, on top of the driver's process."""

import contextlib
import hashlib
import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import cast

from tracker import __version__
from tracker.cluster.interface import Cluster, LeaseRequest, Priority, QueueEntry
from tracker.cluster.nodes import LostError, Node, UnfitError
from tracker.cluster.ray import requests
from tracker.cluster.ray.driver_client import DriverClient
from tracker.cluster.ray.driver_process import DriverProcess
from tracker.cluster.ray.resting_actors import RestingActors
from tracker.errors import InfraError, Interrupted
from tracker.machine.locks import host_lock
from tracker.model.work import DeviceId, NodeEvent
from tracker.node.calls import Answer, NodeCall

_SILENCE_SECONDS = 60  # a node that sends nothing for this long, not even a heartbeat, is lost
_GPU_WANTED = "a run wants this host's GPUs"


@contextlib.contextmanager
def open_cluster(
    address: str | None, priority: Priority, stop: threading.Event, started: DriverProcess | None = None
) -> Iterator[Cluster]:
    """Joins the cluster at the address, or with none, starts a private Ray on this machine."""
    with contextlib.closing(DriverClient(started or DriverProcess(address), stop)) as client:
        client.await_start()
        yield RayCluster(client, priority, stop)


class RayCluster:
    def __init__(
        self,
        client: DriverClient,
        priority: Priority,
        stop: threading.Event,
        resting: RestingActors | None = None,
    ) -> None:
        self.client, self.priority, self.stop, self.resting = client, priority, stop, resting
        self.is_embedded = client.address is None

    def nodes(self) -> list[Node]:
        nodes = self.client.call(requests.ListNodes())
        hosts = Counter(node.host for node in nodes if node.cpus or node.gpus)
        return [replace(node, shares_host=hosts[node.host] > 1) for node in nodes]

    def other_leases(self, *, gpu: bool) -> list[QueueEntry]:
        if not self.is_embedded:
            return self.client.call(requests.ListOtherLeases())
        # Embedded Rays know nothing of each other, yet share the host's GPUs.
        if gpu and self.priority is Priority.SCHEDULE:
            with host_lock(_GPU_WANTED) as nobody_waits:
                if not nobody_waits:
                    return [QueueEntry(Priority.COMMAND, frozenset(node.id for node in self.nodes()))]
        return []

    def lease(self, request: LeaseRequest) -> "RayLease":
        return RayLease(self, request)

    @contextlib.contextmanager
    def demand(self, selector: Mapping[str, str], *, gpu: bool) -> Iterator[None]:
        name = f"demand {secrets.token_hex(8)}"
        self.client.call(requests.AddDemand(name, selector, gpu))
        try:
            yield
        finally:
            self.remove(name)

    @contextlib.contextmanager
    def sole_claim(self, what: str) -> Iterator[bool]:
        name = f"claim {hashlib.sha256(os.fsencode(what)).hexdigest()[:16]}"
        with host_lock(what) as ours:
            try:
                yield ours and (self.is_embedded or self._claim(name))
            finally:
                self.remove(name)

    def _claim(self, name: str) -> bool:
        for _ in range(10):  # the head takes a moment to see that a holder has died
            if self.client.call(requests.AddClaim(name)):
                return True
            time.sleep(0.5)
        return False

    def remove(self, name: str) -> None:
        with contextlib.suppress(InfraError, Interrupted):
            self.client.call(requests.RemoveActor(name))


class RayLease:
    def __init__(self, cluster: RayCluster, request: LeaseRequest) -> None:
        self.nodes = request.nodes
        self.device: DeviceId | None = None
        self._cluster, self._client = cluster, cluster.client
        self._name = f"lease {secrets.token_hex(8)}"
        self._request, self._resting = request, cluster.resting
        self._is_ready = self._has_rested = False
        self._locks = contextlib.ExitStack()
        if request.gpu and cluster.is_embedded and cluster.priority < Priority.SCHEDULE:
            self._locks.enter_context(host_lock(_GPU_WANTED, shared=True, until=cluster.stop))
        variables = {**self._client.variables, **request.variables}
        lease = requests.AddLease(self._name, request, cluster.priority, variables)
        if self._resting:
            self._add_kept(lease, self._resting)
        else:
            self._client.call(lease)

    def _add_kept(self, lease: requests.AddLease, resting: RestingActors) -> None:
        self._name, in_the_way = resting.wake(lease.request, lease.name)
        for name in in_the_way:
            self._cluster.remove(name)
        self._client.call(replace(lease, name=self._name, kept_folder=str(self._client.scratch)))
        with contextlib.suppress(InfraError):  # the pool meets it when it asks
            self.is_ready()  # so that a woken actor rests again, however soon the lease is closed

    def is_ready(self) -> bool:
        if self.device is None and (grant := self._client.call(requests.CheckLease(self._name))):
            self.nodes = [node for node in self.nodes if node.id == grant.node]
            if grant.version != __version__:
                raise UnfitError(f"it has Kernel Tracker {grant.version}, and the driver has {__version__}")
            self.device, self._is_ready = DeviceId(self.nodes[0].name, grant.gpu), True
            if self._resting:
                self._resting.note_served(self._name)
        return self._is_ready

    def call(self, call: NodeCall[Answer], on_event: Callable[[NodeEvent], None]) -> Answer:
        deadline, stop = time.monotonic() + _SILENCE_SECONDS, self._cluster.stop
        try:
            for reply in self._client.replies(requests.CallNode(self._name, call)):
                if isinstance(reply, requests.Answered):
                    return cast(Answer, reply.value)
                if isinstance(reply, NodeEvent):
                    on_event(reply)
                if stop.is_set() and self._is_ready:
                    self.end_processes()  # the call then ends, after the attempts that are on their way
                    deadline = time.monotonic() + 2
                elif reply is not None:
                    deadline = time.monotonic() + _SILENCE_SECONDS
                elif time.monotonic() > deadline:
                    break
            raise LostError(f"it has not answered for {_SILENCE_SECONDS} s")
        except InfraError as error:
            self._is_ready &= not isinstance(error, LostError)
            if stop.is_set():
                raise Interrupted from None
            raise

    def end_processes(self) -> None:
        if self._is_ready:
            self._is_ready = False
            with contextlib.suppress(InfraError, Interrupted):
                self._client.call(requests.EndProcesses(self._name))
                self._has_rested = True

    def close(self) -> None:
        self.end_processes()
        if self._resting:
            self._resting.note_served(self._name)
        if not (self._resting and self._has_rested and self._resting.keep(self._name, self._request)):
            self._cluster.remove(self._name)
        self._locks.close()
