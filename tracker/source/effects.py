"""What a function may leave behind for later calls, and whether it uses names that it does not spell out."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tracker.model.footprints import AT_IMPORT
from tracker.source.definitions import Function, dotted_name, functions_in, own_nodes

LOOK_UPS = frozenset({"dir", "vars", "globals", "getmembers", "eval", "exec", "getattr", "hasattr"})
IMPORTERS = frozenset({"import_module", "__import__", "find_spec", "iter_modules", "walk_packages"})
_NO_MODULES_OF_OURS = ("self", "cls", "torch", "triton", "tl")
_CHANGERS = re.compile(
    r"append(left)?|extend|insert|add|update|setdefault|pop(item|left)?|remove|discard|clear|sort|reverse|put"
)
_IN_PLACE = re.compile(r"[a-z]\w*[a-z]_")  # as torch names them
_SETTERS = re.compile(r"_?(set|use|enable|disable|register)_\w+|putenv")
_REMEMBERING = re.compile(r"cache|memo|once|lazy|singleton", re.IGNORECASE)


@dataclass
class Effects:
    globals_written: set[str] = field(default_factory=set)
    attributes_written: set[str] = field(default_factory=set)  # of objects that it was given
    stores: bool = False  # anything at all, if only in what seems to be its own variable
    remembers: bool = False  # a decorator keeps its result
    sets_process: bool = False  # it changes another module's state, such as a flag of torch's
    looks_up_names: bool = False
    imports_by_name: bool = False


def effects_in(source: bytes) -> dict[str, Effects]:
    """By qualified name. Raises SyntaxError or ValueError for a file that does not parse."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    modules, imported = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = {alias.asname or alias.name.partition(".")[0] for alias in node.names}
            imported |= names
            modules |= names if isinstance(node, ast.Import) else set()
    found: dict[str, Effects] = defaultdict(Effects)
    for name, scope in [(AT_IMPORT, tree), *functions_in(tree)]:
        _Reader(scope, found[name], modules, imported).read()
    return found


class _Reader:
    def __init__(self, scope: ast.AST, effects: Effects, modules: set[str], imported: set[str]) -> None:
        self._scope, self._effects, self._modules, self._imported = scope, effects, modules, imported
        self._nodes = list(_running_nodes(scope))
        self._declared: set[str] = set()
        self._locals: set[str] = set()
        if isinstance(scope, Function):
            self._locals = {node.arg for node in ast.walk(scope.args) if isinstance(node, ast.arg)}
        for node in self._nodes:
            if isinstance(node, ast.Global | ast.Nonlocal):
                self._declared.update(node.names)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._locals.add(node.id)
        self._locals -= self._declared

    def read(self) -> None:
        self._effects.globals_written |= self._declared
        self._effects.stores |= bool(self._declared)
        for decorator in getattr(self._scope, "decorator_list", ()):
            self._effects.remembers |= any(map(_REMEMBERING.search, dotted_name(decorator)))
        for node in self._nodes:
            if isinstance(node, ast.Call):
                self._read_call(node)
            elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                self._note_write(dotted_name(node))

    def _read_call(self, call: ast.Call) -> None:
        *owner, name = dotted_name(call.func) or [""]
        subject = dotted_name(call.args[0]) if call.args else []
        is_of_module = len(owner) == 1 and owner[0] in self._modules  # as torch.add is
        is_imported = bool(owner) and owner[0] in self._imported
        if (_CHANGERS.fullmatch(name) and not is_of_module) or (
            _IN_PLACE.fullmatch(name) and not is_imported
        ):
            self._note_write(owner)
        elif name in ("next", "setattr") and not owner:
            self._note_write(subject)
        elif _SETTERS.fullmatch(name) and is_imported:
            self._effects.sets_process = True
        elif name in IMPORTERS:
            self._effects.imports_by_name |= not (call.args and isinstance(call.args[0], ast.Constant))
        elif name in LOOK_UPS and (not owner or name == "getmembers"):
            is_spelt_out = name.endswith("attr") and any(isinstance(a, ast.Constant) for a in call.args[1:2])
            is_elsewhere = bool(subject) and subject[0] in _NO_MODULES_OF_OURS
            self._effects.looks_up_names |= not (is_spelt_out or is_elsewhere)

    def _note_write(self, target: list[str]) -> None:
        if not target:
            return
        root, *attributes = target
        is_new_object = root == "ctx" or (root == "self" and getattr(self._scope, "name", "") == "__init__")
        if is_new_object:
            return
        self._effects.stores = True
        if root in self._locals:
            self._effects.attributes_written.update(attributes)
            return
        self._effects.globals_written.update(attributes if root in self._modules else target)
        self._effects.sets_process |= root in self._imported and bool(attributes)


def _running_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """With the statements of its classes, which run when it does."""
    for node in own_nodes(scope):
        yield node
        if isinstance(node, ast.ClassDef):
            yield from _running_nodes(node)
