"""With `runner = "pytest"`, the timing calls in tests are cases."""

import pytest

CONFIG = """
    processes = 1
    max_processes = 4
    retries = 0
    [metrics.time]
    threshold = 0.9
    [scripts.operators]
    runner = "pytest"
    files = ["benchmark/test_*.py"]
    args = ["--rows", "2", "-m", "not slow"]
    timers = ["benchmark.conftest.by_clock"]
"""
OPERATORS = """
    import time, torch
    def add(x):
        time.sleep(0.002)
        return x + 1
    def scale(x):
        return x * 2
    def delay():
        return 0
    def is_right():
        return True
"""
SHARED = {
    "ops.py": OPERATORS,
    # Each of these would hide calls from the tracker, or fail them.
    "pytest.ini": "[pytest]\naddopts = -x -n 2\nmarkers = slow\nfilterwarnings = error::FutureWarning",
    "benchmark/__init__.py": "",
    "benchmark/conftest.py": """
        import time, pytest, ops

        def pytest_addoption(parser):
            parser.addoption("--rows", type=int, required=True)

        @pytest.fixture
        def rows(request):
            return request.config.getoption("--rows")

        @pytest.fixture(scope="session")
        def delay():
            return ops.delay()

        def by_clock(fn):
            start = time.perf_counter()
            fn()
            return time.perf_counter() - start
    """,
}
MANY_KINDS = {
    "benchmark/harness.py": """
        import pytest, torch, triton

        class Sweep:
            def __init__(self, op, dtypes):
                self.op, self.dtypes = op, dtypes

            def latency(self, op, *args):
                return triton.testing.do_bench(lambda: op(*args))

            def run(self):
                for dtype in self.dtypes:
                    for given in ([torch.ones(n, dtype=dtype)] for n in (2, 3)):
                        try:
                            base = self.latency(torch.abs, *given)
                            ours = self.latency(self.op, *given)
                        except Exception as error:
                            pytest.fail(str(error))
    """,
    "benchmark/test_kinds.py": """
        import pytest, torch, ops
        from triton.testing import do_bench
        from .conftest import by_clock
        from .harness import Sweep

        def test_fails_first():
            assert not ops.is_right(), "no kernel"

        @pytest.mark.parametrize("n", [4, pytest.param(8, marks=pytest.mark.skip(reason="too large"))])
        def test_add(n, rows, tmp_path):
            x = torch.ones(rows, n)
            assert do_bench(lambda: ops.add(x)) > 1

        class TestTuning:
            def test_two_calls(self):
                x = torch.ones(2)
                do_bench(lambda: ops.scale(x))
                by_clock(lambda: torch.neg(x))

        @pytest.mark.parametrize("name, op, dtypes", [("scale", ops.scale, [torch.float32])])
        def test_sweep(name, op, dtypes):
            Sweep(op, dtypes).run()

        def test_call_fails():
            try:
                do_bench(lambda: 1 / 0)
            except ZeroDivisionError as error:
                pytest.fail(str(error))

        def test_fails_last():
            do_bench(int)
            pytest.fail("wrong answer")

        @pytest.fixture
        def broken():
            raise KeyError("no data")

        def test_set_up_fails(broken):
            do_bench(int)

        @pytest.mark.xfail(reason="known")
        def test_expected():
            raise ValueError

        def test_times_nothing():
            pass

        @pytest.mark.slow
        def test_not_chosen():
            do_bench(int)
    """,
    "benchmark/test_absent.py": "import pytest\npytest.importorskip('absent_library')",
    "benchmark/test_broken.py": "import absent_library",
    "benchmark/test_slow.py": "import pytest\n@pytest.mark.slow\ndef test_it(): pass",
}


@pytest.fixture(scope="module")
def results(make_library):
    found = make_library(CONFIG, SHARED | MANY_KINDS).json("run", "--target", "cpu", code=1)
    return {result["case"]: result for result in found["results"]}


def test_each_timing_call_is_a_case_and_a_test_that_fails_or_skips_says_so(results):
    sweep = "test_kinds.test_sweep[call={},dtype=fp32,inputs={},name=scale]"
    assert {case: result["outcome"] for case, result in results.items()} == {
        "test_kinds.test_fails_first": "failed",
        "test_kinds.test_add[n=4]": "passed",
        "test_kinds.test_add[n=8]": "skipped",
        "test_kinds.TestTuning.test_two_calls[call=ops.scale]": "passed",
        "test_kinds.TestTuning.test_two_calls[call=torch.neg]": "passed",
        **{sweep.format(call, n): "passed" for n in (2, 3) for call in ("torch.abs", "self.op")},
        "test_kinds.test_call_fails": "failed",
        "test_kinds.test_fails_last": "passed",
        "test_kinds.test_fails_last[stage=after timing]": "failed",
        "test_kinds.test_set_up_fails": "failed",
        "test_kinds.test_expected": "skipped",
        "benchmark/test_absent.py": "skipped",
        "benchmark/test_broken.py": "failed",
        "benchmark/test_slow.py": "skipped",
    }


@pytest.mark.parametrize(
    ("case", "says"),
    {
        "test_kinds.test_fails_first": "AssertionError: no kernel",
        "test_kinds.test_call_fails": "ZeroDivisionError",
        "test_kinds.test_fails_last[stage=after timing]": "wrong answer",
        "test_kinds.test_set_up_fails": "KeyError: 'no data'",
        "benchmark/test_broken.py": "No module named 'absent_library'",
    }.items(),
)
def test_a_failure_has_its_cause(results, case, says):
    assert says in results[case]["failures"][0]["message"]


PAIR = """
    import time, pytest, torch, ops
    from triton.testing import do_bench

    @pytest.mark.skip
    def test_elsewhere():
        pass

    def test_add(request):
        request.getfixturevalue("delay")
        x = torch.ones(4)
        do_bench(lambda: ops.add(x))

    def test_scale(delay):
        x = torch.ones(4)
        do_bench(lambda: (time.sleep(0.001 + delay), ops.scale(x))[1])
        assert ops.is_right()
"""
ADD, SCALE = "test_pair.test_add", "test_pair.test_scale"


@pytest.fixture(scope="module")
def measured(make_library):
    library = make_library(CONFIG, SHARED | {"benchmark/test_pair.py": PAIR})
    library.tracker("run")
    return library


@pytest.fixture
def library(measured):
    measured.reset_to_main()
    return measured


def verdicts(found):
    timed = [case for case in found["cases"] if case["untouched"] or case["metric"] == "time"]
    return {case["case"]: "untouched" if case["untouched"] else case["verdict"] for case in timed}


def test_a_slowdown_blocks_is_bisected_and_spares_the_other_test(library):
    library.write("ops.py", OPERATORS.replace("0.002", "0.02"))
    culprit = library.commit()
    found = library.json("compare", "main", "HEAD", code=1)
    assert verdicts(found) == {ADD: "regressed", SCALE: "untouched"}
    bisected = library.tracker("bisect", "main", "HEAD", "-k", ADD, code=None)
    assert culprit[:7] in bisected.stdout, bisected.stderr


def test_a_changed_result_blocks(library):
    library.write("ops.py", OPERATORS.replace("x * 2", "x * 3"))
    found = library.json("compare", "main", code=1)
    assert {case["case"] for case in found["cases"] if case["outputs"] == "differs"} == {SCALE}


def test_a_fixture_that_an_earlier_test_set_up_counts_for_a_later_one(library):
    library.write("ops.py", OPERATORS.replace("return 0", "return 0.02"))
    assert verdicts(library.json("compare", "main", code=1))[SCALE] == "regressed"


def test_a_test_that_begins_to_fail_after_its_timing_blocks_and_its_mending_passes(library):
    library.write("ops.py", OPERATORS.replace("return True", "return False"))
    broken = library.commit()
    assert "after timing" in library.tracker("compare", "main", "HEAD", code=1).stdout
    library.write("ops.py", OPERATORS)
    library.tracker("compare", broken)


def test_a_comment_starts_no_test_though_one_is_skipped(library):
    library.write("ops.py", OPERATORS + "    # A comment.\n")
    assert "so none was run" in library.tracker("compare", "main").stdout


@pytest.mark.parametrize("file", ["conftest.py", "benchmark/.pytest.ini"])
def test_a_new_file_of_pytests_touches_every_test(library, file):
    library.write(file, "[pytest]" * file.endswith(".ini"))
    found = library.json("compare", "main", code=None)
    assert set(verdicts(found)) == {ADD, SCALE} and "untouched" not in verdicts(found).values()


def test_debug_reaches_a_test(library):
    assert f"{SCALE} on " in library.tracker("debug", SCALE).stdout
