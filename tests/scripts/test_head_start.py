"""Later processes that start early, and imports that are remembered, change nothing but the waiting."""

from collections import Counter
from pathlib import Path

from tests.conftest import importing_from
from tracker.store import Store

CONFIG = 'max_processes = 4\n[metrics.time]\nthreshold = 0.9\n[scripts.all]\nfiles = ["bench.py"]\n'
SCRIPT = """
    import os, time, torch
    from triton.testing import do_bench
    import ops

    def note(word):
        print(word, os.getpid(), file=open(os.environ["NOTES"], "a"))

    note("start")
    for n in (1, 2, 3, 4):
        x = torch.ones(n)
        ops.before(n)
        note(f"answer:{n}:{ops.SIDE}:{do_bench(lambda: ops.work(x))}")
    note("end")
"""
OPS = """
    import os, time
    SIDE = {side!r}
    def work(x):
        time.sleep(0.001)
        return x * {factor}
    def before(n):
        {before}
"""
# The first pass cannot end until another process has started.
WAITS_FOR_A_THIRD = "while n == 4 and open(os.environ['NOTES']).read().count('start') < 3: time.sleep(0.02)"
# The second process of each side dies, on its way to the chosen call.
DIES_ONCE = (
    "notes = open(os.environ['NOTES']).read(); "
    "n == 2 and f'answer:2:{SIDE}' in notes and not os.path.exists(mark := os.environ['NOTES'] + SIDE) "
    "and (open(mark, 'w'), os.abort())"
)


def notes_of(library):
    return [line.split() for line in Path(library.env["NOTES"]).read_text().splitlines()]


def compare(make_library, factor, before):
    files = {"bench.py": SCRIPT, "ops.py": OPS.format(side="base", factor=1, before=before)}
    library = make_library(CONFIG, files)
    library.env["TEST_LARGE_MACHINE"] = "1"
    library.write("ops.py", OPS.format(side="head", factor=factor, before=before))
    found = library.json("compare", "main", "-k", "bench[*n=3*", code=None)
    return library, found, notes_of(library)


def test_processes_that_follow_the_first_pass_serve_the_later_ones(make_library):
    library, found, notes = compare(make_library, 2, WAITS_FOR_A_THIRD)
    [case] = [case for case in found["cases"] if case["metric"] == "time"]
    assert case["outputs"] == "differs" and not found["failures"]
    attempts = Store(str(library.root / ".tracker")).attempts()
    assert len({attempt.process for attempt in attempts}) == len(attempts) == 2 * case["head_attempts"]
    # Each process of a side got the times that its first one measured.
    answers = Counter(word.rpartition(":")[0] for word in {word for word, _ in notes if ":" in word})
    assert set(answers.values()) == {1}


def test_they_start_with_the_first_pass_once_the_scripts_needs_are_known(make_library):
    library, _, notes = compare(make_library, 2, "pass")
    wanted = sum(word == "start" for word, _ in notes) + 3
    waits = f"while open(os.environ['NOTES']).read().count('start') < {wanted}: time.sleep(0.02)"
    library.write("ops.py", OPS.format(side="head", factor=2, before=waits))
    assert library.json("compare", "main", "-k", "bench[*n=3*", code=None)["compared"] == 1


def test_they_do_not_time_a_call_that_the_first_pass_has_timed_since_they_reached_it(make_library):
    counts = "print('call:%d' % len(x), os.getpid(), file=open(os.environ['NOTES'], 'a'))"
    ops = OPS.replace("time.sleep(0.001)", f"{counts}; time.sleep(0.001)")
    library, _, notes = compare(make_library, 2, "pass")
    wanted = sum(word == "start" for word, _ in notes) + 6
    waits = f"while open(os.environ['NOTES']).read().count('start') < {wanted}: time.sleep(0.02)"
    library.write("ops.py", ops.format(side="head", factor=2, before=waits))
    library.json("compare", "main", "-k", "bench[*n=3*", code=None)
    calls = Counter(process for word, process in notes_of(library) if word == "call:1")
    assert sorted(calls.values())[:-1] == [1] * (len(calls) - 1) and len(calls) >= 3


def test_one_that_dies_on_its_way_is_no_failure_of_the_case(make_library):
    library, found, _ = compare(make_library, 1, DIES_ONCE)
    assert Path(library.env["NOTES"] + "head").exists()
    assert found["compared"] == 1 and not found["failures"]


def test_the_next_command_preloads_what_a_script_imported_unless_its_own_module_has_that_name(
    make_library, tmp_path
):
    script = """
        import os, torch, large
        from triton.testing import do_bench
        facts = large.IMPORTER not in (os.getpid(), None), large.IMPORTER is None
        print(*facts, file=open(os.environ["NOTES"], "w"))
        do_bench(lambda: torch.ones(1))
    """
    library = make_library('[scripts.all]\nfiles = ["bench/one.py"]', {"bench/one.py": script})
    parts = [f"part{number}" for number in range(100)]
    for part in parts:
        library.write(tmp_path / f"site-packages/large/{part}.py", "")
    text = f"import os\nfrom large import {', '.join(parts)}\nIMPORTER = os.getpid()"
    library.write(tmp_path / "site-packages/large/__init__.py", text)
    library.env |= importing_from(tmp_path / "site-packages")

    def is_preloaded_and_is_own():
        library.tracker("run", "--processes", 1)
        return Path(library.env["NOTES"]).read_text().split()

    assert is_preloaded_and_is_own() == ["False", "False"]
    assert is_preloaded_and_is_own() == ["True", "False"]
    library.write("bench/large.py", "IMPORTER = None")
    assert is_preloaded_and_is_own() == ["False", "True"]
