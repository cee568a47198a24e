"""Finds the files to import, and reads what their folders' names say, such as the commit."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tracker.errors import InputError
from tracker.importers.parsing.names import clean_name
from tracker.names.natural_order import natural_order

_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".xml", ".js")
# Alone, before a version, or among other words if it cannot be a date or a word itself.
_COMMIT_ID = re.compile(
    r"^[0-9a-f]{7,40}(?=$|[-_]v\d)|(?<![^\W_])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}(?![^\W_])"
)
_VERSION = r"v?\d+(?:\.\d+)+(?:[-.]?(?:a|b|rc|dev|post)\.?\d*)?"
_LABEL = re.compile(
    rf"(?i){_VERSION}|20\d\d-?\d\d-?\d\d[-_T:\d]*Z?|(?:[crv]|build|commit|rev|nightly)?[-_]?\d+"
)


@dataclass(frozen=True)
class FoundFile:
    path: Path
    in_folder: bool  # the user named only a folder above it
    folders: Sequence[str]  # those between it and all that the user named, outermost first

    @property
    def commit_folder(self) -> str:
        """The nearest folder that is named after a commit. Empty if none is."""
        inward = [*reversed(self.folders), self._top]
        by_id = next((name for name in inward if _COMMIT_ID.search(name)), "")
        labels = (name for name in inward[:-1] if _LABEL.fullmatch(name))
        return by_id or next(labels, self._top if re.fullmatch(_VERSION, self._top) else "")

    @property
    def commit(self) -> str:
        found = _COMMIT_ID.search(folder := self.commit_folder)
        return clean_name(found[0] if found else folder)

    @property
    def folder_names(self) -> str:
        """Without the commit and its version."""
        commit = self.commit_folder
        names = (
            re.sub(_VERSION, "", n.replace(self.commit, "")) if n == commit else n
            for n in self.folders or [self._top]
        )
        return "/".join(names)

    @property
    def _top(self) -> str:
        return Path(os.path.abspath(self.path)).parents[len(self.folders)].name  # noqa: PTH100


def list_files(paths: Sequence[Path]) -> list[FoundFile]:
    found: list[tuple[Path, bool]] = []
    places = []
    for path in paths:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        found += [(inner, True) for inner in _files_in(path)] if is_folder else [(path, False)]
        # Links are not followed: the name that the user sees is the one that counts.
        places.append(os.path.abspath(path if is_folder else path.parent))  # noqa: PTH100
    top = os.path.commonpath(places) if places else ""
    return [
        FoundFile(path, in_folder, Path(os.path.relpath(path.parent, top)).parts) for path, in_folder in found
    ]


def _files_in(path: Path) -> list[Path]:
    found = []
    for folder, subfolders, names in os.walk(path, onerror=_refuse_folder):
        subfolders[:] = [name for name in subfolders if name == ".benchmarks" or name[0] != "."]
        found += [Path(folder, name) for name in names if name[0] != "." and name.lower().endswith(_ENDINGS)]
    # run-2 before run-10, since first appearance may be all that orders commits.
    return sorted(found, key=lambda path: list(map(natural_order, path.parts)))


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")
