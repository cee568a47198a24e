"""Checks `build_inputs`, and proposes them for `tracker init`."""

import glob
import json
import logging
import posixpath
import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import PurePosixPath

from tracker.config import FILE_NAME, Config
from tracker.errors import InputError
from tracker.names.path_patterns import path_matcher
from tracker.project.archive import working_tree_files
from tracker.project.project import Project

_log = logging.getLogger(__name__)
_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|hip|inc|inl|ptx|pyx|pxd|pxi|rs|cmake|mk)")
_BUILD_FILE = re.compile(
    r"setup\.(py|cfg)|pyproject\.toml|MANIFEST\.in|(GNUm|M|m)akefile|CMake(Lists\.txt|Presets\.json)"
    r"|meson(\.build|\.options|_options\.txt)|Cargo\.(toml|lock)|build\w*\.(sh|py)"
)


def checked_build_inputs(config: Config, folder: str) -> tuple[str, ...] | None:
    """`folder` is where tracker.toml lies in the repository."""
    if config.build_inputs is None:
        return None
    if not config.build:
        raise InputError(f"{FILE_NAME}: 'build_inputs' needs 'build', the command that reads those files.")
    for pattern in config.build_inputs:
        if problem := _problem_of(pattern.replace("\\", "/"), folder):
            raise InputError(f"{FILE_NAME}: {pattern!r:.80} in 'build_inputs' {problem}, like csrc/**.")
    return tuple(config.build_inputs)


def _problem_of(pattern: str, folder: str) -> str:
    if pattern.startswith("!"):
        return "cannot leave files out. Name those that the build reads"
    leaves_repository = posixpath.normpath(folder + pattern).split("/")[0] == ".."
    if not pattern.strip() or pattern.startswith(("/", "~")) or leaves_repository:
        return "must be a path in the repository"
    if any("**" in part and part != "**" for part in pattern.split("/")):
        return "must have ** alone between slashes"
    return ""


def warn_of_unmatched(config: Config, folder: str, paths: Collection[str]) -> None:
    for pattern in config.build_inputs or ():
        if not any(map(path_matcher([pattern], folder), paths)):
            _warn_once(pattern)


@cache
def _warn_once(pattern: str) -> None:
    words = "%s: %.80r in 'build_inputs' matches no file, so every change is built anew."
    _log.warning(words, FILE_NAME, pattern)


def proposal_line(project: Project) -> str:
    """For a new tracker.toml. It is a comment, as `build` is there."""
    patterns = propose_build_inputs(working_tree_files(project.root, project.repository))
    if not patterns:
        return ""
    listed = json.dumps(patterns, ensure_ascii=False)
    return f"# build_inputs = {listed}   # the build is reused until one of these changes\n"


def propose_build_inputs(paths: Iterable[str]) -> list[str]:
    """Globs for the project's files that a build may read. Empty if it has nothing to compile.

    A folder is taken whole, with its generators and templates, unless it holds a Python package.
    """
    files = [PurePosixPath(path) for path in paths if path.isprintable() and not path.startswith(".")]
    if not any(_COMPILED.fullmatch(file.suffix) for file in files):
        return []
    with_packages: set[PurePosixPath] = set()
    for file in files:
        if file.name == "__init__.py" or file.match("bench*.py") or file.match("test_*.py"):
            with_packages.update(file.parents)
    patterns = set()
    for file in files:
        is_compiled = bool(_COMPILED.fullmatch(file.suffix))
        if not (is_compiled or _BUILD_FILE.fullmatch(file.name)):
            continue
        folders = [folder for folder in file.parents[:-1] if folder not in with_packages]
        if folders:
            patterns.add(f"{glob.escape(str(folders[-1]))}/**")
        elif not is_compiled:
            patterns.add(glob.escape(str(file)))
        elif len(file.parts) > 1:
            patterns.add(f"{glob.escape(file.parts[0])}/**/*{file.suffix}")
        else:
            patterns.add(f"*{file.suffix}")
    return sorted(patterns)
