"""Finds a file's functions, under the names that their code has when it runs."""

import ast
from collections.abc import Iterator
from types import CodeType

Function = ast.FunctionDef | ast.AsyncFunctionDef


def name_of_code(code: CodeType) -> str:
    """A lambda or a comprehension counts as the function around it."""
    return ".".join(part for part in code.co_qualname.split(".") if not part.startswith("<"))


def functions_in(scope: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """Each comes after the functions inside it."""
    global_names = set()
    for node in own_nodes(scope):
        if isinstance(node, ast.Global):
            global_names.update(node.names)
        elif isinstance(node, Function | ast.ClassDef):
            name = node.name if node.name in global_names else prefix + node.name
            yield from functions_in(node, f"{name}.")
            if not isinstance(node, ast.ClassDef):
                yield name, node


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Those of its body, in order, without what is inside its functions and classes."""
    pending = list(reversed(getattr(scope, "body", [])))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Function | ast.ClassDef):
            pending += reversed(list(ast.iter_child_nodes(node)))


def dotted_name(node: ast.AST) -> list[str]:
    """`a.b[0].c()` gives a, b and c. Empty where it does not start with a name."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Call):
        return dotted_name(node.func)
    if isinstance(node, ast.Subscript):
        return dotted_name(node.value)
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
        return [*owner, node.attr]
    return []
