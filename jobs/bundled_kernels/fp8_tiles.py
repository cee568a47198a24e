"""The configurations that the FP8 kernels are tuned over. Plain data, so that listing needs no Triton."""

from typing import NamedTuple


class Tile(NamedTuple):
    m: int
    n: int
    k: int
    group_m: int
    warps: int
    stages: int
    # For `persistent_tma` alone:
    resident: int = 1  # programs on each processor
    even: bool = False  # start only as many programs as can take equal shares of the tiles
    scales_first: bool = False  # hold the scales in registers during the product


TILES = {
    ("sm_90", "plain"): [
        Tile(128, 256, 128, 8, 8, 4),
        Tile(128, 128, 128, 8, 4, 3),
        Tile(128, 128, 128, 8, 8, 5),
        Tile(64, 64, 256, 1, 4, 4),
    ],
    ("sm_90", "persistent_tma"): [
        Tile(128, 128, 128, 8, 4, 6, even=True),
        Tile(128, 256, 128, 16, 8, 4, even=True),
        Tile(128, 128, 128, 4, 4, 3, resident=2, even=True),
        Tile(128, 128, 128, 8, 4, 3, resident=2, even=True),
        Tile(128, 128, 128, 8, 4, 6, scales_first=True),
        Tile(64, 64, 256, 1, 4, 4),
    ],
    ("sm_90", "warp_specialized"): [Tile(128, 256, 128, 16, 4, 3), Tile(128, 128, 256, 8, 4, 3)],
    # Two stages of operands must fit the MI300X's 64 KB.
    ("gfx942", "plain"): [
        Tile(256, 128, 128, 4, 8, 2),
        Tile(128, 128, 128, 4, 4, 2),
        Tile(128, 128, 128, 1, 4, 2),
        Tile(32, 64, 256, 1, 4, 2),
    ],
}
# For architectures that we have no list for: small enough for any card with FP8.
PORTABLE_TILES = [Tile(128, 128, 64, 8, 4, 2), Tile(64, 64, 128, 1, 4, 2)]


def tiles_for(arch: str, kernel: str) -> list[Tile]:
    return TILES.get((arch, kernel), PORTABLE_TILES)


def candidates(arch: str, kernel: str, m: int) -> list[Tile]:
    """The tiles worth trying, and safe to try, on `m` rows."""
    tiles = tiles_for(arch, kernel)
    if arch.startswith("gfx"):
        # On MI300X, candidates whose group of tiles spans all the rows have segfaulted.
        tiles = [tile for tile in tiles if tile.group_m == 1 or tile.m * tile.group_m < m]
    return tiles
