"""The fields that we read of GitHub's objects. Much is optional there, and new values keep appearing."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def field_of(document: Any, path: str, default: Any = "") -> Any:
    """The value at a dotted path, if it is there and has the default's type."""
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document if type(document) is type(default) else default


def _time(document: Any, key: str) -> float:
    try:
        return datetime.fromisoformat(field_of(document, key)).timestamp()
    except ValueError:
        return 0.0


@dataclass(frozen=True)
class PullRequest:
    number: int
    head: str
    head_repository: str  # empty for a deleted fork
    base_branch: str
    is_open: bool
    merge_commit: str  # empty unless it was merged, and the API's version still tells
    from_fork: bool

    @classmethod
    def read(cls, found: Any, repository: str, number: int = 0) -> "PullRequest":
        source = field_of(found, "head.repo.full_name")
        return cls(
            number=field_of(found, "number", number),
            head=field_of(found, "head.sha"),
            head_repository=source,
            base_branch=field_of(found, "base.ref"),
            is_open=field_of(found, "state") != "closed",
            merge_commit=field_of(found, "merge_commit_sha") if field_of(found, "merged_at") else "",
            from_fork=source.lower() != field_of(found, "base.repo.full_name", repository).lower(),
        )


@dataclass(frozen=True)
class Comment:
    id: int
    author: str  # empty for a deleted account
    by_bot: bool
    body: str
    created: float
    url: str

    @classmethod
    def read(cls, found: Any) -> "Comment":
        return cls(
            id=field_of(found, "id", 0),
            author=field_of(found, "user.login"),
            by_bot=field_of(found, "user.type") == "Bot",
            body=field_of(found, "body"),
            created=_time(found, "created_at"),
            url=field_of(found, "html_url"),
        )


@dataclass(frozen=True)
class WorkflowRun:
    id: int
    attempt: int
    name: str
    path: str
    event: str
    commit: str
    finished: bool
    conclusion: str
    created: float
    url: str

    @classmethod
    def read(cls, found: Any) -> "WorkflowRun":
        return cls(
            id=field_of(found, "id", 0),
            attempt=field_of(found, "run_attempt", 1),
            name=field_of(found, "name"),
            path=field_of(found, "path").partition("@")[0],
            event=field_of(found, "event"),
            commit=field_of(found, "head_sha"),
            finished=field_of(found, "status") == "completed",
            conclusion=field_of(found, "conclusion"),
            created=_time(found, "created_at"),
            url=field_of(found, "html_url"),
        )

    @property
    def workflow(self) -> str:
        """The file's name: a run's own name may differ from one commit to the next."""
        return re.sub(r"\.ya?ml$", "", self.path.rpartition("/")[2]) or self.name


@dataclass(frozen=True)
class Job:
    id: int
    attempt: int
    name: str
    finished: bool
    conclusion: str
    started: float
    ended: float
    runner: str
    steps: tuple[str, ...]
    url: str

    @classmethod
    def read(cls, found: Any) -> "Job":
        return cls(
            id=field_of(found, "id", 0),
            attempt=field_of(found, "run_attempt", 1),
            name=field_of(found, "name"),
            finished=field_of(found, "status") == "completed",
            conclusion=field_of(found, "conclusion"),
            started=_time(found, "started_at"),
            ended=_time(found, "completed_at"),
            runner=field_of(found, "runner_name"),
            steps=tuple(field_of(step, "name") for step in field_of(found, "steps", [])),
            url=field_of(found, "html_url"),
        )
