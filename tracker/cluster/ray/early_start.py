"""Starts torch, and a private Ray beside it, while the command is still importing its own modules."""

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tracker.cluster.ray.driver_process import DriverProcess

if TYPE_CHECKING:
    from tracker.cluster.interface import Cluster, OpenCluster, Priority


@contextlib.contextmanager
def started_early(*, with_ray: bool) -> Iterator["OpenCluster"]:
    """For one run. Otherwise Ray starts only if the run turns out to need it."""
    with contextlib.closing(DriverProcess(None)) as process:
        if with_ray:
            process.start()

        def connect(
            address: str | None, priority: "Priority", stop: threading.Event
        ) -> contextlib.AbstractContextManager["Cluster"]:
            from tracker.cluster.ray.leases import open_cluster

            return open_cluster(address, priority, stop, process)

        yield connect
