"""What is timed is a warm call, so the way that it takes is in the footprint, whoever counts the calls."""

import pytest

from tests.conftest import WITHOUT_RAY, importing_from

INSTALLED = """
    def after(count, first, then):
        calls = iter(range(count))
        return lambda: then() if next(calls, None) is None else first()
"""
OPERATORS = """
    import collections, warming

    class Runner:
        calls = 0
        def count(self):
            self.calls += 1
        def __call__(self):
            self.count()
            return self.replay() if self.calls > 5 else 0
        def replay(self):
            return "in_an_object"

    SEEN = collections.Counter()
    def is_hot(name):
        SEEN[name] += 1
        return SEEN[name] > 5
    def hot():
        return "in_a_table"
    def dispatch():
        return hot() if is_hot("only") else 0

    def later():
        return "in_a_package"

    MAKERS = {
        "in_an_object": Runner,
        "in_a_table": lambda: dispatch,
        "in_a_package": lambda: warming.after(5, int, later),
    }
"""
SUITE = """
    import ops
    from tracker import Workload, benchmark

    @benchmark(grid={"count": list(ops.MAKERS)})
    def suite(device, count):
        return Workload(ops.MAKERS[count]())
"""
SCRIPT = """
    import ops
    from triton.testing import do_bench

    def bench(count):
        do_bench(ops.MAKERS[count]())

    for count in ops.MAKERS:
        bench(count)
"""
CONFIG = 'processes = 1\nsuites = ["suite.py"]\n[scripts.all]\nfiles = ["script.py"]'


def make_library(subject, installed):
    subject.write(installed / "warming.py", INSTALLED)
    subject.env |= WITHOUT_RAY | importing_from(installed) | {"TEST_WITH_TRITON": "1"}
    files = {"tracker.toml": CONFIG, "ops.py": OPERATORS, "suite.py": SUITE, "script.py": SCRIPT}
    for name, text in files.items():
        subject.write(name, text)
    subject.commit()
    return subject


@pytest.fixture(scope="module")
def measured(make_subject, tmp_path_factory):
    library = make_library(make_subject(), tmp_path_factory.mktemp("installed") / "site-packages")
    library.tracker("run")
    return library


def cases_run(library, count):
    library.write("ops.py", OPERATORS.replace(f'return "{count}"', 'return "edited"'))
    found = library.json("compare", "main", code=None)
    return {case["case"] for case in found["cases"] if not case["untouched"]}


@pytest.mark.parametrize("count", ["in_an_object", "in_a_table", "in_a_package"])
def test_an_edit_to_the_warm_way_touches_its_cases(measured, count):
    assert cases_run(measured, count) == {f"suite[count={count}]", f"script.bench[count={count}]"}


def test_a_call_that_was_not_timed_leaves_no_footprint(subject, tmp_path):
    library = make_library(subject, tmp_path / "site-packages")
    library.tracker("run", "-k", "in_an_object")
    assert "script.bench[count=in_a_package]" in cases_run(library, "in_a_package")
