"""Writes a run into the store as it happens."""

import logging
import threading
from collections.abc import Iterable
from dataclasses import replace

from tracker.errors import InfraError
from tracker.history.project import Project
from tracker.model import TRUNK_TIP, Attempt, Record
from tracker.store import Store

_log = logging.getLogger(__name__)
_TRUNK_DEPTH = 5000  # commits stored the first time, besides any line down to an older measured one
_WRITE_INTERVAL = 0.5


def record_commits(project: Project, ids: Iterable[str]) -> None:
    """Stores these commits' details, and the trunk's line and tip, so that readers need no checkout."""
    repository, store = project.repository, project.store
    if repository is None:
        return
    ids = list(ids)
    branch = repository.trunk_branch(project.config.branch)
    tip = repository.branch_tip(branch)
    line = repository.first_parents(tip, limit=_TRUNK_DEPTH) if tip else []
    beyond = set(ids) - {commit.id for commit in line}
    if tip and len(line) == _TRUNK_DEPTH and any(repository.is_ancestor(one, line[0].id) for one in beyond):
        line = repository.first_parents(tip)
    on_trunk = {commit.id for commit in line}
    head, checked_out = repository.lookup("HEAD"), repository.current_branch()
    others = repository.commits([commit for commit in ids if commit not in on_trunk])
    store.add_commits(
        [replace(commit, branch=branch) for commit in line]
        + [replace(commit, branch=checked_out if commit.id == head else "") for commit in others]
    )
    if tip:
        sightings = [record for record in store.records(TRUNK_TIP) if record.data.get("branch") == branch]
        # A checkout that lags behind must not turn the trunk back.
        if not sightings or not _covers(project, sightings[-1].subject, tip):
            data = {"branch": branch, "remote": repository.web_address()}
            store.add_record(Record(kind=TRUNK_TIP, subject=tip, data=data))


def _covers(project: Project, stored_tip: str, tip: str) -> bool:
    """Whether the stored tip is this one, or a descendant that this checkout has not fetched."""
    if stored_tip == tip:
        return True
    if project.repository and project.repository.lookup(stored_tip):
        return False  # git has seen it and the branch is elsewhere: it moved on, or was reset
    commits, commit = project.store.commits(), stored_tip
    while commit != tip and commit in commits and commits[commit].parents:
        commit = commits[commit].parents[0]
    return commit == tip


class Recorder:
    """Stores attempts within moments, several to a file, without holding up the measuring."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unwritten: list[Attempt] = []
        self._lock = threading.Lock()
        self._arrived = threading.Event()
        self._closing = threading.Event()
        self._warned = False
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def add(self, attempt: Attempt) -> None:
        with self._lock:
            self._unwritten.append(attempt)
        self._arrived.set()

    def flush(self) -> None:
        with self._lock:
            self._store.add_attempts(self._unwritten)
            self._unwritten = []

    def close(self) -> None:
        self._closing.set()
        self._arrived.set()
        self._thread.join()
        self.flush()

    def _keep_writing(self) -> None:
        while self._arrived.wait() and not self._closing.is_set():
            self._arrived.clear()
            try:
                self.flush()
            except InfraError as error:
                self._arrived.set()
                if not self._warned:
                    self._warned = True
                    _log.warning("%s Results are kept, and will be written later.", error)
            if self._closing.wait(_WRITE_INTERVAL):
                return
