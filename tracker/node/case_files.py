"""Finds a checkout's suites and scripts."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from tracker.bundled import bundled_folder
from tracker.errors import InputError
from tracker.harness.cases import known_kernels
from tracker.harness.cases.scripts.call_names import SWEEP_KEY, clean
from tracker.harness.process.messages import CaseFile, ScriptSettings
from tracker.model.work import CheckoutSpec, ScriptSpec
from tracker.names.digests import digest_of

_ARGS_IN_A_NAME = re.compile(rf"[\[,]{SWEEP_KEY}=([^,\]*]*)([,\]]?)")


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
    left_out = {path for excluded in table.left_out for path in _matching(root, excluded)}
    return [path for path in _matching(root, pattern) if path not in left_out]


def _scripts(spec: CheckoutSpec, root: Path) -> Iterator[CaseFile]:
    found = {}
    for table in spec.scripts:
        for pattern in table.files:
            for file in _table_files(table, pattern, root):
                path = file.relative_to(root)
                found[table, path] = _short_name(path, pattern)
    uses = Counter(path for _, path in found)
    namesakes = Counter(name for name, _ in {(name, path) for (_, path), name in found.items()})
    for (table, path), short in found.items():
        name = short if namesakes[short] == 1 else str(path.with_suffix(""))
        label = table.table if uses[path] > 1 else ""
        borrowed = {name: text for name, text in spec.borrowed if Path(name).parent == path.parent}
        for args in table.sweep or [table.args]:
            settings = ScriptSettings(
                name=name,
                args=list(args),
                timers=list(table.timers),
                table=label,
                borrowed=borrowed,
                runner=table.runner,
                env=dict(table.env),
                timeout=table.timeout,
            )
            suffix = ""
            if table.sweep and args:
                settings.sweep_label = _sweep_label(args)
                suffix += f" {shlex.join(args)}"
            if label:
                suffix += f" in [scripts.{label}]"
            yield CaseFile(str(root / path), f"{path}{suffix}", name + suffix, script=settings)


def _sweep_label(args: Sequence[str]) -> str:
    """It depends on no other list, so that adding one renames nothing, and no two lists have the same."""
    label = clean(" ".join(args))
    words = []
    for arg in args:
        words += arg.split("=", 1) if arg.startswith("--") else [arg]
    if label.split() == words:
        return label
    digest = digest_of(list(args), 6)
    return f"{label} #{digest}".lstrip()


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
    named = [
        [name for name in scripts if pattern.startswith((f"{name}.", f"{name}["))] for pattern in patterns
    ]
    if not (patterns and all(named)):
        return list(files)
    chosen = []
    for file in files:
        if not file.script:
            chosen.append(file)
            continue
        for pattern, names in zip(patterns, named, strict=True):
            if file.script.name.endswith(tuple(names)) and _fits_args(pattern, file.script):
                chosen.append(file)
                break
    return chosen


def _fits_args(pattern: str, script: ScriptSettings) -> bool:
    """False if the pattern spells out another list of a sweep. Outside one, `args` may be any variable."""
    spelt = _ARGS_IN_A_NAME.search(pattern)
    if not (spelt and script.sweep_label):
        return True
    text, end = spelt.groups()
    return script.sweep_label == text if end else script.sweep_label.startswith(text)


def with_the_args_of(case: str, files: Sequence[CaseFile]) -> list[CaseFile]:
    """Those of a sweep's runs that are likeliest to have this case. Its name may be partial."""
    swept = [file for file in files if file.script and file.script.sweep_label]
    if _ARGS_IN_A_NAME.search(case):
        fitting = [file for file in swept if file.script and _fits_args(case, file.script)]
        if fitting:
            return fitting
    return [file for file in files if file not in swept] or swept
