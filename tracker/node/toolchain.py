"""What a build's result depends on besides its files: compilers, variables and installed packages."""

import contextlib
import hashlib
import json
import os
import posixpath
import re
import shutil
import subprocess
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlparse

from tracker.machine.installed import PACKAGE_FOLDERS
from tracker.model.variables import masked
from tracker.names.digests import digest_of
from tracker.node.spawn import without_secrets

_COMPILERS = (
    *("cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "ptxas", "hipcc", "amdclang++", "rustc"),
    *("as", "ld", "cmake", "make", "ninja"),
)
_TOOLKITS = {"CUDA_HOME": "/usr/local/cuda", "CUDA_PATH": "/usr/local/cuda", "ROCM_PATH": "/opt/rocm"}
_READ_BY_COMPILERS = re.compile(
    r"CC|CXX|CPP|FC|LD|AR|AS|NVCC|HIPCC|CUDACXX|CUDAHOSTCXX|HIPCXX|CUDAARCHS|DEBUG|REL_WITH_DEB_INFO"
    r"|(C|CXX|CPP|F|LD|AS|CUDA|HIP|RUST)FLAGS|LDLIBS|LDSHARED|CPATH|(C|CPLUS)_INCLUDE_PATH|(LD_)?LIBRARY_PATH"
    r"|PKG_CONFIG_PATH|(CMAKE|SKBUILD|NVCC|HIPCC|USE)_\w+|(CUDA|CUDNN|ROCM|HIP)_(HOME|PATH|ROOT)"
    r"|TORCH_CUDA_ARCH_LIST|PYTORCH_ROCM_ARCH|(AMD)?GPU_(TARGETS|ARCHS)"
)
# A build may name these, but they differ between shells, jobs and devices and do not change its result.
_INCIDENTAL = re.compile(
    r"PATH|PYTHONPATH|HOME|PWD|OLDPWD|SHELL|SHLVL|USER|TERM|TMP|TEMP|TMPDIR|HOSTNAME|MAKE(FLAGS|LEVEL)"
    r"|MAX_JOBS|CMAKE_BUILD_PARALLEL_LEVEL|(NVCC|\w+_NUM)_THREADS|\w+_VISIBLE_DEVICES|(RAY|GITHUB|RUNNER)_\w+"
)
_BUILD_FILE = re.compile(
    r"(.*/)?(setup\.py|pyproject\.toml|(GNUm|M|m)akefile|CMakeLists\.txt|meson\.build|build\.rs|.*\.(cmake|mk))"
)
_VARIABLE_NAME = re.compile(rb"\b[A-Z][A-Z\d_]+\b")
_LARGEST_HASHED = 2 << 20
_SECONDS = 120


def words_of(command: str) -> list[str]:
    return re.findall(r"""[^\s;&|()<>'"`=]+""", command)


def build_files_in(archive: tarfile.TarFile, command: str) -> list[bytes]:
    """The texts that tell the build what to do."""
    named = {posixpath.basename(word) for word in words_of(command)}
    texts = []
    for member in archive:
        is_build_file = _BUILD_FILE.fullmatch(member.name) or posixpath.basename(member.name) in named
        if is_build_file and member.isfile() and (file := archive.extractfile(member)):
            texts.append(file.read())
    return texts


def variables_named_in(command: str, build_files: Iterable[bytes]) -> list[str]:
    names = set(re.findall(r"\$\{?(\w+)", command))
    for text in (command.encode(), *build_files):
        names.update(name.decode() for name in _VARIABLE_NAME.findall(text))
    return sorted(names)


def compilers_digest(variables: Mapping[str, str]) -> str:
    """For what is compiled as a benchmark runs."""
    return _digest(_settings(variables, ()), _programs(_COMPILERS, variables))


def toolchain_digest(
    command: str,
    named: Collection[str],
    python: str,
    variables: Mapping[str, str],
    project_folders: Collection[Path],
) -> str:
    """`named` are the variables that the build's files name. `project_folders` hold the project itself."""
    path = os.pathsep.join([str(Path(python).parent), variables.get("PATH", os.defpath)])
    variables = {**variables, "PATH": path}
    # One with a slash is one of the project's files, or a place that the build writes to.
    programs = [word for word in words_of(command) if "/" not in word]
    return _digest(
        _settings(variables, named),
        _programs([*_COMPILERS, *programs, python], variables),
        sorted(_packages(python, variables, project_folders)),
    )


def _digest(*facts: object) -> str:
    return digest_of(facts, 20)


def _settings(variables: Mapping[str, str], named: Collection[str]) -> list[tuple[str, str]]:
    """A secret counts only as being set, since each job may get a new one."""
    settings = []
    for name, value in sorted(masked(without_secrets(variables)).items()):
        is_read = name in named or _READ_BY_COMPILERS.fullmatch(name)
        if is_read and not _INCIDENTAL.fullmatch(name):
            settings.append((name, value))
    return settings


def _programs(names: Iterable[str], variables: Mapping[str, str]) -> list[list[str]]:
    """Each one's versions along the search path, since the first may be a wrapper such as ccache."""
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    folders += [f"{variables.get(name, usual)}/bin" for name, usual in _TOOLKITS.items()]
    names = list(names)
    for setting in ("CC", "CXX", "NVCC", "CUDACXX", "CUDAHOSTCXX", "HIPCXX"):
        names += variables.get(setting, "").split()
    versions = []
    for name in names:
        files: dict[Path, None] = {}
        for folder in folders:
            file = Path(folder, name)
            if file.is_absolute() and os.access(file, os.X_OK):
                files[file.resolve()] = None
        versions.append(list(dict.fromkeys(map(_version_of, files))))
    return versions


def _version_of(file: Path) -> str:
    """A small file goes by its bytes, so that installing it again changes nothing."""
    with contextlib.suppress(OSError):
        facts = file.stat()
        if facts.st_size > _LARGEST_HASHED:
            return f"{facts.st_size} {facts.st_mtime_ns}"
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return ""


def _packages(python: str, variables: Mapping[str, str], project_folders: Collection[Path]) -> Iterator[str]:
    """Any of them may bring headers or a code generator."""
    for folder in _import_path(python, variables):
        is_project = _lies_in(folder, project_folders) and folder.name not in PACKAGE_FOLDERS
        if is_project:
            continue
        if torch := _version_of(folder / "torch/version.py"):  # one version has a build for each CUDA
            yield torch
        for package in folder.glob("*.dist-info"):
            if not _lies_in(
                _installed_from(package), project_folders
            ):  # the project's version follows its commits
                yield package.name


def _import_path(python: str, variables: Mapping[str, str]) -> list[Path]:
    """An interpreter that the build itself makes probably comes from `python3`."""
    found = shutil.which(python, path=variables["PATH"])
    if not (found and Path(found).is_absolute()):
        found = "python3"
    command = [found, "-c", "import sys; print('', *sys.path[1:], sep='\\0', end='')"]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=without_secrets(variables),
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):  # the build will say what is wrong with it
        return []
    return [Path(os.fsdecode(folder)) for folder in done.stdout.split(b"\0")[1:]]


def _installed_from(package: Path) -> Path:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        address = json.loads((package / "direct_url.json").read_bytes())["url"]
        return Path(unquote(urlparse(address).path))
    return Path("/")


def _lies_in(path: Path, folders: Collection[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
