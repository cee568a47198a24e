"""What GitHub says of the workflow run that this process is in, of its earlier runs, and of its runner."""

import itertools
import os

from tracker.github.api import GitHub
from tracker.github.objects import WorkflowJob, WorkflowRun

_LISTED_RUNS = 100
_MOST_RUNS_ASKED = 8  # each costs a request, and a repository's token has 1,000 an hour


def is_this_run(run: WorkflowRun) -> bool:
    return str(run.id) == os.environ.get("GITHUB_RUN_ID")


def _is_of_this_workflow(run: WorkflowRun) -> bool:
    # As in owner/name/.github/workflows/file.yml@refs/heads/main.
    file = os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0]
    return file.endswith("/" + run.path.partition("@")[0])


def has_run_on_schedule(github: GitHub) -> bool:
    """Whether this workflow has had a scheduled run that succeeded. False outside GitHub Actions."""
    if "GITHUB_WORKFLOW_REF" not in os.environ:
        return False
    runs = itertools.islice(github.workflow_runs(event="schedule", status="success"), _LISTED_RUNS)
    return any(map(_is_of_this_workflow, runs))


def this_job(github: GitHub) -> WorkflowJob | None:
    run_id = os.environ.get("GITHUB_RUN_ID", "")
    if not run_id.isdecimal():
        return None
    for job in github.jobs(WorkflowRun(id=int(run_id))):
        if not job.finished and job.runner == os.environ.get("RUNNER_NAME"):
            return job
    return None


def job_waiting_behind(github: GitHub, ours: WorkflowJob) -> WorkflowJob | None:
    """A queued job, of any workflow, that our runner could take. One that only a clock started may wait."""
    runs: list[WorkflowRun] = []
    for status in ("queued", "in_progress"):  # a run with a queued job may count as either
        listed = itertools.islice(github.workflow_runs(status=status), _LISTED_RUNS)
        runs += [run for run in listed if run.event != "schedule"]
    runs.sort(key=_is_of_this_workflow, reverse=True)
    for run in runs[:_MOST_RUNS_ASKED]:
        for job in github.jobs(run):
            is_next_round = (job.name, job.labels) == (ours.name, ours.labels)
            fits_our_runner = bool(job.labels) and _labels(job) <= _labels(ours)
            if job.status == "queued" and fits_our_runner and not is_next_round:
                return job
    return None


def _labels(job: WorkflowJob) -> set[str]:
    return {str(label).lower() for label in job.labels}
