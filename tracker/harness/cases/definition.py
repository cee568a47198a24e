"""What the harness needs of a case, wherever it came from, and how cases are named."""

import enum
from collections.abc import Collection, Mapping
from typing import Any

import torch

from tracker.api import KnownFailure, Workload
from tracker.errors import InputError
from tracker.harness.cases.random_state import seed_generators
from tracker.harness.checking.held import Holdings
from tracker.model.details import Details

_SHORT_DTYPES = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


class CaseDefinition:
    """A kind of file gives its cases as a subclass of this."""

    name: str
    benchmark_hash: str  # changes with the benchmark's own code
    timeout: float = 120
    own_files: Collection[str] = ()  # the benchmark's, as against the library's
    has_new_inputs = True  # from each `build`

    def build(self, device: torch.device) -> Workload:
        """The call, on new inputs."""
        raise NotImplementedError

    def facts(self) -> Details:
        """What each of its attempts starts with."""
        return Details()

    def seed(self, seed: int) -> None:
        seed_generators(seed)

    def as_written(self) -> "CaseDefinition":
        """Without what only serves the timing."""
        return self

    def holdings(self, workload: Workload) -> Holdings:
        return Holdings({"the call": workload.run}, self.own_files)

    def is_quick(self) -> bool:
        return True

    def skip_reason(self) -> str | None:
        return None

    def known_failure(self) -> KnownFailure | None:
        return None


def case_name(benchmark: str, params: Mapping[str, Any]) -> str:
    words = [f"{key}={_spell(params[key], benchmark, key)}" for key in sorted(params)]
    return f"{benchmark}[{','.join(words)}]" if words else benchmark


def dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return _SHORT_DTYPES.get(name, name.replace("float8", "fp8"))


def _spell(value: Any, benchmark: str, key: str) -> str:
    if isinstance(value, torch.dtype):
        return dtype_name(value)
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, str | int | float) or type(value).__module__ == "numpy":
        return str(value)
    if isinstance(value, tuple | list):
        return f"({','.join(_spell(item, benchmark, key) for item in value)})"
    kind = "lambda" if getattr(value, "__name__", "") == "<lambda>" else type(value).__name__
    raise InputError(
        f"the parameter '{key}' of {benchmark} is a {kind}, which has no lasting name. Use text, a number, "
        "a dtype, an enum or a tuple of them, and look the object up inside the benchmark"
    )
