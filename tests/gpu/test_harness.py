"""The harness on a real card. One run serves all the checks, since each start costs half a minute."""

import subprocess
import sys

import pytest

from tracker.measure.listing import local_target

pytestmark = pytest.mark.skipif(local_target() == "cpu", reason="needs a GPU")

SUITE = """
    import time
    import torch
    import triton
    import triton.language as tl
    from tracker import Workload, benchmark

    ON_IMPORT = torch.ones(4, device="cuda")

    @triton.jit
    def double(x, out, offset, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offset + at, 2 * tl.load(x + at, at < n), at < n)

    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (512, 1024, 2048)], key=["n"])(double)

    def doubling(device, offset=0, share=1.0):
        x = torch.randn(1 << 22, device=device)

        def run():
            out = torch.empty_like(x)
            double[(x.numel() // 1024,)](x, out, offset, int(share * x.numel()), 1024)
            return out

        return Workload(run=run, reference=lambda: 2 * x, bytes=2 * x.nbytes)

    @benchmark
    def before(device):
        return doubling(device)

    @benchmark
    def illegal_access(device):
        return doubling(device, offset=1 << 40)

    @benchmark
    def unwritten_tail(device):
        return doubling(device, share=0.999)

    @benchmark(timeout=3)
    def hang(device):
        return Workload(run=lambda: time.sleep(600))

    @benchmark
    def too_large(device):
        return Workload(run=lambda: torch.empty(1 << 40, device=device))

    @benchmark
    def half_the_card(device):
        size = torch.cuda.get_device_properties(0).total_memory * 6 // 10
        return Workload(run=lambda: torch.empty(size, dtype=torch.uint8, device=device)[:1024].clone())

    @benchmark
    def autotuned(device):
        x = torch.randn(1 << 22, device=device)

        def run():
            out = torch.empty_like(x)
            tuned[lambda meta: (x.numel() // meta["BLOCK"],)](x, out, 0, x.numel())
            return out

        return Workload(run=run, reference=lambda: 2 * x)

    STREAMS = [torch.cuda.Stream(), torch.cuda.Stream()]

    @benchmark(grid={"streams": [1, 2]})
    def two_spins(device, streams):
        def run():
            for index in range(2):
                with torch.cuda.stream(STREAMS[index % streams]):
                    torch.cuda._sleep(2_000_000)

        return Workload(run=run)

    @benchmark
    def after(device):
        return doubling(device)
"""


@pytest.fixture(scope="module")
def results(make_committed):
    subject = make_committed('suites = ["suite.py"]\nretries = 1', {"suite.py": SUITE})
    measured = subject.json("run", code=1)["results"]
    assert subject.json("show")["results"] == measured
    return {result["case"]: result for result in measured}


def test_each_fault_costs_one_case(results):
    faults = {case: result["outcome"] for case, result in results.items() if result["outcome"] != "passed"}
    assert faults == {
        "illegal_access": "crashed",
        "unwritten_tail": "wrong_result",
        "hang": "timed_out",
        "too_large": "out_of_memory",
    }, {case: results[case]["message"] for case in faults}
    assert "illegal memory access" in results["illegal_access"]["message"]
    assert not any(result["flaky"] for result in results.values())


def test_all_metrics_are_recorded(results):
    result = results["after"]
    metrics = result["metrics"]
    assert metrics["time"]["timer"] == "device_trace"
    assert metrics["time"]["value"] < metrics["wall_time"]["value"]
    assert metrics["launches"]["value"] == 1
    assert metrics["peak_memory"]["value"] == 4 << 22
    assert metrics["compile_time"]["timer"] == "cold"
    assert [(kernel["name"], kernel["registers"] > 0) for kernel in result["kernels"]] == [("double", True)]
    assert int(result["details"]["clock_mhz"]) > 0
    assert {"driver", "gpu_id", "torch", "triton"} <= result["environment"].keys()


def test_overlapping_kernels_count_once(results):
    serial, overlapped = (results[f"two_spins[streams={n}]"]["metrics"] for n in (1, 2))
    assert serial["launches"]["value"] == overlapped["launches"]["value"] == 2
    assert overlapped["time"]["value"] / serial["time"]["value"] == pytest.approx(0.5, abs=0.1)


def test_the_autotuners_choice_is_recorded(results):
    assert results["autotuned"]["details"]["autotune"].startswith("double: BLOCK=")


def test_without_a_profiler_events_are_used(subject):
    subject.write("tracker.toml", 'suites = ["suite.py"]')
    subject.write("suite.py", SUITE + "\n    torch.autograd.profiler.profile = None\n")
    [result] = subject.json("run", "-k", "after", "--processes", "2")["results"]
    assert result["metrics"]["time"]["timer"] == "events"
    assert 5e-6 < result["metrics"]["time"]["value"] < 100e-6


def test_a_card_that_another_process_is_using_gives_no_result(subject):
    subject.write("tracker.toml", 'suites = ["suite.py"]')
    subject.write("suite.py", SUITE)
    loop = "import torch\nx = torch.randn(4096, 4096, device='cuda')\nprint(flush=True)\nwhile True: x @ x"
    with subprocess.Popen([sys.executable, "-c", loop], stdout=subprocess.PIPE) as intruder:
        try:
            intruder.stdout.readline()
            [result] = subject.json("run", "-k", "after", code=3)["results"]
        finally:
            intruder.kill()
    assert (result["outcome"], result["metrics"]) == ("infra", {})
    assert "another process is using the GPU" in result["message"]
