"""The operations that we call on one repository."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

from tracker.errors import InputError
from tracker.github.client import Client, GitHubError
from tracker.github.objects import COMMIT_ID, Comment, Job, PullRequest, WorkflowRun, field_of

MAX_DESCRIPTION = 140
_LOG_KEPT, _LOG_MOST = 16 << 20, 512 << 20


class GitHub:
    def __init__(self, client: Client, repository: str) -> None:
        self.client, self.repository = client, repository
        self._root = f"repos/{repository}"

    def _get(self, path: str) -> Any:
        return self.client.call("GET", f"{self._root}/{path}")

    @cached_property
    def login(self) -> str:
        """Empty for an app's token, such as the one that Actions gives out, which may not ask."""
        try:
            return str(field_of(self.client.call("GET", "user"), "login"))
        except GitHubError as error:
            if not error.status:
                raise
            return ""

    def pull_request(self, number: int) -> PullRequest:
        try:
            pull = PullRequest.read(self._get(f"pulls/{number}"), self.repository, number)
        except GitHubError as error:
            if error.status == 404:
                raise InputError(
                    f"{self.repository} has no pull request #{number}, or the token cannot see it."
                ) from None
            if error.status == 401:
                raise InputError("GitHub refused the token: it is wrong or has expired.") from None
            raise
        if not COMMIT_ID.fullmatch(pull.head):
            raise GitHubError(f"GitHub named no head for #{number}.")
        return pull

    def open_pull_requests(self, owner: str, branch: str) -> list[PullRequest]:
        found = self.client.pages(f"{self._root}/pulls", state="open", head=f"{owner}:{branch}")
        return [PullRequest.read(pull, self.repository) for pull in found]

    def merge_base(self, pull: PullRequest) -> str:
        found = self._get(f"compare/{quote(pull.base_branch, safe='')}...{pull.head}?per_page=1")
        base: str = field_of(found, "merge_base_commit.sha")
        if not COMMIT_ID.fullmatch(base):
            raise GitHubError(f"GitHub named no merge base for #{pull.number}.")
        return base

    def comments(self, number: int) -> list[Comment]:
        return list(map(Comment.read, self.client.pages(f"{self._root}/issues/{number}/comments")))

    def create_comment(self, number: int, body: str) -> Comment:
        """Raises UncertainWrite where it may have been created all the same."""
        path = f"{self._root}/issues/{number}/comments"
        return Comment.read(self.client.call("POST", path, {"body": body}, repeatable=False))

    def update_comment(self, comment: int, body: str) -> Comment:
        return Comment.read(
            self.client.call("PATCH", f"{self._root}/issues/comments/{comment}", {"body": body})
        )

    def delete_comment(self, comment: int) -> None:
        self.client.call("DELETE", f"{self._root}/issues/comments/{comment}")

    def set_status(self, commit: str, name: str, state: str, description: str, url: str) -> None:
        """Does nothing where it already reads so: a commit takes only 1,000 statuses of one name."""
        if len(description) > MAX_DESCRIPTION:
            description = description[: MAX_DESCRIPTION - 1] + "…"
        status = {"context": name, "state": state, "description": description, "target_url": url or None}
        with contextlib.suppress(GitHubError):
            for present in self.client.pages(f"{self._root}/commits/{commit}/status", "statuses"):
                if all(field_of(present, key) == (value or "") for key, value in status.items()):
                    return
        self.client.call("POST", f"{self._root}/statuses/{commit}", status)

    def may_write(self, user: str) -> bool:
        try:
            found = self._get(f"collaborators/{quote(user, safe='')}/permission")
        except GitHubError as error:
            if error.status == 404:
                return False
            raise
        return field_of(found, "permission") in ("admin", "write")

    def workflow_runs(self, **query: str) -> Iterator[WorkflowRun]:
        """Newest first."""
        return map(
            WorkflowRun.read, self.client.pages(f"{self._root}/actions/runs", "workflow_runs", **query)
        )

    def jobs(self, run: WorkflowRun) -> list[Job]:
        """Of every attempt: the default shows the newest alone, which hides a flake."""
        found = self.client.pages(f"{self._root}/actions/runs/{run.id}/jobs", "jobs", filter="all")
        return sorted(map(Job.read, found), key=lambda job: (job.attempt, job.id))

    def job_log(self, job: Job) -> str:
        tail = self.client.download_tail(f"{self._root}/actions/jobs/{job.id}/logs", _LOG_KEPT, _LOG_MOST)
        return self.client.redact(tail.decode(errors="replace"))

    def rerun(self, run: WorkflowRun, *, failed_only: bool) -> None:
        operation = "rerun-failed-jobs" if failed_only else "rerun"
        self.client.call("POST", f"{self._root}/actions/runs/{run.id}/{operation}", {}, repeatable=False)
