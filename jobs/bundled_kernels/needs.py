"""Why a case cannot run on a target. Each function returns the reason, or None."""

import importlib.util
import os
import shutil

import torch

from tracker import Target


def gpu(target: Target) -> str | None:
    return None if target.is_gpu else "needs a GPU"


def triton() -> str | None:
    return None if importlib.util.find_spec("triton") else "needs Triton, which is not installed"


def inductor(target: Target) -> str | None:
    if target.is_gpu:
        return triton()
    if any(shutil.which(name) for name in (os.environ.get("CXX", "g++"), "clang++")):
        return None
    return "torch.compile needs a C++ compiler on the CPU: install g++ or set CXX"


def compiled_flex_attention(target: Target) -> str | None:
    if not target.is_gpu and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return "compiled FlexAttention needs AVX2 on the CPU"
    return inductor(target)


def fp8(target: Target) -> str | None:
    return gpu(target) or (None if target.fp8 else f"{target.name} has no known FP8 matrix units")


def tma(target: Target) -> str | None:
    if target.vendor == "nvidia" and int(target.arch.removeprefix("sm_")) >= 90:
        return None
    return f"needs TMA (NVIDIA sm_90 or later), which {target.arch} lacks"


def warp_specialization(target: Target) -> str | None:
    return None if target.arch == "sm_90" else f"the warp-specialised kernel is for sm_90, not {target.arch}"
