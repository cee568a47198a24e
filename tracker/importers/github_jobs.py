"""Reads a repository's ordinary GitHub Actions jobs as attempts, and stores the finished ones."""

import heapq
import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tracker.failures.classify import PENDING
from tracker.failures.log_parser import clean_line, read_log
from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.objects import WorkflowJob, WorkflowRun
from tracker.model.facts import Attempt, Outcome, Purpose
from tracker.project.project import Project

_log = logging.getLogger(__name__)

TARGET = "ci"
_TRUNK_COMMITS = 200
_LISTED_RUNS = 300
_MOST_LINES = 200
_LOG_TAIL, _LOG_AFTER = 30, 3  # lines kept of a log, and of those, after its last error
# Runs for these events carry the default branch's commit, but do not test it.
_SIDE_EVENTS = re.compile(r"issue|workflow_run|pull_request_review|discussion|watch|fork|status|check_")
_TRUNK_EVENTS = ("push", "schedule", "workflow_dispatch")
_TOLERATED = "its workflow lets it fail, with continue-on-error"
_OURS = re.compile(r"\bkernel[-_ ]tracker\b|\btracker (?:pr|schedule)\b", re.IGNORECASE)
_OUTCOMES = {
    "success": Outcome.PASSED,
    "failure": Outcome.FAILED,
    "startup_failure": Outcome.FAILED,
    "timed_out": Outcome.TIMED_OUT,
    "cancelled": Outcome.CANCELLED,
    "skipped": Outcome.SKIPPED,
    "neutral": Outcome.SKIPPED,
}
_NOT_RED = Outcome.PASSED, Outcome.SKIPPED


@dataclass
class Jobs:
    attempts: list[Attempt] = field(default_factory=list)
    runs: list[WorkflowRun] = field(default_factory=list)
    measuring: list[WorkflowRun] = field(default_factory=list)  # runs that hold a job of Kernel Tracker's


def commit_runs(github: GitHub, commit: str, workflow_id: int = 0) -> list[WorkflowRun]:
    """Each workflow's newest run, and then the runs of other events that failed or are unfinished.

    An older run of the same event tested another merge commit, so it is left out.
    """
    newest: dict[str, WorkflowRun] = {}
    by_event: dict[tuple[str, str], WorkflowRun] = {}
    runs = (
        run for run in github.workflow_runs(workflow_id, head_sha=commit) if not _SIDE_EVENTS.match(run.event)
    )
    # A run that an event such as a label started, and that skipped everything, must not hide a real one.
    for run in sorted(
        runs, key=lambda run: (run.conclusion != "skipped", run.event == "pull_request", run.id)
    ):
        newest[run.workflow] = by_event[run.workflow, run.event] = run
    others = [run for run in by_event.values() if run is not newest[run.workflow]]
    red = (run for run in others if not run.finished or _outcome(run.conclusion).is_failure)
    return [*newest.values(), *red]


def _outcome(conclusion: str) -> Outcome:
    return _OUTCOMES.get(conclusion, Outcome.MISSING)


def read_jobs(
    project: Project, github: GitHub, runs: Sequence[WorkflowRun], pull_request: int | None = None
) -> Jobs:
    """A job's log is downloaded once, and only if it failed."""
    stored = {attempt.process: attempt for attempt in _stored(project, {run.commit for run in runs})}
    found, fresh = Jobs(runs=list(runs)), []
    try:
        for run in runs:
            whole_run_is_ours = is_tracker_run(run)
            jobs = [] if whole_run_is_ours else github.jobs(run)
            if whole_run_is_ours or any(_is_ours(run, job) for job in jobs):
                found.measuring.append(run)
            elif not jobs:
                found.attempts.append(_without_jobs(run))
            named = list(_named(run, [job for job in jobs if not _is_ours(run, job)]))
            # The API's one sign of continue-on-error is a run that succeeds though a job did not.
            lenient = {
                case
                for case, last in dict(named).items()
                if run.conclusion == "success" and _outcome(last.conclusion) not in _NOT_RED
            }
            for case, job in named:
                held = stored.get(str(job.id))
                attempt, is_new = (held, False) if held else _attempt(github, run, job, case)
                if case in lenient:
                    attempt = tolerated(attempt)
                fresh += [replace(attempt, pull_request=pull_request)] * is_new
                found.attempts.append(attempt)
    finally:
        project.store.add_attempts(fresh)
    return found


def tolerated(attempt: Attempt) -> Attempt:
    """As a job with continue-on-error counts."""
    if attempt.outcome.is_failure:
        return replace(attempt, known=True, expected_failure=_TOLERATED)
    if attempt.outcome.is_absence and attempt.phase != PENDING:
        return replace(attempt, outcome=Outcome.SKIPPED, message=f"{attempt.outcome}, but {_TOLERATED}")
    return attempt


def store_trunk_jobs(
    project: Project, github: GitHub, *, workflow_ids: Collection[int] = (), most: int = 100
) -> int:
    """Reads up to `most` of the trunk's newest workflow runs that the store lacks, and returns how many."""
    repository, config = project.repository, project.config
    if repository is None or not config.github.jobs:
        return 0
    branch = project.trunk_branch()
    tip = repository.branch_tip(branch)
    commits = {c.id: c for c in repository.first_parents(tip, limit=_TRUNK_COMMITS)} if tip else {}
    known = {
        (a.run, a.details.get("run_attempt")) for a in _stored(project, commits) if "run_ended" in a.details
    }
    lacking = (
        run
        for run in _trunk_runs(github, branch, workflow_ids)
        if run.commit in commits
        and run.finished
        and not (_SIDE_EVENTS.match(run.event) or run.event.startswith("pull_request"))
        and not is_tracker_run(run)
        and (run_id(run), str(run.attempt)) not in known
    )
    runs = list(itertools.islice(lacking, most))
    if runs:
        oldest = min(list(commits).index(run.commit) for run in runs)
        project.store.add_commits(replace(c, branch=branch) for c in list(commits.values())[oldest:])
        read_jobs(project, github, runs)
    return len(runs)


def _trunk_runs(github: GitHub, branch: str, workflow_ids: Collection[int]) -> Iterator[WorkflowRun]:
    """Newest first. GitHub must do the choosing, since all our own reports are runs on the default branch."""
    if workflow_ids:
        listings = [github.workflow_runs(workflow, branch=branch) for workflow in workflow_ids]
    else:
        listings = [github.workflow_runs(branch=branch, event=event) for event in _TRUNK_EVENTS]
    # A merge queue tests a commit on a branch of its own, before it becomes the trunk's.
    listings += [github.workflow_runs(workflow, event="merge_group") for workflow in workflow_ids or [0]]
    newest = (itertools.islice(listing, _LISTED_RUNS) for listing in listings)
    return heapq.merge(*newest, key=lambda run: -run.id)


def _stored(project: Project, commits: Collection[str]) -> list[Attempt]:
    found = project.store.attempts(commits=commits, targets=[TARGET])
    return [attempt for attempt in found if attempt.purpose is Purpose.CI_JOB]


def run_id(run: WorkflowRun) -> str:
    return f"github-{run.id}"


def is_tracker_run(run: WorkflowRun) -> bool:
    """By its file, since a run's name may be a pull request's title."""
    return bool(_OURS.search(run.workflow))


def _is_ours(run: WorkflowRun, job: WorkflowJob) -> bool:
    """Whether the job runs Kernel Tracker. Waiting for it would leave the status pending for ever."""
    here = str(run.id) == os.environ.get("GITHUB_RUN_ID") and not job.finished
    if here and (job.name == os.environ.get("GITHUB_JOB") or job.runner == os.environ.get("RUNNER_NAME")):
        return True
    return bool(_OURS.search(job.name)) or any(
        re.search(r"\btracker (?:pr|schedule)\b", s) for s in job.step_names
    )


def _named(run: WorkflowRun, jobs: Iterable[WorkflowJob]) -> Iterable[tuple[str, WorkflowJob]]:
    name_counts: Counter[tuple[int, str]] = Counter()
    seen = set()
    for job in jobs:
        # Two jobs of one name are two cases, or the pass of one would excuse the other.
        name_counts[job.attempt, job.name] += 1
        count = name_counts[job.attempt, job.name]
        case = f"{run.workflow} / {job.name}" + (f" #{count}" if count > 1 else "")
        # Running some jobs again lists the others once more, under new ids.
        if not job.ended or (case, job.started, job.ended, job.conclusion) not in seen:
            seen.add((case, job.started, job.ended, job.conclusion))
            yield case, job


def _blank(run: WorkflowRun, case: str, finished: bool, conclusion: str, url: str) -> Attempt:
    waiting = not finished or conclusion == "action_required"
    outcome = Outcome.MISSING if waiting else _outcome(conclusion)
    return Attempt(
        run=run_id(run),
        purpose=Purpose.CI_JOB,
        commit=run.commit,
        target=TARGET,
        suite=run.workflow,
        case=case,
        outcome=outcome,
        message=f"GitHub reports '{conclusion}'" if outcome is Outcome.MISSING and not waiting else "",
        phase=PENDING if waiting else "",
        details={"url": url},
    )


def _without_jobs(run: WorkflowRun) -> Attempt:
    return _blank(run, run.workflow, run.finished, run.conclusion, run.url)


def _attempt(github: GitHub, run: WorkflowRun, job: WorkflowJob, case: str) -> tuple[Attempt, bool]:
    """Also returns whether it is final, which it is not if its log may still become available."""
    attempt = _blank(run, case, job.finished, job.conclusion, job.url)
    attempt.number, attempt.process = job.id % 2**31, str(job.id)
    attempt.started, attempt.duration = job.started, max(job.ended - job.started, 0.0)
    attempt.environment = {"host": job.runner} if job.runner else {}
    attempt.details = {"url": job.url, "run_attempt": str(job.attempt)} | (
        {"run_ended": ""} if run.finished else {}
    )
    if not attempt.outcome.is_failure:
        return attempt, attempt.outcome is not Outcome.MISSING
    try:
        lines = github.job_log(job).replace("\r", "\n").split("\n")
    except GitHubError as error:
        _log.warning("Cannot read the log of %s: %s", case, error)
        return attempt, error.status == 410
    reading = read_log(lines)
    if reading.infrastructure:
        attempt.outcome = Outcome.INFRA
    # Past the limit no list is kept at all, since half of one could be excused while the rest is new.
    attempt.message = "\n".join(reading.lines) if len(reading.lines) <= _MOST_LINES else ""
    end = (reading.last_at or len(lines)) + _LOG_AFTER
    attempt.log = "\n".join(filter(None, map(clean_line, lines[max(0, end - _LOG_TAIL) : end])))
    return attempt, True
