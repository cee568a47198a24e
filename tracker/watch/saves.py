"""Notices saves by polling, which also works on network disks and in a container's mounts."""

import os
import posixpath
import threading
import time
from collections.abc import Sequence

from tracker.git import Repository
from tracker.watch.tree_state import Stamp, TreeState, read_state, stamps_of

_SHORTEST_PAUSE = 0.05  # seconds
_SHORTEST_LISTING_PAUSE = 1.0
_BUSY_SHARE = 0.05  # of a core, at most, so that a large tree's polling does not disturb the timing
_MOST_SETTLING = 2.0  # seconds; some folders are never still


class Saves:
    """A glance reads the dates of the known files and their folders. Git is asked only if one has moved."""

    def __init__(self, repository: Repository, folder: str, revisions: Sequence[str]) -> None:
        self._repository, self._folder, self._revisions = repository, folder, revisions
        git_folder = repository.ask("rev-parse", "--absolute-git-dir") or repository.root
        self._git_folder = os.path.relpath(git_folder, repository.root)
        self._state = TreeState({}, ())
        self._glanced: dict[str, Stamp] = {}
        self._next_listing = 0.0
        self.pause = _SHORTEST_PAUSE  # between glances
        self.take_all()

    def take(self) -> set[str]:
        """The files that have changed since this was last asked, as far as a glance shows."""
        return self.take_all() if self._has_moved() else set()

    def take_all(self) -> set[str]:
        """Also sees a file in a folder that had none of ours, and a branch that was moved from elsewhere."""
        began, earlier = time.monotonic(), self._state
        self._state = read_state(self._repository, self._folder, self._revisions)
        folders = _folders_of(self._state) | {self._git_folder}
        self._glanced = self._state.files | stamps_of(self._repository.root, folders)
        now = time.monotonic()
        self._next_listing = now + max(_SHORTEST_LISTING_PAUSE, (now - began) / _BUSY_SHARE)
        return self._state.changed_since(earlier)

    def await_change(self, stop: threading.Event) -> set[str]:
        """Empty once `stop` is set."""
        while not stop.wait(self.pause):
            is_due = self._has_moved() or time.monotonic() > self._next_listing
            if is_due and (changed := self.settle(stop)):
                return changed
        return set()

    def settle(self, stop: threading.Event) -> set[str]:
        """Lets an editor or git finish writing. Returns all that has changed."""
        deadline = time.monotonic() + _MOST_SETTLING
        while not stop.wait(_SHORTEST_PAUSE) and self._has_moved() and time.monotonic() < deadline:
            continue
        return self.take_all()

    def _has_moved(self) -> bool:
        began, earlier = time.thread_time(), self._glanced
        self._glanced = stamps_of(self._repository.root, earlier)
        self.pause = max(_SHORTEST_PAUSE, (time.thread_time() - began) / _BUSY_SHARE)
        return self._glanced != earlier


def _folders_of(state: TreeState) -> set[str]:
    folders = {""}
    for name in state.files:
        while (name := posixpath.dirname(name)) not in folders:
            folders.add(name)
    return folders
