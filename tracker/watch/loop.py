"""Judges the working tree after each save, and drops a verdict that a later save has overtaken."""

import contextlib
import logging
import threading
import time
from collections.abc import Collection, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from tracker.cluster.ray.driver_process import DriverProcess
from tracker.cluster.ray.kept_ray import KeptRay
from tracker.config import FILE_NAME
from tracker.errors import InfraError, TrackerError
from tracker.footprints.diff import NATIVE
from tracker.machine.signals import stopping_on_signals
from tracker.measure.listing import check_targets
from tracker.model.comparison import Comparison
from tracker.output.text import printable
from tracker.project.project import Project
from tracker.store import Store
from tracker.watch.round import Round, WatchOptions
from tracker.watch.saves import Saves
from tracker.watch.tree_state import COMMITS

_log = logging.getLogger(__name__)
_MOST_RESTARTS_FOR_DATA = 2  # in a row. Then it is probably the benchmark that writes those files


class Watch:
    def __init__(self, project: Project, options: WatchOptions, started: DriverProcess | None) -> None:
        """Raises InputError for a mistake in the command, which no save would mend."""
        repository = project.require_repository("--watch")
        revisions = list(filter(None, ["HEAD", options.base, options.suites_from]))
        for revision in revisions:
            repository.resolve(revision)
        check_targets(project, options.targets or ())
        self._options, self._ending = options, threading.Event()
        self._store = Store(project.store.location, is_read_only=True)
        self._ray = KeptRay(started, self._ending)
        self._saves = Saves(repository, project.folder, revisions)
        self._restarts_for_data = 0
        self.is_judged = False  # the tree as it stands

    def verdicts(self) -> Generator[Comparison | TrackerError, None, None]:
        """Until Ctrl-C or SIGTERM."""
        saved: set[str] | None = None
        with stopping_on_signals(self._ending), contextlib.closing(self._ray):
            while not self._ending.is_set():
                began = time.monotonic()
                outcome, changed = self._run_round(saved)
                if self._ending.is_set():
                    return
                if outcome is None:
                    _log.info("%s changed, so this run is cancelled.", _named(changed))
                    changed |= self._saves.settle(self._ending)
                    saved = None if saved is None else saved | changed
                    continue
                self.is_judged = True
                yield outcome
                _log.info("Took %.1f s. Waiting for a save; Ctrl-C ends.", time.monotonic() - began)
                if saved := self._saves.await_change(self._ending):
                    self.is_judged = False
                    _log.info("\n%s changed.", _named(saved))

    def _run_round(self, saved: set[str] | None) -> tuple[Comparison | TrackerError | None, set[str]]:
        """No outcome if it was cancelled. Also gives the files that changed meanwhile."""
        round_ = Round(self._options, self._store, self._ray)
        changed: set[str] = set()
        with ThreadPoolExecutor(1) as thread:
            judging = thread.submit(round_.judge, saved)
            try:
                while not (self._ending.is_set() or self._cancels(changed)):
                    if wait([judging], self._saves.pause).done:
                        break
                    changed |= self._saves.take()
            finally:
                round_.cancel()
        changed |= self._saves.take_all()
        if self._ending.is_set() or self._cancels(changed):
            self._restarts_for_data += not any(map(_is_code, changed))
            return None, changed
        if not changed:
            self._restarts_for_data = 0
        return _outcome_of(judging, changed), changed

    def _cancels(self, changed: Collection[str]) -> bool:
        if self._restarts_for_data < _MOST_RESTARTS_FOR_DATA:
            return bool(changed)
        return any(map(_is_code, changed))


def _outcome_of(judging: Future[Comparison], changed: Collection[str]) -> Comparison | TrackerError:
    try:
        comparison = judging.result()
    except TrackerError as error:
        return error
    except OSError as error:  # such as a full disk under a temporary file
        return InfraError(str(error))
    if not changed:
        return comparison
    note = (
        f"{_named(changed)} changed during this run, as files did during the last ones. "
        "If the benchmark writes them, add them to .gitignore. Otherwise save again."
    )
    return replace(comparison, notes=(*comparison.notes, note))


def _is_code(name: str) -> bool:
    return name == COMMITS or name.endswith((".py", FILE_NAME)) or bool(NATIVE.fullmatch(name))


def _named(changed: Collection[str]) -> str:
    if COMMITS in changed:
        return "A commit"
    more = f" and {len(changed) - 1:,} more" if len(changed) > 1 else ""
    return printable(min(changed)) + more
