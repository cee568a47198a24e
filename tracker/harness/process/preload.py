"""Lets a fork server import the installed libraries that its workers use, so that new workers need not.

A library that imports `transformers` would otherwise cost every process five seconds.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import sys
import threading
from collections.abc import Sequence

import torch

from tracker.errors import TrackerError
from tracker.harness.process.own_operators import keep_own_operators
from tracker.harness.process.process_state import ProcessState, own_variables, watch_variables
from tracker.machine.installed import is_installed

# Inductor sets the first two as it compiles. Seeding sets the last, which only Python's start reads.
_HARMLESS_VARIABLES = {"TRITON_PTXAS_PATH", "TORCHINDUCTOR_CACHE_DIR", "PYTHONHASHSEED"}
_preloaded: list[str] = []


class StaleProcessError(TrackerError):
    """This checkout sets a variable that a preloaded library may have missed."""


class ImportWatch:
    """In a worker, from its start until its first case or listing is done."""

    def __init__(self) -> None:
        watch_variables()
        self._modules, self._variables = set(sys.modules), own_variables()

    def libraries(self, checkout: str) -> list[str] | None:
        """The modules to preload. None if some were, yet may have missed a variable that is set later."""
        if {name for name, _ in own_variables().items() - self._variables.items()} - _HARMLESS_VARIABLES:
            return None if _preloaded else []

        files = {
            name: getattr(module, "__dict__", {}).get("__file__")
            for name, module in list(sys.modules.items())
        }
        return [
            name
            for name, file in files.items()
            if name not in self._modules
            and is_installed(str(file))
            and not str(file).startswith(checkout)
            and not name.startswith("tracker")
        ]


def preload(names: Sequence[str]) -> bool:
    """Returns whether a fork of this process is still as good as a new one."""
    keep_own_operators()
    state, threads = ProcessState(list), threading.active_count()
    gc.disable()
    for name in names:
        with contextlib.suppress(Exception):  # a worker that needs it will meet the error itself
            importlib.import_module(name)
    _preloaded.extend(names)
    gc.freeze()
    gc.enable()
    return state.is_unchanged() and threading.active_count() == threads and not _has_started_gpu()


def _has_started_gpu() -> bool:
    if torch.cuda.is_initialized() or torch.version.hip:  # ROCm has no way to ask
        return True
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        return not driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))  # it fails before cuInit
    return False
