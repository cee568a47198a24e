"""What all visitors share: the history, and the answers already worked out from it."""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, TypeVar

from tracker.history.digest import Series
from tracker.history.history import History
from tracker.history.project import Project
from tracker.history.series_view import SeriesView
from tracker.model import Commit
from tracker.patterns import matches
from tracker_dashboard.access import Access

Answer = TypeVar("Answer")
_REMEMBERED = 64


class Site:
    current: ClassVar["Site"]

    def __init__(self, project: Project, access: Access, *, is_demo: bool = False) -> None:
        self.project, self.access, self.is_demo = project, access, is_demo
        self.history = History(project)
        self._answers: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()
        self._slow_work: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self.version = 0  # rises with each change to the store
        self.history.incidents()  # so that the first visitor does not wait for them
        newest = max((coverage.newest or 0 for coverage in self.history.coverage()), default=0)
        self.recorded = newest if is_demo else None

    def now(self) -> float:
        """A recording is judged as of its last result, so it never goes stale."""
        return self.recorded or time.time()

    def refresh(self) -> None:
        if self.history.refresh():
            self.changed()

    def changed(self) -> None:
        with self._lock:
            self.version += 1
            self._answers.clear()

    def knows(self, *question: Hashable) -> bool:
        return (self.version, *question) in self._answers

    def remember(self, work: Callable[[], Answer], *question: Hashable) -> Answer:
        """Does the work once for each state of the store."""
        key = self.version, *question
        with self._lock:
            if key in self._answers:
                self._answers.move_to_end(key)
                known: Answer = self._answers[key]
                return known
        answer = work()
        with self._lock:
            self._answers[key] = answer
            if len(self._answers) > _REMEMBERED:
                self._answers.popitem(last=False)
        return answer

    def remember_slow(self, work: Callable[[], Answer], *question: Hashable) -> Answer:
        """For work that reads many attempts. One of a kind at a time, so that visitors share its memory."""
        if self.knows(*question):
            return self.remember(work, *question)
        with self._slow_work[question[0]]:
            return self.remember(work, *question)

    def is_busy(self, kind: str) -> bool:
        return self._slow_work[kind].locked()

    def all_series(self) -> list[Series]:
        return self.remember(self.history.search, "all series")

    def count_cases(self, pattern: str) -> int:
        patterns = [pattern] if pattern else None
        return len({series[:2] for series in self.all_series() if matches(series.case, patterns)})

    def series(self, case: str, target: str, metric: str, timer: str | None = None) -> SeriesView | None:
        question = case, target, metric, timer
        return self.remember(lambda: self.history.series(*question), "series", *question)

    def commits(self) -> dict[str, Commit]:
        """The trunk's, and all others that are stored."""
        return self.remember(
            lambda: self.project.store.commits() | {c.id: c for c in self.history.trunk.commits}, "commits"
        )

    def resolve(self, revision: str) -> str:
        return revision if revision in self.commits() else self.project.resolve_stored(revision)

    def local_user(self) -> str:
        try:
            return self.project.user_name()
        except (KeyError, OSError):  # a container's user may have no name
            return ""
