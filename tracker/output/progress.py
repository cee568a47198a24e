"""A run's progress on standard error: a bar on a terminal, or a line every ten seconds in a log.

Each target has a line, with the tallies of the stages that it is in, and what it has waited for longest.
"""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tracker.output.tally import Tally
from tracker.output.text import printable

_log = logging.getLogger(__name__)
_LOG_INTERVAL = 10.0
_LONG_WAIT = 5.0  # seconds, after which a wait's length is shown
_BAR_WIDTH = 10


class _Wait(NamedTuple):
    target: str
    text: str
    since: float


class ProgressLine(NamedTuple):
    text: str
    share_done: float | None  # of the outermost stage


class RunProgress:
    def __init__(self, status: str = "starting Ray") -> None:
        self.status = status  # shown while no target has a line
        self._stages: list[tuple[str, Tally]] = []  # with their targets, the outermost first
        self._waits: dict[object, _Wait] = {}
        self._start = time.monotonic()
        self._closed = threading.Event()
        console = Console(stderr=True)
        self._live = Live(
            get_renderable=self._drawing,
            console=console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        if sys.stderr.isatty() and console.is_interactive:
            self._live.start(refresh=True)
        else:
            threading.Thread(target=self._keep_logging, daemon=True).start()

    @contextlib.contextmanager
    def stage(self, target: str, tally: Tally) -> Iterator[None]:
        self._stages.append((target, tally))
        try:
            yield
        finally:
            self._stages.remove((target, tally))

    def begin_wait(self, waiter: object, target: str, text: str) -> None:
        """It lasts until that waiter's next, or until `end_wait`."""
        earlier = self._waits.get(waiter)
        if not (earlier and earlier.text == text):
            self._waits[waiter] = _Wait(target, text, time.monotonic())

    def end_wait(self, waiter: object) -> None:
        self._waits.pop(waiter, None)

    def lines(self) -> list[ProgressLine]:
        stages, waits = self._stages.copy(), self._waits.copy().values()  # other threads change them
        targets = {target for target, _ in stages} | {wait.target for wait in waits}
        lines = []
        for target in sorted(targets):
            tallies = [tally for place, tally in stages if place == target]
            lines.append(_line(target, tallies, [wait for wait in waits if wait.target == target]))
        return lines or [ProgressLine(printable(self.status), None)]

    def close(self) -> None:
        self._closed.set()
        self._live.stop()

    def _drawing(self) -> Table:
        elapsed = timedelta(seconds=int(time.monotonic() - self._start))
        grid = Table.grid(padding=(0, 1))
        grid.add_column(no_wrap=True)
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for line in self.lines():
            bar = ProgressBar(1, line.share_done or 0, _BAR_WIDTH, pulse=line.share_done is None)
            grid.add_row(bar, Text(str(elapsed), "progress.elapsed"), Text(line.text))
        return grid

    def _keep_logging(self) -> None:
        while not self._closed.wait(_LOG_INTERVAL):
            for line in self.lines():
                _log.info("%4.0f s: %s", time.monotonic() - self._start, line.text)


def _line(target: str, tallies: list[Tally], waits: list[_Wait]) -> ProgressLine:
    parts = [tally.text() for tally in tallies]
    if waits:
        longest = min(waits, key=lambda wait: wait.since)
        seconds = time.monotonic() - longest.since
        parts.append(f"{longest.text} ({seconds:.0f} s)" if seconds >= _LONG_WAIT else longest.text)
    share_done = tallies[0].share_done if tallies else None
    return ProgressLine(printable(f"{target}: {'; '.join(parts)}"), share_done)
