"""Finds the sources that a build has copied, packed or compiled into its products.

Such products are one commit's files under another name, whatever `build_inputs` says.
"""

import contextlib
import glob
import hashlib
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from tracker.machine.installed import is_installed

ZIP_SUFFIXES = (".whl", ".egg", ".zip", ".pyz")
_MODULE = re.compile(r".*\.(py|pyc|(abi3|cpython-[\w-]+)\.so)")
_COMMON_LINE = re.compile(rb"|#.*|(import|from) .*|\W*|pass|return|else:|try:")


def copied_patterns(tree: Path, sources: Mapping[str, bytes], products: Collection[str]) -> list[str]:
    """Globs of the copied `sources`, with the files that the build would copy if a commit added them."""
    files = [name for name in products if (tree / name).is_file() and not (tree / name).is_symlink()]
    copied = {*_same_bytes(tree, sources, files), *_same_module(tree, sources, files)}
    copied.update(_same_lines(tree, sources, files))
    return sorted({_with_siblings(PurePosixPath(name)) for name in copied})


def _with_siblings(source: PurePosixPath) -> str:
    folder = glob.escape(str(source.parent))
    if source.suffix == ".py" and folder != ".":
        return f"{folder}/**"
    if source.suffix:
        return f"{folder}/*{glob.escape(source.suffix)}"
    return glob.escape(str(source))


def _same_bytes(tree: Path, sources: Mapping[str, bytes], files: Collection[str]) -> Iterator[str]:
    sizes = {len(content) for content in sources.values() if content.strip()}
    made = set()
    for name in files:
        if (tree / name).stat().st_size in sizes:
            made.add(hashlib.sha256((tree / name).read_bytes()).digest())
    for name, content in sources.items():
        if content.strip() and hashlib.sha256(content).digest() in made:
            yield name


def _same_module(tree: Path, sources: Mapping[str, bytes], files: Collection[str]) -> Iterator[str]:
    """A module of the same name in a package of the same name: as text, as bytecode, or from Cython."""
    names = list(files)
    for name in files:
        if name.endswith(ZIP_SUFFIXES):
            with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(tree / name) as archive:
                names += archive.namelist()
    compiled = [name for name in names if _MODULE.fullmatch(name)]
    texts = [name for name in sources if name.endswith(".py")]
    modules = _module_names([*compiled, *texts])
    made = {modules[name] for name in compiled}
    for name in texts:
        if modules[name] in made:
            yield name


def _module_names(files: Collection[str]) -> dict[str, tuple[str, str]]:
    """Each file's package and module. One in a folder without `__init__` has no package."""
    paths = {name: PurePosixPath(name) for name in files}
    packages = {path.parent for path in paths.values() if path.name.startswith("__init__.")}
    modules = {}
    for name, path in paths.items():
        package = path.parent.name if path.parent in packages else ""
        modules[name] = package, path.name.partition(".")[0]
    return modules


def _same_lines(tree: Path, sources: Mapping[str, bytes], files: Collection[str]) -> Iterator[str]:
    """Half of a file's lines are in one generated file, as after `sed` or `cat`."""
    generated = [name for name in files if name.endswith(".py") and not is_installed(name)]
    if not generated:
        return
    lengths, homes = {}, defaultdict(list)
    for name, content in sources.items():
        if name.endswith(".py"):
            lines = _telling_lines(content)
            lengths[name] = len(lines)
            for line in lines:
                homes[line].append(name)
    for product in generated:
        shared: Counter[str] = Counter()
        for line in _telling_lines((tree / product).read_bytes()):
            shared.update(homes.get(line, ()))
        for name, count in shared.items():
            if 2 * count >= lengths[name]:
                yield name


def _telling_lines(content: bytes) -> set[bytes]:
    lines = {line.strip() for line in content.splitlines()}
    return {line for line in lines if not _COMMON_LINE.fullmatch(line)}
