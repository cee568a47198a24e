"""The versions of the subject that can be measured: a commit, or the working tree."""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from tracker import __version__
from tracker.config import FILE_NAME, Config, parse_config
from tracker.errors import InputError
from tracker.git import Repository
from tracker.history.project import Project
from tracker.pipeline.archives import Entry, commit_entries, pack, working_tree_entries
from tracker.scheduling.jobs import Code


@dataclass(eq=False)
class Source:
    commit: str  # empty outside git, until a node has said which torch it runs
    snapshot: str
    config: Config
    root: Path
    entries: Callable[[], Iterable[Entry]] = field(repr=False)
    identity: str = ""  # what determines the files; empty for a working tree, which is hashed

    @property
    def is_working_tree(self) -> bool:
        return not self.identity

    def archive(self) -> bytes:
        return self._working_tree_archive if self.is_working_tree else pack(self.entries())

    @cached_property
    def _working_tree_archive(self) -> bytes:
        """Packed once, so that every node gets the same files while the user goes on editing."""
        return pack(self.entries())

    def code(self, *, same_machine: bool) -> Code:
        return self._local_code if same_machine and self._runs_in_place else self._shipped_code

    @property
    def _runs_in_place(self) -> bool:
        # A build would write into the user's tree.
        return self.is_working_tree and not self.config.build

    @cached_property
    def _local_code(self) -> Code:
        return self._code(f"working tree {self.root}", in_place=str(self.root))

    @cached_property
    def _shipped_code(self) -> Code:
        return self._code(self.identity or hashlib.sha256(self.archive()).hexdigest())

    def _code(self, identity: str, in_place: str = "") -> Code:
        config = self.config
        bundled = __version__ if config.suites is None else ""
        return Code(
            key=hashlib.sha256(repr((identity, config.build, config.python, bundled)).encode()).hexdigest()[
                :20
            ],
            version=self.commit + self.snapshot if in_place else "",
            in_place=in_place,
            working_tree=str(self.root),
            suites=None if config.suites is None else tuple(map(_checked_pattern, config.suites)),
            pythonpath=tuple(config.pythonpath),
            python=config.python,
            build=config.build,
            build_timeout=config.build_timeout,
        )


def working_tree(project: Project) -> Source:
    repository, config = project.repository, project.config
    head = repository.lookup("HEAD") if repository else None
    snapshot = repository.snapshot() if repository else ""
    if head and not snapshot and config.build:
        return commit_source(project, head)  # shares its cached build

    def entries() -> Iterable[Entry]:
        if repository is None and config.suites is None:
            return ()  # the bundled suites need nothing from this folder, which may be a whole home
        return working_tree_entries(project.root, repository, built=not config.build)

    return Source(head or "", snapshot, config, project.root, entries)


def commit_source(project: Project, commit: str, suites_from: str | None = None) -> Source:
    """A commit runs by its own tracker.toml, or by today's if it has none."""
    repository = project.require_repository("Measuring a commit")
    donor = repository.resolve(suites_from) if suites_from else commit
    config = _config_at(repository, donor) or project.config

    def entries() -> Iterable[Entry]:
        own = commit_entries(repository, commit)
        if donor == commit:
            return own
        belongs = _suite_matcher(config.suites or [])
        donated = (entry for entry in commit_entries(repository, donor) if belongs(entry[0]))
        return itertools.chain((entry for entry in own if not belongs(entry[0])), donated)

    return Source(commit, "", config, project.root, entries, identity=f"{commit} with suites of {donor}")


def _config_at(repository: Repository, commit: str) -> Config | None:
    data = repository.read_file(commit, FILE_NAME)
    return None if data is None else parse_config(data, f"{FILE_NAME} at {commit[:10]}")


def _suite_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether a path is a suite, or one of the `_helpers.py` that a glob of suites also matches."""
    wildcards = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
    expressions = []
    for pattern in map(_checked_pattern, patterns):
        parts = re.split(r"(\*\*/|\*|\?)", pattern)
        expressions.append(
            "".join(wildcards.get(part) or re.escape(part) for part in parts) + r"(?:/[^/]*\.py)?"
        )
    return lambda path: any(re.fullmatch(expression, path) for expression in expressions)


def _checked_pattern(pattern: str) -> str:
    path = PurePosixPath(pattern.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or any("**" in part and part != "**" for part in path.parts):
        raise InputError(
            f"{FILE_NAME}: the suite '{pattern}' must be a path in the repository, like benchmarks/*.py."
        )
    return str(path)
