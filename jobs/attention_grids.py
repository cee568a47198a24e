"""Compiled FlexAttention over shapes, masks and launch-grid boundaries, with SDPA beside it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from bundled_kernels import needs
from bundled_kernels.attention import Attention
from bundled_kernels.compiling import compiled
from torch import Tensor
from torch.nn.attention import SDPBackend
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.functional import scaled_dot_product_attention

from tracker import KnownFailure, Target, Workload, benchmark

Params = Mapping[str, Any]


def shape(batch: int, heads: int, seq: int, head_dim: int, **more: Any) -> Params:
    return {"batch": batch, "heads": heads, "seq": seq, "head_dim": head_dim, **more}


causal = partial(shape, mask="causal")

SMALL = causal(1, 4, 256, 64)
SHORT = causal(8, 8, 1024, 64)
LONG = causal(4, 16, 4096, 128)
GROUPED_QUERY = causal(2, 32, 2048, 128, kv_heads=8)
RAGGED = causal(3, 12, 1111, 64)
SLIDING_WINDOW = shape(4, 16, 4096, 128, mask="sliding_window")
DOCUMENT = shape(4, 16, 4096, 128, mask="document")
ALIBI = causal(4, 16, 4096, 128, score_mod="alibi")
FORWARD = [
    SHORT,
    LONG,
    causal(32, 16, 512, 64),
    causal(1, 16, 8192, 128),
    causal(2, 8, 2048, 256),
    RAGGED,
    GROUPED_QUERY,
    shape(4, 16, 4096, 128, mask="none"),
    SLIDING_WINDOW,
    DOCUMENT,
    ALIBI,
]
BACKWARD = [SHORT, LONG, RAGGED, GROUPED_QUERY, SLIDING_WINDOW, DOCUMENT, ALIBI]

SMALL_DECODING = shape(2, 8, 1024, 64, kv_heads=2)
DECODING = [shape(16, 32, 4096, 128, kv_heads=8), shape(1, 32, 32768, 128, kv_heads=8)]

# CUDA caps a grid's y and z at 65,535. Under 128 queries the decoding kernel runs, with batch × heads
# on y; the main kernel has batch on y and heads on z. Dynamic shapes rule the decoding kernel out.
WITHIN_GRID = [
    shape(4095, 16, 16, 16, dynamic=False),
    shape(4096, 16, 16, 16, dynamic=True),
    shape(4096, 16, 128, 16, dynamic=False),
    shape(65535, 1, 128, 16, dynamic=False),
    shape(1, 65535, 128, 16, dynamic=False),
]
PAST_GRID = [
    shape(4096, 16, 16, 16, dynamic=False),
    shape(65536, 1, 128, 16, dynamic=False),
    shape(1, 65536, 128, 16, dynamic=False),
]

QUICK = [SMALL, SMALL_DECODING, SHORT, GROUPED_QUERY, DOCUMENT, DECODING[0], WITHIN_GRID[2], PAST_GRID[0]]


def is_quick(params: Params) -> bool:
    return params in QUICK


def sized(gpu: list[Params], cpu: Params) -> Callable[[Target], list[Params]]:
    return lambda target: gpu if target.is_gpu else [cpu]


def gpu_only(target: Target, params: Params) -> str | None:
    return needs.gpu(target) or needs.inductor(target)


def flex(problem: Attention, dynamic: bool = False) -> Callable[..., Tensor]:
    return partial(
        compiled(flex_attention, dynamic),
        score_mod=problem.score_function(),
        block_mask=problem.block_mask(),
        enable_gqa=problem.kv_heads is not None,
    )


def sdpa(problem: Attention) -> tuple[Callable[..., Tensor], Callable[..., str]]:
    """The call, and a function of the same arguments that names the backend it dispatches to."""
    options: Params = {
        "is_causal": {"causal": True, "none": False}[problem.mask],
        "enable_gqa": problem.kv_heads is not None,
    }

    def backend(query: Tensor, key: Tensor, value: Tensor) -> str:
        return str(SDPBackend(torch._fused_sdp_choice(query, key, value, **options)).name).lower()

    return partial(scaled_dot_product_attention, **options), backend


@benchmark(
    cases=sized(FORWARD, SMALL),
    quick=is_quick,
    skip=lambda target, params: needs.compiled_flex_attention(target),
    timeout=240,
)
def flex_attention_forward(device: torch.device, **params: Any) -> Workload:
    problem = Attention(device, **params)
    return problem.forward(flex(problem))


@benchmark(cases=sized(BACKWARD, SMALL), quick=is_quick, skip=gpu_only, timeout=240)
def flex_attention_backward(device: torch.device, **params: Any) -> Workload:
    problem = Attention(device, **params)
    return problem.backward(flex(problem))


@benchmark(cases=sized(DECODING, SMALL_DECODING), quick=is_quick, skip=gpu_only)
def flex_attention_decoding(device: torch.device, **params: Any) -> Workload:
    problem = Attention(device, queries=1, **params)
    return problem.forward(flex(problem))


def grid_overflow(target: Target, params: Params) -> KnownFailure | None:
    # ROCm's limits differ by version, so nothing is excused there.
    if target.vendor == "nvidia" and params in PAST_GRID:
        reason = "the launch grid's y or z is past CUDA's limit of 65,535 (see pytorch/pytorch#157745)"
        return KnownFailure("CUDA driver error: invalid argument", reason)
    return None


@benchmark(
    cases=sized(WITHIN_GRID + PAST_GRID, PAST_GRID[0]),
    quick=is_quick,
    skip=gpu_only,
    known_failure=grid_overflow,
)
def flex_attention_launch_grid(device: torch.device, dynamic: bool, **params: Any) -> Workload:
    problem = Attention(device, **params)
    return problem.forward(flex(problem, dynamic))


@benchmark(cases=sized([SHORT, LONG, GROUPED_QUERY], SMALL), quick=is_quick)
def sdpa_attention_forward(device: torch.device, **params: Any) -> Workload:
    problem = Attention(device, **params)
    return problem.forward(*sdpa(problem))


@benchmark(cases=sized([SHORT, LONG], SMALL), quick=is_quick)
def sdpa_attention_backward(device: torch.device, **params: Any) -> Workload:
    problem = Attention(device, **params)
    return problem.backward(*sdpa(problem))


@benchmark(cases=sized(DECODING, SMALL_DECODING), quick=is_quick)
def sdpa_attention_decoding(device: torch.device, **params: Any) -> Workload:
    problem = Attention(device, queries=1, **params)
    return problem.forward(*sdpa(problem))
