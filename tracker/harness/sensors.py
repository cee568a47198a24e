"""Reads a card's clock and throttle reasons. It never sets anything."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

_NVML_REASONS = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}


@dataclass(frozen=True)
class Reading:
    clock_mhz: int | None = None
    throttled: tuple[str, ...] = ()


class Sensors:
    """For a device that tells nothing."""

    driver = ""

    def read(self) -> Reading:
        return Reading()


class NvidiaSensors(Sensors):
    def __init__(self, uuid: str) -> None:
        import pynvml

        pynvml.nvmlInit()
        self._nvml: Any = pynvml
        self._card = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        self.driver = str(pynvml.nvmlSystemGetDriverVersion())

    def read(self) -> Reading:
        with contextlib.suppress(self._nvml.NVMLError):
            mask = self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._card)
            reasons = tuple(sorted({reason for bit, reason in _NVML_REASONS.items() if mask & bit}))
            return Reading(self._nvml.nvmlDeviceGetClockInfo(self._card, self._nvml.NVML_CLOCK_SM), reasons)
        return Reading()


class AmdSensors(Sensors):
    """The amdgpu driver's files, which give the clock but no throttle reasons."""

    def __init__(self, pci_address: str, system: Path = Path("/sys")) -> None:
        self._levels = system / "bus/pci/devices" / pci_address / "pp_dpm_sclk"
        with contextlib.suppress(OSError):
            self.driver = (system / "module/amdgpu/version").read_text().strip()

    def read(self) -> Reading:
        with contextlib.suppress(OSError, ValueError, StopIteration):
            current = next(line for line in self._levels.read_text().splitlines() if "*" in line)
            return Reading(int(current.split()[1].lower().removesuffix("mhz")))  # "1: 2100Mhz *"
        return Reading()


def sensors_of(card: Any) -> Sensors:
    with contextlib.suppress(Exception):  # no NVML, or a card that it does not know
        if torch.version.hip:
            return AmdSensors(f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0")
        return NvidiaSensors(str(card.uuid))
    return Sensors()
