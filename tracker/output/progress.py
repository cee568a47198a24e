"""A run's progress on standard error: a bar on a terminal, or a line every ten seconds in a log."""

import logging
import sys
import threading
import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from tracker.output.text import printable

_log = logging.getLogger(__name__)
_LOG_INTERVAL = 10.0


class RunProgress:
    def __init__(self, status: str = "starting Ray") -> None:
        self._done = self._total = 0
        self._status = status
        self._start = time.monotonic()
        self._closed = threading.Event()
        self._bar = Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=Console(stderr=True),
            transient=True,
            expand=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(self._status, total=0)
        if sys.stderr.isatty():
            self._bar.start()
        else:
            threading.Thread(target=self._keep_logging, daemon=True).start()

    def update(self, *, status: str | None = None, done: int = 0, total: int = 0) -> None:
        """`done` and `total` add to the counts of attempts."""
        self._done += done
        self._total = max(self._total + total, self._done)
        self._status = printable(status or self._status)
        self._bar.update(self._task, description=self._status, completed=self._done, total=self._total)

    def close(self) -> None:
        self._closed.set()
        if self._bar.live.is_started:
            self._bar.stop()

    def _keep_logging(self) -> None:
        while not self._closed.wait(_LOG_INTERVAL):
            counts = f"{self._done} of {self._total} attempts; " if self._total else ""
            _log.info("%4.0f s: %s%s", time.monotonic() - self._start, counts, self._status)
