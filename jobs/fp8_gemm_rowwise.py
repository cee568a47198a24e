"""Row-wise scaled FP8 GEMM: our Triton kernels beside `torch._scaled_mm`."""

from collections.abc import Mapping
from typing import Any

import torch
from bundled_kernels import needs
from bundled_kernels.fp8_problem import Fp8Gemm

from tracker import Target, Workload, benchmark

Params = Mapping[str, Any]
Shape = tuple[int, int, int]  # M, N, K

WEIGHTS = [(4096, 4096), (8192, 2048), (13312, 6656)]
PREFILL = [(m, n, k) for m in (512, 2048, 4096, 16384) for n, k in WEIGHTS]
DECODING = [(1, 8192, 2048), (16, 13312, 6656), (128, 4096, 4096)]
# No size divides a tile. N and K stay multiples of 16, as TMA and `_scaled_mm` require.
RAGGED = [(333, 2320, 4144), (3000, 4112, 2064)]
EVERY_SHAPE = PREFILL + DECODING + RAGGED
QUICK = [(512, 4096, 4096), (4096, 4096, 4096), DECODING[1], RAGGED[0]]


def cases(target: Target, shapes: list[Shape]) -> list[Params]:
    # One skipped case tells a CPU's user as much as twenty would.
    return [{"m": m, "n": n, "k": k} for m, n, k in (shapes if target.is_gpu else QUICK[:1])]


def is_quick(params: Params) -> bool:
    return (params["m"], params["n"], params["k"]) in QUICK


@benchmark(
    cases=lambda target: cases(target, EVERY_SHAPE),
    quick=is_quick,
    skip=lambda target, params: needs.fp8(target),
)
def fp8_gemm_rowwise_scaled_mm(device: torch.device, m: int, n: int, k: int) -> Workload:
    problem = Fp8Gemm.random(device, m, n, k)
    return problem.workload(problem.scaled_mm)


@benchmark(
    # Where there is no TMA this is our only kernel, so it gets every shape.
    cases=lambda target: cases(target, EVERY_SHAPE if needs.tma(target) else QUICK),
    quick=is_quick,
    skip=lambda target, params: needs.fp8(target) or needs.triton(),
)
def fp8_gemm_rowwise_plain(device: torch.device, m: int, n: int, k: int) -> Workload:
    from bundled_kernels.fp8_launch import triton_workload

    return triton_workload(Fp8Gemm.random(device, m, n, k), "plain")


def persistent_cases(target: Target) -> list[Params]:
    shapes = {False: QUICK if needs.tma(target) else EVERY_SHAPE, True: [*QUICK, PREFILL[-1]]}
    return [{**case, "warp_specialization": on} for on in shapes for case in cases(target, shapes[on])]


def skip_persistent(target: Target, params: Params) -> str | None:
    variant = needs.warp_specialization if params["warp_specialization"] else needs.tma
    return needs.fp8(target) or variant(target) or needs.triton()


@benchmark(cases=persistent_cases, quick=is_quick, skip=skip_persistent)
def fp8_gemm_rowwise_persistent_tma(
    device: torch.device, m: int, n: int, k: int, warp_specialization: bool
) -> Workload:
    from bundled_kernels.fp8_launch import triton_workload

    kernel = "warp_specialized" if warp_specialization else "persistent_tma"
    return triton_workload(Fp8Gemm.random(device, m, n, k), kernel)
