"""The files that a revision runs with, read from git and never checked out."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from tracker.git import Repository
from tracker.project.archive import blob_contents, built_files, listed_tree
from tracker.project.revision import Revision, benchmark_matcher
from tracker.source.outline import Outline

_KEPT_TREES = 200  # a schedule may visit thousands of commits
_PLAIN_FILE = 0o100000
NOT_PLAIN = "not a plain file: "  # begins the version of a link or a submodule


@dataclass(eq=False)
class Tree:
    versions: dict[str, str]  # by path


class Trees:
    """It reads and parses each version of a file once."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._of_commits: dict[tuple[str, str], Tree] = {}
        self._working_trees: dict[Revision, Tree] = {}
        self._texts: dict[str, bytes] = {}
        self._outlines: dict[str, Outline | None] = {}

    def of(self, revision: Revision) -> Tree:
        if not revision.is_working_tree:
            return self.at(revision.commit, revision.suites_from, revision)
        if revision not in self._working_trees:
            self._working_trees[revision] = self._working_tree(revision)
        return self._working_trees[revision]

    def at(self, commit: str, suites_from: str, like: Revision) -> Tree:
        """With the benchmarks, by the settings of `like`, of another commit."""
        if (commit, suites_from) not in self._of_commits:
            versions = self._versions_at(commit)
            if suites_from:
                is_benchmark = benchmark_matcher(like.config, like.folder)
                donor = self.at(suites_from, "", like).versions
                versions = {path: version for path, version in versions.items() if not is_benchmark(path)}
                versions |= {path: version for path, version in donor.items() if is_benchmark(path)}
            if len(self._of_commits) > _KEPT_TREES:
                self._of_commits = {}
            self._of_commits[commit, suites_from] = tree = Tree(versions)
            return tree
        return self._of_commits[commit, suites_from]

    def _versions_at(self, commit: str) -> dict[str, str]:
        versions = {}
        for path, mode, object_id in listed_tree(self._repository, commit):
            versions[path] = object_id if mode & 0o170000 == _PLAIN_FILE else NOT_PLAIN + object_id
        return versions

    def _working_tree(self, revision: Revision) -> Tree:
        root, versions = self._repository.root, dict(self.at(revision.commit, "", revision).versions)
        changed = self._repository.changed_files()
        if not revision.config.build:
            changed += [path for path in built_files(self._repository) if path not in versions]
        for name in changed:
            path = root / name
            if path.is_symlink() or path.is_dir():
                versions[name] = NOT_PLAIN
            elif not path.is_file():
                versions.pop(name, None)
            elif path.suffix == ".py":
                text = path.read_bytes()
                versions[name] = hashlib.sha256(text).hexdigest()
                self._texts[versions[name]] = text
            else:
                versions[name] = "edited"
        return Tree(versions)

    def texts(self, versions: Collection[str]) -> list[bytes]:
        unread = [version for version in versions if version not in self._texts]
        if unread:
            self._texts.update(zip(unread, blob_contents(self._repository, unread), strict=True))
        return [self._texts[version] for version in versions]

    def read_ahead(self, tree: Tree, paths: Collection[str]) -> None:
        versions = {tree.versions.get(path, NOT_PLAIN) for path in paths if path.endswith(".py")}
        self.texts([version for version in versions if not version.startswith(NOT_PLAIN)])

    def outline(self, version: str) -> Outline | None:
        """None for a file that does not compile."""
        if version not in self._outlines:
            try:
                self._outlines[version] = Outline(self.texts([version])[0])
            except (SyntaxError, ValueError, RecursionError):
                self._outlines[version] = None
        return self._outlines[version]
