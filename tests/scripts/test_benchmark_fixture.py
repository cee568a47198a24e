"""pytest-benchmark's fixture is a timer, like `do_bench`."""

import pytest

CONFIG = """
    processes = 1
    max_processes = 4
    retries = 0
    [metrics.time]
    threshold = 0.9
    [scripts.operators]
    runner = "pytest"
    files = ["test_*.py"]
"""
OPERATORS = """
    import time
    def add(x, amount):
        time.sleep(0.002)
        return x + amount
    def scale(x):
        return x * 2
    def look_up(cache):
        if not cache:
            time.sleep(0.005)
        cache.append(1)
"""
TESTS = """
    import functools, time, pytest, torch, ops

    @pytest.fixture
    def wrap():
        return lambda function: functools.partial(function)

    @pytest.mark.parametrize("n", [2, 4])
    def test_add(benchmark, wrap, n):
        result = benchmark(wrap(ops.add), torch.ones(n), amount=3)
        assert result.tolist() == [4] * n
        assert benchmark.stats["mean"] >= 0.002

    def test_new_arguments(benchmark):
        def setup():
            time.sleep(0.05)
            return (torch.rand(8),), {}

        assert benchmark.pedantic(ops.scale, setup=setup, rounds=1000).shape == (8,)

    def test_cold(benchmark):
        cache = []
        benchmark.pedantic(ops.look_up, args=(cache,), teardown=list.clear, rounds=3)
        assert not cache

    def test_fails(benchmark):
        @benchmark
        def divide():
            return 1 / 0
"""
ADD, SCALE, COLD = "test_ops.test_add[n=2]", "test_ops.test_new_arguments", "test_ops.test_cold"


@pytest.fixture(scope="module")
def library(make_library):
    library = make_library(CONFIG, {"ops.py": OPERATORS, "test_ops.py": TESTS})
    library.env.pop("PYTEST_XDIST_WORKER", None)  # under which the fixture switches itself off
    return library


@pytest.fixture(scope="module")
def results(library):
    return {result["case"]: result for result in library.json("run", code=1)["results"]}


def test_each_use_is_a_case_and_the_test_gets_its_result_and_stats(results):
    assert {case: result["outcome"] for case, result in results.items()} == {
        ADD: "passed",
        "test_ops.test_add[n=4]": "passed",
        SCALE: "passed",
        COLD: "passed",
        "test_ops.test_fails": "failed",
    }


def test_every_call_has_its_set_up_and_tear_down_outside_the_timing(results):
    assert results[COLD]["metrics"]["time"]["value"] >= 0.005
    assert results[SCALE]["metrics"]["time"]["value"] < 0.05


def test_a_changed_result_blocks_and_the_other_tests_are_spared(library, results):
    library.write("ops.py", OPERATORS.replace("x * 2", "x * 3"))
    found = library.json("compare", "main", code=1)
    assert {case["case"] for case in found["cases"] if case["outputs"] == "differs"} == {SCALE}
    assert {case["case"] for case in found["cases"] if case["untouched"]} >= {ADD, COLD}
