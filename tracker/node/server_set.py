"""A device's fork servers. They never touch the GPU, so they may be kept from one lease to the next."""

import threading
from collections.abc import Collection
from pathlib import Path

from tracker.node.fork_servers import ForkServer, open_server
from tracker.node.server_process import ServerSpec


class ServerSet:
    def __init__(self, folder: Path, *, is_kept: bool) -> None:
        self._folder, self.is_kept = folder, is_kept
        self._servers: dict[ServerSpec, ForkServer] = {}
        self._up_to_date: set[ServerSpec] = set()  # as was checked during this lease
        self._without_preloads: set[ServerSpec] = set()

    def running(self, spec: ServerSpec) -> ForkServer | None:
        return self._servers.get(spec)

    def get(self, spec: ServerSpec, lock: int | None, stop: threading.Event) -> ForkServer:
        """Starts it if need be."""
        if self.is_kept and spec not in self._up_to_date:
            # Even a new one may be the early server, which has waited since the command began.
            if self._running_or_new(spec, lock).is_outdated(stop):
                self._servers.pop(spec).end()
            self._up_to_date.add(spec)
        return self._running_or_new(spec, lock)

    def _running_or_new(self, spec: ServerSpec, lock: int | None) -> ForkServer:
        if spec in self._servers and not self._servers[spec].is_alive:
            self._servers.pop(spec).end()
        if spec not in self._servers:
            self._servers[spec] = open_server(spec, self._folder, lock)
            self._servers[spec].may_preload = spec not in self._without_preloads
        return self._servers[spec]

    def keep_only(self, specs: Collection[ServerSpec]) -> None:
        for spec in self._servers.keys() - set(specs):
            self._servers.pop(spec).end()

    def rest(self) -> None:
        """Once their workers have gone."""
        for spec, server in list(self._servers.items()):
            if server.has_preloaded_too_soon:  # or each save's checkout would have to import torch anew
                self._without_preloads.add(spec)
            if server.has_preloaded_too_soon or not server.is_alive:
                self._servers.pop(spec).end()
        self._up_to_date.clear()
        for server in self._servers.values():
            server.end_strays()
            server.preload(least=1)  # nobody is waiting for it

    def close(self) -> None:
        self.keep_only(())
