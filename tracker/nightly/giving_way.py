"""Ends a round when a job of GitHub Actions waits for the runner that the round holds."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.this_run import job_waiting_behind, this_job
from tracker.output.text import printable

_log = logging.getLogger(__name__)
_POLL_SECONDS = 60


@contextlib.contextmanager
def giving_way(github: GitHub, stop: Callable[[], None], every: float = _POLL_SECONDS) -> Iterator[None]:
    """Looks once before the block, and then from a thread. `github` must be for its use alone."""
    done = threading.Event()

    def look() -> None:
        try:
            ours = this_job(github)
            waiting = job_waiting_behind(github, ours) if ours else None
        except GitHubError as error:
            _log.warning("Cannot tell whether a job waits for this runner: %s", error)
            return
        if waiting and not done.is_set():
            _log.info("The job '%s' waits for this runner, so this round ends.", printable(waiting.name))
            done.set()
            stop()

    def watch() -> None:
        while not done.wait(every):
            look()

    look()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
