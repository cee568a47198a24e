"""`tracker init` in a project that has benchmarks already."""

import re
import tomllib

FILES = {
    "src/mylib/__init__.py": "",
    "src/mylib/testing.py": """
        import time
        def time_it(fn):
            start = time.perf_counter()
            fn()
            return time.perf_counter() - start
    """,
    "bench/shared.py": "import triton\ndef measure(fn):\n    return triton.testing.do_bench(fn)",
    "bench/bench_add.py": "from shared import measure\nif __name__ == '__main__':\n    measure(int)",
    "bench/bench_and.py": "import mylib.testing\nfor n in [1]:\n    mylib.testing.time_it(float)",
    "bench/plot.py": "import time\nif __name__ == '__main__':\n    print(time.time())",
    "tutorial.py": "from torch.utils import benchmark\nbenchmark.Timer('1').timeit(1)",
    "tests/test_speed.py": "from triton.testing import do_bench\ndo_bench(int)",
    "broken.py": "do_bench(",
    "suite.py": "from tracker import Workload, benchmark\nbenchmark(name='k')(lambda _: Workload(int))",
}


def test_it_finds_the_scripts_and_their_timers_and_writes_no_example(make_library):
    library = make_library("", FILES)
    (library.root / "tracker.toml").unlink()
    assert "Found 3 benchmark scripts" in library.tracker("init").stdout
    assert tomllib.loads((library.root / "tracker.toml").read_text()) == {
        "branch": "main",
        "suites": ["suite.py"],
        "scripts": {
            "benchmarks": {"files": ["bench/bench_*.py", "tutorial.py"], "timers": ["mylib.testing.time_it"]}
        },
    }
    assert not (library.root / "benchmarks").exists()
    cases = library.json("list", "--target", "cpu")["cases"]
    assert [case["suite"] for case in cases] == ["suite", "bench_add", "bench_and", "tutorial"]


def test_a_helper_that_is_named_like_the_scripts_is_left_out_and_a_new_script_is_tracked(make_library):
    script = "from triton.testing import do_bench\ndo_bench(int)"
    files = {f"bench/bench_{name}.py": script for name in "abcd"} | {"bench/bench_shapes.py": "SIZES = [1]"}
    library = make_library("", files)
    (library.root / "tracker.toml").unlink()
    library.tracker("init")
    written = tomllib.loads((library.root / "tracker.toml").read_text())["scripts"]["benchmarks"]["files"]
    assert written == ["bench/bench_*.py", "!bench/bench_shapes.py"]
    library.write("bench/bench_new.py", script)
    cases = library.json("list", "--target", "cpu")["cases"]
    assert [case["suite"] for case in cases] == [f"bench_{name}" for name in (*"abcd", "new")]


def test_a_script_that_dies_hides_no_other_from_the_list_and_gives_no_shorter_json(make_library):
    script = "from triton.testing import do_bench\ndo_bench(int)"
    files = {"bench_good.py": script, "bench_bad.py": f"import absent_library\n{script}"}
    library = make_library('[scripts.all]\nfiles = ["bench_*.py"]', files)
    listed = library.tracker("list", "--target", "cpu", code=2)
    assert "bench_good" in listed.stdout
    assert "bench_bad.py failed: ModuleNotFoundError" in listed.stderr
    assert library.tracker("list", "--target", "cpu", "--json", code=2).stdout == ""


MAIN = "\nif __name__ == '__main__':\n    "
LIBRARY = {
    "bench/clock.py": "import triton\ndef in_us(fn): return 1000 * triton.testing.do_bench(fn)",
    "test/test_plain.py": f"import pytest\ndef test_time(): pass{MAIN}pytest.main()",
    "mylib/__init__.py": "from .kernels import add",
    "mylib/kernels.py": f"import triton\ndef add(): pass{MAIN}triton.testing.do_bench(add)",
    "mylib/autotuner/__init__.py": "",
    "mylib/autotuner/timing.py": """
        import time
        def compute_repeat(fn):
            start = time.perf_counter()
            fn()
            estimate = time.perf_counter() - start
            return max(1, int(0.1 / estimate))
        def interleaved(repeat, fns):
            for fn in fns:
                start = time.perf_counter()
                fn()
                yield time.perf_counter() - start
        def unused(fn):
            start = time.perf_counter()
            fn()
            return time.perf_counter() - start
    """,
    "mylib/autotuner/search.py": "from .timing import unused\ndef search(fn): return unused(fn)",
    "mylib/testing.py": """
        from .autotuner import search
        from .autotuner.timing import compute_repeat, interleaved
        def run_example(fn):
            search.search(fn)
            return interleaved(compute_repeat(fn), [fn])
    """,
    "mylib/harness.py": """
        from torch._inductor.runtime.benchmarking import benchmarker
        class Benchmark:
            def run(self):
                return self.latency()
            def latency(self):
                return benchmarker.benchmark_gpu(self.op)
    """,
}
DO_BENCH = "from triton.testing import do_bench\n"
TRACKED = {
    "examples/clicked.py": f"{DO_BENCH}click.option('--n', required=True, default=4){MAIN}do_bench(int)",
    "examples/fired.py": f"import fire\n{DO_BENCH}def run(n=4): do_bench(int){MAIN}fire.Fire(run)",
    "test/test_add.py": f"import pytest\n{DO_BENCH}def test_add(): pass{MAIN}do_bench(int)",
    "benchmark/test_fixture.py": "def test_add(benchmark): benchmark(int)",
    "examples/add.py": f"from mylib.testing import run_example{MAIN}run_example(int)",
    "examples/foreign.py": f"from nuggets import benchmark_in_us{MAIN}benchmark_in_us(lambda: 1)",
    "benchmark/test_add_perf.py": """
        from mylib.harness import Benchmark
        def test_add():
            bench = Benchmark()
            bench.run()
    """,
}
LEFT_OUT = {
    "bench/fired.py": (
        "Requires arguments",
        f"from fire import Fire\n{DO_BENCH}def run(recipe, n=4): do_bench(int){MAIN}Fire(run)",
    ),
    "bench/test_clock.py": (
        "Reaches a timer, but looks like unit tests",
        "from clock import in_us\ndef test_it(): assert in_us(int) > 0",
    ),
    "bench/own/test_own_fixture.py": (
        "No timer was found",
        "@fixture\ndef benchmark(): return {}\ndef test_it(benchmark): pass",
    ),
    "bench/run.py": (
        "Requires arguments",
        f"{DO_BENCH}parser.add_argument('--op', required=True)\nparser.add_argument('-n')\ndo_bench(int)",
    ),
    "bench/checked.py": (
        "Requires arguments",
        f"{DO_BENCH}def main():\n    if not args.size:\n        parser.error('')\n"
        f"    do_bench(int){MAIN}main()",
    ),
    "bench/isolated.py": (
        "May time in other Python processes",
        f"{DO_BENCH}parser.parse_args()\nrun([sys.executable])\ndo_bench(int)",
    ),
    "bench/nightly.py": ("Times nothing itself", "run([sys.executable])"),
    "bench/all_reduce.py": ("Starts a process group", f"{DO_BENCH}dist.init_process_group()\ndo_bench(int)"),
    "bench/inline.py": ("Times a loop inline", "start = time.time()\nfor _ in range(9): f()\ntime.time()"),
    "bench/choose.py": (
        "Times only to choose",
        f"{DO_BENCH}"
        f"def pick():\n    times = {{f: do_bench(f) for f in [int]}}\n"
        f"    return min(times, key=times.get){MAIN}pick()",
    ),
    "bench/plot.py": ("No timer was found", f"{MAIN}print()"),
    "bench/broken.py": ("Cannot be parsed", "do_bench("),
    "mylib/kernels.py": ("Is a module of the library", LIBRARY["mylib/kernels.py"]),
    "mylib/operators/add.py": (
        "Defines a benchmark's class",
        "from ..harness import Benchmark\nclass Add(Benchmark): pass",
    ),
    "tests/test_timing.py": (
        "Reaches a timer, but looks like unit tests",
        f"{DO_BENCH}def test_it(monkeypatch): do_bench(int)",
    ),
}
UNTRACKABLE = {path: text for path, (_, text) in LEFT_OUT.items()}


def initialised(make_library, files):
    library = make_library("", files)
    (library.root / "tracker.toml").unlink()
    return library, library.tracker("init").stdout


def test_every_benchmark_file_is_tracked_or_left_out_with_its_reason(make_library):
    library, printed = initialised(make_library, LIBRARY | TRACKED | UNTRACKABLE)
    assert tomllib.loads((library.root / "tracker.toml").read_text())["scripts"] == {
        "benchmarks": {
            "files": ["examples/*.py", "test/test_add.py"],
            "timers": ["mylib.autotuner.timing.interleaved", "nuggets.benchmark_in_us"],
        },
        "tests": {"runner": "pytest", "files": ["benchmark/test_*.py"]},
    }
    tracked, left_out = printed.split(f"Left out {len(LEFT_OUT)} files:\n")
    assert set(re.findall(r"^  (\S+)$", tracked, re.MULTILINE)) == set(TRACKED)
    reasons = {}
    for reason, paths in re.findall(r"^  (\S.*)\n((?:    .*\n)+)", left_out, re.MULTILINE):
        reasons |= dict.fromkeys(re.findall(r"\S+\.py", paths), reason)
    assert {path: reasons[path][: len(says)] for path, (says, _) in LEFT_OUT.items()} == {
        path: says for path, (says, _) in LEFT_OUT.items()
    }
    assert "bench/run.py (--op)" in printed and "bench/checked.py (--size)" in printed
    assert "bench/fired.py (--recipe)" in printed


def test_with_nothing_to_track_it_says_so_and_writes_no_toy_but_a_table_to_fill_in(make_library):
    script = f"""\
        import argparse
        {DO_BENCH}
        parser = argparse.ArgumentParser()
        parser.add_argument("--op", required=True)
        parser.parse_args()
        do_bench(int)
    """
    library, printed = initialised(make_library, {"run.py": script})
    assert "None of the benchmark files that were found can be tracked" in printed
    assert library.git("status", "--short") == "M tracker.toml"
    assert "names no script" in library.tracker("list", "--target", "cpu", code=2).stderr
    settings, table = (library.root / "tracker.toml").read_text().split("# [", 1)
    library.write("tracker.toml", settings + "[" + table.replace("\n# ", "\n").replace("VALUE", "add"))
    [case] = library.json("list", "--target", "cpu")["cases"]
    assert case["case"] == "run[args=--op add,call=int]"
