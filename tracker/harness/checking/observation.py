"""What one call computes: what it returns, the gradients that it leaves, and the tensors that it writes."""

import contextlib
import dataclasses
import functools
import re
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch

from tracker.harness.checking.held import Holdings
from tracker.harness.checking.outputs import digest_text, is_plain, tensors_in
from tracker.harness.process.own_operators import own_operators
from tracker.model.outputs import NOTHING_SEEN
from tracker.names.digests import digest_of

_MOST_DEPTH = 6
_SCRATCH = re.compile(r"work_?space|scratch|semaphore|(\b|_)(ws|te?mp|locks?)(\b|_)", re.IGNORECASE)


class Observation:
    def __init__(self, holdings: Holdings, run: Callable[[], Any], *, keeps: bool = False) -> None:
        """Makes the call. With `keeps`, the outputs are copied into `tensors`."""
        self._keeps = keeps
        self.tensors: dict[str, torch.Tensor] = {}
        self.digests: dict[str, str] = {}  # of the outputs, by name
        self.before = {name: digest_text(held.tensor) for name, held in holdings.inputs.items()}
        saved_before = list(map(digest_text, holdings.saved))
        leaves = holdings.leaves()
        self.leaves = list(leaves)
        with contextlib.ExitStack() as hooks:
            for name, leaf in leaves.items():
                hooks.enter_context(_watching_gradient(leaf, functools.partial(self._note_gradient, name)))
            self.result = run()
        self.has_gradients = bool(self.digests)
        returned = dict(_named_tensors(self.result, "the result", 0))
        for name, tensor in returned.items():
            self._note(name, tensor)
        self.changed = [
            tensor
            for tensor, old in zip(holdings.saved, saved_before, strict=True)
            if digest_text(tensor) != old
        ]
        self.changed_inputs: list[str] = []
        self.written: list[str] = []  # those outputs that are inputs too
        self.returned: list[str] = []  # inputs that are outputs as a part of the result, by their own names
        self._note_writes(holdings, returned.values())

    def _note_writes(self, holdings: Holdings, results: Collection[torch.Tensor]) -> None:
        is_silent = not self.digests
        storages, extents = set(map(_storage, results)), set(map(_extent, results))
        for name, (tensor, is_own, _) in holdings.inputs.items():
            digest = digest_text(tensor)
            # A loss may keep its gradient in its input, which another version is free not to do.
            is_scratch = tensor.requires_grad or not is_own or bool(_SCRATCH.search(name))
            if not is_scratch and _extent(tensor) in extents:  # another version may only write it
                self.returned.append(name)
                self._note(name, tensor, digest)
            if digest == self.before[name]:
                continue
            self.changed.append(tensor)
            self.changed_inputs.append(name)
            if is_silent or not (is_scratch or _storage(tensor) in storages):
                self.written.append(name)
                self._note(name, tensor, digest)

    def _note_gradient(self, leaf: str, gradient: torch.Tensor | None) -> None:
        """As it arrives: `grad` may also hold what earlier calls added."""
        name = gradient_name(leaf)
        while name in self.digests:
            name += "'"
        if gradient is not None:
            self._note(name, gradient)

    @own_operators
    def _note(self, name: str, tensor: torch.Tensor, digest: str = "") -> None:
        if tensor.is_sparse or tensor.is_sparse_csr:
            tensor = tensor.to_dense()
        elif tensor.is_nested:
            tensor = torch.cat([part.reshape(-1) for part in tensor.unbind()])
        if is_plain(tensor):
            self.digests[name] = digest or digest_text(tensor)
            if self._keeps:
                self.tensors[name] = tensor.detach().clone()

    @property
    def digest(self) -> str:
        """Of all the outputs."""
        distinct = {name: digest for name, digest in self.digests.items() if name not in self.returned}
        return _combined(distinct) if distinct else NOTHING_SEEN

    @property
    def inputs_digest(self) -> str:
        return _combined(self.before)


def _combined(digests: Mapping[str, str]) -> str:
    return digest_of(sorted(digests.items()), 16)


def gradient_name(leaf: str) -> str:
    return f"the gradient of {leaf}"


@contextlib.contextmanager
def _watching_gradient(leaf: torch.Tensor, note: Callable[[torch.Tensor], None]) -> Iterator[None]:
    had_hooks = leaf._backward_hooks is not None
    try:
        with leaf.register_hook(note):
            yield
    finally:
        if not had_hooks:  # even an empty table would bring Python into each later backward pass
            leaf._backward_hooks = None


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if is_plain(tensor) else 0


def _extent(tensor: torch.Tensor) -> tuple[int, int, int]:
    """The same for a tensor and for a view of all of it."""
    return (_storage(tensor), int(tensor.storage_offset()), tensor.numel()) if is_plain(tensor) else (0, 0, 0)


def _named_tensors(value: Any, name: str, depth: int) -> Iterator[tuple[str, torch.Tensor]]:
    """A tuple that gains names, or a list in its place, is the same result."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif depth > _MOST_DEPTH or callable(value) or isinstance(value, types.ModuleType):
        return
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from _named_tensors(part, f"{name}[{key!r}]", depth + 1)
    elif isinstance(value, tuple | list):
        for index, part in enumerate(value):
            yield from _named_tensors(part, f"{name}[{index}]", depth + 1)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _named_tensors(getattr(value, field.name, None), f"{name}.{field.name}", depth + 1)
    elif numbers := _as_tensors(value):
        yield name, numbers[0]
    else:
        # Only tensors: a compiled kernel, which a launch returns, has numbers such as its registers.
        for key, part in getattr(value, "__dict__", {}).items():
            if isinstance(part, torch.Tensor) and not key.startswith("_"):
                yield f"{name}.{key}", part


def _as_tensors(value: Any) -> list[torch.Tensor]:
    """A number or an array."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
        return tensors_in(value)
    return []
