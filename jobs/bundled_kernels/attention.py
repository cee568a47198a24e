"""Attention problems: their inputs, masks, work, and a reference that shares no kernel with them."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, create_block_mask

from tracker import Workload

MaskMod = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
ScoreMod = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]

# Where documents begin, as shares of the sequence: uneven, and off the 128-token blocks.
_DOCUMENT_STARTS = (0.07, 0.31, 0.36, 0.58, 0.93)
# The reference holds at most this many scores at once, since many processes check side by side.
_REFERENCE_SCORES = 2**26


@functools.cache
def _mask_mod(mask: str, seq: int, device: torch.device) -> MaskMod:
    window = seq // 4
    starts = torch.tensor([int(share * seq) for share in _DOCUMENT_STARTS], device=device)
    document_of = torch.bucketize(torch.arange(seq, device=device), starts, right=True, out_int32=True)

    def causal(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return query >= key

    def sliding_window(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (query >= key) & (query - key < window)

    def document(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (query >= key) & (document_of[query] == document_of[key])

    return {"causal": causal, "sliding_window": sliding_window, "document": document}[mask]


@functools.cache
def _score_mod(name: str, heads: int) -> ScoreMod:
    def alibi(score: Tensor, batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return score + (key - query) * torch.exp2((head + 1) * (-8.0 / heads))

    return {"alibi": alibi}[name]


@functools.cache
def _block_mask(mask: str, seq: int, device: torch.device) -> BlockMask:
    return create_block_mask(_mask_mod(mask, seq, device), None, None, seq, seq, device=device)


def _visible(mask: str, seq: int, device: torch.device) -> Tensor:
    position = torch.arange(seq, device=device, dtype=torch.int32)
    return _mask_mod(mask, seq, device)(position[0], position[0], position[:, None], position)


@functools.cache
def _visible_pairs(mask: str, seq: int, device: torch.device) -> int:
    return int(_visible(mask, seq, device).count_nonzero())


@dataclass(frozen=True)
class Attention:
    """One problem. `kv_heads` and `queries` default to `heads` and `seq`; masks need `queries` unset."""

    device: torch.device
    batch: int
    heads: int
    seq: int
    head_dim: int
    mask: str = "none"
    score_mod: str | None = None
    kv_heads: int | None = None
    queries: int | None = None

    @property
    def dtype(self) -> torch.dtype:
        # Most CPUs emulate bf16.
        return torch.float32 if self.device.type == "cpu" else torch.bfloat16

    def block_mask(self) -> BlockMask | None:
        return None if self.mask == "none" else _block_mask(self.mask, self.seq, self.device)

    def score_function(self) -> ScoreMod | None:
        return _score_mod(self.score_mod, self.heads) if self.score_mod else None

    def forward(self, attend: Callable[..., Tensor], variant: Callable[..., str] | None = None) -> Workload:
        """Times `attend(query, key, value)`; `variant` takes the same arguments."""
        inputs = query, key, value = self._inputs(requires_grad=False)
        decoding = self.queries is not None  # bound by reading the cache, so shown in GB/s
        return Workload(
            run=lambda: attend(*inputs),
            reference=lambda: self._reference_output(*inputs),
            flops=None if decoding else self._forward_flops(),
            bytes=2 * query.nbytes + key.nbytes + value.nbytes if decoding else None,
            variant=functools.partial(variant, *inputs) if variant else None,
        )

    def backward(self, attend: Callable[..., Tensor], variant: Callable[..., str] | None = None) -> Workload:
        """Times the backward pass of `attend` alone."""
        inputs = self._inputs(requires_grad=True)
        output = attend(*inputs)
        upstream = torch.randn_like(output)
        return Workload(
            run=lambda: torch.autograd.grad(output, inputs, upstream, retain_graph=True),
            reference=lambda: self._reference_gradients(upstream, *inputs),
            flops=2.5 * self._forward_flops(),  # five products against the forward pass's two
            variant=functools.partial(variant, *inputs) if variant else None,
        )

    def _inputs(self, requires_grad: bool) -> list[Tensor]:
        query = (self.batch, self.heads, self.queries or self.seq, self.head_dim)
        cache = (self.batch, self.kv_heads or self.heads, self.seq, self.head_dim)
        return [
            torch.randn(shape, device=self.device, dtype=self.dtype, requires_grad=requires_grad)
            for shape in (query, cache, cache)
        ]

    def _forward_flops(self) -> int:
        pairs = self.seq**2 if self.mask == "none" else _visible_pairs(self.mask, self.seq, self.device)
        return 4 * self.batch * self.heads * pairs * self.head_dim

    def _chunks(self, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Query-head numbers and `tensors` in fp32, as (key heads, heads that share one, tokens, size)."""
        groups = self.batch * (self.kv_heads or self.heads)
        head = (torch.arange(self.batch * self.heads, device=self.device) % self.heads).view(groups, -1, 1, 1)
        grouped = [tensor.detach().reshape(groups, -1, *tensor.shape[2:]) for tensor in tensors]
        scores = head.shape[1] * (self.queries or self.seq) * self.seq
        step = max(1, _REFERENCE_SCORES // max(scores, self.seq * self.head_dim))
        for start in range(0, groups, step):
            yield head[start : start + step], *(tensor[start : start + step].float() for tensor in grouped)

    def _by_definition(self, head: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        scores: Tensor = query @ key.mT * self.head_dim**-0.5
        if modify := self.score_function():
            position = torch.arange(self.seq, device=self.device)
            scores = modify(scores, position[0], head, position[:, None], position)
        if self.mask != "none":
            scores = scores.masked_fill(~_visible(self.mask, self.seq, self.device), -torch.inf)
        return scores.softmax(-1) @ value

    def _reference_output(self, *inputs: Tensor) -> Tensor:
        return torch.cat([self._by_definition(*chunk) for chunk in self._chunks(*inputs)]).view_as(inputs[0])

    @torch.enable_grad()
    def _reference_gradients(self, upstream: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        pieces = []
        for head, upstream_chunk, *chunk in self._chunks(upstream, *inputs):
            leaves = [tensor.requires_grad_() for tensor in chunk]
            pieces.append(torch.autograd.grad(self._by_definition(head, *leaves), leaves, upstream_chunk))
        gradients = zip(*pieces, strict=True)
        return tuple(torch.cat(parts).view_as(like) for parts, like in zip(gradients, inputs, strict=True))
