"""Reads in a function's source whether it is a timer, and which of its parameters hold the calls to time."""

import ast
import re
from collections.abc import Iterator

from tracker.source.definitions import Function, dotted_name, own_nodes
from tracker.source.time_flow import names_in

_CLOCK = re.compile(r"(perf_counter|monotonic|process_time)(_ns)?|default_timer|(time\.)?time(_ns)?")
_TIMING_BLOCK = re.compile(r"profiler?|\w*timer|stopwatch", re.IGNORECASE)
_TIMEIT = ("timeit.timeit", "timeit.repeat", "timeit.Timer", "timeit")
# What these give back still makes the calls that they were given.
_PASSING_ON = ("partial", "compile", "zip", "enumerate", "list", "tuple", "dict", "sorted", "reversed")
_CHORE = re.compile(
    r"sync|set_?up|prepare|reset|flush|clear|barrier|hook|callback|clock|timer", re.IGNORECASE
)
_CALLS_TYPE = re.compile(r"call|func|fn|kernel|module|partial|any|object|list|dict|seq", re.IGNORECASE)
_ROUNDING = ("int", "ceil", "floor")
_KEEPING = re.compile(r"print|write\w*|info|log|append")


def timed_parameters(function: Function) -> list[str]:
    """Each span of a clock times one of them. Empty for a function that calls none of its parameters."""
    calls = _ParameterCalls(function)
    timed = []
    for span in clock_spans(function):
        timed += calls.likeliest_among(span)
    return list(dict.fromkeys(timed)) or calls.likeliest_among(list(ast.walk(function)))


def is_timer(function: Function) -> bool:
    """A loop that is timed inline may call a parameter too, but its annotation then says what that is."""
    timed = timed_parameters(function) if clock_spans(function) else []
    for node in ast.walk(function.args):
        if not (isinstance(node, ast.arg) and node.arg in timed):
            continue
        if not node.annotation or _CALLS_TYPE.search(ast.unparse(node.annotation)):
            return True
    return False


def clock_spans(scope: ast.AST) -> list[list[ast.AST]]:
    """The nodes that run between two readings of a clock, under the profiler, or in `timeit`."""
    nodes = [node for node in ast.walk(scope) if isinstance(node, ast.expr | ast.stmt)]
    readings = sorted(filter(_reads_clock, nodes), key=_place)
    spans: list[list[ast.AST]] = []
    for start, end in zip(readings[::2], readings[1::2], strict=False):
        spans.append([node for node in nodes if _place(start) < _place(node) < _place(end)])
    for node in nodes:
        if _is_timing_block(node) or _is_timeit(node):
            spans.append(list(ast.walk(node)))
    return spans


def only_calibrates(function: Function) -> bool:
    """All that it makes of its times is a number of repeats, which it returns."""
    nodes = list(own_nodes(function))
    times: set[str] = set()

    def holds_time(node: ast.AST) -> bool:
        if _is_count(node):
            return False
        if _reads_clock(node) or _callee(node) in ("elapsed_time", "timeit"):
            return True
        if isinstance(node, ast.Name):
            return node.id in times
        return any(map(holds_time, ast.iter_child_nodes(node)))

    counts: set[str] = set()
    for node in nodes:
        if not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) or not node.value:
            continue
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = names_in(ast.Tuple(list(targets)))
        if holds_time(node.value):
            if not all(isinstance(target, ast.Name | ast.Tuple) for target in targets):
                return False
            times.update(names)
        elif isinstance(node, ast.AugAssign) or any(map(_is_count, ast.walk(node.value))):
            counts.update(names)
    if any(_KEEPING.fullmatch(_callee(node)) and holds_time(node) for node in nodes):
        return False
    returned = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    if any(map(holds_time, returned)):
        return False
    for value in returned:
        if any(map(_is_count, ast.walk(value))) or counts.intersection(names_in(value)):
            return bool(times) or any(map(_reads_clock, nodes))
    return False


def _is_count(node: ast.AST) -> bool:
    """Such as `int(budget / estimate)`. A time that is divided by a constant only changes its unit."""
    match node:
        case ast.Call(args=[ast.BinOp(op=ast.Div(), right=divisor)]) if _callee(node) in _ROUNDING:
            return bool(names_in(divisor))
    return False


class _ParameterCalls:
    def __init__(self, function: Function) -> None:
        arguments = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
        self._order = [node.arg for node in sorted(arguments, key=_place) if node.arg not in ("self", "cls")]
        self._origins = {name: {name} for name in self._order}  # the parameters that a name may stand for
        bindings = list(_bindings(function))
        has_grown = True
        while has_grown:
            has_grown = False
            for name, value in bindings:
                if new := self._origins_of(value) - self._origins.setdefault(name, set()):
                    self._origins[name] |= new
                    has_grown = True

    def likeliest_among(self, nodes: list[ast.AST]) -> list[str]:
        """Of the parameters that these nodes call, the first that is no chore. Empty if they call none."""
        called = self._called_by(nodes)
        ordered = [name for name in self._order if name in called]
        return sorted(ordered, key=lambda name: bool(_CHORE.search(name)))[:1]

    def _called_by(self, nodes: list[ast.AST]) -> set[str]:
        called: set[str] = set()
        for node in nodes:
            if not isinstance(node, ast.Call):
                continue
            called |= self._origins_of(node.func)
            if _is_timeit(node) and node.args:
                called |= self._origins_of(node.args[0])
        return called

    def _origins_of(self, node: ast.AST) -> set[str]:
        match node:
            case ast.Name(name):
                return set(self._origins.get(name, ()))
            case ast.Lambda() | ast.FunctionDef():
                return self._called_by(list(ast.walk(node)))
            case ast.Subscript(value=part) | ast.ListComp(elt=part) | ast.DictComp(value=part):
                parts = [part]
            case ast.Call(func=ast.Attribute(value=part, attr="items" | "values")):
                parts = [part]
            case ast.Call(args=parts) if _callee(node) in _PASSING_ON:
                parts = parts[:1] if _callee(node) == "partial" else parts
            case ast.IfExp(body=one, orelse=other):
                parts = [one, other]
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                pass
            case _:
                parts = []
        return set().union(*map(self._origins_of, parts))


def _bindings(function: Function) -> Iterator[tuple[str, ast.AST]]:
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            for target in node.targets:
                if isinstance(target, ast.Name | ast.Tuple):
                    yield from ((name, node.value) for name in names_in(target))
        elif isinstance(node, ast.For | ast.comprehension):
            target = node.target
            if isinstance(target, ast.Tuple) and _callee(node.iter) == "zip":
                for part, source in zip(target.elts, getattr(node.iter, "args", ()), strict=False):
                    yield from ((name, source) for name in names_in(part))
            else:
                yield from ((name, node.iter) for name in names_in(target))
        elif isinstance(node, ast.FunctionDef) and node is not function:
            yield node.name, node


def _callee(node: ast.AST) -> str:
    if not isinstance(node, ast.Call):
        return ""
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def _reads_clock(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    if _callee(node) == "record":  # an event takes a stream at most
        return isinstance(node.func, ast.Attribute) and len(node.args) <= 1
    if node.args:
        return False
    name = ".".join(dotted_name(node.func))
    return bool(_CLOCK.fullmatch(name) or (name.count(".") == 1 and _CLOCK.fullmatch(_callee(node))))


def _is_timing_block(node: ast.AST) -> bool:
    items = node.items if isinstance(node, ast.With) else []
    names = [name for item in items for name in dotted_name(item.context_expr)[-1:]]
    return any(map(_TIMING_BLOCK.fullmatch, names))


def _is_timeit(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ".".join(dotted_name(node.func)) in _TIMEIT


def _place(node: ast.expr | ast.stmt | ast.arg) -> tuple[int, int]:
    return node.lineno, node.col_offset
