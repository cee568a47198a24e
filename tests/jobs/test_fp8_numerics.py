"""The FP8 kernels' results, in Triton's interpreter."""

import multiprocessing
from dataclasses import replace

import pytest
import torch
from bundled_kernels.fp8_problem import TOLERANCE, Fp8Gemm
from bundled_kernels.fp8_tiles import TILES, Tile
from interpreted_fp8 import error, interpreted_error

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def interpreter():
    """A process of its own, because Triton chooses between compiling and interpreting when it is imported."""
    pytest.importorskip(
        "triton", minversion="3.9"
    )  # 3.6's interpreter lacks fnuz, and fails on today's NumPy
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_INTERPRET", "1")
        pool = multiprocessing.get_context("spawn").Pool(1)
    with pool:
        yield lambda *arguments: pool.apply_async(interpreted_error, arguments).get(timeout=300)


@pytest.mark.parametrize(
    ("arch", "kernel", "tile"), [(*key, tile) for key, tiles in TILES.items() for tile in tiles], ids=str
)
def test_a_configuration_is_right_where_no_size_divides_its_tile(interpreter, arch, kernel, tile):
    assert interpreter(arch, kernel, tile, tile.m + 5, tile.n + 16, tile.k + 48) < TOLERANCE


@pytest.mark.parametrize("kernel", ["plain", "persistent_tma", "warp_specialized"])
@pytest.mark.parametrize("m", [1, 48, 70])
def test_every_tile_is_visited_when_the_last_group_is_short_or_exact(interpreter, kernel, m):
    assert interpreter("sm_90", kernel, Tile(16, 32, 32, 3, 4, 2), m, 80, 48) < TOLERANCE


@pytest.mark.parametrize(
    ("arch", "dtype", "largest"),
    [("sm_90", torch.float8_e4m3fn, 448), ("gfx942", torch.float8_e4m3fnuz, 240)],
)
def test_inputs_fill_the_range_of_the_architectures_fp8_type(arch, dtype, largest):
    problem = Fp8Gemm.random(CPU, 64, 32, 256, arch)
    assert problem.a.dtype == problem.b.dtype == dtype
    assert (problem.a.float().abs().amax(1) == largest).all()


def test_the_tolerance_fails_the_usual_mistakes():
    torch.manual_seed(0)
    problem = Fp8Gemm.random(CPU, 64, 64, 4112, "sm_90")
    mistakes = [
        replace(problem, a=problem.a[:, :4096], b=problem.b[:, :4096]),
        replace(problem, a_scale=problem.a_scale.roll(1)),
        replace(problem, a_scale=problem.b_scale, b_scale=problem.a_scale),
    ]
    for mistake in mistakes:
        assert error(mistake.reference(), problem.reference()) > 5 * TOLERANCE
