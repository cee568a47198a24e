"""Triton's real autotuner around a stand-in kernel, in a script and in a suite."""

from pathlib import Path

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


def test_every_process_of_a_script_gets_the_winner(make_library):
    config = 'processes = 2\n[scripts.all]\nfiles = ["bench.py"]'
    library = make_library(config, {"kernels.py": KERNELS, "bench.py": SCRIPT})
    [result] = library.json("run", "--target", "cpu")["results"]
    assert Path(library.env["NOTES"]).read_text().split() == ["128", "128"]
    assert "BLOCK=128" in result["details"]["autotune"]


TROUBLES = """
    import os, time, types, triton
    from triton.runtime.autotuner import Autotuner
    from tracker import Workload, benchmark

    @benchmark(grid={"trouble": TROUBLE}, timeout=3)
    def tuned(device, trouble):
        compiled = set()

        class Kernel:
            src = cache_key = trouble
            fn = staticmethod(lambda n: None)
            def run(self, n, BLOCK, warmup=False, **options):
                if BLOCK == 2 and warmup and BLOCK not in compiled:
                    compiled.add(BLOCK)
                    time.sleep({"slow_compile": 3.5, "hung_compile": 600}.get(trouble, 0))
                    trouble == "compiler_crash" and os.abort()
                time.sleep(600 * (BLOCK == 2 and trouble == "hung_race" and not warmup))
                return types.SimpleNamespace(_init_handles=int)

        configs = [triton.Config({"BLOCK": size}) for size in range(4)]
        race = lambda call, **_: call() or [1] * 3
        Autotuner(Kernel(), ["n"], configs, ["n"], None, None, do_bench=race)[(1,)](1)
        time.sleep(600 * (trouble == "hang_afterwards"))
        return Workload(run=int)
"""


def run_with(make_library, troubles, retries):
    config = f'processes = 1\nretries = {retries}\nsuites = ["tuned.py"]'
    library = make_library(config, {"tuned.py": TROUBLES.replace("TROUBLE", repr(troubles))})
    found = {own["case"]: own for own in library.json("run", "--target", "cpu", code=1)["results"]}
    return [found[f"tuned[trouble={trouble}]"] for trouble in troubles]


def test_each_candidate_has_a_time_limit_of_its_own_and_a_longer_one_to_compile(make_library):
    troubles = ["slow_compile", "hung_race", "hang_afterwards", "hung_compile"]
    slow, hung, afterwards, compiling = run_with(make_library, troubles, 0)
    assert compiling["outcome"] == "timed_out"
    assert "within 15 s" in compiling["message"]
    assert [own["outcome"] for own in (slow, hung, afterwards)] == ["passed", "timed_out", "timed_out"]
    assert "within 3 s" in hung["message"]
    assert "autotune candidate BLOCK=2" in hung["message"]


def test_a_retry_names_the_candidate_that_crashes_the_compiler(make_library):
    [result] = run_with(make_library, ["compiler_crash"], 1)
    assert result["outcome"] == "crashed"
    assert "autotune candidate BLOCK=2" in result["message"]
