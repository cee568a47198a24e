# mypy: disable-error-code="no-untyped-def"
"""Triton kernels for out = (a @ b.T) × a_scale[:, None] × b_scale[None, :].

a is M×K and b is N×K, both FP8 and contiguous. Scales are fp32. The matrix units accumulate over
all of K, as `torch._scaled_mm` does with fast accumulation.
"""

import triton
import triton.language as tl

# Invalidates the barrier at offset $1 of shared memory, and gives the next offset.
_RETIRE_BARRIER = tl.constexpr("""{
    .reg .pred first; .reg .b32 place;
    mov.u32 place, %tid.x; setp.eq.u32 first, place, 0;
    mov.b32 place, global_smem; add.s32 place, place, $1;
    @first mbarrier.inval.shared::cta.b64 [place];
    fence.proxy.async.shared::cta;
    add.s32 $0, $1, 8;
}""")


@triton.jit
def _tile_origin(tile, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, GROUP_M: tl.constexpr):
    """Tiles go down GROUP_M rows before moving right, so that those in flight share operands in L2."""
    group_size = GROUP_M * tl.cdiv(N, BLOCK_N)
    first_row = tile // group_size * GROUP_M
    height = tl.minimum(tl.cdiv(M, BLOCK_M) - first_row, GROUP_M)
    place = tile % group_size
    return (first_row + place % height) * BLOCK_M, place // height * BLOCK_N


@triton.jit
def _scaled(product, a_scale, b_scale, row, column, M, N):
    # Not `row + arange(0, height)`. When Triton 3.6 splits a tile between warp groups, it shifts both
    # the range and any value that also serves as a TMA coordinate, and so would shift these rows twice.
    height: tl.constexpr = product.shape[0]
    rows = (row - height) + tl.arange(height, 2 * height)
    columns = column + tl.arange(0, product.shape[1])
    row_scales = tl.load(a_scale + rows, rows < M)
    column_scales = tl.load(b_scale + columns, columns < N)
    return product * row_scales[:, None] * column_scales[None, :]


@triton.jit
def plain(
    a, b, out, a_scale, b_scale, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
):  # fmt: skip
    """One tile per program, through pointers: the kernel that runs on every vendor."""
    row, column = _tile_origin(tl.program_id(0), M, N, BLOCK_M, BLOCK_N, GROUP_M)
    rows = row + tl.arange(0, BLOCK_M)
    columns = column + tl.arange(0, BLOCK_N)
    depth = tl.arange(0, BLOCK_K)
    # Rows past the edge wrap around, which spares the loads a mask; the store drops them.
    a_tile = a + (rows % M)[:, None] * K + depth[None, :]
    b_tile = b + (columns % N)[None, :] * K + depth[:, None]
    product = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        inside = depth < K - step * BLOCK_K
        a_values = tl.load(a_tile, inside[None, :], other=0.0)
        b_values = tl.load(b_tile, inside[:, None], other=0.0)
        product = tl.dot(a_values, b_values, product)
        a_tile += BLOCK_K
        b_tile += BLOCK_K
    result = _scaled(product, a_scale, b_scale, row, column, M, N).to(out.dtype.element_ty)
    tl.store(out + rows[:, None] * N + columns[None, :], result, (rows < M)[:, None] & (columns < N)[None, :])


@triton.jit
def _tile_product(a, b, row, column, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    """TMA reads zeros past the edges and drops writes there, so descriptors need no masks."""
    product = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        product = tl.dot(a.load([row, step * BLOCK_K]), b.load([column, step * BLOCK_K]).T, product)
    return product


@triton.jit
def _scales(scales, first, count: tl.constexpr, limit):
    places = first + tl.arange(0, count)
    return tl.load(scales + places, places < limit)


@triton.jit
def _prefetch(scales, first, count: tl.constexpr, limit):
    """Has the scales in L1 by the time the product is ready, at no cost in registers."""
    places = scales + tl.minimum(first + tl.arange(0, count), limit - 1)
    tl.inline_asm_elementwise("prefetch.global.L1 [$1]; mov.b32 $0, 0;", "=r,l", [places], tl.int32, False, 1)


@triton.jit
def _tile(
    a, b, out, a_scale, b_scale, loaded, stored, M, N: tl.constexpr, K: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
    SCALES_FIRST: tl.constexpr,
):  # fmt: skip
    """`loaded` and `stored` are the same tile, as two values so that a flattened loop can overlap them."""
    HALF: tl.constexpr = BLOCK_N // 2
    row, column = _tile_origin(loaded, M, N, BLOCK_M, BLOCK_N, GROUP_M)
    if SCALES_FIRST:
        row_scales = _scales(a_scale, row, BLOCK_M, M)
        left_scales = _scales(b_scale, column, HALF, N)
        right_scales = _scales(b_scale, column + HALF, HALF, N)
    else:
        _prefetch(a_scale, row, BLOCK_M, M)
        _prefetch(b_scale, column, BLOCK_N, N)
    product = _tile_product(a, b, row, column, K, BLOCK_M, BLOCK_N, BLOCK_K)
    row, column = _tile_origin(stored, M, N, BLOCK_M, BLOCK_N, GROUP_M)
    if not SCALES_FIRST:
        row_scales = _scales(a_scale, row, BLOCK_M, M)
        left_scales = _scales(b_scale, column, HALF, N)
        right_scales = _scales(b_scale, column + HALF, HALF, N)
    # Storing by halves frees the shared memory for one more pipeline stage.
    left, right = product.reshape(BLOCK_M, 2, HALF).permute(0, 2, 1).split()
    out.store([row, column], (left * row_scales[:, None] * left_scales[None, :]).to(out.dtype))
    out.store([row, column + HALF], (right * row_scales[:, None] * right_scales[None, :]).to(out.dtype))


@triton.jit
def persistent_tma(
    a, b, out, a_scale, b_scale, M, N: tl.constexpr, K: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
    SCALES_FIRST: tl.constexpr, RESIDENT: tl.constexpr, EVEN: tl.constexpr, PROCESSORS: tl.constexpr,
    ONE_WAVE: tl.constexpr,
):  # fmt: skip
    """Each program works through many tiles. a, b and out are descriptors; out's block is half a tile.

    A layer's N and K are fixed, so they are compiled in. RESIDENT, EVEN and PROCESSORS only size the grid.
    """
    first, programs = tl.program_id(0), tl.num_programs(0)
    if ONE_WAVE:
        _tile(
            a, b, out, a_scale, b_scale, first, first, M, N, K,
            BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M, SCALES_FIRST,
        )  # fmt: skip
    else:
        stored = first - programs
        tiles = tl.cdiv(M, BLOCK_M) * tl.cdiv(N, BLOCK_N)
        # Flattening loads the next tile while this one is stored, but would spill scales that came first.
        for tile in tl.range(first, tiles, programs, flatten=not SCALES_FIRST):
            stored += programs
            _tile(
                a, b, out, a_scale, b_scale, tile, stored, M, N, K,
                BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M, SCALES_FIRST,
            )  # fmt: skip


@triton.jit
def _retire_spare_barriers(COUNT: tl.constexpr):
    """Before 3.8, Triton sets up an unused barrier for each stage, and then loads an operand over them.

    PTX leaves that undefined unless they are invalidated first. Returns zero.
    """
    offset = tl.full([], 0, tl.int32)
    for _ in tl.static_range(COUNT):
        offset = tl.inline_asm_elementwise(_RETIRE_BARRIER, "=r,r", [offset], tl.int32, False, 1)
    return offset - 8 * COUNT


@triton.jit
def warp_specialized(
    a, b, out, a_scale, b_scale, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
    SPARE_BARRIERS: tl.constexpr,
):  # fmt: skip
    """Persistent, with one warp group that loads and two that multiply.

    On Hopper, Triton specialises only with four warps, descriptors made here, and an unflattened loop.
    """
    # Using the zero puts the work in the warp group that loads, ahead of its first load.
    zero = _retire_spare_barriers(SPARE_BARRIERS)
    a_tiles = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BLOCK_M, BLOCK_K])
    b_tiles = tl.make_tensor_descriptor(b + zero, [N, K], [K, 1], [BLOCK_N, BLOCK_K])
    out_tiles = tl.make_tensor_descriptor(out, [M, N], [N, 1], [BLOCK_M, BLOCK_N])
    tiles = tl.cdiv(M, BLOCK_M) * tl.cdiv(N, BLOCK_N)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=True):
        row, column = _tile_origin(tile, M, N, BLOCK_M, BLOCK_N, GROUP_M)
        product = _tile_product(a_tiles, b_tiles, row, column, K, BLOCK_M, BLOCK_N, BLOCK_K)
        result = _scaled(product, a_scale, b_scale, row, column, M, N)
        out_tiles.store([row, column], result.to(out.dtype.element_ty))
