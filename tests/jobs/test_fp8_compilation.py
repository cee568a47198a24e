"""Every FP8 configuration, compiled for both vendors with no GPU."""

import functools
import re

import pytest

triton = pytest.importorskip("triton")

from bundled_kernels import fp8_kernels  # noqa: E402
from bundled_kernels.fp8_launch import constants_of, descriptor_blocks, variant_of  # noqa: E402
from bundled_kernels.fp8_tiles import PORTABLE_TILES, TILES  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402

from tracker.targets import KNOWN_TARGETS  # noqa: E402

BACKENDS = {
    "sm_89": (GPUTarget("cuda", 89, 32), "fp8e4nv"),
    "sm_90": (GPUTarget("cuda", 90, 32), "fp8e4nv"),
    "gfx942": (GPUTarget("hip", "gfx942", 64), "fp8e4b8"),
}
SHARED_MEMORY = {target.arch: target.shared_memory for target in KNOWN_TARGETS.values()} | {
    "sm_89": 99 * 1024
}
MATRIX_INSTRUCTION = {
    "sm_89": r"mma\.sync\S*\.e4m3\.e4m3",
    "sm_90": r"wgmma\.mma_async\S*\.e4m3\.e4m3",
    "gfx942": r"v_mfma_f32_\w+_fp8_fp8",
}
BUILDS = [(arch, kernel, tile) for (arch, kernel), tiles in TILES.items() for tile in tiles]
BUILDS += [("sm_89", "plain", tile) for tile in PORTABLE_TILES]


@functools.cache
def build(arch, kernel, tile):
    target, fp8 = BACKENDS[arch]
    elements = {"a": fp8, "b": fp8, "out": "bf16", "a_scale": "fp32", "b_scale": "fp32"}
    signature = {name: f"*{element}" for name, element in elements.items()} | dict.fromkeys("MNK", "i32")
    constants = constants_of(arch, kernel, tile)
    if kernel == "persistent_tma":
        del signature["N"], signature["K"]
        constants = {"N": 4096, "K": 4096, **constants, "PROCESSORS": 132, "ONE_WAVE": False}
        for name, (rows, columns) in descriptor_blocks(constants).items():
            signature[name] = f"tensordesc<{elements[name]}[{rows},{columns}]>"
    # A launch tells Triton the same of aligned arguments; without it, loads are not pipelined.
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, kind in enumerate(signature.values())
        if not kind.startswith("tensordesc")
    }
    signature |= dict.fromkeys(constants, "constexpr")
    source = ASTSource(getattr(fp8_kernels, kernel), signature, constants, aligned)
    return triton.compile(source, target, {"num_warps": tile.warps, "num_stages": tile.stages})


@pytest.mark.parametrize(("arch", "kernel", "tile"), BUILDS, ids=str)
def test_a_configuration_uses_fp8_matrix_units_fits_and_is_the_variant_it_claims(arch, kernel, tile):
    binary = build(arch, kernel, tile)
    assembly = binary.asm["amdgcn" if arch == "gfx942" else "ptx"]
    assert re.search(MATRIX_INSTRUCTION[arch], assembly)
    assert 0 < binary.metadata.shared <= SHARED_MEMORY[arch]
    assert variant_of(assembly) == kernel


@pytest.mark.parametrize("tile", TILES["gfx942", "plain"], ids=str)
def test_no_mi300x_configuration_spills_registers(tile):
    assert re.search(r"\.vgpr_spill_count:\s+0\b", build("gfx942", "plain", tile).asm["amdgcn"])


@pytest.mark.parametrize("tile", TILES["sm_90", "warp_specialized"], ids=str)
def test_no_operand_is_loaded_over_a_live_barrier(tile):
    assembly = build("sm_90", "warp_specialized", tile).asm["ptx"]
    before_loads = assembly[: assembly.index("cp.async.bulk.tensor")]
    places = re.findall(r"mbarrier\.init\S* \[(\S+)\]", before_loads)
    shared_places = {place for place in places if places.count(place) > 1}
    assert places
    assert before_loads.rpartition("mbarrier.init")[2].count("mbarrier.inval") == len(shared_places)


def test_a_build_in_which_triton_dropped_warp_specialization_is_not_taken_for_one():
    assembly = build("gfx942", "warp_specialized", PORTABLE_TILES[0]).asm["amdgcn"]
    assert variant_of(assembly) == "plain"
