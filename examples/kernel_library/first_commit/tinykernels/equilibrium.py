import torch
import triton
import triton.language as tl

from tinykernels.backend import uses_triton

BLOCK = 512
STEPS = 50


@triton.jit(do_not_specialize=["steps"])
def equilibrium_kernel(x, out, gain, count, steps, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    drive = tl.load(x + at, inside)
    state = tl.zeros_like(drive)
    for _ in tl.range(steps, loop_unroll_factor=1):
        state = tl.sigmoid(drive + gain * state)
    tl.store(out + at, state, inside)


def equilibrium(x, gain):
    if not uses_triton(x):
        state = torch.zeros_like(x)
        for _ in range(STEPS):
            state.mul_(gain).add_(x).sigmoid_()
        return state
    out = torch.empty_like(x)
    equilibrium_kernel[(triton.cdiv(x.numel(), BLOCK),)](x, out, gain, x.numel(), STEPS, BLOCK)
    return out
