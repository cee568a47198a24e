"""What can be measured: a commit or the working tree, with the environment that it runs in."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from tracker import __version__
from tracker.config import FILE_NAME, Config, ScriptConfig, TargetConfig
from tracker.errors import InputError
from tracker.model.script_folders import has_helpers_beside_it
from tracker.model.variables import with_secrets_masked
from tracker.model.work import CheckoutSpec, Environment, ScriptSpec
from tracker.names.aliases import former_names
from tracker.names.path_patterns import path_matcher
from tracker.project.archive import Entry, commit_entries, pack, working_tree_entries
from tracker.project.build_inputs import checked_build_inputs, warn_of_unmatched
from tracker.project.git_folder import git_folder_entries
from tracker.project.project import Project


@dataclass(eq=False)
class Revision:
    commit: str  # empty outside git, until a node has said which torch it runs
    snapshot: str
    config: Config
    root: Path  # of the repository: a build may need more than the project's own folder
    entries: Callable[[], Iterable[Entry]] = field(repr=False)
    identity: str = ""  # what determines the files; empty for a working tree, which is hashed
    environment: Environment = field(default_factory=Environment)
    patterns: Sequence[str] = ()  # as for -k; they may spare the listing of other scripts
    folder: str = ""  # where tracker.toml lies under the root
    suites_from: str = ""  # the commit whose benchmarks it runs, if that is another
    borrowed: Mapping[str, str] = field(default_factory=dict)  # the other side's texts of edited scripts
    afresh: str = ""  # names empty compilers' caches, to show whether its tuning is repeatable
    unknown_edits: str = ""  # always new outside git, where nothing tells whether files were edited
    is_watched: bool = False  # a working tree that is being edited, of which each save makes a new revision

    @property
    def is_variant(self) -> bool:
        """It is not its commit as that is usually run, and so is no part of that commit's history."""
        return bool(self.borrowed or self.afresh)

    @property
    def is_working_tree(self) -> bool:
        return not self.identity

    def archive(self) -> bytes:
        return self._working_tree_archive if self.is_working_tree else self._pack()

    @cached_property
    def _working_tree_archive(self) -> bytes:
        """Packed once, so that every node gets the same files while the user goes on editing."""
        return self._pack()

    def _pack(self) -> bytes:
        entries = list(self.entries())
        warn_of_unmatched(self.config, self.folder, [path for path, _, _ in entries])
        return pack(entries)

    def environment_on(self, target: str) -> Environment:
        """The revision's own settings win over the target's, and those over the project's."""
        asked, of_target = self.environment, self.config.targets.get(target, TargetConfig())
        variables = of_target.env | dict(asked.variables)
        return Environment(
            asked.python or of_target.python or self.config.python, tuple(sorted(variables.items()))
        )

    def runs_the_same_as(self, other: "Revision") -> bool:
        is_one_tree = (self.commit, self.snapshot) == (other.commit, other.snapshot)
        return is_one_tree and self.environment == other.environment

    def borrowing(self, texts: Mapping[str, str], config: Config, *, patterns: Sequence[str]) -> "Revision":
        """The same files and build, whose scripts run with other texts."""
        return self._with_its_files(replace(self, borrowed=texts, config=config, patterns=patterns))

    def compiled_afresh(self) -> "Revision":
        return self._with_its_files(replace(self, afresh=secrets.token_hex(4)))

    def _with_its_files(self, other: "Revision") -> "Revision":
        if "_working_tree_archive" in vars(self):  # as it was when it was first packed
            vars(other)["_working_tree_archive"] = self._working_tree_archive
        return other

    def masking_secrets(self, text: str, target: str) -> str:
        """For what its processes have said."""
        for table in self.config.scripts.values():
            text = with_secrets_masked(text, table.env)
        return text and with_secrets_masked(text, os.environ | dict(self.environment_on(target).variables))

    def checkout_spec(self, target: str, *, same_machine: bool) -> CheckoutSpec:
        if same_machine and self._runs_in_place:
            return self.checkout_spec_in_place(target)
        return self._spec(target, self._shipped_identity)

    def checkout_spec_in_place(self, target: str) -> CheckoutSpec:
        return self._spec(target, f"working tree {self.root}", in_place=str(self.root))

    @property
    def _runs_in_place(self) -> bool:
        writes_in_tree = self.config.build or self.config.scripts or self.config.commands
        return self.is_working_tree and not (writes_in_tree or self.is_watched)

    @cached_property
    def _shipped_identity(self) -> str:
        return self.identity or hashlib.sha256(self.archive()).hexdigest()

    @cached_property
    def _spec(self) -> Callable[..., CheckoutSpec]:
        """Each is made once, since every case of a run asks for it."""
        return cache(self._new_spec)

    def _new_spec(self, target: str, identity: str, in_place: str = "") -> CheckoutSpec:
        config = self.config
        bundled = __version__ if config.uses_bundled_suites else ""
        environment = self.environment_on(target)
        identity += f" in {self.folder}" if self.folder else ""
        is_passing = self.is_watched and self.is_working_tree
        identity += " while it is watched" if is_passing else ""
        key = repr((identity, config.build, environment.python, bundled, *environment.variables))
        return CheckoutSpec(
            key=hashlib.sha256(key.encode()).hexdigest()[:20],
            version=self.commit + self.snapshot + self.unknown_edits if in_place else "",
            in_place=in_place,
            is_passing=is_passing,
            working_tree=str(self.root),
            folder=self.folder,
            suites=None if config.uses_bundled_suites else tuple(map(checked_pattern, config.suites or ())),
            scripts=tuple(_script_spec(name, table) for name, table in config.scripts.items()),
            patterns=tuple(self.patterns) if config.scripts else (),
            borrowed=tuple(self.borrowed.items()),
            afresh=self.afresh,
            pythonpath=tuple(config.pythonpath),
            environment=environment,
            build=config.build,
            build_inputs=checked_build_inputs(config, self.folder),
            build_timeout=config.build_timeout,
        )


def _script_spec(name: str, table: ScriptConfig) -> ScriptSpec:
    return ScriptSpec(
        table=name,
        files=tuple(map(checked_pattern, table.chosen)),
        left_out=tuple(map(checked_pattern, table.left_out)),
        args=tuple(table.plain_args),
        timers=tuple(table.timers),
        sweep=tuple(map(tuple, table.sweep)),
        runner=table.runner,
        env=tuple(sorted(table.env.items())),
        timeout=table.timeout,
    )


def working_tree(project: Project) -> Revision:
    repository, config = project.repository, project.config
    head = repository.lookup("HEAD") if repository else None
    snapshot = repository.snapshot() if repository else ""
    if head and not snapshot and config.build:
        return revision_at(project, head)  # shares its cached build

    root = repository.root if repository else project.root

    def entries() -> Iterator[Entry]:
        # The bundled suites need nothing from a folder outside git, which may be a whole home.
        if repository or not config.uses_bundled_suites:
            yield from working_tree_entries(root, repository, built=not config.build)
        if repository and head and config.build:
            yield from git_folder_entries(repository, head, checked_out=True)

    edits = "" if repository or config.uses_bundled_suites else secrets.token_hex(8)
    return Revision(head or "", snapshot, config, root, entries, folder=project.folder, unknown_edits=edits)


def revision_at(
    project: Project, commit: str, suites_from: str | None = None, patterns: Sequence[str] | None = None
) -> Revision:
    """A commit runs by its own tracker.toml, or by today's if it has none. The same goes for a target."""
    repository, folder = project.require_repository("Measuring a commit"), project.folder
    donor = repository.resolve(suites_from) if suites_from else commit
    config = project.config_at(donor) or project.config
    config = replace(config, targets=project.config.targets | config.targets)

    def entries() -> Iterator[Entry]:
        belongs = benchmark_matcher(config, folder)
        if donor == commit:
            yield from commit_entries(repository, commit)
        else:
            yield from (entry for entry in commit_entries(repository, commit) if not belongs(entry[0]))
            yield from (entry for entry in commit_entries(repository, donor) if belongs(entry[0]))
        if config.build:
            yield from git_folder_entries(repository, commit)

    identity = f"{commit} with suites of {donor}"
    return Revision(
        commit,
        "",
        config,
        repository.root,
        entries,
        identity,
        patterns=patterns or (),
        folder=folder,
        suites_from="" if donor == commit else donor,
    )


def patterns_for(project: Project, cases: Iterable[str]) -> list[str]:
    """Those that find these cases at any commit, where they may still have had an older name."""
    return sorted({name for case in cases for name in former_names(case, project.aliases)})


def _script_folders(config: Config) -> list[str]:
    folders = []
    for table in config.scripts.values():
        for pattern in table.chosen:
            path = PurePosixPath(checked_pattern(pattern))
            if path.suffix and has_helpers_beside_it(path):
                path = path.parent
            folders.append(str(path))
    return folders


def benchmark_matcher(config: Config, folder: str) -> Callable[[str], bool]:
    """Whether a path is a suite or a script, or one of the helpers beside those."""
    patterns = [*map(checked_pattern, config.suites or ()), *_script_folders(config)]
    return path_matcher(patterns, folder, within=r"/[^/]*\.py")


def checked_pattern(pattern: str) -> str:
    path = PurePosixPath(pattern.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or any("**" in part and part != "**" for part in path.parts):
        raise InputError(f"{FILE_NAME}: '{pattern}' must be a path in the repository, like benchmarks/*.py.")
    return str(path)
