"""The programs and libraries that a build writes outside its checkout, where the next build replaces them."""

import contextlib
import itertools
import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from string import Template

from tracker.machine.cache_folder import cache_folder
from tracker.machine.installed import PACKAGE_FOLDERS
from tracker.node.toolchain import words_of

_MOST_ENTRIES = 2000  # that are looked at in each place, the shallowest first
_BROAD_VARIABLES = ("HOME", "PWD", "OLDPWD", "TMPDIR", "TMP", "TEMP")
_BROAD_FOLDERS = ("/", "/tmp", "/usr")
_NO_FILES = ("/dev/fd", "/proc", "/sys")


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


def programs_written(
    texts: Iterable[str], variables: Mapping[str, str], since: int, python: str
) -> list[str]:
    """Sought where the build's `texts`, or any variable, point. A script counts only where the texts do."""
    found = set()
    for path in _written(_words_in(texts, variables), variables, since):
        is_script = os.access(path, os.X_OK) or path.suffix == ".py"
        is_pips = path.parent == Path(python).parent.resolve()  # each install writes those again, all alike
        if _is_compiled(path) or (is_script and not is_pips):
            found.add(str(path))
    values = os.pathsep.join(variables.values()).split(os.pathsep)
    for path in _written(values, variables, since):
        if _is_compiled(path):
            found.add(str(path))
    return sorted(found)


def _words_in(texts: Iterable[str], variables: Mapping[str, str]) -> Iterator[str]:
    for text in texts:
        in_shell_style = re.sub(r"\$\((\w+)\)", r"${\1}", re.sub(r"[\0:,]", " ", text))  # from that of `make`
        for name in Template(in_shell_style).get_identifiers():
            yield variables.get(name, "")
        for word in words_of(Template(in_shell_style).safe_substitute(variables)):
            yield os.path.expanduser(word)  # noqa: PTH111 (Path's may raise)


def _written(words: Iterable[str], variables: Mapping[str, str], since: int) -> Iterator[Path]:
    places = _real_paths(words) - _real_paths(_BROAD_FOLDERS)
    places -= _real_paths(variables.get(name, "") for name in _BROAD_VARIABLES)
    left_out = _real_paths([*_NO_FILES, str(cache_folder())])
    for place in places:
        if any(map(place.is_relative_to, left_out)):
            continue
        for path in itertools.islice(_entries(place), _MOST_ENTRIES):
            if _stamp(path) >= since and path.is_file() and not any(map(path.is_relative_to, left_out)):
                yield path


def _real_paths(words: Iterable[str]) -> set[Path]:
    return {Path(os.path.realpath(word)) for word in set(words) if word.startswith("/")}


def _entries(place: Path) -> Iterator[Path]:
    waiting = deque([place])
    while waiting:
        yield (path := waiting.popleft())
        is_passed_over = path.name.startswith(".") or path.name in PACKAGE_FOLDERS
        with contextlib.suppress(OSError):
            if path == place or not (is_passed_over or path.is_symlink()):
                waiting.extend(path.iterdir())


def _is_compiled(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
    return False


def _stamp(path: str | Path) -> int:
    with contextlib.suppress(OSError):
        return Path(path).stat().st_ctime_ns
    return 0
