"""Finds, copies and digests the tensors that a call returns or holds."""

import contextlib
import ctypes
import functools
import hashlib
import math
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map

from tracker.harness.process.own_operators import own_operators

Digest = tuple[tuple[Any, ...], ...]

_MOST_OBJECTS = 20_000
_MOST_DEPTH = 8


@own_operators
def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value.detach()]
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    if isinstance(value, float):
        return [torch.tensor(value, dtype=torch.float64)]
    return [torch.as_tensor(value)] if isinstance(value, int | complex) or hasattr(value, "__array__") else []


@own_operators
def copy_of(value: Any) -> Any:
    """The same structure, safe from a later call that works in place."""

    def copied(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return leaf.detach().clone()
        if isinstance(leaf, Mapping):
            return {key: copy_of(item) for key, item in leaf.items()}
        return leaf.copy() if hasattr(leaf, "__array__") and hasattr(leaf, "copy") else leaf

    return tree_map(copied, value)


def digest_of(value: Any) -> Digest:
    """Equal for equal bits. It costs one read, where a check against the reference costs many."""
    return tuple((tensor.shape, tensor.dtype, _sum_of_bits(tensor)) for tensor in tensors_in(value))


@own_operators
def _sum_of_bits(tensor: torch.Tensor) -> int:
    if tensor.layout is not torch.strided:
        tensor = tensor.to_dense()
    if not tensor.numel():
        return 0
    if not tensor.is_contiguous():  # a transposed tensor can be read as it lies
        tensor = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride().__getitem__, reverse=True))
    return int(_words(tensor).sum())


def _words(tensor: torch.Tensor) -> torch.Tensor:
    """Its bits, in the order of its indices."""
    raw = tensor.resolve_conj().resolve_neg().contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8)
    if raw.numel() % 8 or raw.storage_offset() % 8:
        raw = torch.cat([raw, raw.new_zeros(-raw.numel() % 8)])
    return raw.view(torch.int64)


@own_operators
def digest_text(tensor: torch.Tensor) -> str:
    """For another process. Sums by row and by column also show values that have moved or changed sign."""
    digest = hashlib.sha256(f"{tensor.dtype} {tuple(tensor.shape)}".encode())
    if tensor.numel():
        words = _words(tensor.detach())
        width = math.isqrt(len(words)) | 1  # odd, or the sign bits of a row would cancel
        table, rest = words.split([len(words) - len(words) % width, len(words) % width])
        table = table.view(-1, width)
        sums = torch.cat([table.sum(0), table.sum(1), rest]).cpu()
        digest.update(ctypes.string_at(sums.data_ptr(), sums.nbytes))
    return digest.hexdigest()[:16]


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values can be read as bits."""
    is_special = (
        tensor.is_quantized or tensor.is_nested or tensor.is_meta or tensor.layout is not torch.strided
    )
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and not is_special


def reachable_from(*functions: Any) -> list[Any]:
    """The tensors, generators and iterators that these close over or name, however they are wrapped."""
    found = objects_reachable_from(*functions)
    return [item for item in found if isinstance(item, torch.Tensor | torch.Generator | Iterator)]


def objects_reachable_from(*functions: Any) -> list[Any]:
    seen: dict[int, Any] = {}
    level = list(functions)
    for _ in range(_MOST_DEPTH):
        level = [seen.setdefault(id(item), item) for item in level[:_MOST_OBJECTS] if id(item) not in seen]
        level = [part for item in level for part in _parts(item)]
    return list(seen.values())


def _parts(item: Any) -> list[Any]:
    if isinstance(item, torch.Tensor):
        return [item.grad] if item.is_leaf else []
    if isinstance(item, types.FunctionType):
        cells = []
        for cell in item.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                cells.append(cell.cell_contents)
        named = [item.__globals__.get(name) for name in item.__code__.co_names]
        named_globals = (
            v
            for v in named
            if not callable(v)
            or getattr(v, "__module__", "") == item.__module__
            or isinstance(v, torch.nn.Module)
        )
        return [*cells, *(item.__defaults__ or ()), *(item.__kwdefaults__ or {}).values(), *named_globals]
    if isinstance(item, types.MethodType | types.BuiltinMethodType):
        return [item.__self__]
    if isinstance(item, functools.partial):
        return [item.func, *item.args, *item.keywords.values()]
    if isinstance(item, dict):
        return list(item.values())
    if isinstance(item, list | tuple):
        return list(item)
    return [] if isinstance(item, type | types.ModuleType) else list(getattr(item, "__dict__", {}).values())
