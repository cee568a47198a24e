"""Spells all that a Triton kernel is compiled from, in words that are the same in every checkout.

Triton's own key misses a constant that is read through its module or as a helper's default, the globals of a
`constexpr_function`, and the body of an `extern` or a `builtin`. Checkouts share Triton's cache, so after
such an edit the head would run the base's binary.
"""

import dis
import functools
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from tracker.harness.checking.held import names_in_code
from tracker.harness.tuning.wrapped_methods import wrap_method
from tracker.names.digests import digest_of

# Those that the code at hand mentions, and so may read of a module.
Names = tuple[str, ...]

_KEYED_ELSEWHERE = {"triton", "torch", *sys.stdlib_module_names}
# Whether equal ones are one object depends on how their module was loaded.
_CONSTANTS = (str, bytes, int, float, tuple, frozenset, CodeType, type(None))
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def complete_tritons_keys() -> None:
    from triton.compiler import ASTSource

    def complete_key(own_key: Callable[[Any], str], source: Any) -> str:
        return digest_of((own_key(source), kernel_facts(source.fn, *source.constants.values())), 64)

    wrap_method(ASTSource, "hash", complete_key)


def kernel_facts(*roots: Any) -> list[str]:
    """Of kernels and their constant arguments. No line number is among them."""
    facts: list[str] = []
    # Each with its number, and kept alive so that no id is reused.
    seen: dict[tuple[int, Names], tuple[int, Any]] = {}
    waiting: list[tuple[Any, Names]] = [(root, ()) for root in roots]
    while waiting:
        value, names = waiting.pop()
        if isinstance(value, FunctionType):
            names = tuple(names_in_code(value.__code__))
        if not isinstance(value, _CONSTANTS):
            if (id(value), names) in seen:
                facts.append(f"as number {seen[id(value), names][0]}")
                continue
            seen[id(value), names] = len(seen), value
        facts.append(_label_of(value))
        if _is_jit_function(value):
            names = ()  # its function has its own
        waiting += [(part, names) for part in _parts_of(value, names)]
    return facts


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def _is_jit_function(value: Any) -> bool:
    """Or a tuner around one, or a subclass of either."""
    is_tritons = any(kind.__module__.startswith("triton.") for kind in type(value).__mro__)
    return is_tritons and "fn" in getattr(value, "__dict__", ())


def _is_keyed_elsewhere(module: str | None) -> bool:
    return str(module).partition(".")[0] in _KEYED_ELSEWHERE


def _label_of(value: Any) -> str:
    if isinstance(value, ModuleType | type | FunctionType):
        return value.__name__
    if _is_jit_function(value):
        return str(getattr(value, "src", ""))
    if isinstance(value, set | frozenset):
        return without_addresses(str(sorted(map(repr, value))))
    if isinstance(value, CodeType):
        return f"{value.co_code.hex()} {value.co_names}"
    if isinstance(value, list | tuple | Mapping):
        return f"{type(value).__name__} of {len(value)}"
    if isinstance(value, torch.Tensor) or not _is_keyed_elsewhere(type(value).__module__):
        return type(value).__name__
    return without_addresses(repr(value))


def _parts_of(value: Any, names: Names) -> Iterator[Any]:
    if isinstance(value, FunctionType):
        yield from _parts_of_function(value)
    elif isinstance(value, CodeType):
        yield from value.co_consts
    elif isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, MethodType | staticmethod | classmethod):
        yield value.__func__
    elif isinstance(value, property):
        yield value.fget
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif _is_jit_function(value):
        yield value.fn
    elif type(value).__name__ == "constexpr":
        yield value.value
    elif not isinstance(value, ModuleType):
        yield from _members_of(value)
    elif not _is_keyed_elsewhere(value.__name__):
        yield from (vars(value)[name] for name in names if name in vars(value))


def _parts_of_function(function: FunctionType) -> Iterator[Any]:
    yield vars(function).get("__wrapped__")
    # A wrapper takes the `__module__` of what it wraps, and keeps its own globals.
    if _is_keyed_elsewhere(function.__globals__.get("__name__")):
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for name in _globals_in(function.__code__):
        yield function.__globals__.get(name)
    yield from _closure_of(function)


def _members_of(value: Any) -> Iterator[Any]:
    """Of an object or a class. All of them count, since it may be handed on to any helper."""
    attributes = getattr(value, "__dict__", {})
    if "__wrapped__" in attributes:
        yield attributes["__wrapped__"]
    kinds = value.__mro__ if isinstance(value, type) else type(value).__mro__
    own_kinds = [kind for kind in kinds if not _is_keyed_elsewhere(kind.__module__)]
    for kind in own_kinds:
        for name, member in vars(kind).items():
            if callable(member) or not name.startswith("__"):
                yield name, member
    if own_kinds and not isinstance(value, type):
        yield attributes


def _closure_of(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            yield None


@functools.cache
def _globals_in(code: CodeType) -> list[str]:
    """Not its attributes' names: a script's variable may share one, and change from call to call."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _globals_in(constant)
    return list(dict.fromkeys(names))
