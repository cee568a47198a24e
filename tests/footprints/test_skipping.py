"""Comparisons leave out what a change cannot touch, through the real command."""

import shutil
import signal

import pytest

from tests.conftest import WITHOUT_RAY, importing_from
from tracker.compare import skipping
from tracker.compare.commits import compare_commits
from tracker.project.project import Project

OPERATORS = """
    import os, time
    import torch
    def slow(x):
        time.sleep(0.002)
        return x + 1
    def steady(x):
        time.sleep(0.001)
        return x * 2
    def apart(x):
        return x - int(os.environ.get("OPS_STEP", 1))
"""
SCRIPT = """
    import os, torch
    from triton.testing import do_bench
    import ops
    print(__file__.rpartition("/")[2], file=open(os.environ["NOTES"], "a"))
    x = torch.ones(4)
"""
SUITE = """
    import torch
    from tracker import Workload, benchmark
    import ops
    @benchmark(grid={"n": [1, 2, 3]})
    def steady(device, n):
        x = torch.ones(n)
        return Workload(lambda: ops.steady(x))
    @benchmark(skip=lambda target, params: "not here")
    def elsewhere(device):
        return Workload(lambda: 0)
"""
CONFIG = """
    suites = ["suite.py"]
    max_processes = 4
    [metrics.time]
    threshold = 0.9
    [scripts.all]
    files = ["bench/*.py"]
"""
SLOW, BESIDE, APART = "pair[call=ops.slow]", "pair[call=ops.steady]", "apart[call=ops.apart]"
SUITES = {"steady[n=1]", "steady[n=2]", "steady[n=3]"}
EVERY = {SLOW, BESIDE, APART, *SUITES}


@pytest.fixture(scope="module")
def measured(make_subject):
    subject = make_subject()
    subject.env |= WITHOUT_RAY | {"TEST_WITH_TRITON": "1", "NOTES": str(subject.root.parent / "notes")}
    subject.write("tracker.toml", CONFIG)
    subject.write("README.md", "Operators.\n")
    subject.write("ops.py", OPERATORS)
    subject.write("suite.py", SUITE)
    subject.write(
        "bench/pair.py", SCRIPT + "    do_bench(lambda: ops.slow(x))\n    do_bench(lambda: ops.steady(x))\n"
    )
    subject.write("bench/apart.py", SCRIPT + "    do_bench(lambda: ops.apart(x))\n")
    subject.commit()
    subject.tracker("run", "--processes", 1)
    return subject


@pytest.fixture
def library(measured):
    measured.reset_to_main()
    (measured.root.parent / "notes").write_text("")
    return measured


def started(library):
    return set((library.root.parent / "notes").read_text().split())


def untouched(found):
    return {case["case"] for case in found["cases"] if case["untouched"]}


def test_only_the_touched_case_is_measured_and_only_its_script_starts(library):
    library.write("ops.py", OPERATORS.replace("0.002", "0.02"))
    found = library.json("compare", "main", code=1)
    assert untouched(found) == EVERY - {SLOW}
    assert started(library) == {"pair.py"}
    assert found["touched_through"] == ["ops.py"]
    for case in found["cases"]:
        if case["untouched"]:
            assert (case["verdict"], case["change"], case["head_attempts"]) == ("unchanged", None, 0)
        elif case["metric"] == "time":
            assert (case["case"], case["verdict"]) == (SLOW, "regressed")
    stored = library.json("compare", "main", "--stored", code=None)
    assert untouched(stored) == EVERY - {SLOW} and not stored["gaps"]


def test_docs_and_comments_need_no_node_even_on_a_new_runner(library, tmp_path):
    library.write("README.md", "Quick operators.\n")
    library.write("ops.py", "\n    # Moved down.\n" + OPERATORS)
    library.commit()
    cache = {"TRACKER_CACHE": str(tmp_path / "cache")}
    printed = library.tracker("compare", "main", "HEAD", env=cache, fork=True).stdout
    assert "0 of 6 cases can be touched by this change, so none was run." in printed
    assert "compared" not in printed
    assert not (tmp_path / "cache/checkouts").exists()
    assert untouched(library.json("compare", "main", "HEAD", "--stored", "-k", "steady[")) == SUITES
    library.write("ops.py", OPERATORS.replace("0.002", "0.03"))
    assert not untouched(library.json("compare", "main", "--stored", code=3))


def test_the_report_names_the_way_in(library):
    library.write("ops.py", OPERATORS.replace("x - int", "x - 0 - int"))
    printed = library.tracker("compare", "main", code=None).stdout
    assert "1 of 6 cases can be touched by this change, through ops.py; the others were not run." in printed


def test_a_new_script_runs_beside_the_untouched(library):
    library.write("bench/more.py", SCRIPT + "    do_bench(lambda: x + 1)\n")
    found = library.json("compare", "main")
    assert untouched(found) == EVERY
    assert {case["verdict"] for case in found["cases"] if not case["untouched"]} == {"added"}


def test_a_variable_that_a_case_reads_makes_its_footprint_stale(library):
    library.write("README.md", "Quick operators.\n")
    library.commit()
    found = library.json(
        "compare", "HEAD^", "HEAD", "--store", copy_of_store(library), code=None, env={"OPS_STEP": "2"}
    )
    assert APART not in untouched(found)


def copy_of_store(library):
    return shutil.copytree(library.root / ".tracker", library.root.parent / "copy", dirs_exist_ok=True)


@pytest.mark.parametrize(
    "options",
    [["--no-skip", "-k", "*"], ["-k", "steady[n=1]"], ["--head-env", "UNREAD=1", "-k", "*"]],
    ids=" ".join,
)
def test_these_run_all_that_was_asked_for(library, options):
    found = library.json("compare", "main", *options, code=None)
    assert found["compared"] and not untouched(found)


@pytest.mark.parametrize("command", [["run"], ["compare", "main"]], ids=" ".join)
def test_a_file_with_no_case_that_was_asked_for_is_not_started(library, command):
    options = ["-k", "ops.apart", "--store", copy_of_store(library)]
    assert APART in library.tracker(*command, *options, "--json", code=None).stdout
    assert started(library) == {"apart.py"}


def test_a_file_that_may_have_gained_a_case_is_started(library):
    library.write("bench/pair.py", SCRIPT + "    do_bench(lambda: ops.apart(x))\n")
    printed = library.tracker("run", "-k", "ops.apart", "--store", copy_of_store(library)).stdout
    assert started(library) == {"apart.py", "pair.py"}
    assert "pair" in printed


def test_a_broken_suite_is_a_stored_failure_though_no_other_file_is_started(library):
    library.write("suite.py", SUITE + "    1 / 0\n")
    found = library.json("run", "-k", "steady[n=1]", "--store", copy_of_store(library), code=1)
    assert [result["case"] for result in found["results"]] == ["steady[n=1]"]
    assert not started(library)


def test_a_mistyped_name_gets_a_suggestion_from_files_that_are_not_started(library):
    assert "steady" in library.tracker("run", "-k", "stedy", code=2).stderr
    assert not started(library)


@pytest.mark.parametrize("command", [["run"], ["compare", "main"]], ids=" ".join)
def test_a_new_script_that_is_asked_for_starts_no_other(library, command):
    library.write("bench/added.py", SCRIPT + "    do_bench(lambda: torch.neg(x))\n")
    options = ["-k", "torch.neg", "--store", copy_of_store(library)]
    assert "added[call=torch.neg]" in library.tracker(*command, *options, "--json", code=None).stdout
    assert started(library) == {"added.py"}


@pytest.mark.parametrize(
    ("command", "code"), [(["run"], 2), (["compare", "main"], 1)], ids=["run", "compare"]
)
def test_a_new_script_that_is_broken_is_not_taken_for_a_mistyped_name(library, command, code):
    library.write("bench/added.py", SCRIPT + "    1 / 0\n")
    done = library.tracker(*command, "-k", "added", "--store", copy_of_store(library), code=code)
    assert "ZeroDivisionError" in done.stdout + done.stderr


def test_a_later_call_whose_input_changes_is_measured_after_all(subject):
    subject.env |= WITHOUT_RAY | {"TEST_WITH_TRITON": "1"}
    subject.write("tracker.toml", CONFIG.replace('suites = ["suite.py"]', ""))
    subject.write("ops.py", "def size():\n    return 4\n")
    subject.write(
        "bench/passing.py",
        """
        import torch, ops
        from triton.testing import do_bench
        def first():
            size = ops.size()
            do_bench(lambda: torch.ones(1))
            return size
        x = torch.full([2], first())
        do_bench(lambda: x.sum())
        """,
    )
    subject.commit()
    subject.tracker("run", "--processes", 1)
    subject.write("ops.py", "def size():\n    return 5\n")
    found = subject.json("compare", "main", code=None)
    assert (found["compared"], untouched(found)) == (2, set())


def test_every_doubt_runs(subject):
    subject.env |= WITHOUT_RAY | {"TEST_WITH_TRITON": "1", "TRITON_INTERPRET": "1"}
    subject.write("tracker.toml", CONFIG.partition("[scripts")[0])
    kernels = "import triton, triton.language as tl\n"
    for name in ("launched", "idle"):
        kernels += f"@triton.jit\ndef {name}(x):\n    tl.store(x, len('{name}') * 1.0)\n"
    subject.write("kernels.py", kernels + "KERNELS = {'a': launched, 'b': idle}\n")
    subject.write(
        "suite.py",
        """
        import contextlib, subprocess, sys, torch, kernels
        from tracker import Workload, benchmark
        @benchmark(grid={"habit": ["plain", "kernel", "subprocess", "debugger"]})
        def case(device, habit):
            x = torch.zeros(1)
            if habit == "kernel":
                kernels.KERNELS["a"][(1,)](x)
            if habit == "plain":
                with contextlib.suppress(SyntaxError):
                    import optional
            if habit == "subprocess":
                subprocess.run(["true"])
            if habit == "debugger":
                sys.monitoring.set_events(4, 0) if hasattr(sys, "monitoring") else sys.settrace(None)
            return Workload(lambda: x + 1)
        """,
    )
    subject.write("optional.py", "def broken(:\n")
    subject.commit()
    subject.tracker("run", "--processes", 1)
    always = {"case[habit=subprocess]", "case[habit=debugger]"}

    edited = (subject.root / "kernels.py").read_text()
    subject.write("kernels.py", edited.replace("'idle'", "'unused'"))
    assert untouched(subject.json("compare", "main", code=None)) == {
        "case[habit=plain]",
        "case[habit=kernel]",
    }
    subject.write("kernels.py", edited.replace("'launched'", "'run'"))
    assert untouched(subject.json("compare", "main", code=None)).isdisjoint({*always, "case[habit=kernel]"})
    subject.write("kernels.py", edited)
    subject.write("optional.py", "def mended(): pass\n")
    assert "case[habit=plain]" not in untouched(subject.json("compare", "main", code=None))
    subject.write("native.cu", "// Some build may compile this.\n")
    assert not untouched(subject.json("compare", "main", code=None))


def test_a_small_doubt_that_new_footprints_rule_out_gets_no_more_processes(subject, monkeypatch, tmp_path):
    """The sides' times differ for a reason outside the repository, as a card's do from process to process."""
    (tmp_path / "site-packages").mkdir()
    noise = (
        "import os, time\nwait = lambda share: time.sleep(0.02 * (1 + share * os.stat('NOTICE').st_size))\n"
    )
    (tmp_path / "site-packages/noise.py").write_text(noise)
    for name, value in (importing_from(tmp_path / "site-packages") | {"TEST_WITH_TRITON": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(skipping, "same_code", lambda *_: True)  # a CPU has no fingerprints
    monkeypatch.setattr(skipping, "_MOST_NOISE", 1.0)  # and its noise is far larger
    subject.write("tracker.toml", 'max_processes = 4\n[scripts.all]\nfiles = ["bench/*.py"]')
    calls = "small = do_bench(lambda: noise.wait(0.3))\nlarge = do_bench(lambda: noise.wait(2))\n"
    subject.write("bench/noisy.py", f"import noise\nfrom triton.testing import do_bench\n{calls}")
    commits = []
    for text in ("", "."):
        subject.write("NOTICE", text)
        commits.append(subject.commit())
    found = compare_commits(Project.open(folder=subject.root), *commits, targets=["cpu"])
    [given_up], [judged] = found.untouched, found.main
    assert judged.case != given_up.case and judged.change > 1


def test_an_interrupted_run_keeps_the_footprints_of_the_scripts_that_had_ended(subject):
    notes, gate = subject.root.parent / "notes", subject.root.parent / "gate"
    subject.env |= {"TEST_WITH_TRITON": "1", "NOTES": str(notes)}
    subject.write("tracker.toml", 'max_processes = 4\n[scripts.all]\nfiles = ["bench/*.py"]')
    subject.write("ops.py", OPERATORS)
    subject.write("bench/apart.py", SCRIPT + "    do_bench(lambda: ops.apart(x))\n")
    waiting = f"    while not os.path.exists({str(gate)!r}): ops.slow(x)\n"
    subject.write("bench/waits.py", SCRIPT + waiting + "    do_bench(lambda: ops.steady(x))\n")
    subject.commit()
    run = subject.start("run", "--processes", "1")
    next(line for line in run.stderr if "1/2 scripts" in line)
    run.send_signal(signal.SIGINT)
    assert "Interrupted." in run.communicate()[1] and run.returncode == 3
    gate.touch()
    notes.write_text("")
    subject.write("README.md", "Operators.\n")
    assert untouched(subject.json("compare", "main", code=None)) >= {APART}
    assert started(subject) == {"waits.py"}
