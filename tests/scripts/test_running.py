"""Scripts as people write them, through `tracker run`. One run serves most checks."""

import shlex
import textwrap
from pathlib import Path

import pytest

CONFIG = """
    processes = 1
    retries = 0

    [scripts.all]
    files = ["bench/*.py"]
    args = ["--size", "3"]
    timers = ["library.testing.time_it", "library.testing.Clock.time", "own_timer.measure"]
"""
PRELUDE = """
import os, sys, torch, triton
from triton.testing import do_bench
from _notes import note
"""
LIBRARY = {
    "pyproject.toml": '[project]\nname = "my-library"\nversion = "1.2"',
    "library/__init__.py": "from library._timing import time_it as timed",
    "library/testing.py": "from library._timing import Clock, time_it",
    "library/_timing.py": """
        import time, triton

        def time_it(fn, *args, quantiles=False):
            start = time.perf_counter()
            fn(*args)
            seconds = time.perf_counter() - start
            return (seconds, seconds) if quantiles else {"mean": seconds}

        class Clock:
            def time(self, fn, leaves):
                return triton.testing.do_bench(fn, grad_to_none=leaves) * 1000
    """,
    "bench/_notes.py": """
        import os

        def note(*words):
            with open(os.environ["NOTES"], "a") as file:
                print(*words, file=file)
    """,
    "bench/results.csv": "as committed",
}
SOUND = {
    "answers": """
        low, high = do_bench(int, quantiles=[0.2, 0.8])
        print(1 / low, 1 / do_bench(float, quantiles=[0.5]), min(do_bench(str, return_mode="all")))
        from torch.utils import benchmark
        statement = "y += 1; assert torch.get_num_threads() == 2"
        found = benchmark.Timer(statement, setup="y = 0", description="ours", num_threads=2).timeit(9)
        benchmark.Compare([found]).print()
        print(1 / found.median)
    """,
    "untidy": """
        import argparse, importlib.metadata, pathlib
        parser = argparse.ArgumentParser()
        parser.add_argument("--size", type=int, required=True)
        assert parser.parse_args().size == 3 and importlib.metadata.version("my-library") == "1.2"
        results = pathlib.Path(__file__).resolve().with_name("results.csv")
        assert results.read_text() == "as committed" and os.environ["MPLBACKEND"] == "Agg"
        results.write_text("overwritten")
        os.mkdir("plots")
        if __name__ == "__main__":
            for n in (1, 2):
                try:
                    do_bench(int)
                except:
                    pass
            sys.exit(0)
    """,
    "aliases": """
        import library.testing
        from library import timed as measure
        measure(lambda a, b: note("passed", a, b), 1, 2)["mean"]
        low, high = library.testing.time_it(int, quantiles=True)
    """,
    "own_timer": """
        def measure(fn, repeats=3):
            return [fn() for _ in range(repeats)]
        assert len(measure(int)) == 3
    """,
    "gradients": """
        from library.testing import Clock
        x = torch.ones(2, requires_grad=True)
        def backward():
            assert x.grad is None
            x.sum().backward()
        do_bench(backward, grad_to_none=[x])
        Clock().time(lambda: backward(), [x])
    """,
    "contexts": """
        def check(expected):
            assert (torch.is_grad_enabled(), torch.get_default_dtype()) == expected
        with torch.no_grad():
            do_bench(lambda: check((False, torch.float32)))
        do_bench(lambda: check((True, torch.float32)))
        torch.set_default_dtype(torch.float64)
        do_bench(lambda: check((True, torch.float64)))
    """,
    "effects": """
        out = torch.zeros(2)
        do_bench(lambda: out.fill_(1))
        assert out.all()
        do_bench(int)
    """,
    "inputs": """
        def fresh(n):
            x = torch.rand(n)
            do_bench(lambda: note("first", float(x[0])))
            do_bench(lambda: note("second", float(x[0])))
        def doubling(n):
            n *= 2
            do_bench(lambda: note("doubled", n))
        fresh(2), doubling(2)
    """,
    "autotuned": """
        from triton.runtime import autotuner
        import types
        def race():
            try:
                do_bench(int)
            except RuntimeError:  # the real one, which finds no GPU
                note("raced")
        types.FunctionType(race.__code__, globals() | {"__name__": autotuner.__name__})()
        do_bench(float)
    """,
}
FAULTY = {
    "one_crashes": """
        for name, call in {"before": int, "crash": os.abort, "raises": [].pop, "after": int}.items():
            do_bench(call)
    """,
    "one_point_fails": """
        @triton.testing.perf_report(triton.testing.Benchmark(["n"], [1, 0, 2], "by", ["a"], ["a"], "", {}))
        def point(n, by):
            x = 1 / n
            return do_bench(lambda: x)
        point.run()
    """,
    "dies": 'do_bench(int)\nprint("last words")\nraise KeyError("size")\ndo_bench(float)',
    "exits": "do_bench(int)\nsys.exit(4)",
    "vanishes": 'do_bench(int)\nprint("last words", flush=True)\nos._exit(0)',
    "times_nothing": 'print("no GPU, so nothing to do")',
    "wanders": "for n in [os.getpid()]:\n    note(n)\n    do_bench(os.abort)",
}


@pytest.fixture(scope="module")
def library(make_library):
    scripts = {f"bench/{name}.py": PRELUDE + textwrap.dedent(text) for name, text in (SOUND | FAULTY).items()}
    return make_library(CONFIG, LIBRARY | scripts)


@pytest.fixture(scope="module")
def results(library):
    return {result["case"]: result for result in library.json("run", "--target", "cpu", code=1)["results"]}


def outcomes_of(results, script):
    return [own["outcome"] for own in results.values() if own["suite"] == script]


def notes_of(library, word):
    lines = Path(library.env["NOTES"]).read_text().splitlines()
    return {line.removeprefix(word).strip() for line in lines if line.startswith(word)}


@pytest.mark.parametrize(("script", "cases"), list(zip(SOUND, (4, 2, 2, 1, 2, 3, 2, 3, 1), strict=True)))
def test_each_timing_call_is_a_case_that_passes(results, script, cases):
    assert outcomes_of(results, script) == ["passed"] * cases, [own["message"] for own in results.values()]


def test_the_users_tree_is_untouched_and_the_bundled_suites_do_not_run(library, results):
    assert library.git("status", "--porcelain", "--ignored") == "!! .tracker/"
    assert {own["suite"] for own in results.values()} == {*SOUND, *FAULTY}


def test_a_timers_arguments_reach_the_call_and_an_autotuner_keeps_the_real_timer(library, results):
    assert notes_of(library, "passed") == {"1 2"} and notes_of(library, "raced")


def test_inputs_are_made_once(library, results):
    assert len(notes_of(library, "first")) == len(notes_of(library, "second")) == 1
    assert notes_of(library, "doubled") == {"4"}


def test_one_cases_failure_costs_that_case(results):
    failures = {
        case: own["outcome"]
        for case, own in results.items()
        if case.startswith("one_") and own["outcome"] != "passed"
    }
    assert failures == {
        "one_crashes[name=crash]": "crashed",
        "one_crashes[name=raises]": "failed",
        "one_point_fails.point[by=a,n=0]": "failed",
    }
    assert len(outcomes_of(results, "one_crashes")) == 4 and len(outcomes_of(results, "one_point_fails")) == 3


@pytest.mark.parametrize(
    ("script", "says", "log"),
    [
        ("dies", "KeyError: 'size' (dies.py, line 7)", "last words"),
        ("exits", "exited with code 4", ""),
        ("vanishes", "exited with code 0", "last words"),
        ("times_nothing", "it times nothing", "no GPU"),
    ],
)
def test_a_script_that_ends_badly_is_a_failure_with_its_log(library, results, script, says, log):
    [failure] = results[f"bench/{script}.py"]["failures"]
    assert says in failure["message"] and log in failure["log"]


def test_the_report_says_that_results_were_not_checked(library, results):
    assert "no reference" in library.tracker("show", code=None).stdout


def test_a_slowdown_is_found_and_bisected_and_a_dying_script_blocks(make_library):
    script = """
        import time, triton, library
        def bench(n):
            triton.testing.do_bench(lambda: time.sleep(library.SECONDS * n))
        bench(1)
        library.finish()
    """
    text = "SECONDS = {}\ndef finish(): {}"
    files = {
        "bench/a.py": script,
        "bench/other.py": "import absent",
        "library.py": text.format(0.001, 0),
    }
    library = make_library('max_processes = 6\n[scripts.all]\nfiles = "bench"', files)
    commits = []
    for seconds, finish in ((0.001, 1), (0.004, 1), (0.004, 2), (0.004, "1 / 0")):
        library.write("library.py", text.format(seconds, finish))
        commits.append(library.commit())
    found = library.json("bisect", "HEAD~4", "HEAD~1", "-k", "a.bench", "--target", "cpu")
    assert found["first_bad"] == commits[1]
    found = library.json("compare", "HEAD~1", "-k", "a", "--target", "cpu", code=1)
    classes = {failure["case"]: failure["class"] for failure in found["failures"]}
    assert classes == {"bench/a.py": "unclassified", "bench/other.py": "broken_trunk"}


@pytest.mark.parametrize(
    ("config", "says"),
    [
        (
            '[scripts.a]\nfiles = ["bnech/*.py"]',
            "[scripts.a] names bnech/*.py, where there is no Python file",
        ),
        ('[scripts.a]\nfiles = ["!bench/*.py"]', "[scripts.a] has no file but those that it leaves out"),
        ("[scripts.a]\nargs = []", "[scripts.a] needs 'files'"),
        ('[scripts.a]\nfiles = ["../a.py"]', "must be a path in the repository"),
        ('[scripts.a]\nfiles = ["a.py"]\ntimers = ["mylib.timed"]', "it times nothing"),
    ],
)
def test_mistakes_in_the_settings_are_named(make_library, config, says):
    assert says in make_library(config, {"a.py": ""}).tracker("run", "--target", "cpu", code=2).stderr


def test_a_schedule_searches_older_commits_with_todays_script_and_runs_no_other(make_library):
    config = (
        'processes = 1\nmax_processes = 4\n[metrics.time]\nthreshold = 0.5\n[scripts.all]\nfiles = "bench"'
    )
    library, commits = make_library(config, {"library.py": "SECONDS = 0.001"}), []
    for seconds in (0.001, 0.001, 0.001, 0.001, 0.03):
        library.write("library.py", f"SECONDS = {seconds}")
        commits.append(library.commit())
    library.write("bench/_notes.py", LIBRARY["bench/_notes.py"])
    library.write("bench/other.py", PRELUDE + 'note("other")\ndo_bench(int)')
    script = """
        import time, library
        note("a")
        def bench():
            do_bench(lambda: time.sleep(library.SECONDS))
        bench()
    """
    library.write("bench/a.py", PRELUDE + textwrap.dedent(script))
    library.commit()
    report = library.json("schedule", "-k", "a.bench", "--suites-from", "main", "--target", "cpu")
    assert [(own["first_bad"], own["provisional"]) for own in report["incidents"]] == [(commits[-1], False)]
    assert notes_of(library, "") == {"a"}
    suggested = library.tracker("regressions").stdout.partition("Next: tracker ")[2].partition("\n")[0]
    assert "1 regression" in library.tracker(*shlex.split(suggested), code=1).stdout


def test_a_schedule_does_not_blame_old_commits_for_lacking_what_a_newer_script_needs(make_library):
    script = "from triton.testing import do_bench\nfrom library import {0}\ndo_bench({0})"
    config = 'processes = 1\n[metrics.time]\nblocks = false\n[scripts.all]\nfiles = "bench"'
    library = make_library(config, {"library.py": "", "bench/old.py": script.format("old")})
    library.write("library.py", "def old(): pass")
    library.commit()
    library.write("library.py", "def old(): pass\ndef new(): pass")
    library.write("bench/new.py", script.format("new"))
    library.commit()
    words = "schedule", "--suites-from", "main", "--target", "cpu"
    library.json(*words)
    outcomes = [
        {own["case"][:3]: own["outcome"] for own in library.json("show", commit, code=None)["results"]}
        for commit in ("main^^", "main^", "main")
    ]
    assert outcomes == [{"old": "failed"}, {"old": "passed"}, {"old": "passed", "new": "passed"}]
    [report] = library.json(*words, "-k", "new[", "--store", "../other")["targets"]
    assert (len(report["measured"]), report["lacking"]) == (1, 0)


def test_a_script_that_begins_to_die_is_bisected_though_another_never_ran(make_library):
    script = (
        PRELUDE + "import library\nlibrary.load()\nfor n in (1, 2):\n    do_bench(lambda: library.load())"
    )
    files = {
        "bench/_notes.py": LIBRARY["bench/_notes.py"],
        "bench/a.py": script,
        "bench/b.py": "import absent",
    }
    library = make_library(
        'processes = 1\n[scripts.all]\nfiles = "bench"', files | {"library.py": "load = int"}
    )
    library.tracker("run", "--target", "cpu", code=1)
    library.write("library.py", "")
    culprit = library.commit()
    library.commit()
    report = library.json("schedule", "--commits", "1", "--target", "cpu")
    [new] = [own for own in report["incidents"] if own["last_good"]]
    assert (new["first_bad"], new["untested"], len(new["cases"])) == (culprit, [], 2)


COUNTS_ITS_INPUTS = """
    import gc, os, weakref
    import torch
    from triton.testing import do_bench

    gc.disable()
    made = []

    def bench(n):
        with open(os.environ["NOTES"], "a") as notes:
            print(sum(own() is not None for own in made), file=notes)
        x = torch.randn(n)
        made.append(weakref.ref(x))
        return do_bench(lambda: x.sin())

    for n in (8, 16, 32):
        bench(n)
"""


def test_a_cases_inputs_are_freed_without_a_collection(make_library):
    library = make_library('[scripts.all]\nfiles = ["counts.py"]', {"counts.py": COUNTS_ITS_INPUTS})
    library.tracker("run", "--processes", "1", "--target", "cpu")
    assert Path(library.env["NOTES"]).read_text().split() == ["0", "0", "0"]
