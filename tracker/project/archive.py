"""Packs a version of the subject for a node, leaving the user's checkout as it is."""

import contextlib
import io
import os
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tracker.errors import InputError
from tracker.git import Repository
from tracker.machine.leftovers import without_own_output
from tracker.names.commit_ids import short_commit

# A path, git's mode for it, and its bytes (a link's are its destination).
Entry = tuple[str, int, bytes]

_LINK, _SUBMODULE = 0o120000, 0o160000
_MOST_LOOSE_BYTES = 2 << 30
_CACHES = (".git", ".cache", ".ccache", ".local", ".triton", "__pycache__", "node_modules")
_COMPILED = re.compile(r".*\.(so(\.\d+)*|cubin|fatbin|hsaco|co)")


def pack(entries: Iterable[Entry]) -> bytes:
    """The same entries always give the same bytes. Of two with one path, the later stands."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, mode, content in {entry[0]: entry for entry in entries}.values():
            member = tarfile.TarInfo(path)
            member.mtime = 1_000_000_000  # zip, and so a wheel, refuses dates before 1980
            if mode == _LINK:
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(content)
                archive.addfile(member)
            else:
                member.mode, member.size = 0o755 if mode & 0o100 else 0o644, len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def commit_entries(repository: Repository, commit: str) -> Iterator[Entry]:
    """Not `git archive`, which leaves out submodules and whatever is marked export-ignore."""
    for name, inner, pinned in submodules(repository, commit):
        if not inner.lookup(pinned):
            raise InputError(
                f"The submodule {name} lacks commit {short_commit(pinned)}: run `git fetch` in it."
            )
        yield from ((f"{name}/{entry[0]}", *entry[1:]) for entry in commit_entries(inner, pinned))
    blobs = [listed for listed in listed_tree(repository, commit) if listed[1] != _SUBMODULE]
    contents = blob_contents(repository, [object_id for _, _, object_id in blobs])
    for (path, blob_mode, _), content in zip(blobs, contents, strict=True):
        yield path, blob_mode, content


def blob_contents(repository: Repository, object_ids: Sequence[str]) -> Iterator[bytes]:
    wanted = "".join(f"{object_id}\n" for object_id in object_ids).encode()
    contents = io.BytesIO(repository.run("cat-file", "--batch", stdin=wanted))
    for _ in object_ids:
        size = int(contents.readline().split()[2])
        yield contents.read(size + 1)[:-1]


def submodules(repository: Repository, commit: str) -> Iterator[tuple[str, Repository, str]]:
    """Those that are checked out: each one's path, its repository, and the commit that `commit` pins."""
    for path, mode, object_id in listed_tree(repository, commit):
        checked_out = mode == _SUBMODULE and (repository.root / path / ".git").exists()
        if checked_out and (inner := Repository.find(repository.root / path)):
            yield path, inner, object_id


def listed_tree(repository: Repository, commit: str) -> Iterator[tuple[str, int, str]]:
    """Each file's path, mode and object id."""
    for line in filter(None, repository.run("ls-tree", "-r", "-z", commit).split(b"\0")):
        facts, _, name = line.partition(b"\t")
        mode, _, object_id = facts.decode().split()
        yield os.fsdecode(name), int(mode, 8), object_id


def working_tree_entries(root: Path, repository: Repository | None, *, built: bool) -> Iterator[Entry]:
    """What git would add, and with `built` the compiled extensions that it ignores."""
    names = working_tree_files(root, repository)
    if repository and built:
        names += built_files(repository)
    total = 0
    for name in sorted(set(names)):
        path = root / name
        if "__pycache__" in name.split("/"):
            continue  # Python trusts it by its source's size and second alone
        if path.is_symlink():
            yield name, _LINK, os.fsencode(path.readlink())
        elif path.is_file():
            total += path.stat().st_size
            if total > _MOST_LOOSE_BYTES:
                raise InputError(
                    f"{root} holds over 2 GiB, too much to send to a node. Measure a commit instead."
                )
            yield name, path.stat().st_mode & 0o777, path.read_bytes()


def built_files(repository: Repository) -> list[str]:
    """The libraries and kernels that git ignores, less those of environments and compile caches."""
    root = repository.root
    found: set[str] = set()
    for name in repository.list_files("--others", "--ignored", "--exclude-standard", "--directory"):
        if any(_is_others(root / folder) for folder in Path(name, "file").parents[:-1]):
            continue
        if name.endswith("/"):
            found.update(name + inner for inner in _walk(root / name, _is_others))
        else:
            found.add(name)
    if (root / ".gitmodules").exists() and repository.lookup("HEAD"):
        for path, inner, _ in submodules(repository, "HEAD"):
            found.update(f"{path}/{name}" for name in built_files(inner))
    return without_own_output(root, sorted(filter(_COMPILED.fullmatch, found)))


def working_tree_files(root: Path, repository: Repository | None, *, submodules: bool = True) -> list[str]:
    if repository is None:
        return list(_walk(root, _is_clutter))
    tracked = repository.list_files("--cached", *["--recurse-submodules"] * submodules)
    return tracked + repository.untracked_files()


def _walk(root: Path, is_left_out: Callable[[Path], bool]) -> Iterator[str]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = [name for name in subfolders if not is_left_out(Path(folder, name))]
        yield from (str(Path(folder, name).relative_to(root)) for name in files)


def _is_clutter(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name == "__pycache__" or (folder / "pyvenv.cfg").exists()


def _is_others(folder: Path) -> bool:
    """Installed, or compiled as a benchmark runs: each side gets such files for itself."""
    names = set()
    with contextlib.suppress(OSError):
        names = {entry.name for entry in folder.iterdir()}
    is_torch_extension = "build.ninja" in names and not names & {"CMakeCache.txt", "meson-info"}
    is_triton_kernel = any(name.startswith("__grp__") for name in names)
    is_environment = bool(names & {"pyvenv.cfg", "conda-meta"})
    return is_environment or is_torch_extension or is_triton_kernel or folder.name in _CACHES
