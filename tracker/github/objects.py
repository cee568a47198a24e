"""The parts of GitHub's JSON objects that we read.

A field's `name` is its dotted path in the JSON. GitHub leaves out or nulls many fields, so one that is absent
or has another type gets its default.
"""

import re
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

SomeObject = TypeVar("SomeObject", bound=Struct)
_fields = cache(msgspec.structs.fields)


def field_of(document: Any, path: str, default: Any = "") -> Any:
    """The value at a dotted path, or the default if there is none of the default's type."""
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    try:
        return msgspec.convert(document, type(default))
    except msgspec.ValidationError:
        return default


def read_object(document: Any, kind: type[SomeObject], **defaults: Any) -> SomeObject:
    """Every float field is a date, and is read as seconds since the epoch."""
    values = {}
    for entry in _fields(kind):
        if entry.type is float:
            date = field_of(document, entry.encode_name, datetime.min)
            values[entry.name] = 0.0 if date is datetime.min else date.timestamp()
        else:
            values[entry.name] = field_of(
                document, entry.encode_name, defaults.get(entry.name, entry.default)
            )
    return kind(**values)


class PullRequest(Struct, frozen=True):
    number: int = 0
    head: str = field(default="", name="head.sha")
    head_repository: str = field(default="", name="head.repo.full_name")  # empty for a deleted fork
    base_repository: str = field(default="", name="base.repo.full_name")
    base_branch: str = field(default="", name="base.ref")
    state: str = ""
    merged_at: str = ""
    merge_commit_sha: str = ""
    author: str = field(default="", name="user.login")
    author_type: str = field(default="", name="user.type")

    @property
    def is_open(self) -> bool:
        return self.state != "closed"

    @property
    def merge_commit(self) -> str:
        """Empty unless it was merged. Newer versions of the API leave it out even then."""
        return self.merge_commit_sha if self.merged_at else ""

    @property
    def from_fork(self) -> bool:
        return self.head_repository.lower() != self.base_repository.lower()


class Comment(Struct, frozen=True):
    id: int = 0
    author: str = field(default="", name="user.login")  # empty for a deleted account
    author_type: str = field(default="", name="user.type")
    body: str = ""
    created: float = field(default=0, name="created_at")
    url: str = field(default="", name="html_url")


class CommitStatus(Struct, frozen=True):
    name: str = field(default="", name="context")
    state: str = ""
    description: str = ""
    url: str = field(default="", name="target_url")
    updated: float = field(default=0, name="updated_at")


class Artifact(Struct, frozen=True):
    id: int = 0
    expired: bool = False
    created: float = field(default=0, name="created_at")


class _Execution(Struct, frozen=True):
    """What a workflow run and a job have in common."""

    id: int = 0
    attempt: int = field(default=1, name="run_attempt")
    name: str = ""
    status: str = ""
    conclusion: str = ""
    url: str = field(default="", name="html_url")

    @property
    def finished(self) -> bool:
        return self.status == "completed"


class WorkflowRun(_Execution, frozen=True):
    workflow_id: int = 0
    path: str = ""
    event: str = ""
    commit: str = field(default="", name="head_sha")
    head_repository: str = field(default="", name="head_repository.full_name")
    created: float = field(default=0, name="created_at")
    updated: float = field(default=0, name="updated_at")

    @property
    def workflow(self) -> str:
        """The workflow file's name. A run's own name may differ from one commit to the next."""
        return re.sub(r"\.ya?ml$", "", self.path.partition("@")[0].rpartition("/")[2]) or self.name


class WorkflowJob(_Execution, frozen=True):
    started: float = field(default=0, name="started_at")
    ended: float = field(default=0, name="completed_at")
    runner: str = field(default="", name="runner_name")
    labels: tuple[Any, ...] = ()  # those that it asks of a runner
    steps: tuple[Any, ...] = ()

    @property
    def step_names(self) -> list[str]:
        return [field_of(step, "name") for step in self.steps]
