"""Names a script's timing calls, so that an edit to one case leaves the others their history.

A call is named by itself where possible: by the function that makes its inputs, that function's arguments,
and the loops around it. Only calls that would then share a name get more, from their spare parameters.
"""

import ast
import builtins
import hashlib
import inspect
from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from tracker.harness.cases.definition import case_name
from tracker.harness.cases.scripts.callers import Caller, names_in
from tracker.harness.cases.scripts.timers import TimedCall
from tracker.harness.cases.scripts.values import (
    Params,
    clean,
    function_name,
    holds_tensors,
    is_label,
    is_prepared,
    params_of,
    spare_params_of,
)
from tracker.harness.process.messages import ScriptSettings

_UNTELLING = ("<module>", "<lambda>", "main")


@dataclass(frozen=True)
class CallName:
    benchmark: str
    params: Params
    spares: Sequence[Params] = field(default=(), compare=False)  # the most lasting first

    def __str__(self) -> str:
        return case_name(self.benchmark, self.params)


def maker_of(callers: Sequence[Caller]) -> int:
    """The index of the innermost function that is not handed the inputs, and so makes them."""
    makes = (own.code.co_name != "<lambda>" and not _is_handed_inputs(own) for own in callers)
    return next((index for index, does in enumerate(makes) if does), len(callers) - 1)


def _is_handed_inputs(caller: Caller) -> bool:
    enclosing = [caller.variables.get(name) for name in caller.code.co_freevars]
    return any(map(is_prepared, caller.arguments.values())) or any(map(holds_tensors, enclosing))


def _name(script: ScriptSettings, function: str, params: Params, spares: Sequence[Params] = ()) -> CallName:
    benchmark = script.name if function in _UNTELLING else f"{script.name}.{function}"
    return CallName(benchmark, params | ({"script": clean(script.table)} if script.table else {}), spares)


def name_point(script: ScriptSettings, function: Any, arguments: Mapping[str, Any], plot: str) -> CallName:
    """For one combination of a `perf_report`'s axes."""
    spares = [spare_params_of(arguments), {"plot": clean(plot)}]
    return _name(script, getattr(function, "__name__", "main"), params_of(arguments), spares)


def name_call(script: ScriptSettings, callers: Sequence[Caller], call: TimedCall) -> CallName:
    at = maker_of(callers)
    maker, params = callers[at], dict(call.labels)
    params |= params_of(_telling(maker, maker.arguments))
    for index, caller in enumerate(callers):
        # A loop further out counts only if it does not hand its variable on, under whatever name.
        passed = names_in(caller.site.call) if index > at and caller.site.call else []
        for loop in caller.loops:
            _add_new(params, params_of({key: value for key, value in loop.items() if key not in passed}))
    for helper in callers[:at]:
        words = params_of({key: value for key, value in helper.arguments.items() if isinstance(value, str)})
        _add_new(params, words)
    if not any(map(is_label, params.values())) and (
        callee := clean(call.statement) or _lasting_callee(maker)
    ):
        params["call"] = callee
    return _name(script, maker.code.co_name, params)


def _add_new(params: Params, more: Params) -> None:
    """One word under two keys would keep a kernel from its baseline, which differs in a single key."""
    params |= {
        k: text
        for k, text in more.items()
        if k not in params and not (is_label(text) and text in params.values())
    }


def _telling(caller: Caller, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in caller.site.incidental}


def spare_params(callers: Sequence[Caller], call: TimedCall) -> list[Params]:
    given: Params = {}
    own: Params = {}
    for caller in callers:
        loops = {name: value for loop in caller.loops for name, value in loop.items()}
        given |= {
            k: v
            for k, v in spare_params_of(loops | _telling(caller, caller.arguments)).items()
            if k not in given
        }
        # A float is most likely an earlier result.
        others = {
            k: v
            for k, v in _telling(caller, caller.variables).items()
            if not isinstance(v, float | dict | list)
        }
        own |= {k: v for k, v in spare_params_of(others).items() if k not in own}
    maker = callers[maker_of(callers)]
    timed = _timed_expression(maker)
    return [
        call.labels,
        {"call": clean(call.statement) or _callee_text(timed)},
        given,
        {
            "caller": ".".join(
                own.code.co_name for own in reversed(callers) if own.code.co_name not in _UNTELLING
            )
        },
        {"result": clean(maker.site.assigned_to)},
        {"call": clean(ast.unparse(timed)) if timed else ""},
        own,
    ]


def source_hash(callers: Sequence[Caller]) -> str:
    maker = callers[maker_of(callers)]
    node = maker.site.call if maker.is_module else maker.site.definition
    return _hash_of(node) if node else ""


@cache  # one function makes hundreds of cases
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


def unique_names(calls: Sequence[CallName]) -> list[str]:
    names = dict(enumerate(calls))
    for tier in range(max((len(call.spares) for call in calls), default=0)):
        for group in _namesakes(names):
            for key in dict.fromkeys(key for index in group for key in _spares(names[index], tier)):
                for alike in _namesakes({index: names[index] for index in group}):
                    _tell_apart(names, alike, tier, key)
    for group in _namesakes(names):
        for number, index in enumerate(group[1:], 2):
            names[index] = replace(names[index], params=names[index].params | {"repeat": str(number)})
    return list(map(str, names.values()))


def _spares(name: CallName, tier: int) -> Params:
    return name.spares[tier] if tier < len(name.spares) else {}


def _tell_apart(names: dict[int, CallName], alike: Sequence[int], tier: int, key: str) -> None:
    texts = [_spares(names[index], tier).get(key) for index in alike]
    if None not in texts and len(set(texts)) > 1:
        for index, text in zip(alike, texts, strict=True):
            names[index] = replace(names[index], params=names[index].params | ({key: text} if text else {}))


def _namesakes(names: Mapping[int, CallName]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, name in names.items():
        groups[str(name)].append(index)
    return [group for group in groups.values() if len(group) > 1]
