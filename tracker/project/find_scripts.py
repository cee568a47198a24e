"""Finds a project's benchmark scripts and timing functions by reading its source. Nothing is run."""

import ast
import contextlib
import fnmatch
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath

from tracker.project.archive import working_tree_files
from tracker.project.project import Project

_MOST_BYTES = 1 << 20
_MOST_IMPORTS_DEEP = 3
_SCRIPTS_PER_EXCEPTION = 4
_TIMING = re.compile(r"\b(do_bench(_cudagraph)?|perf_report|blocked_autorange|adaptive_autorange)\b")
_CLOCKS = re.compile(r"\b(perf_counter\w*|elapsed_time|time\.time|monotonic|timeit|process_time)\b")
_SUITE = re.compile(rb"^(from tracker import|import tracker\b)", re.MULTILINE)
_NO_SCRIPTS = ("_", "test_", "setup.")
_HINTS = re.compile(rb"bench|tim(e|ing)|perf", re.IGNORECASE)


@dataclass
class FoundScripts:
    files: list[str] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)  # they match just those files
    timers: list[str] = field(default_factory=list)
    suites: list[str] = field(default_factory=list)


def find_scripts(project: Project) -> FoundScripts:
    names = working_tree_files(project.root, project.repository, submodules=False)
    sources = _Sources(project.root, {name for name in names if name.endswith(".py")})
    found, timers = FoundScripts(), set()
    for name in sorted(sources.names):
        text = sources.text(name)
        if PurePosixPath(name).name.startswith(_NO_SCRIPTS) or not _HINTS.search(os.fsencode(name) + text):
            continue
        if _SUITE.search(text):
            found.suites.append(name)
        elif _does_something(tree := sources.tree(name)) and (used := sources.timers_in(name, tree, 0)):
            found.files.append(name)
            timers |= used
    found.patterns, found.timers = _patterns(found.files, sources.names), sorted(filter(None, timers))
    return found


class _Sources:
    def __init__(self, root: Path, names: set[str]) -> None:
        self._root, self.names = root, names
        self.tree, self.timers_in = cache(self._parse), cache(self._timers_in)
        self._imports = cache(lambda name: dict(_imports(self.tree(name))))

    def text(self, name: str) -> bytes:
        with contextlib.suppress(OSError), (self._root / name).open("rb") as file:
            return file.read(_MOST_BYTES)
        return b""

    def _parse(self, name: str) -> ast.Module:
        with (
            contextlib.suppress(SyntaxError, ValueError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            return ast.parse(self.text(name))
        return ast.Module([], [])

    def _timers_in(self, name: str, code: ast.AST, depth: int) -> set[str]:
        """The timers that this part of a file reaches. One that we know already is an empty name."""
        timers = set()
        for used in set(map(_dotted_name, ast.walk(code))) - {""}:
            first, dot, rest = used.partition(".")
            full = self._imports(name).get(first, f"{PurePosixPath(name).stem}.{first}") + dot + rest
            module, _, function = full.rpartition(".")
            if _TIMING.search(function) or full == "torch.utils.benchmark.Timer":
                timers.add("")
            elif depth < _MOST_IMPORTS_DEEP and (home := self._file_of(module, name)):
                for node in self.tree(home).body:
                    if isinstance(node, ast.FunctionDef) and node.name == function:
                        timers |= {full} if _is_timer(node) else self.timers_in(home, node, depth + 1)
        return timers

    def _file_of(self, module: str, importer: str) -> str:
        path, beside = module.replace(".", "/"), importer[: importer.rfind("/") + 1]
        places = (folder + path + end for folder in (beside, "", "src/") for end in (".py", "/__init__.py"))
        return next(filter(self.names.__contains__, places), "")


def _dotted_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each imported name, and what it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((own.asname or own.name, f"{node.module}.{own.name}") for own in node.names)
        elif isinstance(node, ast.Import):
            yield from (
                (own.asname, own.name) if own.asname else (own.name.partition(".")[0],) * 2
                for own in node.names
            )


def _is_timer(function: ast.FunctionDef) -> bool:
    """It reads a clock, and calls its first argument."""
    first = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)][:1]
    calls = [_dotted_name(node.func) for node in ast.walk(function) if isinstance(node, ast.Call)]
    return bool(first) and first[0] in calls and any(map(_CLOCKS.search, calls))


def _does_something(tree: ast.Module) -> bool:
    """A module of helpers only defines things."""

    def acts(node: ast.stmt) -> bool:
        if isinstance(node, ast.If):
            return "__name__" in ast.unparse(node.test)
        calls = isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Call)
        defined = {own.name for own in tree.body if isinstance(own, ast.FunctionDef)}
        text = ast.unparse(node) if calls else ""
        return isinstance(node, ast.For | ast.With) or bool(
            _TIMING.search(text) or ".timeit(" in text or defined & set(re.findall(r"\w+", text))
        )

    return any(map(acts, tree.body))


def _patterns(scripts: Sequence[str], every: Collection[str]) -> list[str]:
    """A glob where one all but fits a folder's scripts, so that new ones are tracked too."""
    folders = defaultdict(list)
    for script in scripts:
        folders[PurePosixPath(script).parent].append(PurePosixPath(script).name)
    patterns = []
    for folder, names in folders.items():
        beside = [
            path.name for path in map(PurePosixPath, every) if path.parent == folder and path.name[0] != "_"
        ]
        glob = re.sub(r"(?<=_)[^_]*$", "", os.path.commonprefix(names)) + "*.py"  # noqa: RUF071
        others = sorted(set(fnmatch.filter(beside, glob)) - set(names))
        if len(names) > 1 and len(others) <= len(names) // _SCRIPTS_PER_EXCEPTION:
            patterns += [str(folder / glob), *(f"!{folder / name}" for name in others)]
        else:
            patterns += [str(folder / name) for name in names]
    return patterns
