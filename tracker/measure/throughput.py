"""TFLOP/s, GB/s and share of peak, derived for display."""

from dataclasses import dataclass, replace

from tracker.model.details import Details
from tracker.project.results import Result
from tracker.targets import Target, target_named
from tracker.units import format_number

_BOOST = 1.1  # a card may run this far above the clock that its datasheet assumes


@dataclass(frozen=True)
class Throughput:
    value: float
    unit: str  # "TFLOP/s" or "GB/s"
    peak: float | None  # the datasheet's figure, in the same unit

    @property
    def share(self) -> float | None:
        return self.value / self.peak if self.peak else None


def throughput_of(seconds: float, facts: Details, target: str) -> Throughput | None:
    """Where a workload gives both its operations and its bytes, the one that is nearer its peak."""
    return _throughput_on(target_named(target), seconds, facts)


def _throughput_on(hardware: Target, seconds: float, facts: Details) -> Throughput | None:
    dtype = facts.dtype.partition("_")[0]
    rates = []
    for work, unit, size, peak in (
        (facts.flops, "TFLOP/s", 1e12, hardware.peak_flops.get(dtype, 0)),
        (facts.bytes, "GB/s", 1e9, hardware.peak_bandwidth),
    ):
        if work is not None and seconds:
            rates.append(Throughput(work / seconds / size, unit, peak / size or None))
    return max(rates, key=lambda rate: rate.share or 0, default=None)


def above_peak(result: Result) -> str:
    """Says so where a result is faster than its card can be, going by the suite's own counts."""
    time, hardware = result.metrics.get("time"), target_named(result.target)
    if not time:
        return ""
    # A product in fp32 may be done in TF32, at half of bf16's rate.
    peaks = {**hardware.peak_flops, "fp32": hardware.peak_flops.get("bf16", 0) / 2}
    found = _throughput_on(replace(hardware, peak_flops=peaks), time.value, result.passes[-1].facts)
    if not (found and found.peak and found.value > _BOOST * found.peak):
        return ""
    return (
        f"{format_number(found.value)} {found.unit} is above the card's peak of {format_number(found.peak)}. "
        "The call skips some of its work, or the suite's `flops` or `bytes` are too large."
    )
