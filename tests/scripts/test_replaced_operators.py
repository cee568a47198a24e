"""A library that puts its own kernels in the place of torch's: they are timed, and do none of our work."""

import textwrap
from pathlib import Path

import pytest

from tests.scripts.test_results import BASE, CONFIG, ERRORS, FORMS, HELPERS, PRELUDE, REWRITES, benchmark_text

# It replaces every kernel for the CPU by one that notes who called it.
REPLACING = """
    import os, sys, torch

    LIBRARY, NOTED = torch.library.Library("aten", "IMPL"), set()
    # Our wrappers around the benchmark's own calls, and what those calls run.
    PASSED_ON = {"filled": "empty", "drawing": "", "watched": "add_"}

    def note_caller(name):
        frame = sys._getframe(3)
        while frame and frame.f_globals["__name__"].startswith("torch"):
            frame = frame.f_back
        module, function = (frame.f_globals["__name__"], frame.f_code.co_name) if frame else ("", "")
        if function in PASSED_ON and PASSED_ON[function] in name:
            return
        if (line := f"{module}.{function} {name}\\n") not in NOTED:
            NOTED.add(line)
            with open(os.environ["NOTES"], "a") as notes:
                notes.write(line)

    def replace(name):
        original = torch.library.get_kernel(name, "CPU")
        packet, _, overload = name.removeprefix("aten::").partition(".")
        parameters = getattr(getattr(torch.ops.aten, packet), overload or "default")._schema.arguments

        def kernel(keys, /, *args, **kwargs):
            note_caller(name)
            args = [
                torch.tensor(value) if str(own.type) == "Tensor" and type(value) in (int, float) else value
                for value, own in zip(args, parameters)
            ]
            return original.call_boxed(keys, *args, **kwargs)

        LIBRARY.impl(name, kernel, "CPU", with_keyset=True)

    for name in torch._C._dispatch_get_all_op_names():
        is_common = name in ("aten::copy_", "aten::clone", "aten::sum", "aten::isclose", "aten::_to_copy")
        is_native = name.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU")
        if is_common or (is_native and name != "aten::_local_scalar_dense"):
            replace(name)
"""
SUITE = """
    import torch, replacing
    from tracker import Workload, benchmark

    @benchmark(grid={"off": [0, 1]})
    def referenced(device, off):
        x = torch.randn(64, 8)
        return Workload(lambda: x * 2 + off, reference=lambda: x + x)
"""
SWITCHED = """
    import time, torch
    from off import OFF
    from triton.testing import do_bench

    def slow_sum(x, *args, **kwargs):
        time.sleep(0.005)
        return torch.zeros((), dtype=x.dtype)

    def bench(provider):
        x, library = torch.randn(64), torch.library.Library("aten", "IMPL")
        if provider == "ours":
            library.impl("sum", slow_sum, "CPU")
            library.impl(torch.ops.aten.sum.dim_IntList, slow_sum, dispatch_key="CPU")
        do_bench(lambda: (x.sum(), x + OFF))
        library._destroy()

    for provider in ("torch", "ours", "torch again"):
        bench(provider)
"""


def library_with(answers):
    functions = [
        function.replace("NAME", name).replace("ANSWER", answer)
        for (name, (function, _)), answer in zip(FORMS.items(), answers, strict=True)
    ]
    return "\n".join(["import replacing", textwrap.dedent(HELPERS), *functions])


def test_no_replaced_operator_is_called_by_the_tracker(make_library):
    benchmarks = [benchmark_text(name, call, rows=5, dtype="bfloat16") for name, (_, call) in FORMS.items()]
    files = {
        "replacing.py": REPLACING,
        "suite.py": SUITE,
        "library.py": library_with([BASE] * len(FORMS)),
        "bench/bench.py": PRELUDE + "".join(benchmarks),
    }
    subject = make_library(CONFIG, files)
    answers = [error.replace("ROW", "2") for error in ERRORS] + REWRITES[1:3]
    subject.write("library.py", library_with(answers))
    found = subject.json("compare", "HEAD", code=1)
    assert len(found["changed_results"]) == len(ERRORS)
    assert [failure["case"] for failure in found["failures"]] == ["referenced[off=1]"]
    callers = set(Path(subject.env["NOTES"]).read_text().splitlines())
    assert any(caller.startswith("library.") for caller in callers)
    assert not [caller for caller in callers if caller.startswith("tracker.")]


@pytest.fixture(scope="module")
def switched(make_library):
    without_suite = CONFIG.replace('"suite.py"', "")
    subject = make_library(without_suite, {"bench/bench.py": SWITCHED, "off.py": "OFF = 0"})
    subject.write("off.py", "OFF = 1")
    return subject.json("compare", "HEAD", code=1)


def test_the_replacement_is_timed_while_it_is_switched_on(switched):
    is_slow = {case["case"]: case["head"] > 0.005 for case in switched["cases"] if case["metric"] == "time"}
    assert [case for case in is_slow if is_slow[case]] == ["bench.bench[provider=ours]"]


def test_a_wrong_replacement_hides_no_changed_result(switched):
    assert len(switched["changed_results"]) == 3
