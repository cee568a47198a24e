"""Measures a pull request, and stops when a newer push makes that pointless."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tracker.bot.base_rules import BaseRules
from tracker.bot.result_file import ResultFile
from tracker.compare.renames import aliases_of, stored_renames, with_renames
from tracker.compare.stored import compare_stored
from tracker.errors import InputError, TrackerError
from tracker.git import GitError, Repository
from tracker.github.api import GitHub
from tracker.github.objects import PullRequest
from tracker.model.comparison import Comparison, Gap, Side
from tracker.model.facts import Purpose
from tracker.names.commit_ids import short_commit
from tracker.output.text import printable
from tracker.project.project import Project

_log = logging.getLogger(__name__)
_POLL_SECONDS = 60


@dataclass(frozen=True)
class MeasureOptions:
    stored: bool = False
    full: bool = False
    targets: Sequence[str] | None = None
    patterns: Sequence[str] | None = None
    address: str | None = None
    skip: bool = True  # the cases that the change cannot touch


def measure_to_result(
    project: Project, pull: PullRequest, rules: BaseRules, selection: MeasureOptions
) -> tuple[ResultFile, TrackerError | None]:
    """An error in measuring becomes a comparison with no verdict, or the status would stay pending."""
    started, failure = time.time(), None
    if selection.stored:
        found = _judge_stored(project, pull, rules, selection)
    else:
        try:
            found = _measure(project, pull, rules.base, selection)
        except TrackerError as error:
            _log.error("Error: %s", printable(str(error), lines=True))
            gap = Gap(case="benchmarks", target="", reason=str(error))
            found = Comparison(base=Side(commit=rules.base), head=Side(commit=pull.head), gaps=(gap,))
            failure = error
    return ResultFile(pull.number, started, found).with_notes(rules.notes()), failure


def _judge_stored(
    project: Project, pull: PullRequest, rules: BaseRules, selection: MeasureOptions
) -> Comparison:
    renames = stored_renames(project, rules.base, pull.head, rules.aliases_at_head())
    aliases = dict(project.aliases.configured)
    for on_target in renames.values():
        aliases |= aliases_of(on_target, project.aliases)
    found = compare_stored(
        replace(project, config=replace(project.config, aliases=aliases)),
        rules.base,
        pull.head,
        targets=selection.targets,
        patterns=selection.patterns,
        pull_request=pull.number,
    )
    return with_renames(found, renames, project.config)


def _measure(project: Project, pull: PullRequest, base: str, selection: MeasureOptions) -> Comparison:
    from tracker.compare.commits import compare_commits  # a host that only posts has no need of Ray

    return compare_commits(
        project,
        base,
        pull.head,
        targets=selection.targets,
        patterns=selection.patterns,
        quick=not (selection.full or selection.patterns),
        address=selection.address,
        purpose=Purpose.FORK if pull.from_fork else Purpose.COMPARE,
        pull_request=pull.number,
        skip=selection.skip,
    )


def fetch_commits(repository: Repository, pull: PullRequest, base: str) -> None:
    """Fetches what the clone lacks. No branch moves."""
    for commit, ref in ((pull.head, f"refs/pull/{pull.number}/head"), (base, base)):
        if not repository.lookup(commit):
            try:
                repository.fetch(ref)
            except GitError as error:
                raise InputError(f"This clone lacks {short_commit(commit)}, and {error}") from None
            repository.resolve(commit)


@contextlib.contextmanager
def stop_when_superseded(
    github: GitHub, pull: PullRequest, every: float = _POLL_SECONDS
) -> Iterator[threading.Event]:
    """Interrupts the block, as Ctrl-C would, when a push replaces the head. The event is then set."""
    superseded, done = threading.Event(), threading.Event()
    lock, main = threading.Lock(), threading.get_ident()

    def watch() -> None:
        while not done.wait(every):
            with contextlib.suppress(TrackerError):
                if github.pull_request(pull.number).head != pull.head:
                    with lock:
                        if not done.is_set():
                            superseded.set()
                            signal.pthread_kill(main, signal.SIGINT)
                    return

    # Background processes start with SIGINT ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()
    try:
        try:
            yield superseded
        finally:
            with lock:
                done.set()
    except KeyboardInterrupt:
        if not superseded.is_set():
            raise
    finally:
        signal.signal(signal.SIGINT, handler)
