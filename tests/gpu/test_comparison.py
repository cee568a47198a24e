"""One comparison on a real card, with a case for each way in which a change could slip through."""

import shutil
from pathlib import Path

import pytest

from tracker.measure.listing import local_target

pytestmark = pytest.mark.skipif(
    local_target() == "cpu" or not shutil.which("nvcc"), reason="needs an NVIDIA GPU and nvcc"
)

LIBRARY = """
    {padding}
    import ctypes, pathlib
    import torch, triton
    import triton.language as tl

    IS_HEAD = {is_head}
    EXTENSION = ctypes.CDLL(str(pathlib.Path(__file__).with_name("scale.so")))

    @triton.jit
    def spin_kernel(x, y, steps):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        value = tl.load(x + at)
        for _ in range(steps):
            value = tl.sin(value) + 0.5
        tl.store(y + at, value)

    @triton.jit
    def spin_by_data_kernel(x, y, steps):
        spin_kernel(x, y, tl.load(steps))

    @triton.jit
    def helper(value):
        for _ in range(50):
            value = tl.sin(value.to(tl.{precision})).to(tl.float32)
        return value

    @triton.jit
    def helper_kernel(x, y):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(y + at, helper(tl.load(x + at)))

    def launcher(kernel):
        def launch(x, *more):
            y = torch.empty_like(x)
            kernel[(len(x) // 1024,)](x, y, *more)
            return y

        return launch

    spin, spin_by_data, through_helper = map(launcher, (spin_kernel, spin_by_data_kernel, helper_kernel))
"""
EXTENSION = """
    {padding}
    template <int STEPS> __global__ void roots(const float* x, float* y) {{
        int at = blockIdx.x * 256 + threadIdx.x;
        float value = x[at];
        for (int step = 0; step < STEPS; step++) value = sqrtf(value + 1);
        y[at] = value;
    }}
    extern "C" void changed(const float* x, float* y, int n) {{ roots<{steps}><<<n / 256, 256>>>(x, y); }}
    extern "C" void kept(const float* x, float* y, int n) {{ roots<30><<<n / 256, 256>>>(x, y); }}
"""
CONFIG = """
    suites = ["cases.py"]
    build = "nvcc -arch=native -lineinfo -shared -Xcompiler -fPIC -o scale.so scale.cu"
"""


@pytest.fixture(scope="module")
def comparison(make_subject):
    subject = make_subject()
    subject.write("tracker.toml", CONFIG)
    subject.write("cases.py", Path(__file__).with_name("compared_cases.py").read_text())
    for is_head, precision in enumerate(("float32", "float64")):
        padding = "\n    # Every line below has moved.\n" * is_head
        subject.write(
            "library.py", LIBRARY.format(padding=padding, is_head=bool(is_head), precision=precision)
        )
        subject.write(
            "scale.cu", EXTENSION.format(padding=padding.replace("#", "//"), steps=40 + 8 * is_head)
        )
        subject.commit()
    return subject.json("compare", "HEAD~1", "HEAD", code=1)


def metrics_of(comparison, case):
    return {found["metric"]: found for found in comparison["cases"] if found["case"] == case}


@pytest.mark.parametrize(
    ("case", "metric", "same_code", "says"),
    [
        ("syncs_added", "wall_time", True, "syncs 0 → 20"),
        ("python_added", "wall_time", True, "host time"),
        ("memory_doubled", "peak_memory", True, ""),
        ("precision_lost", "error", False, "faster, but"),
        ("overlap_lost", "time", False, "overlap lost"),
        ("graph[changed=True]", "time", False, "20 → 21"),
        ("argument_raised", "time", False, "argument 3 = 100 → 105"),
        ("helper_changed", "time", False, "fp64 instructions"),
        ("data_changed", "time", True, "the same GPU code"),
        ("extension[kernel=changed]", "time", False, "roots<48>"),
    ],
)
def test_a_slowdown_blocks_and_is_explained(comparison, case, metric, same_code, says):
    found = metrics_of(comparison, case)[metric]
    assert (found["verdict"], found["gates"], found["same_code"]) == ("regressed", True, same_code), found
    assert says in " ".join([found["note"], *found["why"]])


def test_only_the_edited_line_is_named(comparison):
    named = {found["case"]: found["lines"] for found in comparison["cases"] if found["lines"]}
    assert list(named) == ["helper_changed"]
    line = named["helper_changed"][0]
    assert (line["kernel"], line["path"], line["edited"]) == ("helper_kernel", "library.py", True)
    assert any(row.startswith(f"+ {line['line']} ") and "tl.float64" in row for row in line["hunk"])
    assert "fp64 instructions" in [gain["kind"] for gain in line["gains"]]


def test_wrong_results_block(comparison):
    failures = {failure["case"]: failure for failure in comparison["failures"]}
    assert {case: (own["outcome"], own["class"]) for case, own in failures.items()} == {
        "last_row_zero": ("wrong_result", "new"),
        "sometimes_wrong": ("wrong_result", "new"),
    }
    assert "16383" in failures["last_row_zero"]["message"]


def test_a_kept_answer_gains_nothing(comparison):
    assert metrics_of(comparison, "answer_kept")["time"]["change"] > -0.05


def test_what_is_untouched_has_the_same_code_and_is_not_flagged(comparison):
    untouched = [
        found
        for found in comparison["cases"]
        if found["case"].startswith(("untouched", "graph[changed=False", "extension[kernel=kept"))
    ]
    times = {found["case"]: found["same_code"] for found in untouched if found["metric"] == "time"}
    assert times == dict.fromkeys(times, True) and len(times) == 10
    assert not [
        found for found in untouched if found["gates"] and found["verdict"] in ("regressed", "improved")
    ]
