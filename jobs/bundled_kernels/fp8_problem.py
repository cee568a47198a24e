"""A row-wise scaled FP8 product: its inputs, reference and work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from tracker import Target, Workload

# Rounding to bf16 and fast accumulation cost about 0.003. One lost tile in 6,656 costs 0.012.
TOLERANCE = 6e-3


def architecture(device: torch.device) -> str:
    properties = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        return str(properties.gcnArchName).partition(":")[0]
    return f"sm_{properties.major}{properties.minor}"


def _quantized_rows(rows: int, k: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    values = torch.randn(rows, k, device=device)
    largest = torch.linalg.vector_norm(values, torch.inf, dim=1, keepdim=True)
    quantized = values.mul_(torch.finfo(dtype).max / largest).to(dtype)
    # Rows differ in size by up to 16 times, so that a scale taken from the wrong row shows.
    return quantized, largest / torch.finfo(dtype).max * torch.exp2(4 * torch.rand_like(largest) - 2)


@dataclass(frozen=True)
class Fp8Gemm:
    a: Tensor  # M×K
    a_scale: Tensor  # M×1
    b: Tensor  # N×K
    b_scale: Tensor  # N×1

    @classmethod
    def random(cls, device: torch.device, m: int, n: int, k: int, arch: str | None = None) -> Self:
        dtype = getattr(torch, str(Target("", arch=arch or architecture(device)).fp8))
        return cls(*_quantized_rows(m, k, dtype, device), *_quantized_rows(n, k, dtype, device))

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.a.shape[0], self.b.shape[0], self.a.shape[1]

    def reference(self) -> Tensor:
        return (self.a.float() @ self.b.float().T).mul_(self.a_scale).mul_(self.b_scale.T)

    def scaled_mm(self) -> Tensor:
        return torch._scaled_mm(
            self.a, self.b.T, self.a_scale, self.b_scale.T, out_dtype=torch.bfloat16, use_fast_accum=True
        )

    def workload(self, run: Callable[[], Tensor], variant: Callable[[], str] | None = None) -> Workload:
        m, n, k = self.sizes
        # Below about 300 operations per byte, reading the weights is the limit: GB/s says more.
        memory_bound = m <= 128
        return Workload(
            run=run,
            reference=self.reference,
            flops=None if memory_bound else 2 * m * n * k,
            bytes=self.a.nbytes + self.b.nbytes + 2 * m * n if memory_bound else None,
            dtype=self.a.dtype,
            tolerance=TOLERANCE,
            variant=variant,
        )
