"""What a change to a script's own files means for one of its cases.

The kernel is judged on one version of the benchmark. But a script may hold its kernel too, as tutorials do,
and one version would then hide the change. So what the timed call may run of the script is compared first.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from tracker.model.work import Case, ScriptCall
from tracker.node.scripts.own_files import parse_source

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class ScriptSource:
    """One side's version of a script's own files."""

    def __init__(self, texts: Mapping[str, str], script: str) -> None:
        self._definitions: dict[str, list[ast.AST]] = defaultdict(list)
        self._constants: dict[str, list[ast.AST]] = defaultdict(list)
        self._imported: dict[str, set[str]] = defaultdict(set)  # what a name stands for
        self._hidden_callees: set[str] = set()
        self._modules: list[set[str]] = []  # what each neighbour defines
        for path, text in texts.items():
            defined = self._add_file(parse_source(text))
            if PurePosixPath(path).name != PurePosixPath(script).name:
                self._modules.append(defined)

    def _add_file(self, tree: ast.Module) -> set[str]:
        defined = set()
        for node in ast.walk(tree):
            if isinstance(node, _DEFINITIONS):
                defined.add(node.name)
                self._definitions[node.name].append(node)
                # Autograd, a compiler or a registry may run these, with no trace in the call's own code.
                if node.decorator_list or isinstance(node, ast.ClassDef):
                    self._hidden_callees.add(node.name)
            elif isinstance(node, ast.alias) and node.asname:
                self._imported[node.asname].add(node.name)
        for statement in _module_statements(tree):
            for name in _assigned_by(statement):
                is_function = isinstance(getattr(statement, "value", None), ast.Lambda)
                (self._definitions if is_function else self._constants)[name].append(statement)
        return defined

    def kernel_code(self, call: ScriptCall) -> dict[str, list[str]]:
        """By name, the definitions that the call may run, and the constants that they use."""
        benchmark = set(call.callers)
        pending = {*call.functions, *self._hidden_callees}
        for defined in self._modules:
            if defined.isdisjoint(benchmark):  # it takes no part in the timing, so it may be the library
                pending |= defined
        pending |= {meant for name in pending for meant in self._imported.get(name, ())}
        pending &= self._definitions.keys()
        found: dict[str, list[str]] = {}
        while pending := pending - benchmark - found.keys():
            name = pending.pop()
            nodes = self._definitions.get(name, []) + self._constants.get(name, [])
            found[name] = list(map(ast.unparse, nodes))
            pending |= {*self._imported.get(name, ()), *_mentioned_in(nodes)}
        return {name: texts for name, texts in found.items() if texts}


def edits_its_kernel(base: ScriptSource, old: Case, head: ScriptSource, new: Case) -> bool:
    """A definition that only one side has cannot matter, unless one that both have was changed to use it."""
    assert old.call and new.call
    before, after = base.kernel_code(old.call), head.kernel_code(new.call)
    return any(before[name] != after[name] for name in before.keys() & after.keys())


def _module_statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Assign | ast.AnnAssign | ast.AugAssign):
            yield child
        elif not isinstance(child, _DEFINITIONS):
            yield from _module_statements(child)


def _assigned_by(statement: ast.stmt) -> Iterator[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]  # type: ignore[attr-defined]
    for target in targets:
        yield from (node.id for node in ast.walk(target) if isinstance(node, ast.Name))


def _mentioned_in(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Without a function's own arguments and variables."""
    for node in nodes:
        parts = list(ast.walk(node))
        local = {part.arg for part in parts if isinstance(part, ast.arg)}
        if isinstance(node, _DEFINITIONS):
            local |= {
                part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
            }
            local -= {name for part in parts if isinstance(part, ast.Global) for name in part.names}
        for part in parts:
            if isinstance(part, ast.Name) and part.id not in local:
                yield part.id
            elif isinstance(part, ast.Attribute):
                yield part.attr
