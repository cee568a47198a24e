"""The devices that a run holds for one target: it takes them, replaces them and gives them up."""

import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from tracker.config import TargetConfig
from tracker.errors import InfraError
from tracker.pipeline.bench import Bench
from tracker.pipeline.progress import RunProgress
from tracker.pipeline.standing import Standing
from tracker.scheduling.cluster import Cluster, Rank, Slot
from tracker.scheduling.guarded import Interrupted
from tracker.scheduling.nodes import ClusterLostError, LostError, Node, NoNodeError, default_selector, serving
from tracker.targets import target_named

_log = logging.getLogger(__name__)
_OPENING_SECONDS = 10  # a slot that takes longer is probably queued, so another node is tried as well


class Fleet:
    """For one thread at a time."""

    def __init__(
        self,
        cluster: Cluster,
        target: str,
        settings: TargetConfig,
        make_bench: Callable[[Slot, str], Bench],
        progress: RunProgress,
    ) -> None:
        self.target, self.stop, self.standing = target, cluster.stop, Standing(target)
        self._cluster, self._settings = cluster, settings
        self._make_bench, self._progress = make_bench, progress
        self._gpu = target_named(target).is_gpu
        self.benches: list[Bench] = []
        self._parked: list[Slot] = []  # on cards that are set aside; Ray would offer a freed one again
        self._last_served, self._has_said_queued = math.inf, False

    def close(self) -> None:
        slots = [bench.slot for bench in self.benches] + self._parked
        self.benches, self._parked = [], []
        if slots:
            with ThreadPoolExecutor(len(slots)) as threads:
                list(threads.map(Slot.close, slots))

    def rename(self, target: str) -> None:
        """Keeps the devices that were taken to find out what they are."""
        self.target = target
        for bench in self.benches:
            bench.target = target

    def nodes(self) -> list[Node]:
        nodes = serving(self._cluster.nodes(), self._selector, gpu=self._gpu)
        return [node for node in nodes if self.devices(node) > 0]

    def devices(self, node: Node) -> int:
        """Less those that are set aside."""
        aside = self.standing.set_aside
        cards = sum(place.startswith(f"{node.name} GPU ") for place in aside)
        return 0 if node.name in aside else (node.gpus if self._gpu else 1) - cards

    def is_coming(self, bench: Bench) -> bool:
        return bool(bench.slot.card) or time.monotonic() - bench.slot.asked < _OPENING_SECONDS

    def adjust(self, wanted: int, busy: Collection[Bench], favour: Callable[[Node], int]) -> list[Node]:
        """Asks for devices, and gives idle ones up to runs that rank first. Raises InfraError with none left.

        A node with negative `favour` is asked even if we hold enough elsewhere. Returns the usable nodes.
        """
        nodes = self.nodes() or ([] if busy else self._await_nodes())
        everyone, ahead = self._cluster.queues(nodes, gpu=self._gpu)
        room = {node.id: self.devices(node) - ahead[node.id] for node in nodes}
        held = Counter(bench.slot.node.id for bench in self.benches)
        for bench in sorted(set(self.benches).difference(busy), key=lambda bench: bench.slot.card):
            node = bench.slot.node
            if held[node.id] > max(room.get(node.id, 0), 0):
                held[node.id] -= 1
                self.drop(bench)

        def promise(node: Node) -> tuple[int, ...]:
            full = everyone[node.id] >= self.devices(node)
            return full, favour(node), self.standing.faults_of_node[node.id]

        for node in sorted(nodes, key=promise):
            lacking = wanted - sum(map(self.is_coming, self.benches))
            lacking = max(lacking, -favour(node) - held[node.id])
            for _ in range(min(room[node.id] - held[node.id], lacking)):
                self.benches.append(self._make_bench(Slot(self._cluster, node, gpu=self._gpu), self.target))
        if not self._has_said_queued and not held.total():
            self._has_said_queued = all(everyone[node.id] >= self.devices(node) for node in nodes)
            if self._has_said_queued:
                _log.info("%s: other runs hold every device, so this one waits its turn.", self.target)
        self._check_queue()
        return nodes

    def ready(self, busy: Collection[Bench]) -> list[Bench]:
        """The idle devices that Ray has given us."""
        found = []
        for bench in [bench for bench in self.benches if bench not in busy]:
            try:
                if not bench.slot.is_open():
                    if bench.slot.card:  # it was lost while another error ended its work
                        self.drop(bench)
                    continue
            except InfraError as error:
                self.fail(bench, error)
                continue
            if bench.slot.card in self.standing.set_aside:
                self._park(bench)
            else:
                found.append(bench)
        return found

    def fail(self, bench: Bench, error: InfraError, *, counts: bool = True) -> None:
        if isinstance(error, ClusterLostError):
            raise error
        self.standing.note_fault(bench.slot.node, bench.slot.card, error, counts=counts)
        if bench.slot.card in self.standing.set_aside and not isinstance(error, LostError):
            self._park(bench)
        else:
            self.drop(bench)

    def drop(self, bench: Bench) -> None:
        self.benches.remove(bench)
        bench.slot.close()

    def rest(self) -> None:
        """With no work to hand, we leave the queues."""
        self._last_served = math.inf
        for bench in [bench for bench in self.benches if not bench.slot.card]:
            self.drop(bench)

    def _park(self, bench: Bench) -> None:
        if self.devices(bench.slot.node) > 0:
            self.benches.remove(bench)
            bench.slot.empty()
            self._parked.append(bench.slot)
        else:
            self.drop(bench)

    def _check_queue(self) -> None:
        now, patience = time.monotonic(), self._settings.queue_timeout
        if any(bench.slot.card for bench in self.benches):
            self._last_served = now
            return
        self._last_served = min(self._last_served, now)
        self._progress.update(status=f"{self.target}: waiting for a device")
        # A schedule has a budget of its own, and nobody is waiting for it.
        if now - self._last_served > patience and self._cluster.rank is not Rank.SCHEDULE:
            raise InfraError(f"other jobs have held every device for {patience:g} s (see queue_timeout)")

    def _await_nodes(self) -> list[Node]:
        self.close()
        deadline = time.monotonic() + (0 if self._cluster.is_embedded else self._settings.wait)
        with contextlib.ExitStack() as demand:
            if time.monotonic() < deadline:
                demand.enter_context(self._cluster.demand(self._selector, gpu=self._gpu))
            while not (nodes := self.nodes()):
                if time.monotonic() >= deadline:
                    if fault := self.standing.last_fault:
                        raise InfraError(f"no node could serve {self.target}: {fault}")
                    raise NoNodeError(self._why_no_node())
                self._progress.update(status=f"{self.target}: waiting for a node to join")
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
            return f"this machine has no GPU for {target}. Join a cluster with --address, or use --target cpu"
        labels = " and ".join(f"{key}={rule}" for key, rule in self._selector.items())
        needs = ("a GPU" if self._gpu else "a CPU") + (f" and {labels}" if labels else "")
        waited = f", and none joined within {self._settings.wait:g} s" if self._settings.wait else ""
        return f"no node of the cluster has {needs}, as {target} needs{waited}"
