"""The built-in timers of Inductor and Proton, and every way in which a library's own can be written."""

import ast
import itertools
import textwrap

import pytest

from tests.conftest import REPOSITORY
from tracker.source.timer_functions import is_timer, only_calibrates, timed_parameters

SLOW = 0.02
TIMERS = """
    import statistics, time, torch

    def last(name, sync, *, fn):
        start = time.perf_counter()
        fn()
        sync()
        return time.perf_counter() - start

    def after_set_up(make, fn):
        make()
        start = time.perf_counter()
        fn()
        return time.perf_counter() - start

    def both(ours, theirs):
        start = time.perf_counter()
        ours()
        first = time.perf_counter() - start
        start = time.perf_counter()
        theirs()
        return first, time.perf_counter() - start

    def interleaved(fns, repeat=2):
        for fn in fns:
            fn()
        times = [[] for _ in fns]
        for _ in range(repeat):
            for at in range(len(fns)):
                start = time.perf_counter()
                fns[at]()
                times[at].append(time.perf_counter() - start)
        return [statistics.median(own) for own in times]

    def by_name(size, calls):
        times = {}
        for name, fn in calls.items():
            start = time.perf_counter()
            fn()
            times[name] = time.perf_counter() - start
        return times

    def profiled(fn):
        start = time.perf_counter()
        with torch.profiler.profile() as profile:
            fn()
        assert profile.events()
        return time.perf_counter() - start

    def profiled_without_grad(fn):
        fn()
        with torch.no_grad(), torch.profiler.profile():
            fn()

    class Clock:
        def __call__(self, fn):
            return self.read(fn)

        def read(self, fn):
            start = time.perf_counter()
            fn()
            return time.perf_counter() - start

    class Static:
        @staticmethod
        def read(fn):
            return Clock().read(fn)

    class Watch:
        unit = "s"
        def __call__(self, fn):
            start = time.perf_counter()
            fn()
            return time.perf_counter() - start

    clock, watch = Clock(), Watch()
    read = clock.read
"""
NAMES = ["last", "after_set_up", "both", "interleaved", "by_name", "profiled", "profiled_without_grad"]
NAMES = [f"mylib.autotuner.timing.{name}" for name in (*NAMES, "clock.read", "Static.read", "watch")]
CONFIG = f"""
    processes = 1
    retries = 0
    [scripts.all]
    files = ["bench/*.py"]
    timers = {[*NAMES, "own.Local.read"]}
"""
LIBRARY = {
    "mylib/__init__.py": "",
    "mylib/autotuner/__init__.py": "",
    "mylib/autotuner/timing.py": TIMERS,
    "mylib/ops.py": f"""
        import time
        def quick(x):
            return x + 1
        def slow(x):
            time.sleep({SLOW})
            return x + 1
    """,
    "mylib/testing.py": """
        import functools
        from .autotuner.timing import interleaved

        def run_example(kernel, baseline, args, kernel_name="ours", baseline_name="torch"):
            both = {kernel_name: kernel, baseline_name: baseline}
            return interleaved([functools.partial(fn, *args) for fn in both.values()])
    """,
    "bench/_sizes.py": "N = 3",
}
PRELUDE = """
import time, torch
from mylib.autotuner import timing
from mylib.ops import quick, slow
x = torch.ones(2)
"""
SCRIPTS = {
    "places": """
        def run(how):
            if how == "last":
                timing.last("it", lambda: quick(x), fn=lambda: slow(x))
            else:
                timing.after_set_up(lambda: quick(x), lambda: slow(x))
        run("last"), run("set_up")
        def pair():
            first, second = timing.both(lambda: quick(x), lambda: slow(x))
            assert first < 1 and second > 0.01
        pair()
    """,
    "several": """
        from mylib.testing import run_example
        def check(n):
            ours, theirs = run_example(slow, quick, (torch.ones(n),))
            assert ours > 0.01
        check(2)
        def plain():
            timing.interleaved([lambda: quick(x), lambda: slow(x)])
        plain()
        def named():
            assert list(timing.by_name(2, {"a": lambda: quick(x), "slow": lambda: slow(x)})) == ["a", "slow"]
        named()
    """,
    "one_fails": """
        def fail():
            raise ValueError("no kernel")
        timing.by_name(2, {"bad": fail, "slow": lambda: slow(x)})
    """,
    "methods": """
        for way in ["instance", "bound", "static", "callable"]:
            timers = dict(instance=timing.clock.read, bound=timing.read, static=timing.Static().read)
            timers.get(way, timing.watch)(lambda: slow(x))
        assert timing.watch.unit == "s"
    """,
    "own": """
        from ._sizes import N
        class Local:
            @classmethod
            def read(cls, fn):
                start = time.perf_counter()
                fn()
                return time.perf_counter() - start
        Local.read(lambda: slow(x))
    """,
    "profiler": """
        timing.profiled(lambda: slow(x))
        timing.profiled_without_grad(lambda: quick(x))
    """,
    "built_in": """
        import triton.testing
        from torch._inductor.runtime.benchmarking import benchmarker
        from torch._inductor.utils import do_bench_using_profiling
        timers = {
            "gpu": benchmarker.benchmark_gpu,
            "host": benchmarker.benchmark_cpu,
            "any": lambda fn: benchmarker.benchmark(slow, (x,), {}),
            "profiling": do_bench_using_profiling,
            "proton": triton.testing.do_bench_proton,
            "graph": triton.testing.do_bench_cudagraph_proton,
        }
        for way, timer in timers.items():
            assert 10 < timer(lambda: slow(x)) < 10_000
    """,
}


@pytest.fixture(scope="module")
def results(make_library):
    scripts = {f"bench/{name}.py": PRELUDE + textwrap.dedent(text) for name, text in SCRIPTS.items()}
    library = make_library(CONFIG, LIBRARY | scripts)
    # Inductor's timers need its compilers.
    library.env["PYTHONPATH"] = str(REPOSITORY)
    found = library.json("run", "--target", "cpu", code=1)
    return {result["case"]: result for result in found["results"]}


SLOW_CASES = [
    *(f"built_in[way={way}]" for way in ("gpu", "host", "any", "profiling", "proton", "graph")),
    *(f"methods[way={way}]" for way in ("instance", "bound", "static", "callable")),
    *("places.run[how=last]", "places.run[how=set_up]", "places.pair[provider=theirs]"),
    *("several.check[n=2,provider=ours]", "several.plain[provider=slow]", "several.named[provider=slow]"),
    *("one_fails[provider=slow]", "own[call=slow]", "profiler[call=slow]"),
]
OTHER_CASES = [
    "places.pair[call=quick]",
    *("several.check[n=2,provider=torch]", "several.plain[provider=quick]", "several.named[provider=a]"),
]
FAILURES = {"one_fails[provider=bad]": "no kernel", "profiler[call=quick]": "its timer changes a setting"}


def test_each_call_that_a_timer_is_handed_is_one_case(results):
    assert set(results) == {*SLOW_CASES, *OTHER_CASES, *FAILURES}
    assert {results[case]["outcome"] for case in OTHER_CASES} == {"passed"}


@pytest.mark.parametrize("case", SLOW_CASES)
def test_the_call_that_is_measured_is_the_one_that_is_timed(results, case):
    """Only that one sleeps."""
    assert results[case]["metrics"]["time"]["value"] >= SLOW


@pytest.mark.parametrize(("case", "says"), FAILURES.items())
def test_a_call_that_cannot_be_measured_fails_alone(results, case, says):
    assert says in results[case]["message"]


CLOCKS = [
    "start = time.perf_counter()\n{call}\nreturn time.perf_counter() - start",
    "start.record()\n{call}\nend.record()\nreturn start.elapsed_time(end)",
    "with torch.profiler.profile() as found:\n    {call}\nreturn found.events()",
]
CALLS = [
    "work()",
    "work(x); sync()",
    "[own() for own in work]",
    "work[0]()",
    "[own() for _, own in work.items()]",
    "[own() for _, own in zip(x, work)]",
    "bound = functools.partial(work, x); bound()",
    "closed = lambda: work(x); closed()",
]


def function(parameters, body):
    return ast.parse(f"def timer({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}").body[0]


def test_the_timed_parameter_is_found_in_any_place_under_any_clock():
    orders = itertools.permutations(["work", "make", "sync", "x"])
    for parameters, clock, call in itertools.product(orders, CLOCKS, CALLS):
        timer = function(parameters, "make()\n" + clock.format(call=call))
        assert timed_parameters(timer) == ["work"] and is_timer(timer), ast.unparse(timer)
        assert not only_calibrates(timer), ast.unparse(timer)


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_loop_that_calls_no_parameter_is_no_timer(clock):
    assert not is_timer(function(["name"], clock.format(call="KERNELS[name](); build(name)()")))
