"""Keeps a private Ray's actors between runs, with their fork servers.

Such an actor has no worker and none of the host's locks, so other commands can have its GPU. Ray still counts
the device as taken, but no other command can join that Ray.
"""

import threading

from tracker.cluster.interface import LeaseRequest


class RestingActors:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._resting: dict[str, LeaseRequest] = {}  # by name
        self._waiting: set[str] = set()  # the leases that Ray has yet to grant

    def wake(self, request: LeaseRequest, new_name: str) -> tuple[str, list[str]]:
        """The actor that is to serve the request, and those that must first give up their devices."""
        with self._lock:
            for name, earlier in self._resting.items():
                if earlier == request:
                    del self._resting[name]
                    return name, []
            in_the_way, self._resting = list(self._resting), {}
            self._waiting.add(new_name)
            return new_name, in_the_way

    def note_served(self, name: str) -> None:
        """It was granted or withdrawn."""
        with self._lock:
            self._waiting.discard(name)

    def keep(self, name: str, request: LeaseRequest) -> bool:
        """False if another lease may be waiting for its device."""
        with self._lock:
            if not self._waiting:
                self._resting[name] = request
            return not self._waiting
