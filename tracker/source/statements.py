"""The statements of a kernel's source, in a form that comments and layout do not change."""

import ast
import contextlib
import copy
import re
import warnings
from collections.abc import Collection, Iterator
from typing import NamedTuple

_C_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_BLOCKS = ("body", "orelse", "finalbody")


class Statement(NamedTuple):
    first: int
    last: int  # of a compound statement, the last line of its head
    text: str
    function: str  # the innermost. Empty in other languages than Python, where each line is a statement


def statements_of(path: str, source: str) -> list[Statement]:
    """In order. Empty for Python that does not compile."""
    if not path.endswith(".py"):
        return list(_lines_of_code(source))
    with (
        contextlib.suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return list(_python_statements(ast.parse(source).body, "", 0))
    return []


def statements_by_line(statements: Collection[Statement]) -> dict[int, Statement]:
    by_line: dict[int, Statement] = {}
    for statement in statements:
        for line in range(statement.first, statement.last + 1):
            by_line.setdefault(line, statement)
    return by_line


def _lines_of_code(source: str) -> Iterator[Statement]:
    code = _C_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), source)
    for number, line in enumerate(code.split("\n"), 1):
        if text := "".join(line.split()):
            yield Statement(number, number, text, "")


def _python_statements(nodes: list[ast.stmt], function: str, depth: int) -> Iterator[Statement]:
    """Only those in functions. Depth is part of the text, since a move into a loop is an edit."""
    for node in nodes:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue  # a docstring
        owner, indent = function, depth
        if isinstance(node, ast.FunctionDef):
            owner, indent = node.name, 0
        blocks = [getattr(node, name) for name in _BLOCKS if hasattr(node, name)]
        blocks[1:1] = [handler.body for handler in getattr(node, "handlers", ())]
        if owner:
            last = node.end_lineno or node.lineno
            if blocks:
                last = max(node.lineno, blocks[0][0].lineno - 1)
            yield Statement(node.lineno, last, " " * indent + _head_of(node), owner)
        for block in blocks:
            yield from _python_statements(block, owner, indent + 1)


def _head_of(node: ast.stmt) -> str:
    """Decorators are left out: they hold launch settings, such as an autotuner's."""
    head = copy.copy(node)
    for name in (*_BLOCKS, "handlers", "decorator_list"):
        if hasattr(head, name):
            setattr(head, name, [])
    return ast.unparse(head)
