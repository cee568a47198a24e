"""The subject that a command works on: its folder, configuration, repository and store."""

import contextlib
import getpass
from dataclasses import dataclass
from pathlib import Path

from tracker.config import FILE_NAME, Config, load_config
from tracker.errors import InfraError, InputError
from tracker.git import Repository
from tracker.store import Store
from tracker.store.outbox import Outbox


@dataclass(frozen=True)
class Project:
    root: Path
    config: Config
    repository: Repository | None
    store: Store

    @classmethod
    def open(cls, store: str | None = None, folder: Path | None = None) -> "Project":
        folder = folder or Path.cwd()
        repository = Repository.find(folder)
        if repository:
            root = repository.root
        else:
            root = next((up for up in (folder, *folder.parents) if (up / FILE_NAME).is_file()), folder)
        project = cls(root, load_config(root), repository, Store(store or str(root / ".tracker")))
        with contextlib.suppress(InfraError):  # the command will say so itself, if it needs the store
            Outbox(project.store).send()
        return project

    def require_repository(self, why: str) -> Repository:
        if self.repository is None:
            raise InputError(f"{why} needs git, and {self.root} is not in a git repository.")
        return self.repository

    def resolve_stored(self, revision: str) -> str:
        """The id that a revision's results are filed under: a label, a git revision or a prefix."""
        stored = self.store.commits()
        if revision in stored:
            return revision
        if self.repository and (found := self.repository.lookup(revision)):
            return found
        matches = [commit for commit in stored if commit.startswith(revision)] if len(revision) >= 4 else []
        if len(matches) > 1:
            raise InputError(f"'{revision}' begins {len(matches)} stored commits; give more of it.")
        if matches:
            return matches[0]
        if self.repository:
            return self.repository.resolve(revision)
        raise InputError(f"The store {self.store.location} has no commit '{revision}'.")

    def user_name(self) -> str:
        return (self.repository.user_name() if self.repository else "") or getpass.getuser()
