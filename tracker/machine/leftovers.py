"""Tells the files that commands leave in a working tree from those that may change a measurement."""

import contextlib
import os
import re
import stat
from pathlib import Path

from tracker.machine.cache_folder import cache_folder

_STDOUT, _STDERR = 1, 2
_FIRST_BYTES = 4096
_STORE_FILE = re.compile(r"(.*/)?(\.tracker/.*|(segment-)?\d{20}-[\w-]+\.parquet)")
# How the documents of --json begin.
_OWN_JSON = re.compile(
    rb'\{\n  "(run|results|cases|base|incidents|changes|checks|imports)": .*?\n +"(case|commit|status)": ',
    re.DOTALL,
)
_JUNIT = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<testsuites?[\s>]")
_FOR_PEOPLE = re.compile(
    r"(.*/)?(.*\.(log|md|rst|html|png|svg|pdf|patch|diff|orig|rej|swp)|.*~|nohup\.out|slurm-\d+\.out"
    r"|\.DS_Store|\.coverage.*|coverage\.xml|(__pycache__|\.idea|\.vscode|[^/]+\.egg-info)/.*)"
)


def without_own_output(root: Path, names: list[str]) -> list[str]:
    """Less our reports, the store and the cache, and the files that this command's output is going to."""
    in_use, cache = _output_files(), cache_folder()
    others = []
    for name in names:
        path = root / name
        is_own = _STORE_FILE.fullmatch(name) or path.is_relative_to(cache) or _identity(path) in in_use
        if not (is_own or _OWN_JSON.match(_beginning(path))):
            others.append(name)
    return others


def is_leftover(root: Path, name: str) -> bool:
    """A log, a test report, a picture or an editor's file. A benchmark may read any other."""
    return bool(_FOR_PEOPLE.fullmatch(name) or _JUNIT.match(_beginning(root / name)))


def _beginning(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_FIRST_BYTES)
    return b""


def _identity(file: Path | int) -> tuple[int, int]:
    with contextlib.suppress(OSError):
        facts = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
        return facts.st_dev, facts.st_ino
    return 0, 0


def _output_files() -> set[tuple[int, int]]:
    """As after `> out.json`, or `| tee out.json`."""
    files = {_identity(_STDOUT), _identity(_STDERR)} - {(0, 0)}
    for descriptors in Path("/proc").glob("[0-9]*/fd"):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if stat.S_ISFIFO((descriptors / "0").stat().st_mode) and _identity(descriptors / "0") in files:
                written = [
                    descriptor
                    for descriptor in descriptors.iterdir()
                    if descriptor.lstat().st_mode & stat.S_IWUSR
                ]
                files.update(map(_identity, written))
    return files
