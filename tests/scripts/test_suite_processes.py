"""Which of a suite's processes do what, when some start early and some serve several cases."""

from collections import defaultdict
from pathlib import Path

import pytest

from tracker.store import Store

CONFIG = 'suites = ["suite.py"]\nmax_processes = 4\n[metrics.time]\nthreshold = 0.9\n'
SUITE = """
    import os, torch, ops
    from tracker import Workload, benchmark

    @benchmark(grid={"n": [1, 2, 3]})
    def scaled(device, n):
        role = "times" if torch.empty.__name__ == "empty" else "examines"
        print(role, os.getpid(), n, file=open(os.environ["NOTES"], "a"))
        x = torch.ones(n)
        return Workload(lambda: ops.scale(x, n, role))
"""
OPS = """
    import os, time, torch
    def scale(x, n, role):
        time.sleep(0.001)
        {also}
        return x * {factor}
"""


def compare(make_library, also, is_large, *options):
    library = make_library(CONFIG, {"suite.py": SUITE, "ops.py": OPS.format(factor=1, also="")})
    return examine_edit(library, also, is_large, *options)


def examine_edit(library, also, is_large, *options):
    library.env["TEST_LARGE_MACHINE"] = "1" * is_large
    library.write("ops.py", OPS.format(factor="(1 + (n == 3))", also=also))
    found = library.json("compare", "main", *options, code=None)
    outputs = {case["case"][-2]: case["outputs"] for case in found["cases"] if case["metric"] == "time"}
    cases_of = defaultdict(lambda: defaultdict(set))
    for line in Path(library.env["NOTES"]).read_text().splitlines():
        role, process, n = line.split()
        cases_of[role][process].add(n)
    attempts = Store(str(library.root / ".tracker")).attempts()
    assert len({(attempt.case, attempt.process) for attempt in attempts}) == len(attempts)
    assert not cases_of["times"].keys() & cases_of["examines"].keys()
    return outputs, sorted(map(sorted, cases_of["examines"].values()))


@pytest.mark.parametrize("is_large", [False, True])
def test_one_process_a_side_examines_all_the_cases_and_times_none(make_library, is_large):
    outputs, examined = compare(make_library, "", is_large)
    assert outputs == {"1": "identical", "2": "identical", "3": "differs"}
    assert examined == [["1", "2", "3"]] * 2


def test_a_crash_in_one_examination_costs_no_other(make_library):
    outputs, examined = compare(make_library, "n == 1 and role == 'examines' and os.abort()", is_large=True)
    assert outputs == {"1": "identical", "2": "identical", "3": "differs"}
    assert examined == [["1"], ["1"], ["2", "3"], ["2", "3"]]


@pytest.mark.parametrize("is_large", [False, True])
def test_a_lone_case_is_examined_while_its_first_look_is_prepared(make_library, is_large):
    library = make_library(CONFIG, {"suite.py": SUITE, "ops.py": OPS.format(factor=1, also="")})
    outputs, examined = examine_edit(library, "", is_large, "-k", "n=3")
    assert (outputs, examined) == ({"3": "differs"}, [["3"], ["3"]])
    roles = [line.split()[0] for line in Path(library.env["NOTES"]).read_text().splitlines()]
    assert roles[-1] == "times"


def test_a_crash_in_a_lone_examination_costs_no_attempt(make_library):
    outputs, examined = compare(make_library, "role == 'examines' and os.abort()", True, "-k", "n=1")
    assert (outputs, examined) == ({"1": "identical"}, [["1"], ["1"]])


def test_a_lone_case_with_a_reference_is_not_examined(make_library):
    suite = SUITE.replace("role))", "role), reference=lambda: x)")
    library = make_library(CONFIG, {"suite.py": suite, "ops.py": OPS.format(factor=1, also="")})
    assert examine_edit(library, "", True, "-k", "n=1") == ({"1": None}, [])


def test_a_lone_case_that_fails_is_not_examined(make_library):
    assert compare(make_library, "os.abort()", True, "-k", "n=3") == ({}, [])
