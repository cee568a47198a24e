"""One Ray for many runs in a row."""

import contextlib
import threading
from collections.abc import Iterator

from tracker.cluster.interface import Cluster, Priority
from tracker.cluster.ray.driver_client import DriverClient
from tracker.cluster.ray.driver_process import DriverProcess
from tracker.cluster.ray.leases import RayCluster
from tracker.cluster.ray.resting_actors import RestingActors
from tracker.errors import Interrupted


class KeptRay:
    """`open_cluster` serves one run at a time. The other methods may be called from another thread."""

    def __init__(self, started: DriverProcess | None, ending: threading.Event) -> None:
        """`ending` is set once the command is to end. The stop of a single run leaves Ray alone."""
        self._started, self._ending = started, ending
        self._client: DriverClient | None = None
        self._resting = RestingActors()

    @contextlib.contextmanager
    def open_cluster(
        self, address: str | None, priority: Priority, stop: threading.Event
    ) -> Iterator[Cluster]:
        if self._client and not self._client.is_alive:
            self.close()
        if not self._client:
            self._client = DriverClient(self._started or DriverProcess(address), self._ending)
            self._started, self._resting = None, RestingActors()
            self._client.await_start()
        if self._ending.is_set():
            raise Interrupted
        # In a cluster, other jobs are waiting for Ray to give them the device.
        yield RayCluster(self._client, priority, stop, None if address else self._resting)

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None
