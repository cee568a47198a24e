"""A device's fork servers. They never touch the GPU, so they may be kept from one lease to the next."""

import threading
from collections.abc import Collection
from pathlib import Path

from tracker.node.fork_servers import ForkServer, open_server
from tracker.node.server_process import ServerSpec


class ServerSet:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._servers: dict[ServerSpec, ForkServer] = {}
        self._rested: set[ServerSpec] = set()  # meanwhile their modules may have been replaced

    def running(self, spec: ServerSpec) -> ForkServer | None:
        return self._servers.get(spec)

    def get(self, spec: ServerSpec, lock: int | None, stop: threading.Event) -> ForkServer:
        """Starts it if need be."""
        server = self._servers.get(spec)
        if server and (not server.is_alive or (spec in self._rested and server.is_outdated(stop))):
            self._servers.pop(spec).end()
        self._rested.discard(spec)
        if spec not in self._servers:
            self._servers[spec] = open_server(spec, self._folder, lock)
        return self._servers[spec]

    def keep_only(self, specs: Collection[ServerSpec]) -> None:
        for spec in self._servers.keys() - set(specs):
            self._servers.pop(spec).end()

    def rest(self) -> None:
        """Once their workers have gone."""
        self.keep_only([spec for spec, server in self._servers.items() if server.is_alive])
        self._rested = set(self._servers)
        for server in self._servers.values():
            server.end_strays()
            server.preload(least=1)  # nobody is waiting for it

    def close(self) -> None:
        self.keep_only(())
