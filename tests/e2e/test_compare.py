import pytest

from tests.conftest import importing_from

pytestmark = pytest.mark.usefixtures("without_ray")

SUITE = """
    import library
    from tracker import Workload, benchmark

    @benchmark
    def waits(device):
        return Workload(run=library.wait)

    @benchmark(quick=False)
    def {other}(device):
        return Workload(run=library.wait)
"""
FAILS_AT_FIRST = """
    import os, pathlib, time

    seen = pathlib.Path({folder!r})

    def wait():
        (seen / str(os.getpid())).touch()
        if len(os.listdir(seen)) <= 6:
            raise RuntimeError("lost the race")
        time.sleep(0.002)
"""


def library(subject, seconds):
    subject.write("library.py", f"import time\ndef wait():\n    time.sleep({seconds})\n")


@pytest.fixture
def kernels(subject):
    subject.write("tracker.toml", 'suites = ["benchmarks/*.py"]\nmetrics.time.threshold = 0.25')
    subject.write("benchmarks/suite.py", SUITE.format(other="old"))
    library(subject, 0.002)
    subject.commit()
    return subject


def times(report):
    return {row["case"]: row for row in report["cases"] if row["metric"] == "time"}


def test_a_slower_working_tree_shows_though_the_base_is_installed_and_was_never_measured(kernels, tmp_path):
    kernels.git("tag", "-a", "v1", "-m", "An annotated tag")
    kernels.git("worktree", "add", "-q", "--detach", str(tmp_path / "installed"))
    library(kernels, 0.01)
    kernels.write("benchmarks/suite.py", SUITE.format(other="new"))
    before = kernels.git("diff")

    report = kernels.json(
        "compare", "v1", "--target", "cpu", code=1, env=importing_from(tmp_path / "installed")
    )

    found = times(report)
    assert {case: row["verdict"] for case, row in found.items()} == {
        "waits": "regressed",
        "new": "added",
        "old": "removed",
    }
    assert 1 < found["waits"]["low"] < found["waits"]["change"] < found["waits"]["high"]
    assert found["waits"]["head_attempts"] >= 3
    assert report["reproduce"].endswith("--target cpu -k waits")
    assert kernels.git("diff") == before
    stored = kernels.tracker("compare", "v1", "--stored", "--markdown", code=1).stdout
    assert "#### Regressions (1)" in stored
    assert "<summary>Removed (1)</summary>" in stored


def test_a_commit_against_itself_is_clean_under_a_later_commits_suites(kernels):
    kernels.git("branch", "-m", "trunk")
    kernels.write("benchmarks/suite.py", SUITE.format(other="slow").replace("waits", "later"))
    kernels.commit()
    report = kernels.json(
        "compare", "trunk^", "trunk^", "--suites-from", "trunk", "--quick", "--target", "cpu"
    )
    assert list(times(report)) == ["later"]
    assert times(report)["later"]["base_attempts"] == times(report)["later"]["head_attempts"] <= 10


def test_a_failure_that_fits_a_known_flake_is_tried_until_it_passes(kernels, tmp_path):
    flake = "failed,RuntimeError: lost the race"
    commits = [kernels.commit() for _ in range(3)]  # a fourth flake would quarantine it
    rows = [f"{commit},waits,cpu,{end}" for commit in commits for end in (flake, "passed,")]
    (tmp_path / "trunk.csv").write_text("\n".join(["commit,case,target,outcome,message", *rows]))
    kernels.tracker("import", tmp_path / "trunk.csv")
    (seen := tmp_path / "processes").mkdir()
    kernels.write("library.py", FAILS_AT_FIRST.format(folder=str(seen)))
    report = kernels.json("compare", "main", "--quick", "--target", "cpu")
    assert [failure["class"] for failure in report["failures"]] == ["flaky"]
    assert times(report)["waits"]["head_attempts"] >= 3


def test_suites_that_no_longer_import_are_failures_not_removals(kernels):
    kernels.write("library.py", "import a_module_that_is_gone")
    kernels.write("benchmarks/added.py", "raise ValueError('half written')")
    kernels.commit()
    report = kernels.json("compare", "main^", "main", "--quick", "--target", "cpu", code=1)
    assert len(report["failures"]) == 2
    assert "half written" in str(report["failures"])
    assert ("waits", "new") in {(failure["case"], failure["class"]) for failure in report["failures"]}
    assert "removed" not in {row["verdict"] for row in report["cases"]}


def test_imported_units_are_brought_together(subject):
    rows = ["a,k,989,ns", "a,k,990,ns", "a,k,991,ns", "b,k,1.099,us", "b,k,1.1,us", "b,k,1.101,us"]
    subject.tracker("import", subject.write("results.csv", "\n".join(["commit,case,value,unit", *rows])))
    assert (
        "+11.1%  k on unknown: time 990 ns → 1.1 µs"
        in subject.tracker("compare", "a", "b", "--stored", code=1).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "'nowhere'"),
        (["main", "--json", "--markdown"], "one of"),
        (["main", "--stored", "--quick"], "--quick"),
    ],
)
def test_bad_usage_names_the_cause(kernels, arguments, cause):
    assert cause in kernels.tracker("compare", *arguments, code=2).stderr


DISPATCH = """
    import importlib.util, time

    def checked(x):
        return x

    def is_available(package):
        time.sleep(0.002)
        return importlib.util.find_spec(package) is not None

    def wait():
        time.sleep(0.002)
        for _ in range({checks}):
            checked(1)
        {dispatch}
"""


def test_a_slower_call_names_the_python_functions_that_it_now_runs(kernels):
    kernels.write("library.py", DISPATCH.format(checks=1, dispatch=""))
    kernels.commit()
    kernels.write("library.py", DISPATCH.format(checks=4, dispatch="is_available('a') or is_available('b')"))
    why = times(kernels.json("compare", "HEAD", "--target", "cpu", "-k", "waits", code=1))["waits"]["why"]
    assert why[0].startswith(
        "Now runs library.is_available (2×), which calls importlib.util.find_spec, which"
    )
    assert why[1] == "Runs library.checked more often (1 → 4)."
    assert why[2].startswith("Python functions run in each call: 2 → ")
