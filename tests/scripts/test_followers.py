"""The processes that follow a script's first pass make the rest of the first look, and lose nothing of it."""

import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tracker.store import Store

CONFIG = 'max_processes = 5\n[metrics.time]\nthreshold = 0.9\n[scripts.all]\nfiles = ["bench.py"]\n'
FIRST_LOOK, CALLS = 3, 6
SCRIPT = f"""
    import time, torch
    from triton.testing import do_bench
    import ops

    for n in range(1, {CALLS} + 1):
        x = torch.ones(n)
        do_bench(lambda: ops.work(x))
        ops.note(f"left:{{n}}")
        while n == {CALLS} - 1 and len(ops.processes_that("left:1")) < 2 * {FIRST_LOOK}:
            time.sleep(0.02)  # so the first pass cannot end before its followers have begun
"""
OPS = """
    import os, time, torch
    def note(word):
        print(word, os.getpid(), file=open(os.environ["NOTES"], "a"))
    def processes_that(word):
        return [line.split()[1] for line in open(os.environ["NOTES"]) if line.split()[0] == word]
    def is_first_follower():
        followers = processes_that("left:1")[2:]
        return str(os.getpid()) in followers and not processes_that("tripped")
    def work(x):
        time.sleep(0.001)
        {also}
        return x * (1 + {step} * (len(x) == {changed}))
    note("start")
"""


def compare(make_library, changed, also=""):
    library = make_library(CONFIG, {"bench.py": SCRIPT, "ops.py": OPS.format(step=0, changed=0, also="")})
    library.env["TEST_LARGE_MACHINE"] = "1"
    library.write("ops.py", OPS.format(step=1, changed=changed, also=also))
    found = library.json("compare", "main", code=None)
    notes = Counter(line.split()[0] for line in Path(library.env["NOTES"]).read_text().splitlines())
    return found, Store(str(library.root / ".tracker")).attempts(), notes


def test_the_first_look_needs_no_pass_of_its_own(make_library):
    found, attempts, _ = compare(make_library, changed=CALLS)
    assert [result["case"] for result in found["changed_results"]] == [f"bench[call=ops.work,n={CALLS}]"]
    first_looks = defaultdict(list)
    for attempt in sorted(attempts, key=lambda attempt: attempt.started):
        first_looks[attempt.case].append(attempt)
    assert len(first_looks) == CALLS
    processes = {
        frozenset(own.process for own in of_case[: 2 * FIRST_LOOK]) for of_case in first_looks.values()
    }
    assert [len(same) for same in processes] == [2 * FIRST_LOOK]
    for of_case in first_looks.values():
        assert set(Counter(own.facts.seed for own in of_case[: 2 * FIRST_LOOK]).values()) == {2}


@pytest.mark.parametrize("fault", ["1 / 0", "os.abort()"])
def test_a_followers_failure_is_kept_and_costs_no_other_case_its_look(make_library, fault):
    failing, changed = random.Random(fault).sample(range(2, CALLS + 1), 2)
    also = f"len(x) == {failing} and is_first_follower() and (note('tripped'), {fault})"
    found, attempts, notes = compare(make_library, changed, also)
    failed = [attempt.case for attempt in attempts if attempt.outcome.is_failure]
    assert failed == [f"bench[call=ops.work,n={failing}]"] * notes["tripped"] != []
    assert [result["case"] for result in found["changed_results"]] == [f"bench[call=ops.work,n={changed}]"]
    times = [case for case in found["cases"] if case["metric"] == "time"]
    assert len(times) == CALLS
    assert {case["case"] for case in times if case["head_attempts"] < FIRST_LOOK} <= set(failed)
