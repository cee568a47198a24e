"""TFLOP/s, GB/s and share of peak, derived for display."""

from collections.abc import Mapping
from dataclasses import dataclass

from tracker.targets import target_named


@dataclass(frozen=True)
class Rate:
    value: float
    unit: str  # "TFLOP/s" or "GB/s"
    peak: float | None  # the datasheet's figure, in the same unit

    @property
    def share(self) -> float | None:
        return self.value / self.peak if self.peak else None


def rate_of(seconds: float, details: Mapping[str, str], target: str) -> Rate | None:
    """Where a workload gives both its operations and its bytes, the one that is nearer its peak."""
    hardware = target_named(target)
    dtype = details.get("dtype", "").partition("_")[0]
    rates = []
    for key, unit, size, peak in (
        ("flops", "TFLOP/s", 1e12, hardware.peak_flops.get(dtype, 0)),
        ("bytes", "GB/s", 1e9, hardware.peak_bandwidth),
    ):
        try:
            rates.append(Rate(float(details[key]) / seconds / size, unit, peak / size or None))
        except (KeyError, ValueError, ZeroDivisionError):
            continue
    return max(rates, key=lambda rate: rate.share or 0, default=None)
