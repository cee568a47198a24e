"""Triton's real autotuner around a stand-in kernel, in a script that is listed and then measured."""

from pathlib import Path

# A library stays imported when its script runs again, and so does its autotuner's choice.
KERNELS = """
    import types, triton
    from triton.runtime.autotuner import Autotuner

    launched = []

    class Kernel:
        src = cache_key = "kernel"
        fn = staticmethod(lambda n: None)
        def run(self, n, BLOCK, **options):
            launched[:] = [BLOCK]
            return types.SimpleNamespace(_init_handles=int)

    def race(call, quantiles):
        call()
        return [1 / launched[0]] * 3

    configs = [triton.Config({"BLOCK": size}) for size in (64, 128)]
    tuned = Autotuner(Kernel(), ["n"], configs, ["n"], None, None, do_bench=race)[(1,)]
"""
SCRIPT = """
    import os, kernels
    from triton.testing import do_bench

    kernels.tuned(1000)
    with open(os.environ["NOTES"], "a") as notes:
        print(*kernels.launched, file=notes)
    do_bench(lambda: kernels.tuned(1000))
"""


def test_the_listing_gets_a_guess_and_the_measurement_gets_the_winner(make_library):
    config = 'processes = 1\n[scripts.all]\nfiles = ["bench.py"]'
    library = make_library(config, {"kernels.py": KERNELS, "bench.py": SCRIPT})
    [result] = library.json("run", "--target", "cpu")["results"]
    listed, *measured = Path(library.env["NOTES"]).read_text().split()
    assert (listed, set(measured)) == ("64", {"128"})
    assert "BLOCK=128" in result["details"]["autotune"]


SLOW_TO_COMPILE = """
    import time, types, triton
    from triton.runtime.autotuner import Autotuner
    from tracker import Workload, benchmark

    @benchmark(grid={"hangs": ["never", "in_a_candidate", "afterwards"]}, timeout=3)
    def slow(device, hangs):
        class Kernel:
            src = cache_key = hangs
            fn = staticmethod(lambda n: None)
            def run(self, n, BLOCK, warmup=False, **options):
                time.sleep(600 if (hangs, BLOCK) == ("in_a_candidate", 2) else 0.5 * warmup)
                return types.SimpleNamespace(_init_handles=int)

        configs = [triton.Config({"BLOCK": size}) for size in range(7)]
        Autotuner(Kernel(), ["n"], configs, ["n"], None, None, do_bench=lambda *_, **__: [1] * 3)[(1,)](1)
        time.sleep(600 * (hangs == "afterwards"))
        return Workload(run=int)
"""


def test_each_candidate_has_a_time_limit_of_its_own(make_library):
    library = make_library('processes = 1\nretries = 1\nsuites = ["slow.py"]', {"slow.py": SLOW_TO_COMPILE})
    found = {own["case"]: own for own in library.json("run", "--target", "cpu", code=1)["results"]}
    assert {case: own["outcome"] for case, own in found.items()} == {
        "slow[hangs=never]": "passed",
        "slow[hangs=in_a_candidate]": "timed_out",
        "slow[hangs=afterwards]": "timed_out",
    }
    assert "autotune candidate BLOCK=2" in found["slow[hangs=in_a_candidate]"]["message"]
