"""Launches the FP8 kernels, tuned or with one fixed tile, and tells from the compiled code which ran."""

import functools
from typing import Any

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from bundled_kernels import fp8_kernels
from bundled_kernels.fp8_problem import Fp8Gemm, architecture
from bundled_kernels.fp8_tiles import Tile, candidates, tiles_for
from tracker import Workload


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


@functools.cache
def tuner_for(arch: str, kernel: str, fixed: Tile | None) -> Any:
    hook = _fit_descriptors if kernel == "persistent_tma" else None
    configs = {
        tile: triton.Config(tile.constants(), num_warps=tile.warps, num_stages=tile.stages, pre_hook=hook)
        for tile in ([fixed] if fixed else tiles_for(arch, kernel))
    }

    def prune(offered: list[Any], arguments: dict[str, Any], **_: Any) -> list[Any]:
        suitable = [configs[tile] for tile in candidates(arch, kernel, arguments["M"])]
        return [config for config in offered if config in suitable]

    pruning = None if fixed else {"early_config_prune": prune}
    tune = triton.autotune(list(configs.values()), key=["M", "N", "K"], prune_configs_by=pruning)
    return tune(getattr(fp8_kernels, kernel))


def launch(problem: Fp8Gemm, kernel: str, tuner: Any, processors: int) -> tuple[torch.Tensor, Any]:
    """The product, and the compiled kernel that made it."""
    m, n, k = problem.sizes
    out = torch.empty(m, n, device=problem.a.device, dtype=torch.bfloat16)
    matrices: list[Any] = [problem.a, problem.b, out]
    if kernel == "persistent_tma":
        matrices = [TensorDescriptor.from_tensor(matrix, [16, 16]) for matrix in matrices]

    def grid(meta: dict[str, Any]) -> tuple[int]:
        tiles = triton.cdiv(m, meta["BLOCK_M"]) * triton.cdiv(n, meta["BLOCK_N"])
        return (tiles if kernel == "plain" else min(tiles, processors),)

    return out, tuner[grid](*matrices, problem.a_scale, problem.b_scale, m, n, k)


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
