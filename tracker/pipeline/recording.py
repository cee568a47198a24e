"""Writes a run into the store as it happens."""

import logging
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

from tracker.errors import InfraError, InputError, TrackerError
from tracker.history.project import Project
from tracker.model import TRUNK_TIP, Attempt, Plan, Record
from tracker.store import Store
from tracker.store.outbox import Outbox

_log = logging.getLogger(__name__)
_TRUNK_DEPTH = 5000  # commits stored the first time, besides any line down to an older measured one
_WRITE_INTERVAL = 0.5
_RETRY_INTERVAL = 3.0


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
    """Stores a run within moments, without holding up the measuring.

    Everything goes through the outbox, on a thread of its own, so a store that hangs delays nothing.
    """

    def __init__(self, store: Store) -> None:
        self._outbox = Outbox(store)
        self._unwritten: list[Attempt] = []
        self._errands: list[Callable[[], None]] = []
        self._writing, self._sending = threading.Lock(), threading.Lock()
        self._arrived, self._written, self._closing = (threading.Event() for _ in range(3))
        self._warned = False
        self._written.set()  # an earlier run may have left something
        for duty in ((self._write, self._arrived, _WRITE_INTERVAL), (self._send, self._written, 0)):
            threading.Thread(target=self._repeat, args=duty, daemon=True).start()

    def add(self, attempt: Attempt) -> None:
        self._unwritten.append(attempt)
        self._arrived.set()

    def add_plan(self, plan: Plan) -> None:
        self._outbox.add(lambda store: store.add_plans([plan]))
        self._written.set()

    def add_errand(self, errand: Callable[[], None]) -> None:
        """For a write that must read the store first. It is tried until it succeeds."""
        self._errands.append(errand)
        self._written.set()

    def flush(self) -> None:
        self._write()
        self._send()

    def close(self) -> None:
        self._closing.set()
        self._arrived.set()
        self._written.set()
        self._write()
        try:
            self._send()
        except InfraError as error:
            if self._outbox.waiting():
                words = "%s The results wait in %s, and the next command on this machine sends them."
                _log.warning(words, error, self._outbox.path)

    def _write(self) -> None:
        with self._writing:
            if attempts := self._unwritten[:]:
                self._outbox.add(lambda store: store.add_attempts(attempts))
                del self._unwritten[: len(attempts)]
                self._written.set()

    def _send(self) -> None:
        with self._sending:
            while self._errands:
                try:
                    self._errands[0]()
                except InputError as error:  # it will never succeed, and must not hold up the results
                    _log.warning("%s", error)
                del self._errands[0]
            self._outbox.send()

    def _repeat(self, step: Callable[[], None], signal: threading.Event, pause: float) -> None:
        while signal.wait() and not self._closing.is_set():
            signal.clear()
            try:
                step()
                self._closing.wait(pause)
            except TrackerError as error:
                signal.set()
                if not self._warned:
                    self._warned = True
                    _log.warning("%s Results are kept, and will be written later.", error)
                self._closing.wait(_RETRY_INTERVAL)
