"""Starts a private Ray, and torch beside it, while the command is still importing its own modules."""

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tracker.cluster.ray.driver_process import DriverProcess

if TYPE_CHECKING:
    from tracker.cluster.interface import Cluster, OpenCluster, Priority


@contextlib.contextmanager
def started_early() -> Iterator["OpenCluster"]:
    """For one run."""
    with contextlib.closing(DriverProcess(None)) as process:

        def connect(
            address: str | None, priority: "Priority", stop: threading.Event
        ) -> contextlib.AbstractContextManager["Cluster"]:
            from tracker.cluster.ray.leases import open_cluster

            return open_cluster(address, priority, stop, process)

        yield connect
