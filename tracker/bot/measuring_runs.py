"""The workflow runs that measure a pull request, and the result that they leave as an artifact.

The result is fetched by whichever report comes next. No event has to hand it over, and GitHub may send none
for a run that its own token started again.
"""

import logging
from dataclasses import dataclass

from tracker.bot.result_file import MAX_BYTES, ResultFile, unpack_result_file
from tracker.errors import InputError
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import Artifact, PullRequest, WorkflowRun
from tracker.github.this_run import is_this_run
from tracker.importers.github_jobs import commit_runs, is_tracker_run
from tracker.output.text import printable

_log = logging.getLogger(__name__)
_ARTIFACT = "kernel-tracker"


@dataclass(frozen=True)
class Collected:
    result: ResultFile | None = None
    is_awaited: bool = False  # there may be a newer result, so none that we have may stand for it
    is_useless: bool = False  # the run left nothing that is about this head and base, and never will


def measuring_runs(github: GitHub, pull: PullRequest) -> list[WorkflowRun]:
    runs = []
    for run in commit_runs(github, pull.head):
        # Another fork may have the same commit.
        is_from_here = run.head_repository.lower() == pull.head_repository.lower()
        if is_tracker_run(run) and run.event == "pull_request" and is_from_here:
            runs.append(run)
    return runs


def collect_result(github: GitHub, pull: PullRequest, base: str) -> Collected:
    try:
        return _collect(github, pull, base)
    except GitHubError as error:
        _log.warning("Cannot read what the workflow measured: %s", error)
        # A token without `actions: read` will never learn more. After any other error, the next report may.
        return Collected(is_awaited=error.status not in (403, 404))


def _collect(github: GitHub, pull: PullRequest, base: str) -> Collected:
    artifacts: list[Artifact] = []
    has_failed = False
    for run in measuring_runs(github, pull):
        artifacts += [artifact for artifact in github.artifacts(run, _ARTIFACT) if not artifact.expired]
        if is_this_run(run) and not artifacts:  # it has no conclusion until we end
            jobs = [job for job in github.jobs(run) if job.attempt == run.attempt]
            has_failed = any(job.conclusion not in ("", "success", "skipped") for job in jobs)
    if not artifacts:
        return Collected(is_useless=has_failed)
    newest = max(reversed(artifacts), key=lambda artifact: artifact.created)
    try:
        result = unpack_result_file(github.artifact_zip(newest, MAX_BYTES))
    except InputError as error:
        _log.warning("%s", printable(str(error)))
        return Collected(is_useless=True)
    about = result.pull_request, result.comparison.head.commit, result.comparison.base.commit
    if about != (pull.number, pull.head, base):
        return Collected(is_useless=True)
    return Collected(result)
