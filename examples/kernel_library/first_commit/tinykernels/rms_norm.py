import torch
import triton
import triton.language as tl

from tinykernels.backend import uses_triton

EPSILON = 1e-6


@triton.jit
def rms_norm_kernel(x, weight, out, cols, epsilon, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * cols + col, col < cols
    value = tl.load(x + at, inside, other=0.0)
    scale = tl.rsqrt(tl.sum(value * value) / cols + epsilon)
    tl.store(out + at, value * scale * tl.load(weight + col, inside), inside)


def rms_norm(x, weight):
    rows, cols = x.shape
    block = triton.next_power_of_2(cols)
    if not uses_triton(x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPSILON) * weight
    out = torch.empty_like(x)
    rms_norm_kernel[(rows,)](x, weight, out, cols, EPSILON, block, num_warps=8)
    return out
