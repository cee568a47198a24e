"""Splits a file into what runs at import and what each function does, with no comments or line numbers.

A `def` runs at import too. But one that only binds its name can matter only to code that uses that name, so
it is taken out of the module's statements. Moving or adding it then leaves those as they were.
"""

import ast
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from tracker.model.footprints import AT_IMPORT
from tracker.source.definitions import Function, dotted_name, functions_in, own_nodes

# These neither call the function nor register it anywhere.
_INERT_DECORATORS = re.compile(
    r"staticmethod|classmethod|property|(contextlib\.)?contextmanager"
    r"|(functools\.)?(cache|lru_cache|cached_property)"
    r"|triton\.(jit|autotune|heuristics)|torch\.(compile|no_grad|inference_mode)"
)


class Outline:
    def __init__(self, source: bytes) -> None:
        """Raises SyntaxError or ValueError for a file that does not compile."""
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            compile(tree, "", "exec", dont_inherit=True)
        self.docstrings = sorted(_take_docstrings(tree))
        self.bodies: dict[str, str] = defaultdict(str)  # by qualified name
        self.signatures: dict[str, str] = defaultdict(str)
        # What inert definitions evaluate, with the number of statements before the first that does.
        self._evaluated: dict[str, int] = {}
        self._names: dict[Function, str] = {}
        for name, function in list(functions_in(tree)):
            self._take_body(name, function)
        self._take_inert_definitions(tree, None)
        self.bodies[AT_IMPORT] = ast.unparse(tree)

    def imports_as(self, old: "Outline") -> bool:
        """Whether importing it does nothing that importing `old` did not. A new annotation may fail."""
        if self.bodies[AT_IMPORT] != old.bodies[AT_IMPORT]:
            return False
        return all(old._evaluated.get(text, place + 1) <= place for text, place in self._evaluated.items())

    def users_of(self, words: Collection[str]) -> Iterator[str]:
        """The functions that mention any of these, as a name or in a string."""
        pattern = re.compile("|".join(map(_as_word, words)))
        return (name for name, body in self.bodies.items() if pattern.search(body))

    def _take_body(self, name: str, function: Function) -> None:
        is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))
        self.bodies[name] += ast.unparse(ast.Module(function.body, [])) + "\n\n"
        function.body = [ast.Expr(ast.Yield()) if is_generator else ast.Pass()]
        self.signatures[name] += ast.unparse(function)
        self._names[function] = name

    def _take_inert_definitions(self, scope: ast.Module | ast.ClassDef, place: int | None) -> None:
        """`place` is a class's among the module's statements."""
        inert = [node for node in scope.body if isinstance(node, Function) and _is_inert(node)]
        uses = _name_uses(scope)
        kept: list[ast.stmt] = []
        loose_names, calls = [], 0
        for node in scope.body:
            here = len(kept) if place is None else place
            if isinstance(node, ast.ClassDef):
                self._take_inert_definitions(node, here)
            if not (isinstance(node, Function) and node in inert):
                kept.append(node)
                calls += _may_call(node)
                continue
            for expression in _evaluated_by(node):
                self._evaluated.setdefault(ast.unparse(expression), here)
            # A statement that calls a function must stay after it.
            self.bodies[self._names[node]] += f"# {calls}"
            if uses[node.name] > 1 or node.name.startswith("__"):
                kept.append(ast.Expr(ast.Name(node.name)))
            else:
                loose_names.append(node.name)
        if isinstance(scope, ast.ClassDef):  # a base class may call a new method, by a name that we never see
            kept += [ast.Expr(ast.Name(name)) for name in sorted(loose_names)]
        scope.body = kept


def _as_word(word: str) -> str:
    start = r"\b" if word[0].isalnum() or word[0] == "_" else ""
    return rf"{start}{re.escape(word)}(?!\w)"


def _take_docstrings(tree: ast.Module) -> Iterator[str]:
    """With the strings that follow them, which do nothing."""
    for node in ast.walk(tree):
        while isinstance(node, ast.Module | ast.ClassDef | Function):
            text = ast.get_docstring(node, clean=False)
            if text is None:
                break
            del node.body[0]
            yield f"{getattr(node, 'name', '')} {text}"


def _name_uses(scope: ast.AST) -> Counter[str]:
    """How often each name is bound or read. The functions' bodies have been taken out."""
    uses: Counter[str] = Counter()
    for node in ast.walk(scope):
        if isinstance(node, ast.Name):
            uses[node.id] += 1
        elif isinstance(node, ast.alias):
            uses[node.asname or node.name] += 1
    uses.update(node.name for node in own_nodes(scope) if isinstance(node, Function | ast.ClassDef))
    return uses


def _may_call(statement: ast.stmt) -> bool:
    for node in ast.walk(statement):
        if isinstance(node, ast.Call | ast.ClassDef) or getattr(node, "decorator_list", None):
            return True
    return False


def _is_inert(function: Function) -> bool:
    defaults = filter(None, [*function.args.defaults, *function.args.kw_defaults])
    if any(isinstance(node, ast.Name) for default in defaults for node in ast.walk(default)):
        return False
    names = (".".join(dotted_name(decorator)) for decorator in function.decorator_list)
    return all(map(_INERT_DECORATORS.fullmatch, names))


def _evaluated_by(function: Function) -> Iterator[ast.expr]:
    """Whatever could raise an error."""
    arguments = function.args
    annotations = [node.annotation for node in ast.walk(arguments) if isinstance(node, ast.arg)]
    defaults = [*arguments.defaults, *arguments.kw_defaults]
    for expression in (*function.decorator_list, *annotations, *defaults, function.returns):
        if expression and not isinstance(expression, ast.Constant):
            yield expression
