"""Reads a card's clock and throttle reasons. It never sets anything."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

from tracker.gpus import kfd

_NVML_REASONS = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}


@dataclass(frozen=True)
class SensorReading:
    clock_mhz: int | None = None
    throttled: tuple[str, ...] = ()


class Sensors:
    """For a device that tells nothing."""

    driver = ""

    def read(self) -> SensorReading:
        return SensorReading()


class NvidiaSensors(Sensors):
    def __init__(self, uuid: str) -> None:
        import pynvml

        pynvml.nvmlInit()
        self._nvml: Any = pynvml
        self._handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        self.driver = str(pynvml.nvmlSystemGetDriverVersion())

    def read(self) -> SensorReading:
        with contextlib.suppress(self._nvml.NVMLError):
            mask = self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle)
            reasons = tuple(sorted({reason for bit, reason in _NVML_REASONS.items() if mask & bit}))
            return SensorReading(
                self._nvml.nvmlDeviceGetClockInfo(self._handle, self._nvml.NVML_CLOCK_SM), reasons
            )
        return SensorReading()


class AmdSensors(Sensors):
    """The amdgpu driver's files, which give the clock but no throttle reasons."""

    def __init__(self, gpu: kfd.AmdGpu) -> None:
        self._levels, self.driver = gpu.pci_folder / "pp_dpm_sclk", kfd.driver_version()

    def read(self) -> SensorReading:
        # Such as "1: 2100Mhz *". Level S is a sleep between kernels, and says nothing of them.
        current = re.search(r"^\d+: *(\d+)mhz *\*", kfd.read_line(self._levels), re.IGNORECASE | re.MULTILINE)
        return SensorReading(int(current[1]) if current else None)


def nvidia_sensors(uuid: str) -> Sensors:
    with contextlib.suppress(Exception):  # no NVML, or a card that it does not know
        return NvidiaSensors(uuid)
    return Sensors()
