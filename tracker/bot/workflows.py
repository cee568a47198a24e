"""What the default branch's workflow files say of a run, and GitHub's API does not.

A pull request cannot edit those files, and GitHub starts our reports from them.
"""

import contextlib
import os
from dataclasses import dataclass
from functools import cached_property

from tracker.git import GitError, Repository
from tracker.github.objects import WorkflowRun
from tracker.github.workflow_files import (
    ENDINGS,
    FOLDER,
    REPORTED_EVENTS,
    ContinueOnError,
    WorkflowFile,
    parse_workflow,
)


@dataclass
class Workflows:
    repository: Repository | None
    on_default_branch: bool  # that is what is checked out

    def may_wait_for(self, run: WorkflowRun) -> bool:
        """For a run whose end does not start the bot again, the status would wait for ever."""
        listeners = [file for file in self._files.values() if file.runs_bot and file.listens_to]
        if not listeners:
            return run.event != "dynamic"  # GitHub's own, such as CodeQL's default set-up
        # A run may be named after its pull request, so its workflow's name is taken from the file.
        name = file.name if (file := self._file_of(run)) else run.name
        return run.event in REPORTED_EVENTS and any(listener.is_started_by(name) for listener in listeners)

    def refuse_forks(self) -> bool:
        """Whether they measure pull requests, and have no job that waits for approval, as a fork's must."""
        measuring = [file for file in self._files.values() if file.runs_bot and "pull_request" in file.events]
        jobs = [job for file in measuring for job in file.jobs]
        return bool(jobs) and not any(job.has_environment for job in jobs)

    def continue_on_error(self, run: WorkflowRun, job_name: str) -> ContinueOnError:
        file = self._file_of(run)
        return file.continue_on_error(job_name) if file else ContinueOnError.UNKNOWN

    def _file_of(self, run: WorkflowRun) -> WorkflowFile | None:
        return self._files.get(run.path.partition("@")[0])

    @cached_property
    def _files(self) -> dict[str, WorkflowFile]:
        repository, files = self.repository, {}
        if repository is None:
            return {}
        commit = "HEAD" if self.on_default_branch else repository.branch_tip(repository.trunk_branch(None))
        if not commit:
            return {}
        with contextlib.suppress(GitError):
            listing = repository.run("ls-tree", "-z", "--name-only", commit, f"{FOLDER}/")
            for path in os.fsdecode(listing).split("\0"):
                if path.endswith(ENDINGS):
                    with contextlib.suppress(ValueError):  # GitHub does not run it either
                        files[path] = parse_workflow(path, repository.read_file(commit, path) or b"")
        return files
