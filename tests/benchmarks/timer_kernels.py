"""A suite of the 20 kernels, from 2.5 µs to 750 µs, on which timers are compared. It needs an H100.

Ten of them, over the same range, are the quick set. Triton tiles are fixed, so that every process runs
identical code.
"""

import sys
from pathlib import Path

from tracker import benchmark

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "jobs"))

import attention_grids
import broadcast
import combo_kernels
from bundled_kernels.fp8_launch import triton_workload
from bundled_kernels.fp8_problem import Fp8Gemm
from bundled_kernels.fp8_tiles import Tile


def gemms(*shapes):
    return [{"m": m, "n": n, "k": k} for m, n, k in shapes]


@benchmark(
    cases=gemms((8192, 8192, 8192), (2048, 8192, 4096), (128, 1024, 1024), (16, 4096, 4096)),
    quick=lambda case: case["m"] in (128, 8192),
)
def fp8_scaled_mm(device, m, n, k):
    problem = Fp8Gemm.random(device, m, n, k)
    return problem.workload(problem.scaled_mm)


@benchmark(cases=gemms((4096, 4096, 4096)))
def fp8_persistent_tma(device, m, n, k):
    return triton_workload(Fp8Gemm.random(device, m, n, k), "persistent_tma", Tile(128, 256, 128, 8, 8, 3))


@benchmark(cases=gemms((4096, 4096, 4096)), quick=False)
def fp8_warp_specialized(device, m, n, k):
    return triton_workload(Fp8Gemm.random(device, m, n, k), "warp_specialized", Tile(128, 256, 128, 8, 4, 3))


@benchmark(cases=gemms((512, 4096, 4096), (1024, 2048, 2048)), quick=lambda case: case["m"] == 512)
def fp8_plain(device, m, n, k):
    return triton_workload(Fp8Gemm.random(device, m, n, k), "plain", Tile(128, 128, 128, 8, 8, 4))


@benchmark(
    cases=[attention_grids.shape(4, 16, 4096, 128), attention_grids.shape(8, 8, 1024, 64)],
    quick=lambda case: case["seq"] == 4096,
)
def flex_causal(device, **shape):
    return attention_grids.flex_attention_forward(device, mask="causal", **shape)


@benchmark(
    cases=[attention_grids.shape(8, 16, 512, 64), attention_grids.shape(2, 16, 2048, 128)],
    quick=lambda case: case["seq"] == 512,
)
def sdpa_causal(device, **shape):
    return attention_grids.sdpa_attention_forward(device, mask="causal", **shape)


@benchmark(grid={"operations": [4, 8], "combo": [False, True]}, quick=lambda case: case["operations"] == 8)
def pointwise(device, operations, combo):
    return combo_kernels.combo_kernels_pointwise(device, combo, operations)


@benchmark(grid={"n": [512, 1024, 4096, 8192]}, quick=lambda case: case["n"] in (512, 8192))
def broadcast_add(device, n):
    return broadcast.broadcast_new_axis(device, shape=(n, n), axis=0, mode="eager")
