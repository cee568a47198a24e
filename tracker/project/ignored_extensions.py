"""Compiled files that git ignores. The working tree has them, and no commit does unless it is built."""

import contextlib
import logging
import os
import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import PurePosixPath

from tracker.config import FILE_NAME
from tracker.errors import InfraError
from tracker.git import GitError, Repository
from tracker.model.work import Listing
from tracker.project.archive import built_files
from tracker.project.revision import Revision

_log = logging.getLogger(__name__)
_REMEDY = f"Set `build` in {FILE_NAME} to the command that makes it, and commit that. Or delete the file"
_LOADERS = ("*.py", "*.sh", f"*{FILE_NAME}", ":!*setup.py")


def require_like_sides(repository: Repository | None, revisions: Sequence[Revision]) -> None:
    """A library may fall back to slower code without its extension, and so look slower on that side."""
    bare = [revision for revision in revisions if _lacks_them(revision)]
    if not (repository and bare):
        return
    for name in _ignored_and_loaded(repository)[:1]:
        if len(bare) < len(revisions):
            raise InfraError(f"only one side has {name}, since git ignores it. {_REMEDY}")
        _warn_once(name)


def blame_lacking(repository: Repository | None, revision: Revision, listing: Listing) -> None:
    """Raises InfraError if the commit fails to import for want of such a file."""
    if not (repository and _lacks_them(revision) and listing.problems):
        return
    said = "\n".join(problem.message for problem in listing.problems)
    for name in _ignored_and_loaded(repository):
        if re.search(rf"\b{re.escape(_module_of(name))}\b", said):
            raise InfraError(f"a commit does not have {name}, since git ignores it. {_REMEDY}")


def _lacks_them(revision: Revision) -> bool:
    return not (revision.is_working_tree or revision.config.build or revision.config.uses_bundled_suites)


@cache
def _warn_once(name: str) -> None:
    _log.warning("Commits are measured without %s, since git ignores it. %s.", name, _REMEDY)


def _module_of(name: str) -> str:
    return PurePosixPath(name).name.partition(".")[0]


def _ignored_and_loaded(repository: Repository) -> list[str]:
    """Those that the project's code names. One beside the code comes before its copy in a build folder."""
    ignored = sorted(built_files(repository), key=len)
    if not ignored:
        return []
    words = {_module_of(name).removeprefix("lib") or "lib" for name in ignored}
    lines = _grep(repository, "-h", words)
    globbing = _grep(repository, "-l", {f"*{PurePosixPath(name).suffix}" for name in ignored}).splitlines()
    globbing_folders = {PurePosixPath(file).parent for file in globbing}
    loaded = []
    for name in ignored:
        is_globbed = globbing_folders.intersection(list(PurePosixPath(name).parents)[:2])
        if is_globbed or re.search(_ways_to_name(name), lines, re.MULTILINE):
            loaded.append(name)
    return loaded


def _ways_to_name(name: str) -> str:
    module, short = re.escape(_module_of(name)), re.escape(_module_of(name).removeprefix("lib"))
    ways = [rf"\b{module}(\*|\.(so|abi3|cpython|cubin|fatbin|hsaco|co)\b)"]
    if ".so" in PurePosixPath(name).suffixes:
        ways.append(rf"^\s*(from|import)\b.*\b{module}\b")
        ways.append(rf"^\s+{module}( as \w+)?,\s*$")  # in an import of several lines
        ways.append(rf"""["'./]{module}["']""")
        ways.append(rf"""library\(["']{short}["']""")
    return "|".join(ways)


def _grep(repository: Repository, option: str, words: Collection[str]) -> str:
    patterns = os.fsencode("\n".join(words))
    arguments = "-c", "core.quotePath=off", "grep", "--untracked", option, "-F", "-f", "-", "--", *_LOADERS
    with contextlib.suppress(GitError):  # as when nothing matches
        return os.fsdecode(repository.run(*arguments, stdin=patterns))
    return ""
