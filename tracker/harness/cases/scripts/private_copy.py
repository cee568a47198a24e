"""Gives each run of a script a clean copy of the checkout to write in."""

import contextlib
import itertools
import re
import shutil
import tomllib
from pathlib import Path

_MOST_FILES, _MOST_BYTES = 3000, 64 << 20
_LARGE_FILE = 8 << 20


def make_copy(checkout: Path, copy: Path, script: Path) -> None:
    """The script's top folder is copied, then the smallest others. Large ones are links to the checkout."""
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir(parents=True)
    costs = {entry: 0.0 if script.is_relative_to(entry) else _cost(entry) for entry in checkout.iterdir()}
    spent = 0.0
    for entry in sorted(costs, key=costs.__getitem__):
        spent += costs[entry]
        if spent > 1 or entry.is_symlink():
            (copy / entry.name).symlink_to(entry)
        elif entry.is_dir():
            shutil.copytree(entry, copy / entry.name, symlinks=True, copy_function=_copy_file)
        else:
            _copy_file(str(entry), str(copy / entry.name))


def _cost(entry: Path) -> float:
    """As a share of what may be copied."""
    sizes = [
        file.lstat().st_size
        for file in itertools.islice([entry] if entry.is_file() else entry.rglob("*"), _MOST_FILES + 1)
    ]
    return max(len(sizes) / _MOST_FILES, sum(size for size in sizes if size < _LARGE_FILE) / _MOST_BYTES)


def _copy_file(source: str, destination: str) -> None:
    if Path(source).stat().st_size < _LARGE_FILE:
        shutil.copy2(source, destination)
    else:
        Path(destination).symlink_to(source)


def write_in_copy(copy: Path, name: str, text: str) -> None:
    """The file lies in the script's top folder, so only the file itself can be a link to the checkout."""
    path = copy / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))


def write_metadata(checkout: Path, folder: Path) -> None:
    """A script may ask for its own project's version, as if the project were installed."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        project = tomllib.loads((checkout / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        name, version = re.sub(r"\W+", "_", project["name"]), project.get("version", "0")
        (folder / f"{name}.dist-info").mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.dist-info/METADATA").write_text(f"Name: {project['name']}\nVersion: {version}\n")
