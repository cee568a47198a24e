"""What must be the same, besides the files, for a footprint to hold: the settings and what is installed."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tracker import __version__
from tracker.model.variables import masked, variables_text
from tracker.names.digests import digest_of
from tracker.node.checkouts import python_of
from tracker.node.spawn import without_secrets
from tracker.project.revision import Revision

_SOFTWARE = ("device", "torch", "triton", "python", "variables")


class Setting:
    """Of a revision on a target. What a cluster's nodes have is known only once one is asked."""

    def __init__(self, revision: Revision, target: str, *, is_local: bool) -> None:
        spec = revision.checkout_spec_in_place(target)
        self._is_built, self._variables = bool(spec.build), dict(spec.environment.variables)
        self.installed = set(sys.stdlib_module_names) | {"torch", "triton"}  # top-level modules
        facts: list[Any] = [replace(spec, key="", version="", in_place="", working_tree="", patterns=())]
        facts += [__version__, masked(self._variables)]
        if is_local:
            entries = _installed_for(python_of(spec, revision.root / revision.folder))
            self.installed.update(entry.name.partition(".")[0] for entry in entries)
            facts += [variables_text(os.environ, {}), _packages(entries)]
            self._variables = os.environ | self._variables
        self.digest = _digest(facts)

    def software(self, environment: Mapping[str, str]) -> str:
        """A digest of what a node says that it runs. A torch that is built has a version for each commit."""
        names = [name for name in _SOFTWARE if not (self._is_built and name == "torch")]
        return _digest([environment.get(name) for name in names])

    def values_of(self, variables: Iterable[str]) -> str:
        """A digest, in which a secret counts only as being set."""
        return _digest(masked({name: self._variables[name] for name in variables if name in self._variables}))


def _digest(facts: Any) -> str:
    return digest_of(facts, 16)


def _installed_for(python: str) -> list[Path]:
    return [
        entry
        for folder in _import_path_of(python, os.environ.get("PYTHONPATH"))
        if folder.is_dir()
        for entry in folder.iterdir()
    ]


@cache
def _import_path_of(python: str, inherited_path: str | None) -> list[Path]:
    """Empty for an interpreter that only a build or a commit's files bring."""
    command = [python, "-c", "import sys; print(*sys.path[1:], sep='\\0', end='')"]
    try:
        listed = subprocess.run(
            command, capture_output=True, env=without_secrets(os.environ), timeout=60
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [Path(os.fsdecode(folder)) for folder in listed.split(b"\0") if folder]


def _packages(entries: Iterable[Path]) -> list[str]:
    """With their versions. One from a folder may be the project itself, whose version follows its commits."""
    packages = []
    for entry in entries:
        if entry.suffix == ".dist-info":
            origin = entry / "direct_url.json"
            is_from_folder = origin.is_file() and b'"dir_info"' in origin.read_bytes()
            packages.append(re.sub(r"-.*", "", entry.name) if is_from_folder else entry.name)
    return sorted(packages)
