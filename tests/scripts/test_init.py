"""`tracker init` in a project that has benchmarks already."""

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
