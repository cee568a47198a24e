"""The operations that we call on one repository."""

import base64
import contextlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote

from tracker.errors import InputError
from tracker.github.client import Client, GitHubError
from tracker.github.objects import (
    Artifact,
    Comment,
    CommitStatus,
    PullRequest,
    WorkflowJob,
    WorkflowRun,
    field_of,
    read_object,
)
from tracker.names.commit_ids import COMMIT_ID, short_commit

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
        """Empty for an app's token, such as that of GitHub Actions, which may not call /user."""
        try:
            return str(field_of(self.client.call("GET", "user"), "login"))
        except GitHubError as error:
            if not error.status:
                raise
            return ""

    def pull_request(self, number: int) -> PullRequest:
        try:
            found = self._get(f"pulls/{number}")
        except GitHubError as error:
            if error.status == 404:
                raise InputError(
                    f"{self.repository} has no pull request #{number}, or the token cannot see it."
                ) from None
            if error.status == 401:
                raise InputError("GitHub refused the token: it is wrong or has expired.") from None
            raise
        pull = read_object(found, PullRequest, number=number, base_repository=self.repository)
        if not COMMIT_ID.fullmatch(pull.head):
            raise GitHubError(f"GitHub named no head for #{number}.")
        return pull

    def open_pull_requests(self, owner: str, branch: str) -> list[PullRequest]:
        found = self.client.pages(f"{self._root}/pulls", state="open", head=f"{owner}:{branch}")
        return [read_object(pull, PullRequest, base_repository=self.repository) for pull in found]

    def latest_pull_requests(self) -> Iterator[PullRequest]:
        """The open ones, from the one that was last pushed to or commented on."""
        found = self.client.pages(f"{self._root}/pulls", state="open", sort="updated", direction="desc")
        return (read_object(pull, PullRequest, base_repository=self.repository) for pull in found)

    def merged_by(self, commit: str) -> PullRequest | None:
        """The pull request that brought a commit in. None for one that was pushed directly."""
        for found in self.client.pages(f"{self._root}/commits/{commit}/pulls"):
            pull = read_object(found, PullRequest, base_repository=self.repository)
            if pull.merged_at and pull.base_repository.lower() == self.repository.lower():
                return pull
        return None

    def merge_base(self, pull: PullRequest) -> str:
        found = self._get(f"compare/{quote(pull.base_branch, safe='')}...{pull.head}?per_page=1")
        base: str = field_of(found, "merge_base_commit.sha")
        if not COMMIT_ID.fullmatch(base):
            raise GitHubError(f"GitHub named no merge base for #{pull.number}.")
        return base

    def file(self, commit: str, path: str) -> bytes | None:
        """None if the commit has no such file."""
        try:
            found = self._get(f"contents/{quote(path)}?ref={commit}")
        except GitHubError as error:
            if error.status == 404:
                return None
            raise
        if field_of(found, "encoding") != "base64":
            raise GitHubError(f"GitHub sent no content for {path} at {short_commit(commit)}.")
        return base64.b64decode(field_of(found, "content"))

    def comments(self, number: int) -> list[Comment]:
        return [read_object(c, Comment) for c in self.client.pages(f"{self._root}/issues/{number}/comments")]

    def create_comment(self, number: int, body: str) -> Comment:
        """Raises UncertainWrite where it may have been created all the same."""
        path = f"{self._root}/issues/{number}/comments"
        return read_object(self.client.call("POST", path, {"body": body}, repeatable=False), Comment)

    def update_comment(self, comment: int, body: str) -> Comment:
        path = f"{self._root}/issues/comments/{comment}"
        return read_object(self.client.call("PATCH", path, {"body": body}), Comment)

    def delete_comment(self, comment: int) -> None:
        self.client.call("DELETE", f"{self._root}/issues/comments/{comment}")

    def set_status(self, commit: str, name: str, state: str, description: str, url: str) -> None:
        """Skips a status that is already set, because a commit takes only 1,000 statuses of one name."""
        if len(description) > MAX_DESCRIPTION:
            description = description[: MAX_DESCRIPTION - 1] + "…"
        with contextlib.suppress(GitHubError):
            held = self.status(commit, name)
            if (held.state, held.description, held.url) == (state, description, url):
                return
        status = {"context": name, "state": state, "description": description, "target_url": url or None}
        self.client.call("POST", f"{self._root}/statuses/{commit}", status)

    def status(self, commit: str, name: str) -> CommitStatus:
        """Empty if the commit has none of that name."""
        found = self.client.pages(f"{self._root}/commits/{commit}/status", "statuses")
        statuses = (read_object(status, CommitStatus) for status in found)
        return next((status for status in statuses if status.name.lower() == name.lower()), CommitStatus())

    def may_write(self, user: str) -> bool:
        try:
            found = self._get(f"collaborators/{quote(user, safe='')}/permission")
        except GitHubError as error:
            if error.status == 404:
                return False
            raise
        return field_of(found, "permission") in ("admin", "write")

    def workflow_runs(self, workflow_id: int = 0, /, **query: str) -> Iterator[WorkflowRun]:
        """Newest first, of one workflow or of all. GitHub lists at most 1,000."""
        if workflow_id:
            try:
                yield from self._runs(f"workflows/{workflow_id}/runs", query)
                return
            except GitHubError as error:
                # A workflow that an organisation's ruleset requires lies in another repository.
                if error.status != 404:
                    raise
        yield from (run for run in self._runs("runs", query) if workflow_id in (0, run.workflow_id))

    def _runs(self, path: str, query: Mapping[str, str]) -> Iterator[WorkflowRun]:
        found = self.client.pages(f"{self._root}/actions/{path}", "workflow_runs", **query)
        return (read_object(run, WorkflowRun) for run in found)

    def jobs(self, run: WorkflowRun) -> list[WorkflowJob]:
        """The jobs of every attempt. By default GitHub lists only the newest, which hides a flake."""
        found = self.client.pages(f"{self._root}/actions/runs/{run.id}/jobs", "jobs", filter="all")
        return sorted((read_object(job, WorkflowJob) for job in found), key=lambda job: (job.attempt, job.id))

    def job_log(self, job: WorkflowJob) -> str:
        tail = self.client.download_tail(f"{self._root}/actions/jobs/{job.id}/logs", _LOG_KEPT, _LOG_MOST)
        return self.client.redact(tail.decode(errors="replace"))

    def artifacts(self, run: WorkflowRun, name: str) -> list[Artifact]:
        """Oldest first. Each attempt of a run may leave one of the same name."""
        found = self.client.pages(f"{self._root}/actions/runs/{run.id}/artifacts", "artifacts", name=name)
        return sorted((read_object(entry, Artifact) for entry in found), key=lambda entry: entry.created)

    def artifact_zip(self, artifact: Artifact, most: int) -> bytes:
        """Empty if it has more than `most` bytes."""
        return self.client.download_tail(f"{self._root}/actions/artifacts/{artifact.id}/zip", most, most)

    def rerun(self, run: WorkflowRun, *, failed_only: bool) -> None:
        operation = "rerun-failed-jobs" if failed_only else "rerun"
        self.client.call("POST", f"{self._root}/actions/runs/{run.id}/{operation}", {}, repeatable=False)
