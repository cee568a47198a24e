"""Finds a checkout's suites and scripts."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from tracker.bundled import bundled_folder
from tracker.errors import InputError
from tracker.harness.cases import known_kernels
from tracker.harness.process.messages import CaseFile, ScriptSettings
from tracker.model.work import CheckoutSpec, ScriptSpec


def find_case_files(spec: CheckoutSpec, root: Path) -> dict[str, CaseFile]:
    """By the name that a Case gives its file."""
    if spec.known_kernels:
        suite = Path(known_kernels.__file__).with_name("vector_add.py")
        return {suite.name: CaseFile(str(suite), suite.name, suite.stem)}
    folder = bundled_folder("jobs") if spec.suites is None else root
    files = [
        CaseFile(str(path), str(path.relative_to(folder)), path.stem)
        for pattern in (("*.py",) if spec.suites is None else spec.suites)
        for path in _matching(folder, pattern)
    ]
    return {file.name: file for file in (*files, *_scripts(spec, root))}


def _matching(folder: Path, pattern: str) -> list[Path]:
    if (folder / pattern).is_dir():
        pattern = str(Path(pattern, "*.py"))
    return [
        file
        for file in sorted(folder.glob(pattern))
        if file.suffix == ".py" and not file.name.startswith("_")
    ]


def _table_files(table: ScriptSpec, pattern: str, root: Path) -> list[Path]:
    left_out = {path for own in table.left_out for path in _matching(root, own)}
    return [path for path in _matching(root, pattern) if path not in left_out]


def _scripts(spec: CheckoutSpec, root: Path) -> Iterator[CaseFile]:
    found = {
        (table, path.relative_to(root)): _short_name(path.relative_to(root), pattern)
        for table in spec.scripts
        for pattern in table.files
        for path in _table_files(table, pattern, root)
    }
    uses = Counter(path for _, path in found)
    namesakes = Counter(name for name, _ in {(name, path) for (_, path), name in found.items()})
    for (table, path), short in found.items():
        name = short if namesakes[short] == 1 else str(path.with_suffix(""))
        label = table.table if uses[path] > 1 else ""
        suffix = f" in [scripts.{label}]" if label else ""
        borrowed = {name: text for name, text in spec.borrowed if Path(name).parent == path.parent}
        settings = ScriptSettings(name, list(table.args), list(table.timers), label, borrowed)
        yield CaseFile(str(root / path), f"{path}{suffix}", name + suffix, script=settings)


def _short_name(path: Path, pattern: str) -> str:
    """The part of its path that the pattern leaves open: `bench/*/run.py` gives `softmax/run`."""
    fixed = list(itertools.takewhile(lambda part: not set(part) & set("*?["), PurePosixPath(pattern).parts))
    return str(Path(*path.parts[min(len(fixed), len(path.parts) - 1) :]).with_suffix(""))


def check_script_files(tables: Sequence[ScriptSpec], root: Path) -> None:
    for table in tables:
        for pattern in table.files:
            if not _matching(root, pattern):
                raise InputError(f"[scripts.{table.table}] names {pattern}, where there is no Python file.")
        if table.left_out and not any(_table_files(table, pattern, root) for pattern in table.files):
            raise InputError(f"[scripts.{table.table}] has no file but those that it leaves out with '!'.")


def files_to_list(files: Collection[CaseFile], patterns: Sequence[str]) -> list[CaseFile]:
    """Listing a script runs it. That is spared where every pattern begins with another's name."""
    scripts = [file.script.name for file in files if file.script]
    named = [[name for name in scripts if own.startswith((f"{name}.", f"{name}["))] for own in patterns]
    if not (patterns and all(named)):
        return list(files)
    endings = tuple(itertools.chain(*named))
    return [file for file in files if not file.script or file.script.name.endswith(endings)]
