"""Where this copy of Kernel Tracker came from, as something that pip can install on a runner."""

import json
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tracker
from tracker.git import GitError, Repository

_NAME = "kernel-tracker"


@dataclass(frozen=True)
class PackageSource:
    requirement: str
    doubt: str = ""  # why a runner may not be able to install it


def package_source() -> PackageSource:
    above = Path(tracker.__file__).resolve().parent.parent
    if (above / "pyproject.toml").is_file():
        return _source_of_folder(above)
    try:
        recorded = metadata.distribution(_NAME).read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        recorded = None
    return source_of_install(json.loads(recorded or "{}"))


def source_of_install(recorded: dict[str, Any]) -> PackageSource:
    """From the direct_url.json that installers leave, unless they took the package from an index."""
    if not recorded:
        doubt = "The runner's pip must use the index that this copy came from"
        return PackageSource(f"{_NAME}=={tracker.__version__}", doubt)
    address = urlsplit(recorded["url"])
    inside = recorded.get("subdirectory", "")
    if "dir_info" in recorded:
        return _source_of_folder(Path(unquote(address.path), inside))
    # The workflow is committed, so it must hold no password, and no signature from a query.
    public = address._replace(query="", fragment="")
    if address.scheme != "ssh":
        public = public._replace(netloc=address.netloc.rpartition("@")[2])
    location = public.geturl()
    if origin := recorded.get("vcs_info"):
        location = f"{origin['vcs']}+{location}@{origin['commit_id']}"
    doubt = ""
    if address.scheme == "file":
        doubt = "That is on this machine alone"
    elif public != address:
        doubt = "Its credentials were left out"
    return PackageSource(_requirement(location, inside), doubt)


def _source_of_folder(folder: Path) -> PackageSource:
    """Its commit at its origin, if that has been pushed."""
    local = PackageSource(str(folder), "That is on this machine alone")
    try:
        repository = Repository.find(folder) if folder.is_dir() else None
    except GitError:
        return local
    if not (repository and repository.web_address()):
        return local
    is_pushed = repository.ask("for-each-ref", "--contains", "HEAD", "refs/remotes/origin")
    is_tracked = Repository(folder).list_files("pyproject.toml")
    if not (is_pushed and is_tracked):
        return local
    location = f"git+{repository.web_address()}@{repository.resolve('HEAD')}"
    inside = "/".join(folder.resolve().relative_to(repository.root).parts)
    return PackageSource(_requirement(location, inside))


def _requirement(location: str, inside: str) -> str:
    if inside:
        return f"{_NAME} @ {location}#subdirectory={inside}"
    return f"{_NAME} @ {location}"
