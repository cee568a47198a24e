"""Makes a CPU's torch answer as ROCm's 2.6 does without `amdsmi`. Its tensors are small ones on the CPU.

TEST_PROFILER makes the profiler go wrong in one of the ways that ROCm's has.
"""

import os
import threading
import time
import uuid
from types import SimpleNamespace

import rocm_runtime

_MOST_ELEMENTS = 4096
_KERNELS = {"ones", "randn", "sum", "add", "bitwise_not_", "sign_"}
_started_in = []  # the process in which the runtime started
_profiles = []


def install(torch):
    def start():
        _started_in[:] = _started_in or [os.getpid()]
        return len(rocm_runtime.devices())

    def init():
        if _started_in not in ([], [os.getpid()]):
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
        if not start():
            raise RuntimeError("No HIP GPUs are available")
        rocm_runtime.note("card", rocm_runtime.devices()[0]["drm_render_minor"])

    class Profile(torch.overrides.TorchFunctionMode):
        def __init__(self, **_):
            super().__init__()
            self.kineto_results = SimpleNamespace(events=self._events)
            self.launches, self._fault = [], os.environ.get("TEST_PROFILER")
            rocm_runtime.note("profiler", os.getpid())
            if self._fault == "hangs as it starts":
                time.sleep(900)
            _profiles.append(self)

        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in _KERNELS:
                self.launches.append(function.__name__)
            if function.__name__ == "add" and self._fault == "hangs later":
                time.sleep(900)
            return function(*args, **kwargs or {})

        def _events(self):
            is_lost = self._fault == "loses records" and "add" in self.launches
            return [] if is_lost else [_kernel(*launch) for launch in enumerate(self.launches)]

    if os.environ.get("TEST_TORCH") == "starts at import":
        start()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    torch.version.hip, torch._C._cuda_getDeviceCount = "6.2.41134", start
    torch.autograd.profiler.profile = Profile
    for name in ("ones", "empty", "full", "randn"):
        setattr(torch, name, _on_cpu(getattr(torch, name)))
    vars(torch.cuda).update(
        init=init,
        is_available=lambda: torch._C._cuda_getDeviceCount() > 0,
        get_device_properties=_properties,
        mem_get_info=lambda: (_properties(0).total_memory,) * 2,
        memory_stats=dict,
        memory_stats_as_nested_dict=dict,
        max_memory_reserved=int,
        Event=_Event,
        _sleep=lambda cycles: _profiles and _profiles[-1].launches.append("spin_kernel"),
        **dict.fromkeys(["synchronize", "empty_cache", "reset_peak_memory_stats"], lambda: None),
    )


def _properties(index):
    node = rocm_runtime.devices()[index]
    return SimpleNamespace(
        name="AMD Radeon Graphics",
        major=9,
        minor=4,
        gcnArchName="gfx942:sramecc+:xnack-",
        total_memory=node["size_in_bytes"],
        multi_processor_count=node["simd_count"] // 4,
        uuid=uuid.UUID(bytes=b"%016x" % node["unique_id"]),
        L2_cache_size=4 << 20,
    )


def _on_cpu(make):
    def made(*args, **options):
        if str(options.get("device")) != "cuda":
            return make(*args, **options)
        size, *rest = args
        if make.__name__ == "ones" and size > _MOST_ELEMENTS:
            rocm_runtime.note("flush", 4 * size)
        size = min(size, _MOST_ELEMENTS) if isinstance(size, int) else size
        return make(size, *rest, **options | {"device": "cpu"})

    return made


class _Event:
    def __init__(self, enable_timing):
        pass

    def record(self):
        pass

    def elapsed_time(self, end):
        return 0.012


def _kernel(number, name):
    from torch.autograd import DeviceType

    facts = {
        "name": name,
        "device_type": DeviceType.CUDA,
        "is_user_annotation": False,
        "start_ns": 20_000 * (number + 1),
        "duration_ns": 10_000,
        "correlation_id": number,
    }
    return SimpleNamespace(**{key: lambda fact=fact: fact for key, fact in facts.items()})
