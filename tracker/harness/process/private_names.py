"""Every name of torch and Triton that the harness uses and that they do not promise to keep.

A test holds the harness's source against this table, and the table against what is installed. On a node, a
run warns of a name that has gone, and `tracker doctor` lists it.
"""

import re
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class Private(NamedTuple):
    module: str
    names: str  # with spaces between them. A dotted one is an attribute of a class, or of its instances
    needed_for: str
    since: tuple[int, int] = (0, 0)  # older versions are known to do without it
    needs_gpu: bool = False  # a build for the CPU lacks it


_QUICK_START = "a quick start of each process"
_ISOLATION = "keeping one case's settings from the next"
_TIMING = "timing on a GPU"
_TUNING = "pinning autotuners' choices"
_FINGERPRINTS = "fingerprints"
_FOOTPRINTS = "seeing which kernels and compiled functions a case uses"
_SCRIPTS = "scripts' timing calls"
_RESULTS = "checking results"
_FAILURES = "telling a compiler's error from a case's"

PRIVATE_NAMES = (
    Private("torch._C", "_demangle", _FINGERPRINTS),
    Private("torch._C", "_len_torch_function_stack _len_torch_dispatch_stack", _ISOLATION),
    Private("torch._C", "_get_blas_preferred_backend _get_linalg_preferred_backend", _ISOLATION),
    Private("torch._C", "_is_multithreading_enabled", _ISOLATION),
    Private("torch._C", "_autograd.DeviceType", _TIMING),
    Private("torch._C", "_dynamo.eval_frame.set_eval_frame", _FOOTPRINTS),
    Private("torch._C", "_cuda_getDeviceCount", _QUICK_START, needs_gpu=True),
    Private("torch._C", "_cuda_clearCublasWorkspaces", _TIMING, needs_gpu=True),
    Private("torch", "Tensor._backward_hooks", _RESULTS),
    Private("torch.autograd.profiler", "_is_profiler_enabled", _SCRIPTS),
    Private("torch.cuda", "_sleep", _TIMING),
    Private("torch._dynamo", "reset", _ISOLATION),
    Private("torch._dynamo.config", "suppress_errors", _ISOLATION),
    Private("torch._dynamo.config", "fail_on_recompile_limit_hit", _ISOLATION, since=(2, 8)),
    Private("torch._dynamo.convert_frame", "", _FOOTPRINTS),
    Private("torch._dynamo.eval_frame", "", _FOOTPRINTS),
    Private("torch._functorch.config", "", _ISOLATION),
    Private("torch._inductor.config", "", _ISOLATION),
    Private("torch._inductor.codecache", "torch_key", _QUICK_START),
    Private("torch._inductor.compile_fx", "", _FOOTPRINTS),
    Private("torch._inductor.runtime.compile_tasks", "_set_triton_ptxas_path", _ISOLATION, since=(2, 11)),
    Private("torch._inductor.codecache", "PersistentCache.lookup", _TUNING),
    Private(
        "torch._inductor.runtime.benchmarking", "Benchmarker.benchmark Benchmarker.benchmark_gpu", _TUNING
    ),
    Private("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.benchmark_all_configs", _TUNING),
    Private("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.bench", _TUNING),
    Private("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.triton_meta", _TUNING),
    Private("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.custom_kernel", _TUNING),
    Private("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.kernel_hash", _TUNING, (2, 8)),
    Private("torch._dynamo.trace_rules", "add", _TUNING),
    Private("torch._C", "_set_cudnn_benchmark", _TUNING),
    Private("torch.backends", "ContextProp.setter", _TUNING),
    Private("torch._ops", "OpOverload OpOverloadPacket", _TUNING),
    Private("torch._ops", "OpOverload._schema", _RESULTS),
    Private("torch.utils._pytree", "tree_flatten tree_leaves tree_map tree_unflatten", _RESULTS),
    Private("torch.utils._triton", "", _QUICK_START),
    Private("torch.utils.benchmark.utils.timer", "Timer._task_spec Timer._globals", _SCRIPTS),
    Private("triton.compiler", "CompilationError", _FAILURES),
    Private("triton.compiler", "ASTSource.hash ASTSource.fn ASTSource.constants", "sharing compiled kernels"),
    Private("triton.runtime.errors", "OutOfResources", _FAILURES),
    Private("triton.runtime.autotuner", "Autotuner.run Autotuner.prune_configs Autotuner._bench", _TUNING),
    Private("triton.runtime.cache", "FileCacheManager.get_group", "telling a cold compilation"),
    Private("triton.runtime.cache", "triton_key", _QUICK_START, since=(3, 6)),
    Private("triton.runtime.interpreter", "InterpretedFunction.run", _FOOTPRINTS),
    Private("triton.runtime.jit", "JITFunction.run", _FINGERPRINTS),
    Private("triton.testing", "Mark._run", _SCRIPTS),
)


def lacking_names() -> dict[str, str]:
    """For a device's description. It imports nothing, since its process goes on to measure."""
    lacking = []
    for private in filter(_is_expected, PRIVATE_NAMES):
        for name in private.names.split() or [""]:
            if not _exists(private.module, name):
                lacking.append(f"{private.module}.{name}".rstrip(".") + f" (for {private.needed_for})")
    return {"lacks": ", ".join(lacking)} if lacking else {}


def _is_expected(private: Private) -> bool:
    library = sys.modules.get(private.module.partition(".")[0])
    if library is None:  # Triton is optional
        return False
    version = tuple(map(int, re.findall(r"\d+", str(getattr(library, "__version__", "")))[:2]))
    torch = sys.modules["torch"]
    return version >= private.since and bool(torch.version.cuda or torch.version.hip or not private.needs_gpu)


def _exists(module: str, name: str) -> bool:
    loaded = sys.modules.get(module)
    if loaded is not None:
        return not name or _has(loaded, name)
    source = _source_of(module)
    return source is not None and set(re.findall(r"\w+", name)) <= set(re.findall(r"\w+", source))


def _has(module: ModuleType, name: str) -> bool:
    owner: object = module
    for part in name.split("."):
        if not hasattr(owner, part):
            initializer = getattr(getattr(owner, "__init__", None), "__code__", None)
            return isinstance(owner, type) and initializer is not None and part in initializer.co_names
        owner = getattr(owner, part)
    return True


def _source_of(module: str) -> str | None:
    library, *parts = module.split(".")
    for folder in getattr(sys.modules[library], "__path__", ()):
        path = Path(folder, *parts)
        for file in (path.with_suffix(".py"), path / "__init__.py"):
            if file.is_file():
                return file.read_text(encoding="utf-8", errors="replace")
    return None
