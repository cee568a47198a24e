"""Launches the FP8 kernels, tuned or with one fixed tile, and tells from the compiled code which ran."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from bundled_kernels import fp8_kernels
from bundled_kernels.fp8_problem import Fp8Gemm, architecture
from bundled_kernels.fp8_tiles import Tile, candidates, tiles_for
from tracker import Workload

_RACE_CALLS = 15
_HOLD_CYCLES = 1_500_000


def constants_of(arch: str, kernel: str, tile: Tile) -> dict[str, int]:
    constants = {"BLOCK_M": tile.m, "BLOCK_N": tile.n, "BLOCK_K": tile.k, "GROUP_M": tile.group_m}
    if kernel == "persistent_tma":
        constants |= {"SCALES_FIRST": tile.scales_first, "RESIDENT": tile.resident, "EVEN": tile.even}
    elif kernel == "warp_specialized":
        leaves_barriers = arch == "sm_90" and tuple(map(int, triton.__version__.split(".")[:2])) < (3, 8)
        constants["SPARE_BARRIERS"] = tile.stages if leaves_barriers else 0
    return constants


def descriptor_blocks(meta: dict[str, Any]) -> dict[str, list[int]]:
    """The block shape of each descriptor that `persistent_tma` takes."""
    m, n, k = meta["BLOCK_M"], meta["BLOCK_N"], meta["BLOCK_K"]
    return {"a": [m, k], "b": [n, k], "out": [m, n // 2]}


def variant_of(assembly: str) -> str:
    """Triton drops `warp_specialize` and TMA in silence where it cannot honour them; the PTX does not lie."""
    if "setmaxnreg" in assembly:
        return "warp_specialized"
    return "persistent_tma" if "cp.async.bulk.tensor" in assembly else "plain"


def _fit_descriptors(arguments: dict[str, Any]) -> None:
    for name, block in descriptor_blocks(arguments).items():
        arguments[name].block_shape = block


def _tile_count(meta: dict[str, Any]) -> int:
    rows, columns = (int(meta[size]) / int(meta[f"BLOCK_{size}"]) for size in "MN")
    return math.ceil(rows) * math.ceil(columns)


def _is_one_wave(meta: dict[str, Any]) -> bool:
    return bool(_tile_count(meta) <= meta["RESIDENT"] * meta["PROCESSORS"])


def _race(call: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
    """Times a candidate behind a held stream. `do_bench` would mostly time the launch of a short kernel."""
    flush = torch.empty(1 << 26, device="cuda")
    times = []
    for _ in range(_RACE_CALLS):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        flush.sum()
        torch.cuda._sleep(_HOLD_CYCLES)
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return [sorted(times)[int(quantile * _RACE_CALLS)] for quantile in quantiles]


@functools.cache
def tuner_for(arch: str, kernel: str, fixed: Tile | None) -> Any:
    hook = _fit_descriptors if kernel == "persistent_tma" else None
    configs = {
        tile: triton.Config(constants_of(arch, kernel, tile), tile.warps, tile.stages, pre_hook=hook)
        for tile in ([fixed] if fixed else tiles_for(arch, kernel))
    }

    def prune(offered: list[Any], arguments: dict[str, Any], **_: Any) -> list[Any]:
        suitable = [configs[tile] for tile in candidates(arch, kernel, arguments["M"])]
        return [config for config in offered if config in suitable]

    pruning = None if fixed else {"early_config_prune": prune}
    tune = triton.autotune(list(configs.values()), ["M", "N", "K"], prune_configs_by=pruning, do_bench=_race)
    function = getattr(fp8_kernels, kernel)
    return tune(triton.heuristics({"ONE_WAVE": _is_one_wave})(function) if hook else function)


def launch(problem: Fp8Gemm, kernel: str, tuner: Any, processors: int) -> tuple[torch.Tensor, Any]:
    """The product, and the compiled kernel that made it."""
    m, n, k = problem.sizes
    out = torch.empty(m, n, device=problem.a.device, dtype=torch.bfloat16)
    matrices: list[Any] = [problem.a, problem.b, out]
    constants = {}
    if kernel == "persistent_tma":
        matrices = [TensorDescriptor.from_tensor(matrix, [16, 16]) for matrix in matrices]
        constants = {"PROCESSORS": processors}

    def grid(meta: dict[str, Any]) -> tuple[int]:
        tiles = _tile_count(meta)
        if kernel == "plain":
            return (tiles,)
        programs = min(tiles, processors * meta.get("RESIDENT", 1))
        return (-(-tiles // -(-tiles // programs)) if meta.get("EVEN") else programs,)

    return out, tuner[grid](*matrices, problem.a_scale, problem.b_scale, m, n, k, **constants)


def triton_workload(problem: Fp8Gemm, kernel: str, fixed: Tile | None = None) -> Workload:
    device = problem.a.device
    tuner = tuner_for(architecture(device), kernel, fixed)
    processors = torch.cuda.get_device_properties(device).multi_processor_count
    # Descriptors made inside a kernel live in scratch memory that the caller provides.
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, device=device, dtype=torch.int8))
    binary: Any = None

    def run() -> torch.Tensor:
        nonlocal binary
        out, binary = launch(problem, kernel, tuner, processors)
        return out

    def variant() -> str:
        built = variant_of(binary.asm.get("ptx", ""))
        if built != kernel:
            raise RuntimeError(f"asked for the {kernel} kernel, but its compiled code is {built}")
        return built

    return problem.workload(run, variant)
