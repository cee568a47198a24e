"""Whether this machine's NVIDIA driver can run a build of CUDA."""

import re

from tracker.gpus import kfd

PYPI_CUDA = "13"  # that PyPI's torch is built with
_OLDEST_DRIVERS = {"11": 450, "12": 525, "13": 580}  # by CUDA's major version


def too_old_for(cuda: str) -> str:
    """Names the driver and the remedy. Empty if it will do, or if there is none."""
    described = kfd.read_line(kfd.ROOT / "proc/driver/nvidia/version")
    driver = re.search(r"\s(\d{3,})\.\d+(?:\.\d+)?", described)
    major = cuda.partition(".")[0]
    if not driver or int(driver[1]) >= _OLDEST_DRIVERS.get(major, 0):
        return ""
    return (
        f"NVIDIA's driver here is {driver[0].strip()}, and a torch built with CUDA {major} needs "
        f"{_OLDEST_DRIVERS[major]} or newer. Upgrade it, or take torch from the index that pytorch.org gives "
        "for an older CUDA"
    )
