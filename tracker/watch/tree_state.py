"""All that a verdict on the working tree depends on, in a form that is quick to read again."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracker.config import FILE_NAME, load_config
from tracker.errors import InputError
from tracker.git import GitError, Repository
from tracker.project.archive import built_files

COMMITS = "the commits"  # stands among the names of changed files
_EDITORS_OWN = re.compile(r"(.*/)?(\.#[^/]*|#[^/]*#|\.[^/]*\.sw[a-p])")

Stamp = tuple[int, ...]


@dataclass(frozen=True)
class TreeState:
    files: dict[str, Stamp]  # by path from the repository's root
    commits: tuple[str, ...]

    def changed_since(self, earlier: "TreeState") -> set[str]:
        changed = {name for name, _ in self.files.items() ^ earlier.files.items()}
        if self.commits != earlier.commits:
            changed.add(COMMITS)
        return changed


def read_state(repository: Repository, folder: str, revisions: Sequence[str]) -> TreeState:
    """`folder` is the project's. The revisions are names, which may come to mean other commits."""
    try:
        names = repository.list_files("--cached", "--recurse-submodules") + repository.untracked_inputs()
        if not _has_build(repository.root / folder):
            names += built_files(repository)
        commits = repository.lookup_many([*revisions, *(f"origin/{name}" for name in revisions)])
    except GitError:  # the round will say so
        return TreeState({}, ())
    names = [name for name in [*names, folder + FILE_NAME] if not _EDITORS_OWN.fullmatch(name)]
    files = {name: stamp for name, stamp in stamps_of(repository.root, names).items() if stamp}
    meant = [commits.get(name) or commits.get(f"origin/{name}", "") for name in revisions]
    return TreeState(files, tuple(meant))


def stamps_of(root: Path, names: Iterable[str]) -> dict[str, Stamp]:
    return {name: _stamp(f"{root}/{name}") for name in names}


def _stamp(path: str) -> Stamp:
    """Empty if it is not there. A tool can put back a file's size and `mtime`, but not its `ctime`."""
    for read in (os.stat, os.lstat):  # the second for a link that leads nowhere
        with contextlib.suppress(OSError):
            facts = read(path)
            return facts.st_ctime_ns, facts.st_mtime_ns, facts.st_size, facts.st_ino
    return ()


def _has_build(folder: Path) -> bool:
    with contextlib.suppress(InputError):
        return bool(load_config(folder).build)
    return False
