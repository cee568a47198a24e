"""What the command asks of the driver's process, each with the type of its answer. Actors go by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from tracker.cluster.interface import LeaseRequest, Priority, QueueEntry
from tracker.cluster.nodes import Node
from tracker.node.calls import Answer, NodeCall


class Grant(NamedTuple):
    version: str  # of Kernel Tracker on the node
    node: str  # its id
    gpu: str


@dataclass
class Answered:
    """Ends the replies to a request. Before it, a call on a node sends its events."""

    value: Any = None


class DriverRequest(Generic[Answer]):
    pass


class ListNodes(DriverRequest[list[Node]]):
    pass


class ListOtherLeases(DriverRequest[list[QueueEntry]]):
    pass


@dataclass
class AddLease(DriverRequest[None]):
    name: str
    request: LeaseRequest
    priority: Priority
    variables: Mapping[str, str]
    kept_folder: str = ""  # for fork servers that outlast the lease. The name may then be a resting actor's


@dataclass
class CheckLease(DriverRequest[Grant | None]):
    name: str


@dataclass
class CallNode(DriverRequest[Answer]):
    name: str
    call: NodeCall[Answer]


@dataclass
class EndProcesses(DriverRequest[None]):
    name: str


@dataclass
class AddDemand(DriverRequest[None]):
    name: str
    selector: Mapping[str, str]
    gpu: bool


@dataclass
class AddClaim(DriverRequest[bool]):
    name: str


@dataclass
class RemoveActor(DriverRequest[None]):
    name: str
