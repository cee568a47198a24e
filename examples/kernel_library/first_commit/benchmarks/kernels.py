import tinykernels
import torch

from tracker import Workload, benchmark


def shapes(*cols, heights=4):
    """A GPU takes 128 times the rows of a CPU."""

    def grid(target):
        step = 2048 if target.is_gpu else 16
        return {"rows": [step * (i + 1) for i in range(heights)], "cols": cols}

    return grid


def quick(params):
    return params["rows"] in (32, 4096)


@benchmark(grid=shapes(3072, 4096), quick=quick)
def axpy(device, rows, cols):
    x, y = torch.randn(rows, cols, device=device), torch.randn(rows, cols, device=device)
    return Workload(
        run=lambda: tinykernels.axpy(0.5, x, y),
        reference=lambda: 0.5 * x + y,
        flops=2 * x.numel(),
        bytes=3 * x.nbytes,
    )


@benchmark(grid=shapes(4096, 6144), quick=quick)
def bias_gelu(device, rows, cols):
    x, bias = torch.randn(rows, cols, device=device), torch.randn(cols, device=device)
    return Workload(
        run=lambda: tinykernels.bias_gelu(x, bias, 0.5),
        reference=lambda: 0.5 * torch.nn.functional.gelu(x + bias),
        bytes=2 * x.nbytes,
    )


@benchmark(grid=shapes(768, 1024, heights=3), quick=quick)
def equilibrium(device, rows, cols):
    x = torch.randn(rows, cols, device=device)

    def reference():
        state = torch.zeros_like(x)
        for _ in range(16):
            state = torch.sigmoid(x + 0.9 * state)
        return state

    return Workload(run=lambda: tinykernels.equilibrium(x, 0.9), reference=reference, bytes=2 * x.nbytes)


@benchmark(grid=shapes(2048, 4096, heights=3), quick=quick)
def matmul(device, rows, cols):
    inner, dtype = (2048, torch.float16) if device.type == "cuda" else (64, torch.float32)
    a = torch.randn(rows, inner, device=device, dtype=dtype)
    b = torch.randn(inner, cols, device=device, dtype=dtype)
    return Workload(
        run=lambda: tinykernels.matmul(a, b), reference=lambda: a @ b, flops=2 * rows * cols * inner
    )


@benchmark(grid=shapes(4096, 5120), quick=quick)
def rms_norm(device, rows, cols):
    x, weight = torch.randn(rows, cols, device=device), torch.randn(cols, device=device)
    return Workload(
        run=lambda: tinykernels.rms_norm(x, weight),
        reference=lambda: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight,
        bytes=2 * x.nbytes,
    )


@benchmark(grid=shapes(3840, 4096), quick=quick)
def softmax(device, rows, cols):
    x = torch.randn(rows, cols, device=device)
    return Workload(run=lambda: tinykernels.softmax(x), reference=lambda: x.softmax(-1), bytes=2 * x.nbytes)
