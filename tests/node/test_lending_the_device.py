"""A tuner's race, beside a process that compiles for as long as the race takes to come."""

import os
from pathlib import Path

import pytest

from tests.conftest import WITHOUT_RAY

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a GPU's host has several cores")

SUITE = """
    import fcntl, os, pathlib, time, types, triton
    from triton.runtime.autotuner import Autotuner
    from tracker import Workload, benchmark

    NOTES = pathlib.Path(os.environ["NOTES"])
    LOCK = open(f"{NOTES}.lock", "w")

    def note(word):
        with NOTES.open("a") as notes:
            print(word, file=notes)
        time.sleep(0.01)

    class Kernel:
        src = cache_key = "kernel"
        fn = staticmethod(lambda n: None)
        def run(self, n, **options):
            return types.SimpleNamespace(_init_handles=int)

    def race(call, quantiles):
        note("asks")
        if os.environ["NEEDS_LOCK"]:
            fcntl.flock(LOCK, fcntl.LOCK_SH)
        for _ in range(100):
            note("races")
        return [1] * 3

    configs = [triton.Config({"BLOCK": size}) for size in (1, 2)]
    tuner = Autotuner(Kernel(), ["n"], configs, ["n"], None, None, do_bench=race)

    @benchmark
    def tunes(device):
        while not NOTES.read_text():
            time.sleep(0.01)
        tuner[(1,)](1)
        return Workload(run=int)

    @benchmark
    def compiles(device):
        if "asks" not in NOTES.read_text():
            fcntl.flock(LOCK, fcntl.LOCK_EX)
            while "asks" not in NOTES.read_text():
                note("compiles")
            fcntl.flock(LOCK, fcntl.LOCK_UN)
            for _ in range(10):
                note("compiles")
        return Workload(run=int)
"""


@pytest.mark.parametrize("needs_lock", ["", "yes"])
def test_a_race_waits_for_no_compiler_but_one_whose_lock_it_needs_and_is_alone(
    make_committed, tmp_path, needs_lock
):
    subject = make_committed('processes = 1\nretries = 0\nsuites = ["suite.py"]', {"suite.py": SUITE})
    (notes := Path(tmp_path, "notes")).touch()
    variables = WITHOUT_RAY | {"TEST_WITH_TRITON": "1", "NOTES": str(notes), "NEEDS_LOCK": needs_lock}

    results = subject.json("run", "--target", "cpu", env=variables)["results"]

    words = notes.read_text().split()
    first = words.index("races")
    assert [own["outcome"] for own in results] == ["passed"] * 2
    assert words[first:][:201] == ["races"] * 100 + ["asks"] + ["races"] * 100
    assert words[-1] == ("races" if needs_lock else "compiles")
