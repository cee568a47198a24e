"""Classes of hardware, with their datasheet figures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

_KB, _MB = 1024, 1024 * 1024


@dataclass(frozen=True)
class Target:
    """A class of hardware that gives comparable numbers. Suites receive one to choose their cases."""

    name: str
    vendor: str = ""  # "nvidia", "amd", "cpu", or empty where the card is unknown and not at hand
    arch: str = ""  # "sm_90", "gfx942"
    shared_memory: int = 0  # bytes per block; 0 where unknown
    cache: int = 0  # bytes of last-level cache
    peak_bandwidth: float = 0.0  # bytes per second
    peak_flops: Mapping[str, float] = field(default_factory=dict)  # dense, by short dtype name

    @property
    def is_gpu(self) -> bool:
        return self.vendor != "cpu"

    @property
    def fp8(self) -> str | None:
        """The name of the torch dtype that this architecture's matrix units take, if any."""
        if self.arch == "gfx942":
            return "float8_e4m3fnuz"
        if self.arch == "gfx950" or (self.arch.startswith("sm_") and int(self.arch[3:]) >= 89):
            return "float8_e4m3fn"
        return None


def _peaks(fp8: float, bf16: float, fp32: float) -> dict[str, float]:
    return {"fp8": fp8 * 1e12, "bf16": bf16 * 1e12, "fp16": bf16 * 1e12, "fp32": fp32 * 1e12}


KNOWN_TARGETS = {
    target.name: target
    for target in (
        Target("cpu", "cpu"),
        Target("h100", "nvidia", "sm_90", 227 * _KB, 50 * _MB, 3350e9, _peaks(1979, 989.5, 67)),
        Target("h100-pcie", "nvidia", "sm_90", 227 * _KB, 50 * _MB, 2000e9, _peaks(1513, 756, 51)),
        Target("h100-nvl", "nvidia", "sm_90", 227 * _KB, 50 * _MB, 3900e9, _peaks(1671, 835.5, 60)),
        Target("h200", "nvidia", "sm_90", 227 * _KB, 60 * _MB, 4800e9, _peaks(1979, 989.5, 67)),
        Target("mi300x", "amd", "gfx942", 64 * _KB, 256 * _MB, 5300e9, _peaks(2614.9, 1307.4, 163.4)),
    )
}


def known_family(name: str) -> str | None:
    """The known hardware behind a target's name, less its pool suffix: `cpu-a` is a `cpu`."""
    families = [family for family in KNOWN_TARGETS if f"{name}-".startswith(f"{family}-")]
    return max(families, key=len, default=None)


def target_named(name: str) -> Target:
    family = known_family(name)
    return replace(KNOWN_TARGETS[family], name=name) if family else Target(name)


def name_of_device(device: str) -> str:
    """The target that a driver's device name belongs to: `NVIDIA H100 80GB HBM3` is `h100`."""
    noise = r"nvidia|amd|geforce|tesla|instinct|radeon|oam|hf|vf|sxm\d*|hbm\w*"
    words = [word for word in re.findall(r"[a-z0-9.]+", device.lower()) if not re.fullmatch(noise, word)]
    # A MIG slice or another memory size is other hardware; the H100's only size is not worth naming.
    if words[:1] == ["h100"] and "mig" not in words:
        words = [word for word in words if word != "80gb"]
    return "-".join(words) or "gpu"


def device_serves(device_target: str, wanted: str) -> bool:
    """Whether a node whose device is `device_target` may measure for the target `wanted`."""
    if f"{wanted}-".startswith(f"{device_target}-"):
        return len(known_family(wanted) or "") <= len(device_target)
    return False
