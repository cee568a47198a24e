"""Finds the pull requests that no event will report on."""

import itertools
import time
from collections.abc import Iterator

from tracker.bot.measuring_runs import measuring_runs
from tracker.github.api import GitHub
from tracker.github.objects import CommitStatus, PullRequest
from tracker.importers.github_jobs import commit_runs

_MOST_ASKED = 30
_RECENT_SECONDS = 6 * 3600  # a rerun that changed nothing leaves the status older than itself for good


def awaiting_a_report(github: GitHub, status_name: str) -> Iterator[int]:
    for pull in itertools.islice(github.latest_pull_requests(), _MOST_ASKED):
        if _is_behind(github, pull, github.status(pull.head, status_name)):
            yield pull.number


def _is_behind(github: GitHub, pull: PullRequest, status: CommitStatus) -> bool:
    if status.state == "pending":
        return True
    if not status.state:
        # A fork's own run cannot post. One that our workflow never ran for is older than the workflow.
        return bool(measuring_runs(github, pull))
    # The end of a run that our token started again may start nothing.
    since = max(status.updated, time.time() - _RECENT_SECONDS)
    return any(run.attempt > 1 and run.updated >= since for run in commit_runs(github, pull.head))
