"""Reads the stack at a timing call: which of the user's functions are running, and with what values."""

import ast
import inspect
import itertools
import linecache
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from tracker.machine.installed import is_installed
from tracker.source.time_flow import names_in

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_NOT_USERS = (str(Path(__file__).parents[3]) + "/", str(Path(ast.__file__).parent) + "/", "<")
_INDEX_NAME = re.compile(r"[ij]|(\w+_)?(id|idx|index)")
_FILLING = ("append", "extend", "add", "update", "setdefault")


@dataclass(frozen=True)
class CallSite:
    """What the source says of the place where a function is waiting for a call."""

    definition: ast.AST | None = None
    call: ast.Call | None = None
    loops: tuple[tuple[str, ...], ...] = ()  # the variables of each loop around it
    assigned_to: str = ""
    # Names that say nothing lasting of one case: what is looped over, indices, counters and results so far.
    incidental: frozenset[str] = frozenset()
    counters: frozenset[str] = frozenset()  # the loops' variables that only count the turns
    looped_fields: frozenset[str] = frozenset()  # as `config.backends`


@dataclass
class Caller:
    code: CodeType
    site: CallSite
    variables: dict[str, Any]
    module: dict[str, Any]

    @property
    def is_module(self) -> bool:
        return self.code.co_name == "<module>"

    @property
    def arguments(self) -> dict[str, Any]:
        positional, rest, keywords = inspect.getargs(self.code)
        return {
            name: self.variables[name] for name in (*positional, rest, keywords) if name in self.variables
        }

    @property
    def loops(self) -> list[dict[str, Any]]:
        return [
            {name: self.variables[name] for name in names if name in self.variables}
            for names in self.site.loops
        ]


def is_users(file: str) -> bool:
    return not file.startswith(_NOT_USERS) and not is_installed(file)


def frames_up_to(last: FrameType | None) -> Iterator[FrameType]:
    """Innermost first, and without `last`."""
    frame = sys._getframe().f_back
    while frame and frame is not last:
        yield frame
        frame = frame.f_back


def callers_up_to(last: FrameType | None) -> list[Caller]:
    """A comprehension counts as a part of its function."""
    callers: list[Caller] = []
    for frame in frames_up_to(last):
        code = frame.f_code
        if not is_users(code.co_filename):
            continue
        caller = Caller(code, _site(code, frame.f_lasti), _variables(frame), frame.f_globals)
        if callers and callers[-1].code.co_name in _COMPREHENSIONS and callers[-1].code in code.co_consts:
            inner = callers.pop()
            caller.site, caller.variables = inner.site, caller.variables | inner.variables
        callers.append(caller)
    return callers


def _variables(frame: FrameType) -> dict[str, Any]:
    current = frame.f_locals
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return frame.f_globals | dict(current)
    variables = dict(current)
    if isinstance(current, dict) and not sys.gettrace():
        current.clear()  # before Python 3.13 it is a snapshot, which would keep deleted tensors alive
    return variables


def _site(code: CodeType, instruction: int) -> CallSite:
    return _site_at(code.co_filename, *next(itertools.islice(code.co_positions(), instruction // 2, None)))


@cache
def _site_at(file: str, line: int, end_line: int, column: int | None, end_column: int | None) -> CallSite:
    start, end = (line, column or 0), (end_line, end_column or 0)
    path: list[ast.AST] = [_tree(file)]
    while inner := next((node for node in _children(path[-1]) if _contains(node, start, end)), None):
        path.append(inner)
    path = path[max(at for at, node in enumerate(path) if isinstance(node, _SCOPES)) :]
    loops = [node for node in path if isinstance(node, ast.For)]
    loops += [loop for node in path for loop in getattr(node, "generators", ())]
    loops = [loop for loop in loops if not _contains(loop.iter, start, end)]
    incidental = {name for loop in loops for name in (*names_in(loop.iter), *_indices(loop))}
    incidental -= {name for loop in loops for name in names_in(loop.target) if name not in _indices(loop)}
    incidental |= set(_accumulators(path[0]))
    return CallSite(
        definition=path[0],
        call=path[-1] if isinstance(path[-1], ast.Call) else None,
        loops=tuple(tuple(n for n in names_in(loop.target) if n not in incidental) for loop in loops),
        assigned_to=next((ast.unparse(node.targets[0]) for node in path if isinstance(node, ast.Assign)), ""),
        incidental=frozenset(incidental),
        counters=frozenset(name for loop in loops for name in _counters(loop)),
        looped_fields=frozenset(field for loop in loops for field in _fields_in(loop.iter)),
    )


@cache
def _tree(file: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(file)))


def _children(node: ast.AST) -> Iterator[ast.AST]:
    """Those that have a place in the source."""
    for child in ast.iter_child_nodes(node):
        yield from [child] if hasattr(child, "lineno") else _children(child)


def _contains(node: Any, start: tuple[int, int], end: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= start and end <= (node.end_lineno, node.end_col_offset)


def _indices(loop: ast.For) -> list[str]:
    """A position in a list changes when something is put before it."""
    source = ast.unparse(loop.iter)
    if source.startswith("enumerate(") and isinstance(loop.target, ast.Tuple):
        return names_in(loop.target.elts[0])
    return names_in(loop.target) if source.startswith("range(len(") else []


def _fields_in(expression: ast.expr) -> Iterator[str]:
    for node in ast.walk(expression):
        match node:
            case ast.Attribute(value=ast.Name(name), attr=field):
                yield f"{name}.{field}"
            case ast.Subscript(value=ast.Name(name), slice=ast.Constant(str(field))):
                yield f"{name}.{field}"


def _counters(loop: ast.For) -> list[str]:
    """Values that are spelt out, as in `range(10, 14)`, are sizes or settings, whatever their name."""
    match loop.iter:
        case ast.List() | ast.Tuple() | ast.Call(args=[ast.Constant(), ast.Constant(), *_]):
            return []
    return _indices(loop) + list(filter(is_index_name, names_in(loop.target)))


def is_index_name(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name))


def lambda_body(code: CodeType) -> ast.expr | None:
    spans = [span for span in code.co_positions() if span[0] and span[2] != span[3]]
    definition = _site_at(code.co_filename, *spans[-1]).definition if spans else None
    return definition.body if isinstance(definition, ast.Lambda) else None


def _accumulators(scope: ast.AST) -> Iterator[str]:
    for node in ast.walk(scope):
        match node:
            case ast.AugAssign(target=ast.Name(name), op=ast.Add(), value=ast.Constant(1)):
                yield name
            case ast.Subscript(value=ast.Name(name), ctx=ast.Store()):
                yield name
            case ast.Attribute(value=ast.Name(name), attr=method) if method in _FILLING:
                yield name
