import torch
import triton
import triton.language as tl

from tinykernels.backend import uses_triton


@triton.jit
def softmax_kernel(x, out, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * cols + col, col < cols
    value = tl.load(x + at, inside, other=-float("inf"))
    weights = tl.exp(value - tl.max(value))
    tl.store(out + at, weights / tl.sum(weights), inside)


def softmax(x):
    x = x - x.amax(-1, keepdim=True)
    if not uses_triton(x):
        return x.softmax(-1)
    rows, cols = x.shape
    out = torch.empty_like(x)
    softmax_kernel[(rows,)](x, out, cols, triton.next_power_of_2(cols), num_warps=8)
    return out
