"""Sorts a pull request's ordinary CI jobs, with the same classes as its benchmarks."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tracker.analysis.signatures import signatures_of
from tracker.findings import Failure, FailureClass
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import PullRequest
from tracker.history.failures import classify_failures
from tracker.history.project import Project
from tracker.history.results import Result, summarise
from tracker.model import Attempt, Outcome
from tracker.pipeline.ci_jobs import TARGET, Jobs, commit_runs, read_jobs, store_trunk_jobs

_log = logging.getLogger(__name__)
_TRUNK_RUNS = 40
# "shard 2", "2/5", "2 of 5", and PyTorch's "(default, 2, 5, runner)".
_SHARD = re.compile(r"\bshard[ _-]?\d+|\b\d+ ?(?:/|of) ?\d+\b|(?<=, )\d+, \d+(?=[,)])", re.IGNORECASE)


@dataclass(frozen=True)
class JudgedJobs:
    jobs: Jobs
    failures: Sequence[Failure] = ()


def judge_jobs(project: Project, github: GitHub, pull: PullRequest, base: str) -> JudgedJobs:
    if not project.config.github.jobs:
        return JudgedJobs(Jobs())
    try:
        jobs = read_jobs(project, github, commit_runs(github, pull.head), pull.number)
    except GitHubError as error:
        remedy = "Give the token `actions: read`, or set `jobs = false` under [github]."
        unread = Failure(
            case="CI jobs",
            target=TARGET,
            outcome=Outcome.MISSING,
            classification=FailureClass.INFRA,
            evidence=f"{error} {remedy if error.status in (403, 404) else 'Try again.'}",
            unresolved=True,
        )
        return JudgedJobs(Jobs(), [unread])
    head, before = _results(jobs.attempts), []
    if red := {result.suite for result in head if result.failures}:
        try:
            runs = [run for run in commit_runs(github, base) if run.workflow in red]
            before = _results(read_jobs(project, github, runs).attempts)
            store_trunk_jobs(project, github, workflows=red, most=_TRUNK_RUNS)
        except GitHubError as error:
            _log.warning("Some of the trunk's jobs were not read, so they excuse nothing: %s", error)
    counterparts = [found for result in head if (found := _counterpart(result, before))]
    failures = classify_failures(project, counterparts, head, pull_request=pull.number)
    failures = [failure for failure in failures if failure.side == "head"]
    return JudgedJobs(jobs, failures + _starved(head, before, failures))


def _results(attempts: Sequence[Attempt]) -> list[Result]:
    """Where a push and the pull request both ran a job, one run speaks for it: a red one, else the first."""
    chosen: dict[str, Result] = {}
    for run in dict.fromkeys(attempt.run for attempt in attempts):
        for result in summarise(attempt for attempt in attempts if attempt.run == run):
            held = chosen.get(result.case)
            if held is None or held.outcome is Outcome.SKIPPED or (result.blocks and not held.blocks):
                chosen[result.case] = result
    return list(chosen.values())


def _starved(head: Sequence[Result], base: Sequence[Result], failures: Sequence[Failure]) -> list[Failure]:
    """Excusing a flaky build must not pass the tests that waited for it and never ran."""
    blocking = {failure.case for failure in failures if failure.blocks}
    excused = {r.suite for r in head if r.outcome.is_failure} - {r.suite for r in head if r.case in blocking}
    usual = {result.case for result in base if result.passes}
    return [
        Failure(
            case=result.case,
            target=TARGET,
            outcome=Outcome.SKIPPED,
            classification=FailureClass.CANCELLED,
            evidence="it ran on the base, and was skipped here after another job failed: run that one again",
            unresolved=True,
        )
        for result in head
        if result.outcome is Outcome.SKIPPED and result.suite in excused and result.case in usual
    ]


def _counterpart(head: Result, base: Sequence[Result]) -> Result | None:
    """The base's job of the same name, with the failures of its sister shards: tests move between them."""
    same = next((result for result in base if result.case == head.case), None)
    wanted = {signature for attempt in head.failures for signature in signatures_of(attempt)}
    if not wanted:
        return same
    name = _SHARD.sub("", head.case)
    alike = [
        result
        for result in base
        if _SHARD.sub("", result.case) == name
        and not result.passes
        and any(wanted.intersection(signatures_of(attempt)) for attempt in result.failures)
    ]
    if not alike:
        return same
    return replace(alike[0], case=head.case, attempts=[a for result in alike for a in result.attempts])
