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

    for n in ops.SIZES:
        x = torch.ones(n)
        do_bench(lambda: ops.work(x))
        ops.note(f"left:{{n}}")
        ops.after(n)
        while n == 2 and len(ops.processes_that("left:1")) < 2 * {FIRST_LOOK}:
            time.sleep(0.02)  # so the first pass cannot end before its followers have begun
    ops.note("end")
"""
OPS = """
    import os, time, torch
    SIZES = {sizes}
    def note(word):
        print(word, os.getpid(), file=open(os.environ["NOTES"], "a"))
    def processes_that(word):
        return [line.split()[1] for line in open(os.environ["NOTES"]) if line.split()[0] == word]
    def is_first_follower():
        followers = processes_that("left:1")[2:]
        return str(os.getpid()) in followers and not processes_that("tripped")
    def after(n):
        {after}
    def outlast_the_first_pass():
        while str(os.getpid()) in processes_that("left:1")[2:6] and len(processes_that("end")) < 2:
            time.sleep(0.02)
    def work(x):
        time.sleep(0.001)
        {also}
        return x * (1 + {step} * (len(x) == {changed}))
    note("start")
"""


def ops(**given):
    plain = {"step": 0, "changed": 0, "also": "", "after": "pass", "sizes": list(range(1, CALLS + 1))}
    return OPS.format(**plain | given)


def edited_library(make_library, base, head):
    library = make_library(CONFIG, {"bench.py": SCRIPT, "ops.py": base})
    library.env["TEST_LARGE_MACHINE"] = "1"
    library.write("ops.py", head)
    return library


def compare(make_library, changed, also=""):
    library = edited_library(make_library, ops(), ops(step=1, changed=changed, also=also))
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


@pytest.mark.parametrize("sizes", [[1, 2, 3, 4], [1, 2], [1, 2, 4, 5]], ids=str)
def test_attempts_stay_in_pairs_where_the_sides_have_other_calls(make_library, sizes):
    after, shared = "n == 2 and outlast_the_first_pass()", {1, 2, 4}.intersection(sizes)
    library = edited_library(make_library, ops(sizes=[1, 2, 4], after=after), ops(sizes=sizes, after=after))
    library.json("compare", "main", code=None)
    attempts = Store(str(library.root / ".tracker")).attempts()
    for size in shared:
        seeds = Counter(attempt.facts.seed for attempt in attempts if attempt.case.endswith(f"n={size}]"))
        assert set(seeds.values()) == {2} and len(seeds) >= FIRST_LOOK
