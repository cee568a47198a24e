"""Which GitHub, which repository and which token, and what started this run of GitHub Actions."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tracker.config import GitHubConfig
from tracker.errors import InputError
from tracker.github.api import GitHub
from tracker.github.client import Client
from tracker.github.objects import field_of
from tracker.machine.hosts import is_loopback

_PUBLIC_API = "https://api.github.com"
_MAX_EVENT = 32 << 20
_REPOSITORY = re.compile(r"[\w-][\w.-]*/(?!\.\.?$)[\w.-]+", re.ASCII)


@dataclass(frozen=True)
class Settings:
    api_url: str
    repository: str
    token: str = field(repr=False)

    def connect(self) -> GitHub:
        return GitHub(Client(self.api_url, self.token), self.repository)


def find_settings(config: GitHubConfig, origin: str, environment: Mapping[str, str] = os.environ) -> Settings:
    """`origin` is the web address of the checkout's remote, if it has one."""
    remote = urlsplit(origin)
    repository = environment.get("GITHUB_REPOSITORY") or config.repository or remote.path.strip("/")
    if not _REPOSITORY.fullmatch(repository):
        found = f"'{repository}' is not owner/name" if repository else "No GitHub repository is known"
        raise InputError(f"{found}: set GITHUB_REPOSITORY, or `repository` under [github] in tracker.toml.")
    token = (environment.get("GITHUB_TOKEN") or environment.get("GH_TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError("The GitHub token holds a space or a character that no token has.")
    return Settings(_api_url(config, remote.hostname or "", environment), repository, token)


def connect_if_possible(config: GitHubConfig, origin: str) -> GitHub | None:
    """None without a token."""
    has_token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
    return find_settings(config, origin).connect() if has_token else None


def _api_url(config: GitHubConfig, origin_host: str, environment: Mapping[str, str]) -> str:
    given = environment.get("GITHUB_API_URL")
    url = given or config.api_url or _PUBLIC_API
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname or "", parts.port
    except ValueError:
        raise InputError("GitHub's API address is not a web address.") from None
    secure = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host))
    if not (secure and host and url.isprintable()) or parts.username or parts.query:
        raise InputError("GitHub's API address must be a plain https:// one, such as https://HOST/api/v3.")
    # A pull request can edit tracker.toml, so the file alone may not send the token elsewhere.
    expected = origin_host or "github.com"
    if not (given or is_loopback(host) or host in (expected, f"api.{expected}")):
        raise InputError(
            f"The token was not sent to {host}, since the remote 'origin' is not there. "
            "Set GITHUB_API_URL to your GitHub's API, such as https://HOST/api/v3."
        )
    return url


def drop_token_from_environment(token: str) -> None:
    """Removes every variable that holds the token, so that no child process inherits it."""
    for name, value in list(os.environ.items()):
        if name in ("GITHUB_TOKEN", "GH_TOKEN") or (len(token) >= 8 and token in value):
            del os.environ[name]


@dataclass(frozen=True)
class Event:
    """Empty outside GitHub Actions."""

    name: str = ""
    number: int = 0
    head: str = ""  # the commit that the event is about, where it names one
    head_repository: str = ""
    head_branch: str = ""
    queued: int = 0  # the pull request for which a merge queue made `head`

    @property
    def privileged(self) -> bool:
        """The run has secrets and a write token, whoever wrote the pull request."""
        return self.name in ("issue_comment", "workflow_run", "pull_request_target")


def read_event(environment: Mapping[str, str] = os.environ) -> Event:
    name, path = environment.get("GITHUB_EVENT_NAME", ""), environment.get("GITHUB_EVENT_PATH")
    payload = _payload(Path(path)) if path else {}
    if field_of(payload, "workflow_run", {}):
        paths = ("head_sha", "head_repository.full_name", "head_branch")
        run = payload["workflow_run"]
        event = Event(name or "workflow_run", 0, *(field_of(run, path) for path in paths))
        # A fork may give its branch any name.
        is_ours = event.head_repository == field_of(payload, "repository.full_name")
        may_be_queue = is_ours and field_of(run, "event") == "merge_group"
        return replace(event, queued=_queued_number(event.head_branch)) if may_be_queue else event
    if group := field_of(payload, "merge_group", {}):
        if not (queued := _queued_number(ref := field_of(group, "head_ref"))):
            raise InputError(f"The merge queue's branch '{ref}' names no pull request.")
        return Event(name or "merge_group", head=field_of(group, "head_sha"), queued=queued)
    if "pull_request" in field_of(payload, "issue", {}):
        return Event(name or "issue_comment", field_of(payload, "issue.number", 0))
    pull_ref = re.match(r"refs/pull/(\d{1,9})/", environment.get("GITHUB_REF", ""))
    number = field_of(payload, "pull_request.number", 0) or (int(pull_ref[1]) if pull_ref else 0)
    return Event(name, number, field_of(payload, "pull_request.head.sha"))


def _queued_number(branch: str) -> int:
    found = re.fullmatch(r"(?:refs/heads/)?gh-readonly-queue/.+/pr-(\d{1,9})-\w+", branch)
    return int(found[1]) if found else 0


def _payload(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return json.loads(file.read(_MAX_EVENT))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the event in GITHUB_EVENT_PATH ({path}): {error}") from None
