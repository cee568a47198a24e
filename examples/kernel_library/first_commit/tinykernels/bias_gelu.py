import torch
import triton
import triton.language as tl

from tinykernels.backend import uses_triton

BLOCK = 1024


@triton.jit
def bias_gelu_kernel(x, bias, out, cols, scale, BLOCK: tl.constexpr):
    col = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at, inside = tl.program_id(1) * cols + col, col < cols
    value = tl.load(x + at, inside) + tl.load(bias + col, inside)
    tl.store(out + at, scale * 0.5 * value * (1 + tl.erf(value * 0.7071067811865476)), inside)


def bias_gelu(x, bias, scale):
    if not uses_triton(x):
        return torch.nn.functional.gelu(x + bias).mul_(scale)
    rows, cols = x.shape
    out = torch.empty_like(x)
    bias_gelu_kernel[(triton.cdiv(cols, BLOCK), rows)](x, bias, out, cols, scale, BLOCK)
    return out
