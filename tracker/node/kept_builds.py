"""Keeps what a build made, so that a checkout with the same `build_inputs` need not build.

Only the products are kept, and they are laid over the other checkout's own files. A build also depends on
each source that it was seen to copy or change, and a product that names its checkout is given the new name.
"""

import contextlib
import hashlib
import mmap
import os
import posixpath
import secrets
import shutil
import stat
import tarfile
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from glob import escape
from pathlib import Path

import msgspec

from tracker.machine.cache_folder import cache_folder
from tracker.machine.locks import open_lock, take_lock
from tracker.model.work import CheckoutSpec
from tracker.names.digests import digest_of
from tracker.names.path_patterns import path_matcher
from tracker.node.copied_sources import ZIP_SUFFIXES, copied_patterns
from tracker.node.toolchain import words_of

_KEPT_BUILDS = 10
_NEVER_KEPT = (".git", "__pycache__")


@dataclass(frozen=True)
class _Record:
    home: str  # the name of the checkout in which it was built
    products: list[bytes]  # each folder before its files
    removed: list[bytes]
    copied: list[bytes]  # globs of sources
    digest: str  # of the sources at all of those paths


class KeptBuilds:
    """Those that may serve one checkout, which has just been unpacked."""

    def __init__(self, spec: CheckoutSpec, toolchain: str, tree: Path, archive: tarfile.TarFile) -> None:
        assert spec.build and spec.build_inputs is not None
        self._tree, self._folder = tree, cache_folder() / "builds"
        self._members = {member.name: member for member in archive if ".git" not in member.name.split("/")}
        self._archive, self._unbuilt = archive, _stamps(tree)
        self.copies_python = False  # known once it has been restored or kept
        self._inputs = self._find_inputs(spec.build, spec.build_inputs, spec.folder)
        recipe = spec.build, spec.folder, spec.environment.python, spec.environment.variables
        facts = recipe, toolchain, self._digest(self._inputs)
        self._key = digest_of(facts, 20)

    @contextlib.contextmanager
    def held_alone(self, stop: threading.Event) -> Iterator[None]:
        """So that two devices do not make one build twice."""
        self._folder.mkdir(exist_ok=True)
        with open_lock(self._folder / f"{self._key}.lock") as lock:
            take_lock(lock, until=stop)
            yield

    def restore(self) -> bool:
        """Whether one fits. Its products are then in the checkout."""
        for kept in self._folder.glob(f"{self._key}-*"):
            try:
                record = msgspec.msgpack.decode((kept / "record").read_bytes(), type=_Record)
            except (OSError, msgspec.DecodeError):  # its writer was killed
                continue
            products, removed = _as_text(record.products), _as_text(record.removed)
            is_whole = all(os.path.lexists(kept / "files" / name) for name in products)
            if is_whole and record.digest == self._digest_of_used(
                products + removed, _as_text(record.copied)
            ):
                kept.touch()
                self._note_copies(_as_text(record.copied))
                for name in removed:
                    _remove(self._tree / name)
                _copy(products, kept / "files", self._tree, record.home, self._tree.parent.name)
                return True
        return False

    def keep(self) -> None:
        """After the build. With no room for a copy, the next checkout builds again."""
        built = _stamps(self._tree)
        products = sorted(name for name, stamp in built.items() if self._unbuilt.get(name) != stamp)
        removed = sorted(self._unbuilt.keys() - built.keys())
        others = {name: self._content(name) for name in self._members if name not in self._inputs}
        kept, home = self._folder / f"{self._key}-{secrets.token_hex(4)}", self._tree.parent.name
        self.copies_python = True  # unless its products can be read
        try:
            copied = copied_patterns(self._tree, others, products)
            self._note_copies(copied)
            digest = self._digest_of_used(products + removed, copied)
            record = _Record(home, _as_bytes(products), _as_bytes(removed), _as_bytes(copied), digest)
            (kept / "files").mkdir(parents=True)
            _copy(products, self._tree, kept / "files", home, home)
            (kept / "record").write_bytes(msgspec.msgpack.encode(record))
        except OSError:
            shutil.rmtree(kept, ignore_errors=True)
        self._prune()

    def _find_inputs(self, command: str, patterns: Sequence[str], folder: str) -> set[str]:
        """With the files that the command names, and what any link among them leads to."""
        inputs: set[str] = set()
        for pattern in patterns:
            matched = list(filter(path_matcher([pattern], folder), self._members))
            if not matched:  # a slip of the pen must not make one build last for ever
                return set(self._members)
            inputs.update(matched)
        for word in words_of(command):
            inputs |= self._members.keys() & {posixpath.normpath(folder + word)}
        links = [name for name in inputs if self._members[name].issym()]
        while links:
            link = self._members[links.pop()]
            destination = posixpath.join(posixpath.dirname(link.name), link.linkname)
            reached = set(filter(path_matcher([escape(destination)], ""), self._members)) - inputs
            inputs |= reached
            links += [name for name in reached if self._members[name].issym()]
        return inputs

    def _note_copies(self, copied: Sequence[str]) -> None:
        sources = filter(path_matcher(copied, ""), self._members)
        self.copies_python = any(name.endswith(".py") for name in sources)

    def _digest_of_used(self, paths: Collection[str], copied: Sequence[str]) -> str:
        """A file of the checkout's own where a product would go makes it differ too."""
        names = self._members.keys() & set(paths)
        names.update(filter(path_matcher(copied, ""), self._members))
        return self._digest(names)

    def _digest(self, names: Collection[str]) -> str:
        digest = hashlib.sha256()
        for name in sorted(names):
            member = self._members[name]
            digest.update(ascii((name, member.mode, member.linkname, member.size)).encode())
            digest.update(self._content(name))
        return digest.hexdigest()

    def _content(self, name: str) -> bytes:
        member = self._members[name]
        file = self._archive.extractfile(member) if member.isfile() else None
        return file.read() if file else b""

    def _prune(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # another job is pruning
            by_age = sorted(self._folder.glob("*-*"), key=lambda kept: kept.stat().st_mtime)
            for kept in by_age[:-_KEPT_BUILDS]:
                key = kept.name.partition("-")[0]
                with open_lock(self._folder / f"{key}.lock") as unused:
                    if key == self._key or take_lock(unused):
                        shutil.rmtree(kept, ignore_errors=True)


def _as_bytes(names: Sequence[str]) -> list[bytes]:
    """A file's name need not be UTF-8."""
    return list(map(os.fsencode, names))


def _as_text(names: Sequence[bytes]) -> list[str]:
    return list(map(os.fsdecode, names))


def _stamps(tree: Path) -> dict[str, tuple[int, ...]]:
    """By path. A file's changes whenever the file does, and a folder's never."""
    stamps: dict[str, tuple[int, ...]] = {}
    for top, folders, files in os.walk(tree):
        folders[:] = [name for name in folders if name not in _NEVER_KEPT]
        for name in folders + files:
            path = Path(top, name)
            facts, key = path.lstat(), str(path.relative_to(tree))
            if stat.S_ISDIR(facts.st_mode):
                stamps[key] = ()
            elif stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode):
                stamps[key] = facts.st_ino, facts.st_ctime_ns, facts.st_size
    return stamps


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _copy(names: Sequence[str], source: Path, destination: Path, old_home: str, new_home: str) -> None:
    """Not as hard links, through which a benchmark could write into another commit's build."""
    now = time.time_ns()
    for name in names:
        original, copy = source / name, destination / name
        is_folder = original.is_dir() and not original.is_symlink()
        if is_folder and copy.is_dir() and not copy.is_symlink():
            continue
        _remove(copy)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if is_folder:
            copy.mkdir()
        elif original.is_symlink():
            copy.symlink_to(str(original.readlink()).replace(old_home, new_home))
        else:
            shutil.copyfile(original, copy)
            if old_home != new_home and not name.endswith(ZIP_SUFFIXES):  # a zip has checksums
                _rename_home(copy, old_home.encode(), new_home.encode())
            shutil.copymode(original, copy)
            os.utime(copy, ns=(now, now))  # one date for all, so that `make` finds none out of date


def _rename_home(file: Path, old: bytes, new: bytes) -> None:
    """As in a `.pth` file, a script's first line or a library's search path. The names have one length."""
    if not file.stat().st_size:
        return
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as content:
        place = content.find(old)
        while place >= 0:
            content[place : place + len(old)] = new
            place = content.find(old, place + len(old))
