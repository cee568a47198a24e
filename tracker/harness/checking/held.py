"""Finds, by name, the tensors that a call holds, so that each can be set beside the other side's."""

import contextlib
import dataclasses
import functools
import types
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from tracker.harness.checking.outputs import digest_text, is_plain

_MOST_OBJECTS, _MOST_DEPTH = 20_000, 10


class Held(NamedTuple):
    tensor: torch.Tensor
    is_own: bool  # the benchmark handles it. Otherwise it lies inside one of the library's objects
    is_parameter: bool  # of a module


class _Found(NamedTuple):
    name: str
    value: Any
    is_own: bool = True
    is_parameter: bool = False


class Holdings:
    def __init__(self, roots: Mapping[str, Any], own_files: Collection[str]) -> None:
        """`own_files` are the benchmark's. The globals of other files' functions are the library's affair."""
        self._own_files = own_files
        self.inputs = self._find(roots)
        self.saved: list[torch.Tensor] = []  # for a backward pass that is yet to come
        self._graph_leaves: list[torch.Tensor] = []
        self._walk_graphs()

    def _find(self, roots: Mapping[str, Any]) -> dict[str, Held]:
        inputs: dict[str, Held] = {}
        seen: dict[int, Any] = {}
        level = [_Found(name, value) for name, value in roots.items()]
        for _ in range(_MOST_DEPTH):
            parts: list[_Found] = []
            for found in level[:_MOST_OBJECTS]:
                if id(found.value) in seen:
                    continue
                seen[id(found.value)] = found.value
                if not isinstance(found.value, torch.Tensor):
                    parts += self._parts(found)
                elif is_plain(found.value):
                    name = found.name
                    while name in inputs:
                        name += "'"
                    inputs[name] = Held(found.value, found.is_own, found.is_parameter)
            level = parts
        return inputs

    def _parts(self, found: _Found) -> Iterator[_Found]:
        name, value, is_own, _ = found
        if isinstance(value, types.FunctionType):
            is_own = value.__code__.co_filename in self._own_files
            yield from (_Found(key, part, is_own) for key, part in _variables(value, with_globals=is_own))
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            yield _Found("self", value.__self__, is_own)
            yield _Found(name, getattr(value, "__func__", None), is_own)
        elif isinstance(value, functools.partial):
            yield _Found(name, value.func, is_own)
            yield _Found("arguments", (*value.args, value.keywords), is_own)
        elif isinstance(value, torch.nn.Module):
            for key, tensor in (*value.named_parameters(), *value.named_buffers()):
                yield _Found(f"{name}.{key}", tensor, is_own and isinstance(tensor, torch.nn.Parameter), True)
        elif isinstance(value, dict):
            yield from (
                _Found(f"{name}[{key!r}]", part, is_own) for key, part in value.items() if _is_key(key)
            )
        elif isinstance(value, list | tuple):
            yield from (
                _Found(f"{name}[{at}]", part, is_own) for at, part in enumerate(value[:_MOST_OBJECTS])
            )
        elif not isinstance(value, type | types.ModuleType):
            is_record = dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace)
            is_own = is_own and (is_record or type(value).__module__ == "__main__")
            attributes = getattr(value, "__dict__", {})
            yield from (_Found(f"{name}.{key}", part, is_own) for key, part in list(attributes.items()))

    def _walk_graphs(self) -> None:
        for node in graph_nodes(held.tensor.grad_fn for held in self.inputs.values()):
            if (leaf := getattr(node, "variable", None)) is not None:
                self._graph_leaves.append(leaf)
            with contextlib.suppress(RuntimeError):  # it has been freed
                saved = getattr(node, "saved_tensors", ())
                self.saved += [tensor for tensor in saved if tensor is not None and is_plain(tensor)]

    @property
    def tensors(self) -> list[torch.Tensor]:
        """All that the call may write."""
        return [*(held.tensor for held in self.inputs.values()), *self.saved]

    def leaves(self) -> dict[str, torch.Tensor]:
        """Those that may get gradients. One with no name is known by its values, unless two are alike."""
        inputs = self.inputs.items()
        leaves = {name: tensor for name, (tensor, *_) in inputs if tensor.is_leaf and tensor.requires_grad}
        named = set(map(id, leaves.values()))
        others = [leaf for leaf in self._graph_leaves if id(leaf) not in named and is_plain(leaf)]
        names = [f"the leaf {list(leaf.shape)} ({digest_text(leaf)[:6]})" for leaf in others]
        counts = Counter(names)
        return leaves | {name: leaf for name, leaf in zip(names, others, strict=True) if counts[name] == 1}

    def changeable(self) -> dict[str, torch.Tensor]:
        """The benchmark's inputs that no pending backward pass has taken as they are."""
        in_graphs = {tensor.data_ptr() for tensor in (*self.saved, *self._graph_leaves) if is_plain(tensor)}
        found = {}
        for name, (tensor, is_own, is_parameter) in self.inputs.items():
            is_free = tensor.grad_fn is None and tensor.data_ptr() not in in_graphs
            if is_own and is_free and not is_parameter and not tensor.is_inference():
                found[name] = tensor
        return found


def graph_nodes(roots: Iterable[Any]) -> list[Any]:
    """Of autograd's graphs that end in these."""
    pending, seen = list(roots), {}
    while pending:
        node = pending.pop()
        if node is not None and id(node) not in seen:
            seen[id(node)] = node
            pending += [parent for parent, _ in node.next_functions]
    return list(seen.values())


def _variables(function: types.FunctionType, *, with_globals: bool) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            yield name, cell.cell_contents
    defaults = function.__defaults__ or ()
    yield from zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    for name in names_in_code(code) if with_globals else ():
        if name in function.__globals__:
            yield name, function.__globals__[name]


def names_in_code(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that it mentions, with those of the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in_code(constant)


def _is_key(key: Any) -> bool:
    """Others may be spelt differently in each process."""
    return isinstance(key, str | int)
