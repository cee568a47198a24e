"""Puts a process on the made-up machine in TEST_MACHINE. Modules are changed as they are imported."""

import importlib.machinery
import os
import runpy
import sys
from pathlib import Path
from types import ModuleType

runpy.run_path(str(Path(__file__).parents[2] / "quick_start/sitecustomize.py"))


def _move_root(kfd):
    import rocm_runtime

    kfd.ROOT, kfd.may_open = rocm_runtime.ROOT, rocm_runtime.may_open


def _make_rocm(torch):
    if os.environ.get("TEST_TORCH") != "as installed":
        import rocm_torch

        rocm_torch.install(torch)
        # Inductor asks for a GPU as it is imported, in torch 2.6 and 2.8. The quick start leaves it out.
        sys.modules["torch._inductor"] = inductor = ModuleType("torch._inductor")
        inductor.__path__ = [str(Path(__file__).with_name("inductor"))]


_CHANGES = {
    "tracker.gpus.kfd": _move_root,
    "torch": _make_rocm,
    "tracker.harness.timing.gpu_timers": lambda timers: setattr(timers, "_ROCM_START_SECONDS", _PATIENCE),
}
_PATIENCE = 1 if os.environ.get("TEST_PROFILER") == "hangs as it starts" else 300


class _Changer:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in _CHANGES or not (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return None
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), _CHANGES[name](module))
        return spec


sys.meta_path.insert(0, _Changer)
