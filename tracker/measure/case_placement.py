"""Divides one target's cases into batches for its devices, by what the run has learnt of them."""

import math
from collections.abc import Sequence

from tracker.cluster.batching import Batch, CaseTimings, split_among
from tracker.cluster.device_pool import DevicePool
from tracker.cluster.interface import Cluster, Priority
from tracker.model.work import Case, DeviceId
from tracker.store import Store

_BATCH_SECONDS = 20  # for one attempt at each case; a more urgent run waits for the batch to end


class CasePlacement:
    def __init__(self, cluster: Cluster, store: Store) -> None:
        self._cluster, self._store = cluster, store
        self.timings = CaseTimings()
        self.first_devices: dict[str, DeviceId] = {}  # of scripts' cases

    def batches(self, pool: DevicePool, cases: Sequence[Case], *, is_history: bool) -> list[Batch]:
        nodes, priority = pool.nodes(), self._cluster.priority
        devices = sum(map(pool.capacity, nodes))
        shares_cluster = priority is Priority.COMMAND and not self._cluster.is_embedded
        may_yield = priority is Priority.SCHEDULE or shares_cluster
        if len(cases) > 1 and (devices > 1 or may_yield):
            self.timings.recall(self._store, pool.target)
        self.timings.add_up_scripts([case for case in cases if case.is_whole_script])
        usual = {}
        if devices > 1:
            # A comparison has both its sides on one device, and may as well use whichever is free.
            if is_history:
                usual = self.timings.usual_devices({node.name for node in nodes})
            usual |= self.first_devices  # it goes on where its first attempts were made
        seconds = _BATCH_SECONDS if may_yield else math.inf
        return split_among(cases, devices, self.timings.durations, usual, seconds)
