"""All that the rest of the product knows of Ray. `ray/leases.py` implements it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from tracker.cluster.nodes import Node
from tracker.model.work import DeviceId, NodeEvent
from tracker.node.calls import Answer, NodeCall


class Priority(IntEnum):
    """Between batches, a run gives its devices up to any that comes before it."""

    PULL_REQUEST = 0
    COMMAND = 1
    SCHEDULE = 2


@dataclass(frozen=True)
class LeaseRequest:
    """Asks for one GPU with its share of the cores, or for all the cores of a node."""

    nodes: Sequence[Node]  # Ray chooses among these, which all have the same cores and GPUs
    gpu: bool
    variables: Mapping[str, str] = field(default_factory=dict)  # for the device's processes


@dataclass(frozen=True)
class QueueEntry:
    """A lease, as other runs see it."""

    priority: Priority
    nodes: frozenset[str]  # ids: where it may be granted, or where it was
    granted: bool = False


class DeviceLease(Protocol):
    nodes: Sequence[Node]  # those of the request, until Ray has chosen one
    device: DeviceId | None  # None until it is granted

    def is_ready(self) -> bool:
        """Whether it is granted, and takes calls. Raises InfraError if it never will."""

    def call(self, call: NodeCall[Answer], on_event: Callable[[NodeEvent], None]) -> Answer:
        """Raises InfraError if the device is no longer of use, and Interrupted once the run is stopped."""

    def end_processes(self) -> None:
        """Keeps the lease, which takes no more calls."""

    def close(self) -> None: ...


class Cluster(Protocol):
    is_embedded: bool
    priority: Priority
    stop: threading.Event

    def nodes(self) -> list[Node]: ...

    def other_leases(self, *, gpu: bool) -> list[QueueEntry]:
        """What other runs hold or wait for, as far as it concerns a run on GPUs, or on CPUs."""

    def lease(self, request: LeaseRequest) -> DeviceLease:
        """Returns at once. Ray queues the request while other jobs hold the devices."""

    def demand(self, selector: Mapping[str, str], *, gpu: bool) -> AbstractContextManager[None]:
        """Asks an autoscaler for such a node."""

    def sole_claim(self, what: str) -> AbstractContextManager[bool]:
        """Yields whether we alone, on this host and in this cluster, hold it. A killed holder's is freed."""


OpenCluster = Callable[[str | None, Priority, threading.Event], AbstractContextManager[Cluster]]
