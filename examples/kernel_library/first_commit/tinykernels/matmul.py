import torch
import triton
import triton.language as tl

from tinykernels.backend import uses_triton

TILE_M, TILE_N, TILE_K = 128, 128, 64


@triton.jit
def matmul_kernel(a, b, out, m, n, k, TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr):
    row = (tl.program_id(1) * TILE_M + tl.arange(0, TILE_M))[:, None]
    col = (tl.program_id(0) * TILE_N + tl.arange(0, TILE_N))[None, :]
    inner = tl.arange(0, TILE_K)
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, k, TILE_K):
        left = tl.load(a + row * k + (start + inner)[None, :], row < m)
        right = tl.load(b + (start + inner)[:, None] * n + col, col < n)
        total = tl.dot(left, right, total)
    tl.store(out + row * n + col, total.to(out.dtype.element_ty), (row < m) & (col < n))


def matmul(a, b):
    if not uses_triton(a):
        return torch.cat(
            [torch.cat([rows @ cols for cols in b.split(TILE_N, 1)], 1) for rows in a.split(TILE_M)]
        )
    (m, k), n = a.shape, b.shape[1]
    assert k % TILE_K == 0
    out = a.new_empty(m, n)
    grid = (triton.cdiv(n, TILE_N), triton.cdiv(m, TILE_M))
    matmul_kernel[grid](a, b, out, m, n, k, TILE_M, TILE_N, TILE_K)
    return out
