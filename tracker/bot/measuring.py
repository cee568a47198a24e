"""Measures a pull request, and stops when a newer push makes that pointless."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tracker.comparison import Comparison
from tracker.errors import InputError, TrackerError
from tracker.git import GitError, Repository
from tracker.github.api import GitHub
from tracker.github.objects import PullRequest
from tracker.history.project import Project
from tracker.history.stored_comparison import compare_stored
from tracker.model import Purpose

_POLL_SECONDS = 60
_FETCH_SECONDS = 600


@dataclass(frozen=True)
class Selection:
    stored: bool = False
    full: bool = False
    targets: Sequence[str] | None = None
    patterns: Sequence[str] | None = None
    address: str | None = None


def measure(project: Project, pull: PullRequest, base: str, chosen: Selection) -> Comparison:
    if chosen.stored:
        return compare_stored(
            project,
            base,
            pull.head,
            targets=chosen.targets,
            patterns=chosen.patterns,
            pull_request=pull.number,
        )
    from tracker.pipeline.compare import compare_commits  # a host that only posts has no need of Ray

    return compare_commits(
        project,
        base,
        pull.head,
        targets=chosen.targets,
        patterns=chosen.patterns,
        quick=not (chosen.full or chosen.patterns),
        address=chosen.address,
        purpose=Purpose.FORK if pull.from_fork else Purpose.COMPARE,
        pull_request=pull.number,
    )


def fetch_commits(repository: Repository, pull: PullRequest, base: str) -> None:
    """Fetches what the clone lacks. No branch moves."""
    for commit, ref in ((pull.head, f"refs/pull/{pull.number}/head"), (base, base)):
        if not repository.lookup(commit):
            try:
                repository.run("fetch", "--quiet", "--no-tags", "origin", ref, timeout=_FETCH_SECONDS)
            except GitError as error:
                raise InputError(f"This clone lacks {commit[:10]}, and {error}") from None
            repository.resolve(commit)


@contextlib.contextmanager
def stop_when_superseded(
    github: GitHub, pull: PullRequest, every: float = _POLL_SECONDS
) -> Iterator[threading.Event]:
    """Interrupts the block, as Ctrl-C would, once the head is another. The event says that it did."""
    superseded, done = threading.Event(), threading.Event()
    guard, main = threading.Lock(), threading.get_ident()

    def watch() -> None:
        while not done.wait(every):
            with contextlib.suppress(TrackerError):
                if github.pull_request(pull.number).head != pull.head:
                    with guard:
                        if not done.is_set():
                            superseded.set()
                            signal.pthread_kill(main, signal.SIGINT)
                    return

    # A process that was started in the background inherits a deaf ear for it.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()
    try:
        try:
            yield superseded
        finally:
            with guard:
                done.set()
    except KeyboardInterrupt:
        if not superseded.is_set():
            raise
    finally:
        signal.signal(signal.SIGINT, handler)
