"""One run over a suite with every kind of fault."""

import pytest

SUITE = """
    import ctypes, os, time, unittest
    from pathlib import Path
    import torch
    from tracker import KnownFailure, Workload, benchmark

    NOTES = Path(os.environ["TEST_NOTES"])

    def once(name):
        try:
            (NOTES / name).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def raising(error):
        def run():
            raise error
        return Workload(run=run)

    @benchmark(grid={"n": [64, 128], "dtype": [torch.float32]})
    def softmax(device, n, dtype):
        assert "GITHUB_TOKEN" not in os.environ and os.environ["HOME"] == os.environ["TEST_HOME"]
        x = torch.randn(n, n, dtype=dtype)
        return Workload(run=lambda: x.softmax(-1), reference=lambda: x.double().softmax(-1), bytes=x.nbytes)

    @benchmark
    def segfault(device):
        print("last words [bold] \\x1b[31m")
        return Workload(run=lambda: ctypes.string_at(0))

    @benchmark(timeout=0.5)
    def hang(device):
        return Workload(run=lambda: time.sleep(600))

    @benchmark
    def wrong(device):
        x = torch.randn(100)
        return Workload(run=lambda: x * 1.01, reference=lambda: x)

    @benchmark
    def in_place(device):
        x = torch.randn(100)
        return Workload(run=x.neg_, reference=lambda: -x)

    @benchmark
    def too_large(device):
        return Workload(run=lambda: torch.empty(1 << 50))

    @benchmark
    def crowded_out(device):
        return raising(MemoryError()) if once("crowded") else Workload(run=lambda: None)

    @benchmark
    def flaky(device):
        return raising(ValueError("only once")) if once("flaky") else Workload(run=lambda: None)

    @benchmark
    def slow_first_call(device):
        return Workload(run=lambda: once(f"warm-{os.getpid()}") and time.sleep(0.3))

    @benchmark(grid={"error": ["grid too large", "another", ""]},
               known_failure=lambda target, params: KnownFailure("grid too large", "a driver limit"))
    def limit(device, error):
        return raising(RuntimeError(error)) if error else Workload(run=lambda: None)

    @benchmark(skip=lambda target, params: None if target.is_gpu else "needs a GPU")
    def gpu_only(device): ...

    @benchmark
    def skips_itself(device):
        raise unittest.SkipTest("no such library")

    @benchmark
    def forgets_workload(device): ...

    @benchmark
    def recompiles_for_ever(device):
        compiled = torch.compile(lambda x, mode: x + len(mode), backend="eager")
        return Workload(run=lambda: [compiled(torch.ones(1), "m" * size) for size in range(20)])

    @benchmark(grid={"index": range(3)})
    def alone(device, index):
        def run():
            assert not (NOTES / "busy").exists() or not timed[0]
            (NOTES / f"busy").touch()
            time.sleep(0.002)
            (NOTES / "busy").unlink(missing_ok=True)
        BUILDS[index] = BUILDS.get(index, 0) + 1
        timed = [BUILDS[index] > 4]  # a warm-up and a preparation build twice each
        return Workload(run=run)

    BUILDS = {}
"""


@pytest.fixture(scope="module")
def measured(make_subject, tmp_path_factory):
    subject = make_subject()
    subject.write("tracker.toml", 'suites = ["benchmarks/*.py"]\nretries = 1')
    subject.write("benchmarks/faults.py", SUITE)
    subject.write("benchmarks/broken.py", "import torch\nimport no_such_module")
    subject.write("benchmarks/_helper.py", "raise AssertionError('not a suite')")
    subject.commit("Add [red]suites")
    notes = str(tmp_path_factory.mktemp("notes"))
    subject.env |= {"TEST_NOTES": notes, "TEST_HOME": subject.env["HOME"], "GITHUB_TOKEN": "secret"}
    return subject, {r["case"]: r for r in subject.json("run", "--target", "cpu", code=1)["results"]}


def test_each_fault_costs_one_case(measured):
    assert {case: r["outcome"] for case, r in measured[1].items() if r["outcome"] != "passed"} == {
        "benchmarks/broken.py": "failed",
        "segfault": "crashed",
        "hang": "timed_out",
        "wrong": "wrong_result",
        "too_large": "out_of_memory",
        "limit[error=grid too large]": "failed",
        "limit[error=another]": "failed",
        "gpu_only": "skipped",
        "skips_itself": "skipped",
        "forgets_workload": "failed",
        "recompiles_for_ever": "compile_error",
    }
    assert all(bool(r["metrics"]) == (r["outcome"] == "passed") for r in measured[1].values())
    assert [case for case, result in measured[1].items() if result["flaky"]] == ["flaky"]


def test_a_fault_leaves_its_signal_phase_and_log(measured):
    results = measured[1]
    first, retry = results["segfault"]["failures"]
    assert (first["signal"], first["phase"]) == ("SIGSEGV", "first_call")
    assert "last words" in retry["log"]
    assert "faults.py" in results["hang"]["failures"][0]["log"]
    assert "no_such_module' (broken.py, line 2)" in results["benchmarks/broken.py"]["message"]
    assert results["gpu_only"]["message"] == "needs a GPU"


def test_a_result_is_the_median_of_three_processes(measured):
    result = measured[1]["softmax[dtype=fp32,n=128]"]
    assert (result["attempts"], result["rate"]["unit"]) == (3, "GB/s")
    assert result["metrics"]["time"]["unit"] == "s"
    assert result["metrics"]["compile_time"]["timer"] == "cold"
    assert measured[1]["flaky"]["attempts"] == 4


def test_the_first_call_is_not_timed(measured):
    metrics = measured[1]["slow_first_call"]["metrics"]
    assert metrics["time"]["value"] < 0.3 <= metrics["compile_time"]["value"]


def test_a_known_failure_is_tied_to_its_message(measured):
    limit = {error: measured[1][f"limit[error={error}]"] for error in ("grid too large", "another", "")}
    assert [result["known"] for result in limit.values()] == [True, False, False]
    assert "now passes" in limit[""]["message"]


def test_show_reads_the_same_back_and_the_tree_stays_clean(measured):
    subject, results = measured
    assert {result["case"]: result for result in subject.json("show", "main")["results"]} == results
    assert subject.git("status", "--porcelain") == ""
    text = subject.tracker("show", "--logs", "-k", "segfault").stdout
    assert "Add [red]suites" in text
    assert "last words [bold]" in text
    assert "\x1b" not in text
