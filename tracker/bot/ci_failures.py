"""Classifies the failures of a pull request's ordinary CI jobs, by the same rules as its benchmarks."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tracker.bot.workflows import Workflows
from tracker.failures.classify import PENDING
from tracker.failures.classify_results import classify_failures
from tracker.failures.signatures import signatures_of
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import PullRequest, WorkflowRun
from tracker.github.workflow_files import ContinueOnError
from tracker.importers.github_jobs import (
    TARGET,
    Jobs,
    commit_runs,
    read_jobs,
    run_id,
    store_trunk_jobs,
    tolerated,
)
from tracker.model.comparison import Failure, FailureClass
from tracker.model.facts import Attempt, Outcome
from tracker.project.project import Project
from tracker.project.results import Result, summarise

_log = logging.getLogger(__name__)
_TRUNK_RUNS = 40
# "shard 2", "2/5", "2 of 5", and PyTorch's "(default, 2, 5, runner)".
_SHARD = re.compile(r"\bshard[ _-]?\d+|\b\d+ ?(?:/|of) ?\d+\b|(?<=, )\d+, \d+(?=[,)])", re.IGNORECASE)


@dataclass(frozen=True)
class JudgedJobs:
    jobs: Jobs
    failures: Sequence[Failure] = ()
    notes: Sequence[str] = ()


def judge_jobs(
    project: Project, github: GitHub, pull: PullRequest, base: str, workflows: Workflows
) -> JudgedJobs:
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
    attempts, passed_over = _as_they_count(jobs, workflows)
    head = _results(attempts)
    before: list[Result] = []
    failing = {result.suite for result in head if not all(attempt.known for attempt in result.failures)}
    if red := {run.workflow_id for run in jobs.runs if run.workflow in failing}:
        try:
            # By workflow, since each report that we made while the base was the tip is a run of the base's.
            runs = [run for workflow_id in red for run in commit_runs(github, base, workflow_id)]
            before = _results(read_jobs(project, github, runs).attempts)
            store_trunk_jobs(project, github, workflow_ids=red, most=_TRUNK_RUNS)
        except GitHubError as error:
            _log.warning("Some of the trunk's jobs were not read, so they excuse nothing: %s", error)
    # A run that another job made fail does not show continue-on-error, but the base's run may.
    lenient = {result.case for result in before if result.known}
    head = [
        replace(r, attempts=list(map(tolerated, r.attempts))) if r.case in lenient and r.failures else r
        for r in head
    ]
    base_results = [found for result in head if (found := _base_result(result, before))]
    failures = classify_failures(project, base_results, head, pull_request=pull.number)
    failures = [failure for failure in failures if failure.side == "head"]
    names = ", ".join(sorted(passed_over))
    note = f"Still running, and not waited for, since our workflow does not listen to them: {names}."
    return JudgedJobs(jobs, failures + _skipped_after_excused(head, before, failures), [note] * bool(names))


def _as_they_count(jobs: Jobs, workflows: Workflows) -> tuple[list[Attempt], set[str]]:
    """Leaves out the unfinished jobs that cannot be waited for, and returns their workflows too."""
    runs = {run_id(run): run for run in jobs.runs}
    attempts, passed_over = [], set()
    for attempt in jobs.attempts:
        run = runs[attempt.run]
        if attempt.phase != PENDING:
            attempts.append(_with_continue_on_error(attempt, run, workflows))
        elif workflows.may_wait_for(run):
            attempts.append(attempt)
        else:
            passed_over.add(run.workflow)
    return attempts, passed_over


def _with_continue_on_error(attempt: Attempt, run: WorkflowRun, workflows: Workflows) -> Attempt:
    if attempt.outcome in (Outcome.PASSED, Outcome.SKIPPED):
        return attempt
    setting = workflows.continue_on_error(run, attempt.case.removeprefix(f"{run.workflow} / "))
    if setting is ContinueOnError.ALWAYS:
        return tolerated(attempt)
    if setting is ContinueOnError.NEVER:
        # If its run succeeded, the pull request itself let it fail. That applies after the merge.
        return replace(attempt, known=False, expected_failure="")
    if setting is ContinueOnError.PERHAPS and not run.finished and workflows.may_wait_for(run):
        # The run's conclusion will tell.
        return replace(attempt, outcome=Outcome.MISSING, phase=PENDING, message="", log="")
    return attempt


def _results(attempts: Sequence[Attempt]) -> list[Result]:
    """If both a push and the pull request ran a job, keeps one result: a failed one, else the first."""
    chosen: dict[str, Result] = {}
    for run in dict.fromkeys(attempt.run for attempt in attempts):
        for result in summarise(attempt for attempt in attempts if attempt.run == run):
            held = chosen.get(result.case)
            if held is None or held.outcome is Outcome.SKIPPED or (result.blocks and not held.blocks):
                chosen[result.case] = result
    return list(chosen.values())


def _skipped_after_excused(
    head: Sequence[Result], base: Sequence[Result], failures: Sequence[Failure]
) -> list[Failure]:
    """Jobs that were skipped after an excused failure, such as a flaky build's tests, must not pass."""
    blocking = {failure.case for failure in failures if failure.blocks}
    excused = {r.suite for r in head if r.blocks} - {r.suite for r in head if r.case in blocking}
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


def _base_result(head: Result, base: Sequence[Result]) -> Result | None:
    """The base's job of the same name, or its shards that fail the same way: tests move between shards."""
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
