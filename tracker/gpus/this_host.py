"""Which GPUs this machine measures on, and what keeps it from the others."""

import contextlib
import os
import re
import subprocess

from tracker.gpus import kfd
from tracker.gpus.amd_names import model_of, name_of_gpu
from tracker.gpus.nvidia_driver import PYPI_CUDA, too_old_for

_VENDORS = {"0x10de": "NVIDIA", f"{kfd.AMD:#x}": "AMD"}
_GPU_CLASSES = ("0x03", "0x12")  # PCI's display controllers and processing accelerators
_CHOOSERS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def has_nvidia_driver() -> bool:
    return (kfd.ROOT / "dev/nvidiactl").exists() or any(kfd.ROOT.glob("proc/driver/nvidia/gpus/*"))


def is_amd_host() -> bool:
    """Whether or not this user may use its GPUs. Beside an NVIDIA card, it does not count as one."""
    return not has_nvidia_driver() and any(not gpu.is_integrated for gpu in kfd.listed_gpus())


def amd_gpus() -> dict[str, kfd.AmdGpu]:
    """Those to measure on, by their number in HIP_VISIBLE_DEVICES."""
    gpus = kfd.visible_gpus() if is_amd_host() else {}
    return {number: gpu for number, gpu in gpus.items() if not gpu.is_integrated}


def first_gpu() -> str | None:
    """The one that torch would use, by the number that Ray gives it. For a machine that has a GPU."""
    if is_amd_host():
        return next(iter(amd_gpus()), None)
    return None if _are_hidden() else os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]


def describe_gpu(number: str | None = None) -> dict[str, str] | None:
    """The GPU that this process was given, or else its first. None where only torch can tell."""
    if gpu := next(iter(amd_gpus().values()), None):
        name = name_of_gpu(gpu, "" if model_of(gpu) else _rocm_name(gpu))
        facts = {"device": name, "gpu_id": gpu.uuid, "arch": gpu.arch, "driver": kfd.driver_version()}
        return {key: fact for key, fact in facts.items() if fact}
    query = ["--query-gpu=name,uuid,driver_version,mig.mode.current", "--format=csv,noheader"]
    answer = _output_of("nvidia-smi", *([f"--id={number}"] if number else []), *query)
    with contextlib.suppress(ValueError):
        name, uuid, driver, slicing = answer.partition("\n")[0].split(", ")
        if not (number and slicing == "Enabled"):  # a MIG slice would get its whole card's name
            return {"device": name, "gpu_id": uuid.removeprefix("GPU-"), "driver": driver}
    return None


def used_memory(number: str) -> int | None:
    """In MiB, without starting the GPU. None where only torch can tell."""
    query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    answer = _output_of("nvidia-smi", f"--id={number}", *query).strip()
    return int(answer) if answer.isdecimal() else None


def denied_access() -> str:
    """Says so, with the remedy, where AMD's device files are there and this user may not open them."""
    if not is_amd_host() or amd_gpus() or _are_hidden():
        return ""
    for file in (kfd.control_file(), *(gpu.render_file for gpu in kfd.listed_gpus())):
        if file.exists() and not kfd.may_open(file):
            group = file.stat().st_gid
            return (
                f"this user may not open {file}, which belongs to group {group}. Add the user to that group "
                f"(in Docker, `--group-add {group}`; in Kubernetes, `supplementalGroups: [{group}]`)"
            )
    return ""


def why_no_gpu() -> str:
    """For a machine on which Ray has found none. Empty if it really has none."""
    if denied := denied_access():
        return denied
    vendors, listed = _vendors_on_bus(), kfd.listed_gpus()
    if not (vendors or listed or has_nvidia_driver()):
        return ""
    choices = [f"{name}={os.environ[name]}" for name in _CHOOSERS if name in os.environ]
    if _are_hidden() or (choices and is_amd_host() and kfd.may_open(kfd.control_file())):
        return f"{' with '.join(choices)} leaves none of this machine's GPUs"
    if "NVIDIA" in vendors or has_nvidia_driver():
        return "this machine's NVIDIA GPU does not answer. Check `nvidia-smi`; Docker needs `--gpus all`"
    if listed and not is_amd_host():
        return f"this machine's only GPU is the graphics of its CPU ({listed[0].arch})"
    return (
        "this machine's AMD GPU is out of reach. It needs the amdgpu driver, and in Docker "
        "`--device /dev/kfd --device /dev/dri`"
    )


def why_not_pypis_torch() -> str:
    """Empty where PyPI's torch will do. The Makefile asks this."""
    if is_amd_host():
        return "This machine has an AMD GPU. Take torch from the index that pytorch.org gives for ROCm"
    return too_old_for(PYPI_CUDA)


def torch_advice() -> str:
    if is_amd_host():
        return (
            "Install ROCm's torch, which brings its own Triton, from the index that pytorch.org gives. "
            "Leave out Kernel Tracker's `kernels` extra, which is for CUDA"
        )
    if old_driver := too_old_for(PYPI_CUDA):
        return f"PyPI's will not do. {old_driver}"
    return "Install it, or Kernel Tracker with its `kernels` extra"


def _are_hidden() -> bool:
    return any(os.environ.get(name) in ("", "-1") for name in _CHOOSERS)


def _vendors_on_bus() -> set[str]:
    devices = kfd.ROOT.glob("sys/bus/pci/devices/*")
    gpus = (device for device in devices if kfd.read_line(device / "class").startswith(_GPU_CLASSES))
    return {_VENDORS[found] for gpu in gpus if (found := kfd.read_line(gpu / "vendor")) in _VENDORS}


def _rocm_name(gpu: kfd.AmdGpu) -> str:
    """What torch would call it, where ROCm's tools are installed."""
    agent = rf"Name:\s+{gpu.arch}\b.*\n(?:.*\n)?\s*Marketing Name: +(.*)"
    return found[1].strip() if (found := re.search(agent, _output_of("rocminfo"))) else ""


def _output_of(*command: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
    return ""
