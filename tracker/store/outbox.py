"""Results on their way to the store. They wait on the local disk while it is away."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from tracker.errors import InfraError
from tracker.machine.cache_folder import cache_folder
from tracker.store.files import Folder
from tracker.store.schema import ATTEMPTS, PLANS
from tracker.store.store import Store


class Outbox:
    """A file keeps its name and its rows' identities, so one that is sent twice is still counted once."""

    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, Folder(store.location)
        name = hashlib.sha256(os.fsencode(self._folder.identity)).hexdigest()[:16]
        self.path = cache_folder() / "outbox" / name

    def add(self, write: Callable[[Store], None]) -> None:
        """With no room on the local disk, it writes straight to the store."""
        if self._store.is_read_only:
            return
        try:
            write(Store(str(self.path)))
        except InfraError:
            write(self._store)

    def waiting(self) -> list[Path]:
        """Plans first: an attempt without its plan would hide that other cases are missing."""
        with contextlib.suppress(OSError):
            return [
                p for table in (PLANS, ATTEMPTS) for p in sorted(self.path.glob(f"{table.name}/*.parquet"))
            ]
        return []

    def send(self) -> None:
        """Safe beside another sender, and when killed."""
        if self._store.is_read_only:
            return
        for path in self.waiting():
            try:
                content = path.read_bytes()
            except FileNotFoundError:  # another sender was quicker
                continue
            except OSError as error:
                raise InfraError(f"Cannot read {path}: {error.strerror}.") from None
            with self._folder.create(f"{path.parent.name}/{path.name}") as sink:
                sink.write(content)
            with contextlib.suppress(OSError):
                path.unlink()
