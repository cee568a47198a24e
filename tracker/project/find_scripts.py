"""Sorts a project's benchmark files into those that can be tracked and those that cannot. Nothing is run."""

import ast
import enum
import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from tracker.model.script_folders import has_helpers_beside_it
from tracker.project.archive import working_tree_files
from tracker.project.project import Project
from tracker.project.python_sources import Definition, Module, PythonSources
from tracker.project.timing_search import Timing, TimingSearch
from tracker.source.definitions import dotted_name

_SCRIPTS_PER_EXCEPTION = 4
_SUITE = re.compile(rb"^(from tracker import|import tracker\b)", re.MULTILINE)
_NO_SCRIPTS = ("_", "setup.", "conftest.")
_HINTS = re.compile(rb"bench|tim(e|ing)|perf|speed|example|latenc|throughput|profil|measur", re.IGNORECASE)
_BENCHMARKS_NAME = re.compile(
    r"(?<![a-z])((micro)?bench(es|marks?)?|perf|performance|speed|latency|throughput)(?![a-z])", re.IGNORECASE
)
_STARTS_WORK = re.compile(r"bench|autorange|timeit|^run$|^main$")
_KERNEL_LIBRARIES = re.compile(r"(torch|triton)\b")
_BENCHMARK_FIXTURE = "benchmark"
_MOCKS = re.compile(rb"\b(mock|monkeypatch|patch)\b")


class Obstacle(enum.Enum):
    ARGUMENTS = enum.auto()
    PROCESSES = enum.auto()
    GPUS = enum.auto()
    INLINE = enum.auto()
    TUNER = enum.auto()
    LIBRARY = enum.auto()
    LOADED = enum.auto()
    LAUNCHER = enum.auto()
    UNIT_TESTS = enum.auto()
    NO_TIMER = enum.auto()
    SYNTAX = enum.auto()


@dataclass
class FoundFile:
    path: str
    obstacle: Obstacle | None = None  # None if it is tracked
    timing: Timing = field(default_factory=Timing)
    runner: str = "python"
    is_doubtful: bool = False  # only its neighbours could show that it is meant as a benchmark


@dataclass
class FoundScripts:
    files: list[FoundFile] = field(default_factory=list)
    suites: list[str] = field(default_factory=list)
    every_path: Collection[str] = ()  # of the project's Python files

    def tracked_by(self, runner: str) -> list[FoundFile]:
        return [file for file in self.files if file.runner == runner and not file.obstacle]

    @property
    def has_benchmarks(self) -> bool:
        return bool(self.files or self.suites)

    @property
    def tracks_any(self) -> bool:
        return bool(self.suites) or any(not file.obstacle for file in self.files)


def find_scripts(project: Project) -> FoundScripts:
    paths = working_tree_files(project.root, project.repository, submodules=False)
    sources = PythonSources(project.root, {path for path in paths if path.endswith(".py")})
    judge, found = _Judge(sources), FoundScripts(every_path=sources.paths)
    for path in sorted(sources.paths):
        text = sources.text(path)
        if PurePosixPath(path).name.startswith(_NO_SCRIPTS) or not _HINTS.search(os.fsencode(path) + text):
            continue
        is_hidden = any(part.startswith(".") for part in PurePosixPath(path).parts)
        if is_hidden and not _BENCHMARKS_NAME.search(PurePosixPath(path).name):
            continue
        if _SUITE.search(text) and b"benchmark" in text and not _has_a_tests_name(path):
            found.suites.append(path)
            continue
        try:
            file = judge.judge(path)
        except RecursionError:  # a generated expression, thousands of terms long
            file = FoundFile(path, Obstacle.SYNTAX) if _BENCHMARKS_NAME.search(path) else None
        if file:
            found.files.append(file)
    folders = {PurePosixPath(file.path).parent for file in found.tracked_by("python")} - {PurePosixPath()}
    found.files = [
        file for file in found.files if not file.is_doubtful or PurePosixPath(file.path).parent in folders
    ]
    return found


class _Judge:
    def __init__(self, sources: PythonSources) -> None:
        self._sources, self._search = sources, TimingSearch(sources)

    def judge(self, path: str) -> FoundFile | None:
        """None for a file that is no benchmark."""
        if self._sources.tree(path) is None:
            return FoundFile(path, Obstacle.SYNTAX) if self._is_named_so(path) else None
        module = self._sources.as_script(path)
        tests = [name for name in module.functions if name.rpartition(".")[2].startswith("test")]
        is_test_file = _has_a_tests_name(path)
        imports_a_runner = "pytest" in module.imports or "unittest" in module.imports
        times_in_main_block = _has_main_block(module) and self._search.of_statements(module).has_timer
        if tests and (is_test_file or imports_a_runner):
            file = self._judge_tests(path, tests)
            has_timed_tests = file and file.timing.has_timer
            is_only_tests = not _does_something(module) or (is_test_file and imports_a_runner)
            # A tutorial or a file of tests may have its benchmark in its main block.
            if has_timed_tests or (is_only_tests and not times_in_main_block):
                return file
        if is_test_file and not (times_in_main_block or self._is_named_so(path)):
            return None
        if not _does_something(module):
            return self._judge_module(module)
        file = self._judge_script(module)
        if file and not file.obstacle and is_test_file and not _has_main_block(module):
            file.obstacle = Obstacle.UNIT_TESTS
        return file

    def _is_named_so(self, path: str) -> bool:
        """A library's own name says nothing of its files, though it may end in `bench`."""
        parts = PurePosixPath(path).parts
        packages = self._sources.packages_of(path)
        if packages and not _BENCHMARKS_NAME.match(packages[0]):
            parts = parts[len(parts) - len(packages) :]
        return bool(_BENCHMARKS_NAME.search("/".join(parts)))

    def _judge_script(self, module: Module) -> FoundFile | None:
        timing = self._search.of_script(module)
        # Its own timers are known by the name of its file.
        stem = PurePosixPath(module.path).stem
        timing.timers = {re.sub(rf"^{re.escape(module.name)}\.", f"{stem}.", name) for name in timing.timers}
        is_among_scripts = self._is_named_so(module.path) or (
            has_helpers_beside_it(PurePosixPath(module.path)) and not self._is_in_library(module.path)
        )
        uses_a_librarys_timer = any(not name.startswith(f"{stem}.") for name in timing.timers)
        # Any tool may have a clock of its own.
        has_own_clock = timing.has_timer or (timing.times_inline and is_among_scripts)
        times_kernels = has_own_clock and any(map(_KERNEL_LIBRARIES.match, module.origins))
        if not (
            timing.uses_built_in or uses_a_librarys_timer or times_kernels or self._is_named_so(module.path)
        ):
            return FoundFile(module.path, Obstacle.NO_TIMER, is_doubtful=True)
        obstacle = _obstacle_of(timing)
        if self._is_in_library(module.path) and not is_among_scripts and self._is_imported(module):
            obstacle = Obstacle.LIBRARY
        elif obstacle is Obstacle.NO_TIMER and not _has_main_block(module) and self._is_imported(module):
            return None  # a helper
        return FoundFile(module.path, obstacle, timing)

    def _judge_tests(self, path: str, tests: Sequence[str]) -> FoundFile | None:
        module, timing, timed = self._sources.as_pytest_imports(path), Timing(), 0
        for name in tests:
            of_test = Timing()
            for function in (Definition(module, name), *self._fixtures_of(module, name)):
                of_test.add(self._search.of_function(function), is_own=True)
            of_test.uses_built_in |= self._uses_benchmark_fixture(module, name)
            timing.add(of_test, is_own=True)
            timed += of_test.has_timer
        timing.starts_python, timing.required = False, []
        is_named_so = self._is_named_so(path)
        if not (timed or is_named_so):
            return None
        if timed:  # its ranks may be started by its main block
            timing.starts_ranks |= self._search.of_script(module).starts_ranks
        obstacle = _obstacle_of(timing)
        is_in_benchmarks = self._is_named_so(str(PurePosixPath(path).with_name("file.py")))
        tests_a_timer = _MOCKS.search(self._sources.text(path)) and not is_in_benchmarks
        tests_a_timer = tests_a_timer or self._is_named_for_a_timer(path)
        if timed and (tests_a_timer or not (is_named_so or 2 * timed >= len(tests))):
            obstacle = Obstacle.UNIT_TESTS
        return FoundFile(path, obstacle, timing, "pytest")

    def _uses_benchmark_fixture(self, module: Module, test: str) -> bool:
        """That of a plugin, unless the project defines its own."""
        fixtures = list(self._fixtures_of(module, test))
        if any(fixture.name == _BENCHMARK_FIXTURE for fixture in fixtures):
            return False
        for user in (Definition(module, test), *fixtures):
            parameters = user.module.functions[user.name].args.args
            if any(parameter.arg == _BENCHMARK_FIXTURE for parameter in parameters):
                return True
        return False

    def _is_named_for_a_timer(self, path: str) -> bool:
        """As `test_timing.py` is, beside a `timing.py` that times the calls that it is handed."""
        file = PurePosixPath(path)
        tested = str(file.with_name(file.name.removeprefix("test_").replace("_test.py", ".py")))
        if tested == path or tested not in self._sources.paths:
            return False
        module = self._sources.as_script(tested)
        return self._search.of_script(module).has_timer and not _does_something(module)

    def _fixtures_of(self, module: Module, test: str) -> Iterator[Definition]:
        homes = [module]
        for folder in PurePosixPath(module.path).parents:
            if (conftest := str(folder / "conftest.py")) in self._sources.paths:
                homes.append(self._sources.as_pytest_imports(conftest))
        for argument in module.functions[test].args.args:
            yield from (Definition(home, argument.arg) for home in homes if argument.arg in home.functions)

    def _judge_module(self, module: Module) -> FoundFile | None:
        """One that only defines things is a benchmark if it fills in a class that times."""
        for definition in module.classes.values():
            for base in filter(None, map(dotted_name, definition.bases)):
                for meaning in self._sources.meanings(module, base):
                    if (
                        isinstance(meaning, Definition)
                        and meaning.module.path != module.path
                        and self._times(meaning)
                    ):
                        return FoundFile(module.path, Obstacle.LOADED)
        return None

    def _times(self, kind: Definition) -> bool:
        if not _BENCHMARKS_NAME.search(re.sub(r"(?=[A-Z])", " ", kind.name)):
            return False
        methods = [name for name in kind.module.functions if name.startswith(f"{kind.name}.")]
        return any(self._search.of_function(Definition(kind.module, name)).has_timer for name in methods)

    def _is_in_library(self, path: str) -> bool:
        packages = self._sources.packages_of(path)
        return bool(packages) and not re.match("bench|perf|script|tutorial|example|test", packages[0])

    def _is_imported(self, module: Module) -> bool:
        stem = PurePosixPath(module.path).stem
        for other, text in self._texts.items():
            if other == module.path or os.fsencode(stem) not in text:
                continue
            for origin in self._sources.as_script(other).origins:
                if f"{origin}.".startswith(f"{module.name}.") or origin.startswith(f"{stem}."):
                    return True
        return False

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        return {path: self._sources.text(path) for path in self._sources.paths}


def _obstacle_of(timing: Timing) -> Obstacle | None:
    if timing.starts_ranks:
        return Obstacle.GPUS
    if timing.has_timer:
        if timing.required:
            return Obstacle.ARGUMENTS
        return Obstacle.PROCESSES if timing.starts_python and timing.parses_arguments else None
    if timing.times_inline:
        return Obstacle.INLINE
    if timing.starts_python:
        return Obstacle.LAUNCHER
    return Obstacle.TUNER if timing.tunes else Obstacle.NO_TIMER


def _has_a_tests_name(path: str) -> bool:
    return PurePosixPath(path).name.startswith("test_") or path.endswith("_test.py")


def _does_something(module: Module) -> bool:
    """A module of helpers only defines things."""
    for node in module.tree.body:
        if isinstance(node, ast.For | ast.With | ast.While):
            return True
        if not isinstance(node, ast.Expr | ast.Assign):
            continue
        for call in (inner for inner in ast.walk(node) if isinstance(inner, ast.Call)):
            words = dotted_name(call.func) or [""]
            has_lambda = any(isinstance(argument, ast.Lambda) for argument in call.args)
            is_statement = isinstance(node, ast.Expr) and len(words) == 1
            if words[0] in module.functions or has_lambda or is_statement or _STARTS_WORK.search(words[-1]):
                return True
    return _has_main_block(module)


def _has_main_block(module: Module) -> bool:
    return any(isinstance(node, ast.If) and "__name__" in ast.unparse(node.test) for node in module.tree.body)


def patterns_for(scripts: Sequence[str], every: Collection[str]) -> list[str]:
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
