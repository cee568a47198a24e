"""Cases whose code some tuner chooses by timing. Nothing here depends on the commit."""

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import conv2d, layer_norm

from tracker import Workload, benchmark

MOST_TUNED = "max-autotune-no-cudagraphs"


def random(device, *shape):
    return torch.randn(*shape, device=device, dtype=torch.bfloat16)


@benchmark(grid={"rows": [500, 1021, 2048]}, timeout=300)
def max_autotune(device, rows):
    x, weight = random(device, rows, 1024), random(device, 1024, 1536)
    call = torch.compile(lambda x, w: layer_norm((x @ w).relu(), [1536]), mode=MOST_TUNED, dynamic=False)
    return Workload(lambda: call(x, weight))


@benchmark(grid={"size": [1021, 2047, 3001]})
def unaligned_product(device, size):
    one, other = random(device, 2048, size), random(device, size, size)
    call = torch.compile(lambda one, other: (one @ other).relu(), dynamic=False)
    return Workload(lambda: call(one, other))


@benchmark(grid={"mode": ["default", MOST_TUNED]}, timeout=300)
def flex(device, mode):
    query, key, value = (random(device, 2, 8, 1024, 64) for _ in range(3))
    mask = create_block_mask(lambda batch, head, row, column: row >= column, None, None, 1024, 1024, device)
    call = torch.compile(flex_attention, mode=mode, dynamic=False)
    return Workload(lambda: call(query, key, value, block_mask=mask))


@benchmark(grid={"channels": [32, 96], "backward": [False, True]})
def convolution(device, channels, backward):
    torch.backends.cudnn.benchmark = True
    x = random(device, 16, channels, 56, 56).requires_grad_(backward)
    weight = random(device, 64, channels, 3, 3).requires_grad_(backward)
    call = torch.compile(lambda x, weight: conv2d(x, weight, padding=1).relu(), dynamic=False)
    if not backward:
        return Workload(lambda: call(x, weight))
    gradient = random(device, 16, 64, 56, 56)
    return Workload(lambda: torch.autograd.grad(call(x, weight), (x, weight), gradient))


@benchmark
def combo_kernel(device):
    parts = [random(device, 1 << power) for power in (14, 16, 18)]
    options = {"combo_kernels": True, "benchmark_combo_kernel": True}
    call = torch.compile(lambda parts: [part.sin() for part in parts], options=options, dynamic=False)
    return Workload(lambda: call(parts))
