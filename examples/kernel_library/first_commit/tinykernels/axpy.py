import torch
import triton
import triton.language as tl

from tinykernels.backend import uses_triton

BLOCK = 1024


@triton.jit
def axpy_kernel(x, y, out, alpha, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, alpha * tl.load(x + at, inside) + tl.load(y + at, inside), inside)


def axpy(alpha, x, y):
    if not uses_triton(x):
        return torch.add(y, x, alpha=alpha)
    out = torch.empty_like(x)
    axpy_kernel[(triton.cdiv(x.numel(), BLOCK),)](x, y, out, alpha, x.numel(), BLOCK)
    return out
