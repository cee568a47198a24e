"""Puts back what a call writes into its inputs, so that every call does the same work."""

from collections.abc import Iterable

import torch

from tracker.harness.process.own_operators import own_operators


class Snapshot:
    @own_operators
    def __init__(self, tensors: Iterable[torch.Tensor], most_bytes: float = float("inf")) -> None:
        """Copies the smallest first. Through `data`, a write is none of autograd's business."""
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []
        distinct = {(tensor.data_ptr(), tensor.shape, tensor.stride()): tensor.data for tensor in tensors}
        for tensor in sorted(filter(can_be_written, distinct.values()), key=lambda tensor: tensor.nbytes):
            most_bytes -= tensor.nbytes
            if most_bytes >= 0:
                self._copies.append((tensor, tensor.clone()))

    def __bool__(self) -> bool:
        return bool(self._copies)

    def keep_only(self, tensors: Iterable[torch.Tensor]) -> None:
        addresses = {tensor.data_ptr() for tensor in tensors}
        self._copies = [(tensor, copy) for tensor, copy in self._copies if tensor.data_ptr() in addresses]

    @own_operators
    def restore(self) -> None:
        for tensor, copy in self._copies:
            with torch.inference_mode(tensor.is_inference()):
                tensor.copy_(copy)


def can_be_written(tensor: torch.Tensor) -> bool:
    """An expanded tensor cannot."""
    return all(stride or size == 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
