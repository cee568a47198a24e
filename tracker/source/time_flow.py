"""What a function does with a timer's result, by its source: a tuner only chooses by it."""

import ast
import enum
import re
from collections.abc import Iterator

_TUNERS_NAME = re.compile(r"(?<![a-z])(auto_?)?tun(e|er|ers|ing)(?![a-z])", re.IGNORECASE)
_PICKS = ("min", "max", "sorted")
_POSITIONS = ("argmin", "argmax", "argsort", "index")
# What a tuner may do with its times. Any other function that gets them may be a report's.
_ARITHMETIC = re.compile(
    r"sum|len|mean|median|zip|enumerate|float|abs|round|list|dict|tuple|array|tensor|is(finite|inf|nan)"
    r"|get|items|values|keys|sort|item"
)
_OUTPUT = re.compile(r"print|pprint|write\w*|dumps?|info|warning|log|format|tabulate|add_row")
_FILLING = ("append", "extend", "add", "update", "setdefault")


class Use(enum.Enum):
    """What a function does with a time."""

    CHOOSES = enum.auto()
    RETURNS = enum.auto()
    OTHER = enum.auto()


def has_a_tuners_name(module: str, function: str) -> bool:
    return bool(_TUNERS_NAME.search(f"{module} {function}"))


def use_of_time(scope: ast.AST, call: ast.Call) -> Use:
    """`call` gives a time, and `scope` is the function or module around it."""
    if isinstance(scope, ast.Lambda):
        return Use.RETURNS
    return _Flow(scope, call).use()


def names_in(node: ast.AST) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]


class _Flow:
    """Follows one call's result through a function, by names alone."""

    def __init__(self, scope: ast.AST, source: ast.Call) -> None:
        self._scope, self._source = scope, source
        self._nodes = list(ast.walk(scope))
        self._locals = {n.id for n in self._nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        self._times: set[str] = set()
        known = -1
        while known < len(self._times):
            known = len(self._times)
            for target, value in self._assignments():
                if self._holds_time(value):
                    self._times.update(_roots(target))

    def use(self) -> Use:
        if self._shows_times() or not self._times <= self._locals:
            return Use.OTHER
        if any(self._holds_time(value) for value in self._returned()):
            return Use.RETURNS
        return Use.CHOOSES if self._uses_a_winner() else Use.OTHER

    def _assignments(self) -> Iterator[tuple[ast.expr, ast.expr]]:
        for node in self._nodes:
            match node:
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        yield from _unpacked(target, value)
                case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                    yield node.target, node.value
                case ast.For() | ast.comprehension():
                    yield node.target, node.iter
                case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _FILLING:
                    yield from ((owner, argument) for argument in node.args)

    def _returned(self) -> Iterator[ast.expr]:
        for node in self._nodes:
            if isinstance(node, ast.Return | ast.Yield) and node.value:
                yield node.value

    def _mentions_time(self, node: ast.AST) -> bool:
        return self._source in ast.walk(node) or not self._times.isdisjoint(names_in(node))

    def _holds_time(self, node: ast.AST) -> bool:
        if self._is_winner(node):
            return False
        if node is self._source or (isinstance(node, ast.Name) and node.id in self._times):
            return True
        return any(map(self._holds_time, ast.iter_child_nodes(node)))

    def _is_winner(self, node: ast.AST) -> bool:
        """Such as `min(times, key=times.get)`, or `times.argmin()`."""
        if not isinstance(node, ast.Call):
            return False
        if _callee(node) in _POSITIONS:
            return self._mentions_time(node)
        keys = [keyword.value for keyword in node.keywords if keyword.arg == "key"]
        return _callee(node) in _PICKS and any(node is self._source or self._mentions_time(k) for k in keys)

    def _shows_times(self) -> bool:
        """A tuner may print them, but only when it is asked to."""
        conditional = {part for node in self._nodes if isinstance(node, ast.If) for part in ast.walk(node)}
        for node in self._nodes:
            if not isinstance(node, ast.Call) or node is self._source or not self._holds_time(node):
                continue
            callee = _callee(node)
            is_reckoning = callee in (*_PICKS, *_POSITIONS, *_FILLING) or _ARITHMETIC.fullmatch(callee)
            is_on_request = (
                _is_output(node) and node in conditional and not isinstance(self._scope, ast.Module)
            )
            if not (is_reckoning or is_on_request):
                return True
        return False

    def _uses_a_winner(self) -> bool:
        winners = set(self._best_so_far())
        for target, value in self._assignments():
            if any(map(self._is_winner, ast.walk(value))):
                winners.update(_roots(target))
        if not winners <= self._locals:  # it is kept for later calls
            return True
        shown = {part for node in self._nodes if _is_output(node) for part in ast.walk(node)}
        users: list[ast.AST] = list(self._returned())
        for node in self._nodes:
            if isinstance(node, ast.Call) and node not in shown and not self._is_winner(node):
                users += [node.func, *node.args, *node.keywords]
        users += [value for target, value in self._assignments() if not set(_roots(target)) <= self._locals]
        return any(winners.intersection(names_in(user)) or self._is_winner(user) for user in users)

    def _best_so_far(self) -> Iterator[str]:
        """The names that `if time < best: best, winner = time, candidate` sets to a candidate."""
        for node in self._nodes:
            if not (isinstance(node, ast.If) and self._compares_times(node.test)):
                continue
            for statement in node.body:
                if isinstance(statement, ast.Assign):
                    for target, value in _unpacked(statement.targets[0], statement.value):
                        if names_in(value) and not self._holds_time(value):
                            yield from _roots(target)

    def _compares_times(self, test: ast.expr) -> bool:
        for node in ast.walk(test):
            if isinstance(node, ast.Compare) and all(map(self._holds_time, [node.left, *node.comparators])):
                return True
        return False


def _unpacked(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        yield from zip(target.elts, value.elts, strict=False)
    else:
        yield target, value


def _roots(target: ast.expr) -> Iterator[str]:
    """The variables that an assignment changes: `best[shape] = …` changes `best`."""
    match target:
        case ast.Name(name):
            yield name
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            for part in parts:
                yield from _roots(part)
        case ast.Subscript(value=owner) | ast.Attribute(value=owner) | ast.Starred(value=owner):
            yield from _roots(owner)


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _is_output(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(_OUTPUT.fullmatch(_callee(node)))
