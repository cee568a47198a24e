"""Finds the calls among the arguments of a library's own timer, and names them where there are several."""

import ast
import copy
import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

import torch

from tracker.harness.cases.scripts.call_names import clean
from tracker.harness.cases.scripts.callers import Caller, lambda_body
from tracker.harness.cases.scripts.values import function_name, spell
from tracker.source.definitions import Function
from tracker.source.timer_functions import timed_parameters

Watch = Callable[[Any, str], Any]  # takes a call and its name, and gives what the timer gets in its place
_FOR_NAMES = re.compile(r"name|label|provider", re.IGNORECASE)


def watch_handed_calls(
    timer: Callable[..., Any], given: inspect.BoundArguments, callers: Sequence[Caller], watch: Watch
) -> None:
    """Replaces the calls in `given`. A lone call needs no name."""
    arguments = given.arguments
    holding = [name for name in arguments if name not in ("self", "cls") and _holds_calls(arguments[name])]
    code = getattr(inspect.unwrap(timer), "__code__", None)
    timed = [name for name in holding if name in _timed_parameters(code)] or holding[:1]
    scopes = [dict(arguments), *(caller.variables for caller in callers)]
    for name in timed:
        value = arguments[name]
        if callable(value):
            arguments[name] = watch(value, "" if name == timed[0] else name)
        elif isinstance(value, dict):
            arguments[name] = watched = copy.copy(value)
            for key in filter(lambda key: callable(value[key]), value):
                watched[key] = watch(value[key], spell(key) or _own_name(value[key]))
        else:
            arguments[name] = _watch_sequence(value, scopes, watch)


@functools.cache
def _timed_parameters(code: CodeType | None) -> list[str]:
    if code is None:
        return []
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(code))).body
    except (OSError, SyntaxError, ValueError):
        return []
    return timed_parameters(definition) if isinstance(definition, Function) else []


def _holds_calls(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(callable, value.values()))
    if type(value) in (list, tuple):
        return bool(value) and (callable(value[0]) or all(map(_is_named_call, value)))
    return callable(value)


def _is_named_call(item: Any) -> bool:
    return type(item) is tuple and len(item) >= 2 and isinstance(item[0], str) and callable(item[1])


def _watch_sequence(items: Any, scopes: Sequence[dict[str, Any]], watch: Watch) -> Any:
    if _is_named_call(items[0]):
        watched = [(name, watch(function, clean(name)), *rest) for name, function, *rest in items]
    elif all(map(callable, items)):
        names = next(_names_for(items, scopes))
        watched = list(map(watch, items, names))
    else:  # a call and its arguments
        watched = [watch(items[0], ""), *items[1:]]
    return type(items)(watched)


def _names_for(functions: Sequence[Any], scopes: Sequence[dict[str, Any]]) -> Iterator[list[str]]:
    """The best first. A list is mostly made from a dictionary, or has a list of names beside it."""
    variables = [(name, value) for scope in scopes for name, value in scope.items()]
    for _, value in variables:
        if type(value) is dict and len(value) == len(functions):
            is_their_origin = all(map(_is_made_from, functions, value.values()))
            if is_their_origin and all(map(spell, value)):
                yield list(map(spell, value))
    for name, value in variables:
        if type(value) in (list, tuple) and len(value) == len(functions) and _FOR_NAMES.search(name):
            is_text = all(isinstance(item, str) and spell(item) for item in value)
            if is_text:
                yield list(map(spell, value))
    yield list(map(_own_name, functions))


def _is_made_from(function: Any, origin: Any) -> bool:
    """A partial of a partial holds only the innermost function."""
    origins = [origin, origin.func] if isinstance(origin, functools.partial) else [origin]
    return any(part is origin for part in (function, *_wrapped_by(function)) for origin in origins)


def _wrapped_by(function: Any) -> list[Any]:
    if isinstance(function, functools.partial):
        return [function.func]
    if not inspect.isfunction(function):
        return []
    return [*(function.__defaults__ or ()), *inspect.getclosurevars(function).nonlocals.values()]


def _own_name(function: Any) -> str:
    """What it calls, which unlike its place in the list stays when another is put before it."""
    while isinstance(function, functools.partial):
        function = function.func
    body = lambda_body(function.__code__) if inspect.isfunction(function) else None
    if isinstance(body, ast.Call):
        callee = ast.unparse(body.func)
        signature = inspect.signature(function).parameters
        if callee in signature and callable(signature[callee].default):  # as in `lambda f=f: f(x)`
            return _own_name(signature[callee].default)
        held = inspect.getclosurevars(function).nonlocals.get(callee)
        return function_name(held) or clean(callee)
    if body:
        return clean(ast.unparse(body))
    if isinstance(function, torch.nn.Module):
        return type(function).__name__
    return function_name(function) or clean(getattr(function, "__name__", type(function).__name__))
