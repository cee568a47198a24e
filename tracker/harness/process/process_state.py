"""Keeps one case's changes to a process from reaching the next.

The usual settings are put back. After any other change that can be seen, the process is not used again.
"""

import contextlib
import gc
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import torch

from tracker.machine.installed import is_installed

# Attributes of torch.backends. Those that a version lacks are passed over.
_BACKEND_FLAGS = (
    *(
        "cuda.matmul.allow_fp16_reduced_precision_reduction",
        "cuda.matmul.allow_bf16_reduced_precision_reduction",
    ),
    *("cuda.matmul.allow_fp16_accumulation", "cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic"),
    *("cudnn.allow_tf32", "cudnn.benchmark_limit", "mkldnn.enabled", "mkldnn.deterministic"),
    *("opt_einsum.enabled", "opt_einsum.strategy"),
)
# Read and never set: mixing these with the older flags is an error in torch.
_PRECISIONS = (
    "",
    "cuda.matmul.",
    "cudnn.",
    "cudnn.conv.",
    "cudnn.rnn.",
    "mkldnn.",
    "mkldnn.matmul.",
    "mkldnn.conv.",
)
_PATCHABLE = (
    "torch",
    "torch.nn.functional",
    "torch.cuda",
    "torch.linalg",
    "torch.nn",
    "triton",
    "time",
    "builtins",
)
_CONFIGS = ("torch._dynamo.config", "torch._inductor.config", "torch._functorch.config")
_PTXAS = "TRITON_PTXAS_PATH"
_SETTING_TYPES = (bool, int, float, str)

Getter = Callable[[], Any]
Setter = Callable[[Any], Any] | None


def _backend(path: str) -> tuple[Getter, Setter]:
    *owners, name = path.split(".")
    return (
        lambda: getattr(reduce(getattr, owners, torch.backends), name),
        lambda value: setattr(reduce(getattr, owners, torch.backends), name, value),
    )


_LIBRARY_VARIABLES: set[str] = set()


def _put_variable(name: bytes, value: bytes, put: Callable[[bytes, bytes], None] = os.putenv) -> None:
    """A variable that an installed library sets as it is imported stays, since the library does too."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>")
    module: dict[str, Any] = next((frame.f_globals for frame in frames), {})
    by_library = module.get("__name__") != "__main__" and is_installed(module.get("__file__", ""))
    (_LIBRARY_VARIABLES.add if by_library else _LIBRARY_VARIABLES.discard)(os.fsdecode(name))
    put(name, value)


def watch_variables() -> None:
    os.putenv = _put_variable  # type: ignore[assignment]


def own_variables() -> dict[str, str]:
    """Those that the subject may have set."""
    names = (name for name in os.environ if name not in _LIBRARY_VARIABLES)
    return {name: os.environ[name] for name in names if not name.startswith("_TORCHINDUCTOR")}


def _set_environment(variables: dict[str, str]) -> None:
    for name in own_variables().keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _vendored() -> list[str]:
    return [folder for folder in sys.path if folder.endswith("setuptools/_vendor")]  # Inductor adds it


def _import_path() -> list[str]:
    return [folder for folder in dict.fromkeys(sys.path) if folder not in _vendored()]


def _forget_inductors_ptxas() -> None:
    """Inductor points Triton at torch's own assembler, once. Later cases would get other machine code."""
    with contextlib.suppress(KeyError, AttributeError):
        choose = sys.modules["torch._inductor.runtime.compile_tasks"]._set_triton_ptxas_path
        if choose.cache_info().currsize:
            choose.cache_clear()
            del os.environ[_PTXAS]


def _open_files() -> list[object]:
    streams = [(stream, stream.closed) for stream in (sys.stdout, sys.stderr)]
    return [*streams, *(os.fstat(descriptor).st_ino for descriptor in (1, 2))]


def _settings() -> Iterator[tuple[Getter, Setter]]:
    yield own_variables, _set_environment
    yield os.getcwd, os.chdir
    yield _import_path, lambda folders: sys.path.__setitem__(slice(None), folders + _vendored())
    yield gc.isenabled, lambda on: gc.enable() if on else gc.disable()
    yield torch.is_grad_enabled, torch.set_grad_enabled
    yield torch.get_default_dtype, torch.set_default_dtype
    yield torch.get_num_threads, torch.set_num_threads
    yield torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
    yield torch.is_anomaly_enabled, torch.set_anomaly_enabled
    yield torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode
    yield from map(_backend, _BACKEND_FLAGS)
    for kind in ("flash", "mem_efficient", "math", "cudnn"):
        yield (
            getattr(torch.backends.cuda, f"{kind}_sdp_enabled"),
            getattr(torch.backends.cuda, f"enable_{kind}_sdp"),
        )
    watched: list[Getter] = [
        _open_files,
        lambda: (sys.gettrace(), sys.getprofile(), sys.getswitchinterval(), os.sched_getaffinity(0)),
        lambda: (
            torch.is_inference_mode_enabled(),
            torch.is_autocast_enabled("cuda"),
            torch.is_autocast_enabled("cpu"),
        ),
        lambda: (
            torch._C._len_torch_function_stack(),
            torch._C._len_torch_dispatch_stack(),
        ),  # the default device too
        lambda: (torch._C._get_blas_preferred_backend(), torch._C._get_linalg_preferred_backend()),
        lambda: (torch.backends.mha.get_fastpath_enabled(), torch._C._is_multithreading_enabled()),
        lambda: torch.cuda.is_initialized() and torch.cuda.current_stream() != torch.cuda.default_stream(),
        lambda: torch.cuda.is_initialized() and torch.cuda.get_sync_debug_mode() != 0,
        lambda: sys.float_info.min / 2 == 0,  # denormals are flushed
        *(_backend(f"{owner}fp32_precision")[0] for owner in _PRECISIONS),
        *(sys.modules[name].get_config_copy for name in _CONFIGS if sys.modules.get(name)),
    ]
    yield from ((getter, None) for getter in watched)


def _read(getter: Getter) -> Any:
    try:
        return getter()
    except Exception as error:  # this torch lacks it, or a stream is closed
        return type(error)


class ProcessState:
    """Made after a suite is imported, so what the suite itself sets holds for all its cases."""

    def __init__(self, own_modules: Callable[[], list[str]]) -> None:
        self._own_modules, self._names_ptxas = own_modules, _PTXAS in os.environ
        watch_variables()
        self._settings = [(getter, setter, _read(getter)) for getter, setter in _settings()]
        self._names: dict[Any, dict[str, Any]] = {torch.Tensor: dict(vars(torch.Tensor))}
        self._note_modules()

    def _note_modules(self) -> None:
        self._module_count = len(sys.modules)
        for module in filter(None, map(sys.modules.get, (*_PATCHABLE, *self._own_modules()))):
            self._names[module] = dict(vars(module))

    def restore(self) -> bool:
        """Returns whether the process is as it was."""
        if not self._names_ptxas:
            _forget_inductors_ptxas()
        changed = [(setter, value) for getter, setter, value in self._settings if _read(getter) != value]
        # A module may have made the change as it was imported, and would not make it again for the next case.
        if (changed and len(sys.modules) > self._module_count) or self._is_patched():
            return False
        for setter, value in changed:
            with contextlib.suppress(Exception):
                if setter:
                    setter(value)
        self._note_modules()
        return not changed or all(_read(getter) == value for getter, _, value in self._settings)

    def is_unchanged(self) -> bool:
        return all(_read(getter) == value for getter, _, value in self._settings) and not self._is_patched()

    def _is_patched(self) -> bool:
        """Whether a function was replaced, or a module's flag or number changed."""
        for owner, earlier in self._names.items():
            now = vars(owner)
            for name, old in earlier.items():
                is_internal = name.startswith("_" if owner is torch.cuda else "__")
                if now.get(name) is old or is_internal:
                    continue
                if callable(old) or (isinstance(old, _SETTING_TYPES) and now.get(name) != old):
                    return True
        return False
