"""Finds the timers that a piece of a project's code leads to, and what would keep it from being tracked."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath

from tracker.project.python_sources import Definition, Meaning, Module, PythonSources
from tracker.project.required_arguments import required_arguments, required_parameters
from tracker.source.definitions import Function, dotted_name
from tracker.source.known_timers import is_built_in
from tracker.source.time_flow import Use, has_a_tuners_name, use_of_time
from tracker.source.timer_functions import clock_spans, is_timer, only_calibrates

_MOST_CALLS_DEEP = 4
_OTHER_BUILT_IN = re.compile(r"triton\.testing\.perf_report|torch\.utils\.benchmark\.(.*\.)?Timer(\..*)?")
_FOREIGN_TIMER = re.compile(r"_?(do_)?(bench|benchmark|timeit|time)_.*|(.*_)?bench|benchmark|timeit")
_MAY_BE_A_CLOCK = re.compile(r"time|perf_counter|monotonic|record|profile|stopwatch", re.IGNORECASE)
_MAY_BE_ARGUMENTS = re.compile(r"add_|argv|parser|click")
_TIMEIT = ("timeit.timeit", "timeit.repeat")
_STARTS_RANKS = re.compile(r".*\b(init_process_group|init_device_mesh|multiprocessing\.spawn|mp\.spawn)")


@dataclass
class Timing:
    """What a piece of code may come to do."""

    uses_built_in: bool = False
    timers: set[str] = field(default_factory=set)  # for `timers`
    tunes: bool = False  # it times, but only to choose or to calibrate
    times_inline: bool = False
    starts_ranks: bool = False
    starts_python: bool = False
    parses_arguments: bool = False
    required: list[str] = field(default_factory=list)  # arguments

    @property
    def has_timer(self) -> bool:
        return self.uses_built_in or bool(self.timers)

    def add(self, other: "Timing", *, is_own: bool) -> None:
        """A library's clocks and ranks are its own affair, unlike those of the helpers beside a script."""
        self.uses_built_in |= other.uses_built_in
        self.timers |= other.timers
        self.starts_python |= other.starts_python
        self.parses_arguments |= other.parses_arguments
        self.required = list(dict.fromkeys([*self.required, *other.required]))
        if is_own:
            self.tunes |= other.tunes
            self.times_inline |= other.times_inline
            self.starts_ranks |= other.starts_ranks


class _Outline:
    """What a function's or a module's own source says. Most mention no clock, and are read only once."""

    def __init__(self, scope: ast.AST) -> None:
        self.scope, self.references = scope, list(_references(scope))
        mentioned = " ".join(word for words, _ in self.references for word in words)
        self.reads_clocks = bool(_MAY_BE_A_CLOCK.search(mentioned) and clock_spans(scope))
        self.required = required_arguments(scope) if _MAY_BE_ARGUMENTS.search(mentioned) else []
        self.is_timer = False
        # A test's arguments are fixtures.
        if self.reads_clocks and isinstance(scope, Function) and not scope.name.startswith("test"):
            self.is_timer = is_timer(scope)


class TimingSearch:
    def __init__(self, sources: PythonSources) -> None:
        self._sources = sources
        self._of_definition = cache(self._search_definition)
        self._methods = cache(self._methods_near)
        self._outline = cache(_Outline)

    def of_script(self, module: Module) -> Timing:
        """Any of its functions may run, since a table or a decorator can lead to it unseen."""
        found = self.of_statements(module)
        for name, function in module.functions.items():
            if not self._outline(function).is_timer:  # a timer counts only where it is used
                found.add(self.of_function(Definition(module, name)), is_own=True)
        return found

    def of_statements(self, module: Module) -> Timing:
        """Those at its top level, with its main block."""
        statements = [
            node for node in module.tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)
        ]
        return self._search(module, _Outline(ast.Module(statements, [])), 0)

    def of_function(self, definition: Definition) -> Timing:
        return self._of_definition(definition, 0)

    def _search_definition(self, definition: Definition, depth: int) -> Timing:
        module = definition.module
        function = module.functions[definition.name]
        outline = self._outline(function)
        if outline.reads_clocks and only_calibrates(function):
            return Timing(tunes=True)
        if outline.is_timer:
            return Timing(timers={definition.full_name})
        if depth and has_a_tuners_name(module.name, function.name):
            return Timing()
        return self._search(module, outline, depth)

    def _search(self, module: Module, outline: _Outline, depth: int) -> Timing:
        found = Timing(times_inline=outline.reads_clocks, required=list(outline.required))
        folder = PurePosixPath(module.path).parent
        for words, call in outline.references:
            _note_habits(found, ".".join(words), call)
            for meaning in self._meanings(module, words, is_called=bool(call)):
                if isinstance(meaning, str) and call and (handed := _first_function(module, call)):
                    found.required += required_parameters(meaning, handed)
                inner = self._timing_of(meaning, call, depth)
                if inner.has_timer and call and use_of_time(outline.scope, call) is Use.CHOOSES:
                    found.tunes = True
                    continue
                is_own = isinstance(meaning, str) or PurePosixPath(meaning.module.path).parent == folder
                found.add(inner, is_own=is_own)
        return found

    def _timing_of(self, meaning: Meaning, call: ast.Call | None, depth: int) -> Timing:
        if isinstance(meaning, Definition):
            return self._of_definition(meaning, depth + 1) if depth < _MOST_CALLS_DEEP else Timing()
        if is_built_in(meaning) or _OTHER_BUILT_IN.fullmatch(meaning):
            return Timing(uses_built_in=True)
        if call and _is_foreign_timer(meaning, call):
            return Timing(timers={meaning})
        return Timing()

    def _meanings(self, module: Module, words: list[str], *, is_called: bool) -> Iterator[Meaning]:
        """Functions only. A method of an object whose class is unknown may be any of that name nearby."""
        meanings = list(self._sources.meanings(module, words))
        if not meanings and len(words) > 1 and is_called:
            yield from self._methods(module, words[-1])
        for meaning in meanings:
            if isinstance(meaning, str) or meaning.name in meaning.module.functions:
                yield meaning
            elif meaning.name in meaning.module.classes:
                for method in ("__init__", "__call__"):
                    if (name := f"{meaning.name}.{method}") in meaning.module.functions:
                        yield Definition(meaning.module, name)
            elif meaning.name:  # a method that it inherits
                yield from self._methods(meaning.module, words[-1])

    def _methods_near(self, module: Module, method: str) -> list[Definition]:
        found = []
        for near in self._sources.near(module):
            for owner in near.classes:
                if f"{owner}.{method}" in near.functions:
                    found.append(Definition(near, f"{owner}.{method}"))
        return found


def _references(scope: ast.AST) -> Iterator[tuple[list[str], ast.Call | None]]:
    """Each whole dotted name that is read, with the call of which it is the function."""
    calls: dict[ast.AST, ast.Call] = {}
    passed_over: set[ast.AST] = set()
    for node in ast.walk(scope):  # parents come first
        if isinstance(node, ast.Call):
            calls[node.func] = node
        elif isinstance(node, ast.Attribute):
            passed_over.add(node.value)
        elif isinstance(node, ast.keyword) and node.arg == "do_bench":  # an autotuner's own
            passed_over.update(ast.walk(node.value))
        if not isinstance(node, ast.Name | ast.Attribute) or node in passed_over:
            continue
        if isinstance(node.ctx, ast.Load) and (words := dotted_name(node)):
            yield words, calls.get(node)


def _first_function(module: Module, call: ast.Call) -> Function | None:
    match call.args:
        case [ast.Name(name), *_]:
            return module.functions.get(name)
    return None


def _note_habits(found: Timing, name: str, call: ast.Call | None) -> None:
    found.starts_python |= name == "sys.executable"
    found.parses_arguments |= name.endswith((".parse_args", ".parse_known_args"))
    if call and _STARTS_RANKS.fullmatch(name):
        found.starts_ranks |= "world_size=1" not in map(ast.unparse, call.keywords)


def _is_foreign_timer(name: str, call: ast.Call) -> bool:
    """An installed package's source is not read, so its function must be named and used like a timer."""
    top, function = name.partition(".")[0], name.rpartition(".")[2]
    if name not in _TIMEIT:
        is_known = top in ("torch", "triton", "pytest", "tracker") or top in sys.stdlib_module_names
        if is_known or top == name or not _FOREIGN_TIMER.fullmatch(function):
            return False
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return bool(arguments) and isinstance(arguments[0], ast.Lambda | ast.Name | ast.Attribute | ast.Call)
