"""The devices that a run holds for one target: it leases them, replaces them and gives them up."""

import contextlib
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from tracker.cluster.device_health import DeviceHealth
from tracker.cluster.interface import Cluster, DeviceLease, LeaseRequest, Priority
from tracker.cluster.nodes import (
    UNCOUNTED_AMD,
    ClusterLostError,
    LostError,
    Node,
    NoNodeError,
    default_selector,
    serving,
    unlabelled,
)
from tracker.cluster.remote_device import RemoteDevice
from tracker.config import TargetConfig
from tracker.errors import InfraError, Interrupted
from tracker.gpus.this_host import why_no_gpu
from tracker.harness.timing.timer_choice import EVENTS, TIMER
from tracker.model.work import DeviceId, ProfilerError
from tracker.output.progress import RunProgress
from tracker.targets import target_named

_log = logging.getLogger(__name__)


class DevicePool:
    """For one thread at a time."""

    def __init__(
        self,
        cluster: Cluster,
        target: str,
        settings: TargetConfig,
        make_device: Callable[[DeviceLease, str], RemoteDevice],
        progress: RunProgress,
    ) -> None:
        self.target, self.stop, self.health = target, cluster.stop, DeviceHealth(target)
        self._cluster, self._settings = cluster, settings
        self._make_device, self._progress = make_device, progress
        self._gpu = target_named(target).is_gpu
        self.devices: list[RemoteDevice] = []  # granted or pending
        self._parked: list[DeviceLease] = []  # on GPUs that are set aside; Ray would offer a freed one again
        self._last_served, self._has_said_queued = math.inf, False
        self._asks_node_by_node = False
        self.profiler_fault = ""  # from the first on, new leases time with events

    def close(self) -> None:
        leases = [device.lease for device in self.devices] + self._parked
        self.devices, self._parked = [], []
        with ThreadPoolExecutor(len(leases) or 1) as threads:
            list(threads.map(lambda lease: lease.close(), leases))

    def rename(self, target: str) -> None:
        """Keeps the devices that were leased to find out what they are."""
        self.target = target
        for device in self.devices:
            device.target = target

    def nodes(self) -> list[Node]:
        alive = self._cluster.nodes()
        nodes = serving(alive, self._selector, gpu=self._gpu)
        if self._selector and not self._settings.labels:
            nodes += unlabelled(alive, self.target)
        return [node for node in nodes if self.capacity(node) > 0]

    def capacity(self, node: Node) -> int:
        """Its devices, less those that are set aside."""
        aside = [device for device in self.health.set_aside if device.node == node.name]
        return 0 if DeviceId(node.name) in aside else (node.gpus if self._gpu else 1) - len(aside)

    def adjust(
        self,
        wanted: int,
        busy: Collection[RemoteDevice],
        affinities: Callable[[list[Node]], Iterable[frozenset[str]]],
    ) -> list[Node]:
        """Asks for devices, and gives idle ones up to more urgent runs. Returns the usable nodes.

        Each affinity asks for a device on one of some nodes, even if enough are held elsewhere.
        Raises InfraError when no node is left.
        """
        nodes = self.nodes() or ([] if busy else self._await_nodes())
        others = self._cluster.other_leases(gpu=self._gpu)
        urgent = [entry for entry in others if entry.priority < self._cluster.priority and not entry.granted]
        open_nodes = [node for node in nodes if not any(node.id in entry.nodes for entry in urgent)]
        self._drop_useless(open_nodes, busy)
        for ids, count in Counter(affinities(nodes)).items():
            lacking = count - sum(device.node_ids <= ids for device in self.devices)
            self._ask([node for node in open_nodes if node.id in ids], lacking, count)
        taken = Counter(node for entry in others if entry.granted for node in entry.nodes)
        open_nodes.sort(key=lambda node: taken[node.id] >= self.capacity(node))
        self._ask(open_nodes, wanted - sum(device.is_expected for device in self.devices), wanted)
        is_full = all(taken[node.id] >= self.capacity(node) for node in open_nodes)
        self._check_queue(is_full)
        return nodes

    def _drop_useless(self, open_nodes: Sequence[Node], busy: Collection[RemoteDevice]) -> None:
        """Idle devices outside these nodes, and requests for nodes whose devices we all hold already."""
        held = Counter(node for device in self.devices if device.id for node in device.node_ids)
        ids = {node.id for node in open_nodes}
        with_room = {node.id for node in open_nodes if held[node.id] < self.capacity(node)}
        for device in [device for device in self.devices if device not in busy]:
            if not device.node_ids <= ids or not (device.id or device.node_ids & with_room):
                self.drop(device)

    def _ask(self, nodes: Sequence[Node], lacking: int, most: int) -> None:
        """Ray chooses the node. One request covers nodes of one size, since it names its share of cores."""
        sizes: dict[object, list[Node]] = defaultdict(list)
        for node in nodes:
            if sum(device.node_ids == {node.id} for device in self.devices) < self.capacity(node):
                sizes[node.id if self._asks_node_by_node else (node.cpus, node.gpus)].append(node)
        for alike in sizes.values():
            ids = {node.id for node in alike}
            present = [device for device in self.devices if device.node_ids & ids]
            room = sum(map(self.capacity, alike)) - sum(device.node_ids <= ids for device in present)
            for _ in range(min(lacking, room, most - sum(device.node_ids >= ids for device in present))):
                variables = {TIMER: EVENTS} if self.profiler_fault else {}
                lease = self._cluster.lease(LeaseRequest(alike, self._gpu, variables))
                self.devices.append(self._make_device(lease, self.target))
                lacking -= 1

    def ready(self, busy: Collection[RemoteDevice]) -> list[RemoteDevice]:
        """The idle devices that Ray has granted."""
        found = []
        for device in [device for device in self.devices if device not in busy]:
            try:
                is_ready = device.lease.is_ready()
            except InfraError as error:
                self.fail(device, error)
                continue
            if device.id in self.health.set_aside:
                self._park(device)
            elif is_ready:
                found.append(device)
                self._progress.end_wait(self)
            elif device.id:  # it was lost while another error ended its work
                self.drop(device)
        return found

    def fail(self, device: RemoteDevice, error: InfraError, *, counts: bool = True) -> None:
        if isinstance(error, ClusterLostError):
            raise error
        if isinstance(error, ProfilerError):
            self._leave_profiler(error)
        elif len(device.lease.nodes) > 1:
            self._asks_node_by_node = True  # Ray does not say where an actor failed to start
        else:
            self.health.note_fault(device.id or DeviceId(device.node.name), error, counts=counts)
        if device.id in self.health.set_aside and not isinstance(error, LostError):
            self._park(device)
        else:
            self.drop(device)

    def _leave_profiler(self, error: ProfilerError) -> None:
        if not self.profiler_fault:
            self.profiler_fault = str(error)
            words = "%s: %s. This run goes on with events, whose series are their own; %s=%s makes that last."
            _log.warning(words, self.target, error, TIMER, EVENTS)

    def drop(self, device: RemoteDevice) -> None:
        self.devices.remove(device)
        device.lease.close()

    def cancel_pending(self) -> None:
        self._last_served = math.inf
        self._progress.end_wait(self)
        for device in [device for device in self.devices if not device.id]:
            self.drop(device)

    def _park(self, device: RemoteDevice) -> None:
        if self.capacity(device.node) > 0:
            self.devices.remove(device)
            device.lease.end_processes()
            self._parked.append(device.lease)
        else:
            self.drop(device)

    def _check_queue(self, is_full: bool) -> None:
        now, patience = time.monotonic(), self._settings.queue_timeout
        if any(device.id for device in self.devices):
            self._last_served = now
            return
        if is_full and not self._has_said_queued:
            self._has_said_queued = True
            _log.info("%s: other runs hold every device, so this one waits its turn.", self.target)
        self._last_served = min(self._last_served, now)
        wait = (
            "waiting for another run to give up a device" if is_full else "waiting for Ray to give a device"
        )
        self._progress.begin_wait(self, self.target, wait)
        # A schedule has a budget of its own, and nobody is waiting for it.
        if now - self._last_served > patience and self._cluster.priority is not Priority.SCHEDULE:
            raise InfraError(f"other jobs have held every device for {patience:g} s (see queue_timeout)")

    def _await_nodes(self) -> list[Node]:
        self.close()
        deadline = time.monotonic() + (0 if self._cluster.is_embedded else self._settings.wait)
        with contextlib.ExitStack() as demand:
            if time.monotonic() < deadline:
                demand.enter_context(self._cluster.demand(self._selector, gpu=self._gpu))
            while not (nodes := self.nodes()):
                if time.monotonic() >= deadline:
                    if fault := self.health.last_fault:
                        raise InfraError(f"no node could serve {self.target}: {fault}")
                    raise NoNodeError(self._why_no_node())
                self._progress.begin_wait(self, self.target, "waiting for a node to join")
                if self.stop.wait(1):
                    raise Interrupted
        self._last_served = math.inf
        return nodes

    @property
    def _selector(self) -> Mapping[str, str]:
        return {} if self._cluster.is_embedded else self._settings.labels or default_selector(self.target)

    def _why_no_node(self) -> str:
        target = self.target
        if self._cluster.is_embedded:
            why = why_no_gpu() or f"this machine has no GPU for {target}"
            return f"{why}. Join a cluster with --address, or use --target cpu"
        labels = " and ".join(f"{key}={rule}" for key, rule in self._selector.items())
        needs = ("a GPU" if self._gpu else "a CPU") + (f" and {labels}" if labels else "")
        waited = f", and none joined within {self._settings.wait:g} s" if self._settings.wait else ""
        hint = f". {UNCOUNTED_AMD}" if target_named(target).vendor == "amd" else ""
        return f"no node of the cluster has {needs}, as {target} needs{waited}{hint}"
