"""The programs and libraries that a build writes outside its checkout, where the next build replaces them."""

import contextlib
import itertools
import json
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from string import Template

from tracker.machine.cache_folder import cache_folder
from tracker.node.toolchain import words_of

_MOST_ENTRIES = 2000  # that are looked at in each place, the shallowest first
_TOO_BROAD = ("HOME", "PWD", "OLDPWD", "TMPDIR", "TMP", "TEMP")
_SYSTEM = ("/", "/tmp", "/usr", "/dev", "/proc", "/sys")


class OutsideProducts:
    """Of one checkout. They are kept in a file, each with the time at which its build left it."""

    def __init__(self, file: Path) -> None:
        self._file = file

    @property
    def exist(self) -> bool:
        return self._file.exists()

    def replaced(self) -> list[str]:
        return [path for path, stamp in self._stamps().items() if _stamp(path) != stamp]

    def note(self, paths: Iterable[str]) -> None:
        if stamps := {path: _stamp(path) for path in paths}:
            draft = self._file.with_suffix(".draft")  # another device may be reading
            draft.write_text(json.dumps(stamps))
            draft.rename(self._file)

    def note_again(self) -> None:
        self.note(self._stamps())

    def _stamps(self) -> dict[str, int]:
        if not self.exist:
            return {}
        return dict(json.loads(self._file.read_text()))


def places_named(texts: Iterable[str], variables: Mapping[str, str]) -> set[Path]:
    """Where a build may write: what its command, its files or any variable names."""
    words = []
    for text in texts:
        in_shell_style = (
            text.replace("$(", "${").replace(")", "} ").replace("} /", "}/")
        )  # as `make` has them
        for word in words_of(Template(in_shell_style).safe_substitute(variables)):
            words.append(os.path.expanduser(word.replace("\0", "")))  # noqa: PTH111 (Path's may raise)
    for value in variables.values():
        words += value.split(os.pathsep)
    too_broad = {Path(place) for place in _SYSTEM}
    too_broad.update(Path(variables[name]) for name in _TOO_BROAD if name in variables)
    return {Path(word) for word in words if word.startswith("/")} - too_broad


def programs_written(places: Iterable[Path], since: int, python: str) -> list[str]:
    """pip's scripts beside the interpreter are left out: each install writes them again, all alike."""
    found, cache = set(), cache_folder()
    for place in places:
        for path in itertools.islice(_entries(place), _MOST_ENTRIES):
            if _stamp(path) >= since and not path.is_relative_to(cache) and _is_program(path, python):
                found.add(str(path))
    return sorted(found)


def _entries(place: Path) -> Iterator[Path]:
    waiting = deque([place])
    while waiting:
        yield (path := waiting.popleft())
        is_passed_over = path.name.startswith(".") or path.name == "site-packages"
        with contextlib.suppress(OSError):
            if path == place or not (is_passed_over or path.is_symlink()):
                waiting.extend(path.iterdir())


def _is_program(path: Path, python: str) -> bool:
    with contextlib.suppress(OSError):
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            return False
        is_script = mode & stat.S_IXUSR or path.suffix == ".py"
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF" or bool(is_script and path.parent != Path(python).parent)
    return False


def _stamp(path: str | Path) -> int:
    with contextlib.suppress(OSError):
        return Path(path).stat().st_ctime_ns
    return 0
