"""Reads what we need of a file in .github/workflows: its name, events and jobs, and whom it listens to."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any

import yaml

from tracker.decoding import decode

FOLDER = ".github/workflows"
ENDINGS = (".yml", ".yaml")
# The events of the runs that the job `report` acts on. Its `if` says the same.
REPORTED_EVENTS = ("pull_request", "push")
MAX_BYTES = 1024 * 1024
_SPECIAL = re.compile(r"[*?+!\[\]\\]")


class ContinueOnError(Enum):
    UNKNOWN = auto()  # the job is not in the file, or is in a workflow that the file calls
    NEVER = auto()
    PERHAPS = auto()  # by an expression, as for some entries of a matrix
    ALWAYS = auto()


@dataclass(frozen=True)
class JobEntry:
    name: str  # as a shell pattern, with * for each expression
    continue_on_error: ContinueOnError
    has_environment: bool = False  # by which a repository makes it wait for a person's approval

    def may_be_named(self, name: str) -> bool:
        """A matrix adds its values in brackets, and a called workflow adds its own jobs' names."""
        return any(fnmatchcase(name, self.name + ending) for ending in ("", " (*)", " / *", " (*) / *"))


@dataclass(frozen=True)
class WorkflowFile:
    path: str  # from the repository's root
    name: str
    events: frozenset[str]
    listens_to: Sequence[str]  # patterns for the names of the workflows whose runs start this one
    runs_bot: bool
    jobs: Sequence[JobEntry] = ()

    def continue_on_error(self, job_name: str) -> ContinueOnError:
        found = {job.continue_on_error for job in self.jobs if job.may_be_named(job_name)}
        return ContinueOnError.PERHAPS if len(found) > 1 else next(iter(found), ContinueOnError.UNKNOWN)

    def is_started_by(self, name: str) -> bool:
        """As in all of GitHub's filters, the last pattern that matches decides, and `!` excludes."""
        matching = [pattern for pattern in self.listens_to if _matches(pattern.removeprefix("!"), name)]
        return bool(matching) and not matching[-1].startswith("!")


def parse_workflow(path: str, data: bytes) -> WorkflowFile:
    """Raises ValueError for a file that is no workflow."""
    if len(data) > MAX_BYTES:
        raise ValueError("it is larger than the limit of 1 MiB")
    text = decode(data)
    try:
        document = yaml.load(text, yaml.BaseLoader)  # all text, or the key `on` would be read as true
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if not isinstance(document, dict) or "on" not in document:
        raise ValueError("it has no `on`")
    name, triggers, jobs = document.get("name"), document["on"], document.get("jobs")
    listener = triggers.get("workflow_run") if isinstance(triggers, dict) else None
    return WorkflowFile(
        path=path,
        name=name if name and isinstance(name, str) else path,
        events=frozenset(_words(triggers)),
        listens_to=_words(listener.get("workflows", ())) if isinstance(listener, dict) else (),
        runs_bot=bool(re.search(r"\btracker pr\b", text)),
        jobs=[_job_entry(key, job) for key, job in jobs.items()] if isinstance(jobs, dict) else (),
    )


def _job_entry(key: str, job: Any) -> JobEntry:
    settings = {k: v for k, v in job.items() if isinstance(v, str)} if isinstance(job, dict) else {}
    plain_parts = re.split(r"\$\{\{.*?\}\}", settings.get("name", key).strip(), flags=re.DOTALL)
    literals = {"true": ContinueOnError.ALWAYS, "false": ContinueOnError.NEVER}
    setting = literals.get(settings.get("continue-on-error", "false").lower(), ContinueOnError.PERHAPS)
    name = "*".join(map(glob.escape, plain_parts))
    if "uses" in settings:
        setting = ContinueOnError.UNKNOWN
    return JobEntry(name, setting, has_environment=isinstance(job, dict) and "environment" in job)


def as_pattern(name: str) -> str:
    """GitHub reads the names in its filters as patterns, and refuses a workflow that lists `C++`."""
    return _SPECIAL.sub(r"\\\g<0>", name)


def _words(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [word for word in value if isinstance(word, str)]


def _matches(pattern: str, name: str) -> bool:
    wildcards = {"**": ".*", "*": "[^/]*", "?": "?", "+": "+"}
    parts = re.findall(r"\\.|\*\*|\[[\w-]+\]|.", pattern)
    expression = "".join(
        wildcards.get(part) or (part if part[0] == "[" and part[1:] else re.escape(part[-1]))
        for part in parts
    )
    try:
        return bool(re.fullmatch(expression, name))
    except re.error:
        return False
