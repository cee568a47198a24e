"""Hands batches of cases to a target's devices, and finds another device for what fails."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from enum import IntEnum

from tracker.cluster.batching import Batch
from tracker.cluster.device_pool import DevicePool
from tracker.cluster.nodes import Node
from tracker.cluster.remote_device import RemoteDevice
from tracker.errors import InfraError, Interrupted
from tracker.model.work import Case
from tracker.output.text import printable

_log = logging.getLogger(__name__)
_MOST_THREADS = 4096
_MOST_CUT_OFFS = 3  # then the case itself is taken to bring its device down
_ADJUST_SECONDS = 1.0
_AFFINITY_SECONDS = 30  # a device waits this long, idle, before it takes what is meant for another

BatchWork = Callable[[RemoteDevice, list[Case]], None]


class _PlacementCost(IntEnum):
    OWN = 0
    ANYONES = 1
    ANOTHERS = 2


class Dispatcher:
    """Calls `work` for each batch, in a thread for each device. Retries are ours, so that each is stored."""

    def __init__(self, pool: DevicePool, batches: Sequence[Batch], work: BatchWork, retries: int) -> None:
        self._pool, self._work, self._retries = pool, work, retries
        self._waiting = list(batches)
        self._running: dict[Future[None], tuple[RemoteDevice, Batch]] = {}
        self._nodes: list[Node] = []
        self._idle_since: dict[RemoteDevice, float] = {}

    def run(self) -> None:
        """Raises InfraError once the target has no device left."""
        with ThreadPoolExecutor(_MOST_THREADS) as threads:
            try:
                self._serve(threads)
            finally:
                self._pool.cancel_pending()

    def _serve(self, threads: ThreadPoolExecutor) -> None:
        pool, adjusted = self._pool, 0.0
        while self._waiting or self._running:
            if pool.stop.is_set():
                raise Interrupted
            busy = {device for device, _ in self._running.values()}
            if time.monotonic() - adjusted > _ADJUST_SECONDS:
                self._nodes = pool.adjust(len(self._waiting) + len(busy), busy, self._affinities)
                adjusted = time.monotonic()
            for device in pool.ready(busy):
                if batch := self._take_for(device):
                    device.begin_batch(self._retries_for(batch))
                    self._running[threads.submit(self._work, device, batch.cases)] = device, batch
            is_pending = any(not device.id for device in pool.devices)
            if not self._running:
                time.sleep(0.05)
            for done in wait(self._running, 0.05 if is_pending else 0.5, FIRST_COMPLETED).done:
                self._conclude(done, *self._running.pop(done))
                adjusted = 0.0  # a pull request may be waiting for this device

    def _affinities(self, nodes: list[Node]) -> Iterator[frozenset[str]]:
        """The nodes on which waiting batches would like a device, once for each such device."""
        for usual in dict.fromkeys(batch.usual_device for batch in self._waiting if batch.usual_device):
            yield frozenset(node.id for node in nodes if node.name == usual.node)
        for avoided in {batch.avoid_node for batch in self._waiting if batch.avoid_node}:
            yield frozenset(node.id for node in nodes if node.id != avoided)

    def _take_for(self, device: RemoteDevice) -> Batch | None:
        """Its own cases first, then those with no device to wait for, and others' only after a while."""
        others = [other for other in self._pool.devices if other is not device and other.is_expected]
        has_other_node = any(other.node_ids != device.node_ids for other in others)
        pending_on = {node.name for other in others if not other.id for node in other.lease.nodes}
        granted = {other.id for other in others}

        def cost(batch: Batch) -> _PlacementCost:
            if batch.avoid_node == device.node.id and (has_other_node or self._may_move(batch)):
                return _PlacementCost.ANOTHERS
            if batch.usual_device == device.id:
                return _PlacementCost.OWN
            usual = batch.usual_device
            is_awaited = usual and (usual in granted or usual.node in pending_on)
            return _PlacementCost.ANOTHERS if is_awaited else _PlacementCost.ANYONES

        batch = min(self._waiting, key=cost, default=None)
        idle = time.monotonic() - self._idle_since.setdefault(device, time.monotonic())
        if batch is None or (cost(batch) is _PlacementCost.ANOTHERS and idle < _AFFINITY_SECONDS):
            return None
        del self._idle_since[device]
        self._waiting.remove(batch)
        return batch

    def _may_move(self, batch: Batch) -> bool:
        return bool(batch.failed_on) and any(node.id != batch.avoid_node for node in self._nodes)

    def _retries_for(self, batch: Batch) -> int:
        """Where there is another node, a failure's last retry is kept for it."""
        return 0 if batch.failed_on else max(0, self._retries - (len(self._nodes) > 1))

    def _conclude(self, done: Future[None], device: RemoteDevice, batch: Batch) -> None:
        pool, log, error = self._pool, device.batch, done.exception()
        if device.id and (log.passed or log.failed or error is None):
            pool.health.note_results(device.id, len(log.passed))
        if isinstance(error, InfraError):
            # The fault may be the case's own, and must not then cost us one node after another.
            pool.fail(device, error, counts=not (batch.cut_offs and log.cut_off))
            self._start_again(batch, log.cut_off, device.node, error)
        elif error:
            raise error
        elif batch.failed_on:
            pool.health.note_passed_elsewhere(batch.failed_on, len(log.passed - log.failed))
        elif log.retries < self._retries and log.failed:
            cases = [case for case in batch.cases if case.name in log.failed]
            self._waiting.insert(0, Batch(cases, avoid_node=device.node.id, failed_on=device.id))

    def _start_again(self, batch: Batch, cut_off: str, node: Node, error: InfraError) -> None:
        batch = replace(batch, usual_device=None, avoid_node=batch.avoid_node if batch.failed_on else node.id)
        suspects = [case for case in batch.cases if case.name == cut_off]
        others = [case for case in batch.cases if case.name != cut_off]
        if others or not batch.cases:  # a batch with no cases is a question, such as a listing
            self._waiting.insert(0, replace(batch, cases=others))
        if suspects and batch.cut_offs + 1 < _MOST_CUT_OFFS:
            self._waiting.append(replace(batch, cases=suspects, cut_offs=batch.cut_offs + 1))
        elif suspects:
            words = (
                f"{self._pool.target}: gave up {cut_off}, which was cut off {_MOST_CUT_OFFS} times: {error}."
            )
            _log.warning("%s", printable(words))
