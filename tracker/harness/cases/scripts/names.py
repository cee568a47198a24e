"""Names a script's timing calls, so that an edit to one case leaves the others their history.

A call is named by itself where possible: by the function that makes its inputs, that function's arguments,
and the loops around it. Only calls that would then share a name get more, from their spare parameters.
"""

import ast
import builtins
import functools
import hashlib
import inspect
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from tracker.harness.cases.scripts.call_names import SWEEP_KEY, CallName, clean
from tracker.harness.cases.scripts.callers import Caller, is_index_name, lambda_body
from tracker.harness.cases.scripts.case import TimedCall
from tracker.harness.cases.scripts.inputs import spell_shapes, tensors_among
from tracker.harness.cases.scripts.values import (
    Params,
    fields_of,
    function_name,
    has_fields,
    holds_tensors,
    is_label,
    is_local_function,
    needs_arguments,
    params_of,
    spare_params_of,
)
from tracker.harness.checking.outputs import objects_reachable_from
from tracker.harness.process.messages import ScriptSettings
from tracker.source.time_flow import names_in

_UNTELLING = ("<module>", "<lambda>", "main")
_FLOAT = re.compile(r"-?\d+(\.\d+|(\.\d+)?e[-+]\d+)")


class FormerNaming:
    """Names a call as release 0.1 did. Stored series have such names, and are joined to today's by them."""

    def __init__(
        self,
        script: ScriptSettings,
        callers: Sequence[Caller],
        call: TimedCall,
        inputs: Sequence[torch.Tensor],
    ) -> None:
        """`callers` are innermost first."""
        self._script, self._callers, self._call, self._inputs = script, callers, call, inputs
        self._at = self._find_maker()
        self._maker = callers[self._at]

    def name(self) -> CallName:
        params = self._params()
        if not any(map(is_label, params.values())):
            callee = clean(self._call.statement) or _lasting_callee(self._maker)
            params |= {"call": callee} if callee else {}
        return call_name(self._script, self._maker.code.co_name, params, self._spares())

    def name_point(self, function: Any, arguments: Mapping[str, Any], plot: str) -> CallName:
        """For a call within one combination of a `perf_report`'s axes."""
        point = name_point(self._script, function, arguments, plot)
        spares = call_name(self._script, "", {}, self._spares()).spares
        return CallName(point.benchmark, self._with_provider(point.params), [*point.spares, *spares])

    def source_hash(self) -> str:
        site = self._maker.site
        node = site.call if self._maker.is_module else site.definition
        return _hash_of(node) if node else ""

    def _find_maker(self) -> int:
        """The innermost function that is not handed the inputs, and so makes them."""
        for index, caller in enumerate(self._callers):
            enclosing = [caller.variables.get(name) for name in caller.code.co_freevars]
            is_handed = any(map(self._brings_inputs, caller.arguments.values()))
            if not (caller.code.co_name == "<lambda>" or is_handed or any(map(holds_tensors, enclosing))):
                return index
        return len(self._callers) - 1

    def _brings_inputs(self, argument: Any) -> bool:
        return is_local_function(argument) or holds_tensors(argument)

    def _params(self) -> Params:
        params = self._call.labels | params_of(self._arguments())
        for index, caller in enumerate(self._callers):
            # A loop further out counts only if it does not hand its variable on, under whatever name.
            passed = self._passed_on(caller.site.call) if index > self._at and caller.site.call else []
            for loop in caller.loops:
                kept = {key: value for key, value in loop.items() if key not in passed}
                _add_new(params, self._loop_params(kept))
        for helper in self._callers[: self._at]:
            words = {key: value for key, value in helper.arguments.items() if isinstance(value, str)}
            _add_new(params, params_of(words))
        return params

    def _arguments(self) -> dict[str, Any]:
        return _telling(self._maker, self._maker.arguments)

    def _with_provider(self, params: Params) -> Params:
        return params

    def _passed_on(self, call: ast.Call) -> list[str]:
        return names_in(call)

    def _loop_params(self, variables: Mapping[str, Any]) -> Params:
        return params_of(variables)

    def _callee(self) -> str:
        return _callee_text(_timed_expression(self._maker))

    def _spares(self) -> list[Params]:
        given: Params = {}
        others: Params = {}
        for caller in self._callers:
            loops = {name: value for loop in caller.loops for name, value in loop.items()}
            _add_missing(given, spare_params_of(loops | _telling(caller, caller.arguments)))
            # A float is most likely an earlier result.
            variables = _telling(caller, caller.variables).items()
            lasting = {name: value for name, value in variables if not isinstance(value, float | dict | list)}
            _add_missing(others, spare_params_of(lasting))
        functions = [caller.code.co_name for caller in reversed(self._callers)]
        timed = _timed_expression(self._maker)
        return [
            self._call.labels,
            {"call": clean(self._call.statement) or self._callee()},
            given,
            {"caller": ".".join(name for name in functions if name not in _UNTELLING)},
            {"result": clean(self._maker.site.assigned_to)},
            {"call": clean(ast.unparse(timed)) if timed else ""},
            others,
        ]


class Naming(FormerNaming):
    """Also names a local function for what it is, and an index for the inputs that it stands for."""

    def _brings_inputs(self, argument: Any) -> bool:
        if not is_local_function(argument):
            return holds_tensors(argument)
        # Otherwise it is a setting, such as a mask's function.
        return not needs_arguments(argument) or holds_tensors(argument) or self._is_timed(argument)

    def _is_timed(self, function: Any) -> bool:
        """Whether the timed call is this function, or a lambda that only calls it."""
        timed = getattr(self._call.function, "func", self._call.function)
        body = lambda_body(timed.__code__) if inspect.isfunction(timed) else None
        if isinstance(body, ast.Call) and isinstance(body.func, ast.Name):
            timed = self._callers[0].variables.get(body.func.id)
        return timed is function

    def _passed_on(self, call: ast.Call) -> list[str]:
        """`examples[name]()` hands on nothing."""
        return names_in(call) if call.args or call.keywords or isinstance(call.func, ast.Name) else []

    def _params(self) -> Params:
        params = self._with_provider(super()._params())
        if not any(map(is_label, params.values())):
            params |= self._local_functions(_telling(self._maker, self._maker.arguments))
        if (indices := self._indices_in(params)) and (shapes := self._shapes()):
            return _without(params, indices) | {"inputs": shapes}
        return params

    def _arguments(self) -> dict[str, Any]:
        """Without a table of settings from which a loop has taken one: its other rows are other cases."""
        rows = {id(value) for loop in self._maker.loops for value in loop.values() if has_fields(value)}
        arguments = {}
        for name, value in super()._arguments().items():
            if not (isinstance(value, dict) and rows.intersection(map(id, value.values()))):
                arguments[name] = value
        return arguments | self._fields_beside_looped_ones()

    def _fields_beside_looped_ones(self) -> dict[str, Any]:
        """In a loop over `config.backends`, `config.shape` still says which case this is."""
        looped, found = self._maker.site.looped_fields, {}
        for name, value in self._maker.arguments.items():
            fields = fields_of(value) or {}
            others = {key: field for key, field in fields.items() if f"{name}.{key}" not in looped}
            if len(others) < len(fields):
                found[name] = others
        return found

    def _with_provider(self, params: Params) -> Params:
        """For one of several calls that a timer was handed. Their names must differ in one key only."""
        if not self._call.provider:
            return params
        words = set(filter(is_label, self._call.providers))
        params = {key: text for key, text in params.items() if text not in words}
        return params | {"timed" if "provider" in params else "provider": self._call.provider}

    @functools.cached_property
    def _counting(self) -> list[Caller]:
        return [caller for caller in self._callers if caller.site.counters]

    def _indices_in(self, params: Params) -> Params:
        counts = {
            str(caller.variables.get(name)) for caller in self._counting for name in caller.site.counters
        }
        return {key: text for key, text in params.items() if is_index_name(key) and text in counts}

    def _shapes(self) -> str:
        """Of the inputs that a counting loop hands out. One provider may hold more, such as its weights."""
        held = set(map(id, self._inputs))
        for caller in self._counting[:1]:
            for candidates in (caller.loops, [caller.variables]):
                handed_out = tensors_among(objects_reachable_from(*candidates))
                if tensors := [tensor for tensor in handed_out if id(tensor) in held]:
                    return spell_shapes(tensors)
        return spell_shapes(self._inputs)

    def _loop_params(self, variables: Mapping[str, Any]) -> Params:
        params = params_of(variables)
        if any(map(is_label, params.values())):
            return params
        return params | self._local_functions(variables)

    def _local_functions(self, variables: Mapping[str, Any]) -> Params:
        names = {key: self._local_name(value) for key, value in variables.items() if is_local_function(value)}
        return {key: name for key, name in names.items() if name}

    def _local_name(self, function: Any) -> str:
        """The variable that it was first given to, or else what it calls."""
        for caller in reversed(self._callers):
            borrowed = {*caller.arguments, *(name for loop in caller.site.loops for name in loop)}
            for name, value in caller.variables.items():
                if value is function and name not in borrowed:
                    return name
        function = getattr(function, "func", function)
        if body := inspect.isfunction(function) and lambda_body(function.__code__):
            return clean(ast.unparse(body))
        return clean(getattr(function, "__name__", ""))

    def _callee(self) -> str:
        callee = super()._callee()
        is_named_already = any(is_local_function(loop.get(callee)) for loop in self._maker.loops)
        return "" if is_named_already else callee

    def _callee_in_helper(self) -> str:
        """Where a helper is handed the inputs and picks the call itself."""
        for helper in self._callers[: self._at]:
            callee = _callee_text(_timed_expression(helper))
            if callee and callee.partition(".")[0] not in (*helper.arguments, *helper.code.co_freevars):
                return callee
        return ""

    def _spares(self) -> list[Params]:
        autocast = torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")
        modes = {"grad": "" if torch.is_grad_enabled() else "off", "autocast": "on" if autocast else ""}
        tiers, indices = [], Params()
        labels, callee, *later, variables = super()._spares()
        # A record may hold an earlier call's time.
        lasting = {key: text for key, text in variables.items() if not _FLOAT.fullmatch(text)}
        for tier in (labels, callee, {"call": self._callee_in_helper()}, *later, lasting):
            tiers.append(_without(tier, self._indices_in(tier)))
            indices |= self._indices_in(tier)
        return [*tiers, {"inputs": self._shapes()}, modes, indices]


def name_point(script: ScriptSettings, function: Any, arguments: Mapping[str, Any], plot: str) -> CallName:
    spares = [spare_params_of(arguments), {"plot": clean(plot)}]
    return call_name(script, getattr(function, "__name__", "main"), params_of(arguments), spares)


def call_name(script: ScriptSettings, function: str, params: Params, spares: Iterable[Params]) -> CallName:
    benchmark = script.name if function in _UNTELLING else f"{script.name}.{function}"
    table = {"script": clean(script.table)} if script.table else {}
    if script.sweep_label:
        params = _making_way(params) | {SWEEP_KEY: script.sweep_label}
        spares = map(_making_way, spares)
    return CallName(benchmark, params | table, list(spares))


def _making_way(params: Params) -> Params:
    """The script's own variable must not hide which list of a sweep it runs with."""
    return {f"own_{key}" if key == SWEEP_KEY else key: text for key, text in params.items()}


def _add_new(params: Params, more: Params) -> None:
    """One word under two keys would keep a kernel from its baseline, which differs in a single key."""
    words = set(filter(is_label, params.values()))
    _add_missing(params, {key: text for key, text in more.items() if text not in words})


def _add_missing(params: Params, more: Params) -> None:
    for key, text in more.items():
        params.setdefault(key, text)


def _without(params: Params, keys: Params) -> Params:
    return {key: text for key, text in params.items() if key not in keys}


def _telling(caller: Caller, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in caller.site.incidental}


@functools.cache  # one function makes hundreds of cases
def _hash_of(node: ast.AST) -> str:
    return hashlib.sha256(ast.dump(node).encode()).hexdigest()[:12]


def _timed_expression(caller: Caller) -> ast.expr | None:
    call = caller.site.call
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)] if call else []
    for argument in arguments:
        if isinstance(argument, ast.Lambda):
            return argument.body
    match arguments:
        case [ast.Call(func=maker, args=[function, *_]), *_] if ast.unparse(maker).endswith("partial"):
            return function
        case [ast.Name() | ast.Attribute() as function, *_]:
            return function
    return None


def _callee_text(expression: ast.expr | None) -> str:
    """`norm(x).backward(dy)` is `norm.backward`."""
    match expression:
        case ast.Call(func=function):
            return _callee_text(function)
        case ast.Attribute(value=owner, attr=name):
            return f"{_callee_text(owner)}.{name}".lstrip(".")
        case ast.Name(name):
            return name
    return ""


def _lasting_callee(caller: Caller) -> str:
    """Without the name of a variable, which may be changed at any time."""
    root, dot, rest = _callee_text(_timed_expression(caller)).partition(".")
    value = ChainMap(caller.variables, caller.module, vars(builtins)).get(root)
    return root + dot + rest if inspect.ismodule(value) or function_name(value) == root else rest
