"""What a command works on: a folder, its configuration, its repository and its store."""

import getpass
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracker.config import FILE_NAME, Config, load_config, parse_config
from tracker.errors import InputError
from tracker.git import Repository
from tracker.names.commit_ids import short_commit
from tracker.project.project_aliases import ProjectAliases
from tracker.project.trunk_line import StoredTrunk
from tracker.store import Store
from tracker.store.present_names import StoreByPresentNames

_STORE = ".tracker"


@dataclass(frozen=True)
class Project:
    root: Path  # the folder of the nearest tracker.toml, or else the repository's
    config: Config
    repository: Repository | None
    store: Store
    aliases: ProjectAliases = field(init=False, repr=False, compare=False)  # the same as `config.aliases`

    def __post_init__(self) -> None:
        # Recorded renames hold under any commit's tracker.toml, such as the base's in a pull request.
        aliases = ProjectAliases(self.config.aliases, self.store)
        object.__setattr__(self, "aliases", aliases)
        object.__setattr__(self, "config", replace(self.config, aliases=aliases))

    @classmethod
    def open(cls, store: str | None = None, folder: Path | None = None) -> "Project":
        folder = folder or Path.cwd()
        repository = Repository.find(folder)
        top = repository.root if repository else None
        # Git gives its root with links resolved.
        above = [folder.resolve(), *folder.resolve().parents] if top else [folder, *folder.parents]
        configured = (
            up for up in above if (not top or up.is_relative_to(top)) and (up / FILE_NAME).is_file()
        )
        root = next(configured, top or folder)
        return cls(root, load_config(root), repository, Store(store or str(_default_store(root, top))))

    @property
    def folder(self) -> str:
        """Where tracker.toml lies in the repository, such as `kernels/`. Empty at its root."""
        top = self.repository.root if self.repository else self.root
        return "" if top == self.root else f"{self.root.relative_to(top)}/"

    @property
    def store_by_present_names(self) -> Store:
        return StoreByPresentNames(self.store, self.aliases)

    def config_at(self, commit: str) -> Config | None:
        """None where that commit has no tracker.toml."""
        name = self.folder + FILE_NAME
        data = self.require_repository("Reading a commit").read_file(commit, name)
        return None if data is None else parse_config(data, f"{name} at {short_commit(commit)}")

    def trunk_branch(self, stored: StoredTrunk | None = None) -> str:
        if self.config.branch:
            return self.config.branch
        named = (stored or StoredTrunk(self.store)).branch()
        return self.repository.trunk_branch(None, named) if self.repository else named or "main"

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


def _default_store(root: Path, top: Path | None) -> Path:
    """Beside tracker.toml, unless the results are already at the repository's root and no other project's."""
    if top and not (root / _STORE).exists() and (top / _STORE).is_dir() and not (top / FILE_NAME).exists():
        return top / _STORE
    return root / _STORE
