"""Real cubins, compiled with no GPU, and taken through the code that a worker runs on them."""

import importlib.util
import sys

from tests.harness.test_driver_calls import Process  # it skips these tests where there is no Triton
from tracker.harness.fingerprint.line_counts import SourceFolders
from tracker.harness.fingerprint.take import fingerprint_of
from tracker.harness.process.channel import decode, encode
from tracker.model.facts import Attempt, Kernel, Measurement, Outcome
from tracker.model.kernel_code import kernel_code_text

HELPERS = """\
import triton
import triton.language as tl


@triton.jit
def squared(value):
    return value * value
"""
LIBRARY = '''\
import triton
import triton.language as tl
from helpers import squared


@triton.jit
def kernel(x, y, BLOCK: tl.constexpr):
    """Scales a row."""
    start = tl.program_id(0) * BLOCK
    at = start + tl.arange(0, BLOCK)
    row = tl.load(x + at)
    total = tl.sum(squared(row), 0)
    scaled = row * total
    tl.store(
        y + at,
        scaled,
    )


@triton.jit
def other(x):
    tl.store(x, 1.0)
'''
FP64 = "row * total", "(row.to(tl.float64) * total + 1e-30).to(tl.float32)"


def _load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = module = importlib.util.module_from_spec(spec)
    exec(compile(path.read_text(), path, "exec"), vars(module))
    return module


def compile_library(root, block=2048, target=("cuda", 90, 32), **options):
    """The `kernel` of the folder's library.py."""
    import triton
    from triton.backends.compiler import GPUTarget

    _load(root / "helpers.py")
    try:
        kernel = _load(root / "library.py").kernel
        aligned = {(index,): [["tt.divisibility", 16]] for index in (0, 1)}
        types = {"x": "*fp32", "y": "*fp32", "BLOCK": "constexpr"}
        source = triton.compiler.ASTSource(kernel, types, {"BLOCK": block}, aligned)
        return triton.compile(source, GPUTarget(*target), options)
    finally:
        del sys.modules["helpers"], sys.modules["library"]


def kernel_code(cubin, root, cache):
    """The `details` of an attempt that launches the module's `kernel`."""
    fingerprint = fingerprint_of([Process(cubin).launch()], "sm_90", cache, SourceFolders(root, root))
    fingerprint = decode(encode(fingerprint))
    return {"fingerprint": fingerprint.digest, "kernel_code": kernel_code_text(fingerprint.kernels)}


def attempts(details, time, case="scale", **fields):
    made = []
    for number, factor in enumerate((0.999, 1, 1.001)):
        figures = {
            "measurements": [Measurement("time", time * factor, "s")],
            "kernels": [Kernel(name="kernel", time=time * factor, launches=1)],
        }
        identity = {"case": case, "target": "h100", "number": number, "outcome": Outcome.PASSED}
        made.append(Attempt(details=details, **identity, **figures, **fields))
    return made
