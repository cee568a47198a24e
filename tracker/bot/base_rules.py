"""Reads the rules that judge a pull request from its merge base, and tells how the head would change them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tracker.config import FILE_NAME, Config, parse_config
from tracker.errors import InputError
from tracker.git import GitError, Repository
from tracker.github.api import GitHub
from tracker.names.commit_ids import short_commit
from tracker.project.project import Project
from tracker.project.rules import changed_rules, with_rules_of

_MOST_SHOWN = 20


@dataclass
class BaseRules:
    project: Project
    github: GitHub | None  # for a file that the clone lacks
    base: str
    head: str

    def config(self, asked_targets: Collection[str]) -> Config:
        """The project's, with the base's rules. A target that was asked for by name may be a new one."""
        proposed = self.project.config
        if self._at_base is None and self._at_head is None:
            return proposed  # the file is not in git, so it is none of the pull request's doing
        config = with_rules_of(self._at_base if isinstance(self._at_base, Config) else Config(), proposed)
        asked = {name: target for name, target in proposed.targets.items() if name in asked_targets}
        return replace(config, targets=asked | config.targets)

    def aliases_at_head(self) -> Mapping[str, str]:
        """They are not in force yet, and may only pair a case that went with one that came."""
        return self._at_head.aliases if isinstance(self._at_head, Config) else {}

    def notes(self) -> list[str]:
        base, head = self._at_base or Config(), self._at_head or Config()
        if isinstance(head, InputError):
            return [f"{head} Mend that before the merge."]
        if isinstance(base, InputError):
            return [f"{base} So the default rules judged."]
        changes = changed_rules(base, head)
        rest = len(changes) - _MOST_SHOWN
        return [
            *["This pull request changes the rules. The base's judged it; its own apply after the merge."]
            * bool(changes),
            *(f"Rule changed: {change}" for change in changes[:_MOST_SHOWN]),
            *[f"{rest:,} more rules changed."] * (rest > 0),
        ]

    @cached_property
    def _at_base(self) -> Config | InputError | None:
        return self._config_at(self.base)

    @cached_property
    def _at_head(self) -> Config | InputError | None:
        return self._config_at(self.head)

    def _config_at(self, commit: str) -> Config | InputError | None:
        """A file that does not parse must not stop the pull request that mends it, or `/tracker force`."""
        data = self._file_at(commit)
        try:
            return None if data is None else parse_config(data, f"{FILE_NAME} at {short_commit(commit)}")
        except InputError as error:
            return error

    def _file_at(self, commit: str) -> bytes | None:
        """A shallow or partial clone may lack the commit or the file, which must not read as no file."""
        here = Repository(self.project.root)
        path = (here.ask("rev-parse", "--show-prefix") or "") + FILE_NAME
        try:
            is_there = here.run("ls-tree", "--full-tree", commit, "--", path)
            return here.run("cat-file", "blob", f"{commit}:{path}") if is_there else None
        except GitError:
            if self.github is None:
                raise
            return self.github.file(commit, path)
