"""Comparing scripts that run as they were written: no slowdown hides, and no case slips away.

In each file, `<<this|that>>` is `this` at the base and `that` at the head.
"""

import re
import textwrap

import pytest

CONFIG = """
    max_processes = 4

    [metrics.time]
    threshold = 1.0

    [scripts.all]
    files = ["bench/*.py"]
"""
PRELUDE = """
import time, torch
from triton.testing import do_bench
import kernels
"""
EDIT = re.compile(r"<<(.*?)\|(.*?)>>")
COMPARE = "compare", "HEAD^", "HEAD", "--target", "cpu"


@pytest.fixture(scope="module")
def make_change(make_library):
    def make(modules, scripts, config=CONFIG):
        files = {f"{name}.py": text for name, text in modules.items()}
        files |= {f"bench/{name}.py": PRELUDE + textwrap.dedent(text) for name, text in scripts.items()}
        library = make_library(config, {name: EDIT.sub(r"\1", text) for name, text in files.items()})
        for name, text in files.items():
            library.write(name, EDIT.sub(r"\2", text))
        library.commit()
        return library

    return make


def cases_of(comparison, script):
    cases = [case for case in comparison["cases"] if re.match(rf"{script}\b", case["case"])]
    return [case for case in cases if case["metric"] == "time"]


def verdicts_of(comparison, script):
    return sorted(case["verdict"] for case in cases_of(comparison, script))


def is_edit_noted(comparison, script, shapes):
    """The note may be the comparison's or the case's, and a shape may have any separator."""
    notes = list(comparison["notes"])
    for case in cases_of(comparison, script):
        notes += [case["note"], *case["why"]]
    for note in notes:
        has_shapes = all(re.search(rf"(?<!\d){rows}\D{{1,3}}{width}(?!\d)", note) for rows, width in shapes)
        if note.startswith("The benchmark changed") and has_shapes:
            return True
    return False


SLOWER_MODULES = {
    "kernels": """
        import contextlib, dataclasses, time, torch

        SECONDS = <<0.002|0.02>>
        backend = "eager"

        @dataclasses.dataclass
        class Config:
            block: int = <<128|16>>

        @contextlib.contextmanager
        def using(name):
            global backend
            backend = name
            try:
                yield
            finally:
                backend = "eager"

        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x): return x * 2
            @staticmethod
            def backward(ctx, grad): time.sleep(SECONDS); return grad * 2

        def plain(x): time.sleep(SECONDS)
        def by_name(x, name): time.sleep(SECONDS if name == "fused" else 0.002)
        def by_backend(x): by_name(x, backend)
        def by_autocast(x): time.sleep(SECONDS if torch.is_autocast_enabled("cpu") else 0.002)
        def by_rows(x): time.sleep(SECONDS * len(x) / 10)
        def tiled(x, config): time.sleep(0.002 * 128 / config.block)
        def double(x): return Double.apply(x)
        def route(counts): counts.fill_(1)
        def experts(counts): time.sleep(0.001 + SECONDS * int(counts.sum()) / 4)
        <<|def prepare(): pass>>
    """,
    "timing": """
        import time, torch

        def time_amp(fn, x):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                start = time.perf_counter()
                fn(x)
                return time.perf_counter() - start

        def time_backward(fn, x):
            y = fn(x)
            grad = torch.ones_like(y)
            start = time.perf_counter()
            y.backward(grad, retain_graph=True)
            return time.perf_counter() - start
    """,
}
SLOWER_SCRIPTS = {
    "undone_by_finally": """
        def bench(n, backend):
            x = torch.randn(n)
            kernels.backend = backend
            try:
                return do_bench(lambda: kernels.by_backend(x))
            finally:
                kernels.backend = "eager"
        bench(8, "fused")
    """,
    "undone_by_with": """
        def bench(n, backend):
            x = torch.randn(n)
            with kernels.using(backend):
                return do_bench(lambda: kernels.by_backend(x))
        bench(8, "fused")
    """,
    "undone_variable": """
        def bench(n, backend):
            x, current = torch.randn(n), backend
            try:
                return do_bench(lambda: kernels.by_name(x, current))
            finally:
                current = "eager"
        bench(8, "fused")
    """,
    "amp": """
        from timing import time_amp
        def bench(n): return time_amp(kernels.by_autocast, torch.randn(n))
        bench(8)
    """,
    "retuned": """
        def bench(n, config):
            x = torch.randn(n)
            return do_bench(lambda: kernels.tiled(x, config))
        bench(8, kernels.Config())
    """,
    "fewer_rows": """
        ROWS = <<10|1>>
        def bench(n):
            x = torch.randn(ROWS, n)
            return do_bench(lambda: kernels.by_rows(x))
        bench(24)
    """,
    "needs_more": """
        <<|kernels.prepare()>>
        def bench(n):
            x = torch.randn(n)
            return do_bench(lambda: kernels.plain(x))
        bench(8)
    """,
    "own_kernel": """
        def kernel(x): time.sleep(<<0.002|0.02>>)
        def bench(n):
            x = torch.randn(n)
            return do_bench(lambda: kernel(x))
        bench(8)
    """,
}
OWN_TIMERS = 'timers = ["timing.time_amp", "timing.time_backward"]'
TRAINING = """
    from timing import time_backward
    def bench(n): return time_backward(kernels.double, torch.randn(n, requires_grad=True))
    bench(8)
"""
FILLS = """
    counts = torch.zeros(4, dtype=torch.int32)
    do_bench(lambda: kernels.route(counts))
    do_bench(lambda: kernels.experts(counts))
"""


@pytest.fixture(scope="module")
def slower(make_change):
    library = make_change(SLOWER_MODULES, SLOWER_SCRIPTS | {"training": TRAINING}, CONFIG + OWN_TIMERS)
    return library.json(*COMPARE, code=1)


@pytest.mark.parametrize("script", SLOWER_SCRIPTS)
def test_a_slower_kernel_is_one_case_that_blocks(slower, script):
    assert [(case["verdict"], case["gates"]) for case in cases_of(slower, script)] == [("regressed", True)]


def test_a_slower_backward_pass_under_an_own_timer_blocks(slower):
    backward = [case for case in cases_of(slower, "training") if "pass=backward" in case["case"]]
    assert [case["verdict"] for case in backward] == ["regressed"]


def test_an_edit_that_would_hide_a_slowdown_is_noted(slower):
    assert is_edit_noted(slower, "fewer_rows", [(10, 24), (1, 24)]), slower["notes"]


def test_none_of_those_is_a_failure_or_a_gap(slower):
    assert (slower["failures"], slower["gaps"]) == ([], [])


def test_a_filtered_comparison_has_the_input_that_an_earlier_timed_call_fills(make_change):
    comparison = make_change(SLOWER_MODULES, {"fills": FILLS}).json(*COMPARE, "-k", "experts", code=1)
    assert verdicts_of(comparison, "fills") == ["regressed"]


HARMLESS_MODULES = {
    "kernels": """
        import time

        def by_rows(x): time.sleep(len(x) / 32_000)
        <<|def prepare(): pass>>
    """,
    "inputs": """
        import torch

        ROWS = [<<|512, >>64, 96]

        def generate():
            for rows in ROWS:
                yield (torch.randn(rows, 24),)
    """,
}
BY_INDEX = """
    import inputs
    def measure(input_id, example):
        return do_bench(lambda: kernels.by_rows(*example))
"""
HARMLESS_SCRIPTS = {
    "more_rows": """
        ROWS = <<64|512>>
        def bench(n):
            x = torch.randn(ROWS, n)
            return do_bench(lambda: kernels.by_rows(x))
        bench(40)
    """,
    "needs_more": """
        <<|kernels.prepare()>>
        def bench(rows):
            x = torch.randn(rows, 8)
            return do_bench(lambda: kernels.by_rows(x))
        bench(64)
    """,
    "enumerated": f"""{BY_INDEX}
    def run():
        for input_id, example in enumerate(inputs.generate()):
            measure(input_id, example)
    run()
    """,
    "counted": f"""{BY_INDEX}
    def run():
        examples = inputs.generate()
        for input_id in range(len(inputs.ROWS)):
            example = next(examples)
            measure(input_id, example)
    run()
    """,
}


@pytest.fixture(scope="module")
def harmless(make_change):
    return make_change(HARMLESS_MODULES, HARMLESS_SCRIPTS).json(*COMPARE, code=None)


def is_compared_and_level(case):
    return case["verdict"] in ("unchanged", "inconclusive") and -0.75 < case["change"] < 3


def test_edits_that_leave_the_kernels_alone_pass(harmless):
    assert (harmless["exit_code"], harmless["failures"], harmless["gaps"]) == (0, [], [])


@pytest.mark.parametrize("script", ["more_rows", "needs_more"])
def test_an_edited_benchmark_is_judged_on_one_version(harmless, script):
    [case] = cases_of(harmless, script)
    assert is_compared_and_level(case), case


def test_an_edited_benchmark_is_noted_with_its_shapes(harmless):
    assert is_edit_noted(harmless, "more_rows", [(64, 40), (512, 40)]), harmless["notes"]
    assert "environment" not in " ".join(harmless["notes"])


@pytest.mark.parametrize("script", ["enumerated", "counted"])
def test_a_new_first_shape_is_one_added_case(harmless, script):
    cases = cases_of(harmless, script)
    assert len(cases) == 3 and not any("input_id" in case["case"] for case in cases), cases
    by_rows = {re.search(r"(\d+)\D{1,3}24", case["case"])[1]: case for case in cases}
    assert by_rows["512"]["verdict"] == "added"
    assert is_compared_and_level(by_rows["64"]) and is_compared_and_level(by_rows["96"]), cases


BROKEN_KERNELS = """
    import time

    def fused(x): <<time.sleep(0.002)|raise RuntimeError("illegal memory access")>>
    def eager(x): time.sleep(0.002)
"""
SKIPS_WHAT_FAILS = """
    def bench(n, provider):
        x, kernel = torch.randn(n), getattr(kernels, provider)
        try:
            kernel(x)
            return do_bench(lambda: kernel(x))
        except RuntimeError as error:
            print("skipped:", error)
    for provider in ("fused", "eager"):
        bench(8, provider)
"""


def test_a_case_that_vanishes_from_an_unchanged_script_is_lost_coverage(make_change):
    library = make_change({"kernels": BROKEN_KERNELS}, {"skips": SKIPS_WHAT_FAILS})
    [gap] = library.json(*COMPARE, code=3)["gaps"]
    assert (gap["case"], gap["lost"]) == ("skips.bench[n=8,provider=fused]", True)
    assert "skipped: illegal memory access" in gap["reason"]


RENAMED_KERNELS = """
    import time

    def <<old|new>>(x): time.sleep(0.002)
    def steady(x): time.sleep(0.002)
"""
CALLS = """
    def bench(n, provider):
        x = torch.randn(n)
        return do_bench(lambda: kernels.{}(x))
    bench(8, "fused")
"""


def test_a_case_whose_script_runs_on_both_sides_in_neither_version_must_be_allowed(make_change):
    scripts = {"renamed": CALLS.format("<<old|new>>"), "steady": CALLS.format("steady")}
    library = make_change({"kernels": RENAMED_KERNELS}, scripts)
    [gap] = library.json(*COMPARE, code=3)["gaps"]
    assert (gap["case"], gap["lost"]) == ("renamed.bench[n=8,provider=fused]", True)
    library.json(*COMPARE, "--allow-lost", "renamed", code=0)
