"""Files that once gave a wrong verdict or none, through the real command. They are made up."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from tracker import load_results
from tracker.measure.listing import check_targets
from tracker.project.project import Project
from tracker.project.trunk import load_trunk

FAULTS = Path(__file__).with_name("faults")
H100 = "NVIDIA H100 80GB HBM3"


def compared(subject, base, head, code):
    for commit, path in (("a", base), ("b", head)):
        subject.tracker("import", path, "--commit", commit)
    return subject.json("compare", "a", "b", "--stored", code=code)


def columns(*roles):
    return [word for role in roles for word in ("--column", role)]


def shown(subject, *words):
    return {result["case"]: result for result in subject.json("show", *words)["results"]}


def test_a_test_that_ctest_could_not_run_is_a_failure(subject):
    folder = FAULTS / "ctest-not-run-is-a-failure"
    failures = compared(subject, folder / "a.xml", folder / "b.xml", code=1)["failures"]
    assert {f["case"]: f["class"] for f in failures} == {
        "not_built::not_built": "new",
        "needs_file::needs_file": "new",
    }
    assert shown(subject, "b")["no_gpu::no_gpu"]["outcome"] == "skipped"


def test_another_configuration_is_no_retry(subject):
    folder = FAULTS / "other-configuration-is-no-retry"
    (failure,) = compared(subject, folder / "a", folder / "b", code=1)["failures"]
    assert (failure["case"], failure["class"]) == ("test_pool::test_nan[suite=compiled]", "new")
    assert len(shown(subject, "b")) == 2


@pytest.mark.parametrize("options", [[], ["--unit", "ms"]])
def test_a_long_table_is_refused_with_its_headings(subject, options):
    command = ["import", FAULTS / "long-table-is-not-pooled/rows.csv", "--commit", "a", *options]
    refusal = subject.tracker(*command, code=2).stderr
    assert "kernel_name, kernel_provider, metric_name" in refusal and "--column case=" in refusal
    assert not (subject.root / ".tracker").exists()
    roles = ["case=kernel_name", "param=kernel_provider", "param=x_value", "value=y_value_50"]
    subject.tracker(*command, *columns(*roles, "metric=metric_name", "unit=metric_unit", "target=gpu_name"))
    results = shown(subject, "a", "--target", "h100")
    assert len(results) == 6
    assert results["rotary[kernel_provider=mine,x_value=2048]"]["metrics"]["speed"]["value"] == approx(
        20.48e-6
    )


def test_a_random_id_in_the_arguments_starts_no_series(subject):
    folder = FAULTS / "random-id-in-v3-arguments"
    (case,) = compared(subject, folder / "a", folder / "b", code=1)["cases"]
    assert (case["verdict"], case["change"]) == ("regressed", approx(0.3, abs=0.01))


def test_a_nameless_test_keeps_the_report(subject):
    subject.tracker("import", FAULTS / "nameless-test-keeps-the-report", "--commit", "a")
    assert [result["outcome"] for result in shown(subject, "a").values()] == ["passed", "passed", "failed"]


def test_an_imported_upgrade_is_named(subject):
    subject.tracker("import", FAULTS / "imported-upgrade-is-named")
    assert "Triton 3.1.0 → 3.2.0" in subject.tracker("regressions", code=None).stdout
    assert "3.1.0 → 3.2.0" in subject.tracker("compare", "c13", "c14", "--stored", code=None).stdout


def test_a_faster_baseline_is_no_regression(subject):
    folder = FAULTS / "faster-baseline-is-no-regression"
    compared(subject, folder / "a", folder / "b", code=0)
    subject.write("tracker.toml", "[metrics.speedup]\nblocks = true")
    subject.tracker("compare", "a", "b", "--stored", code=1)


def test_a_speedup_opens_an_incident_only_where_it_is_all_there_is(subject):
    rows = ["commit,case,metric,value,unit,process"]
    for n in range(20):
        speedup = (1.5 if n < 10 else 1.1) + n % 3 / 1000
        rows += [f"c{n},{case},speedup,{speedup},speedup,1" for case in ("timed", "alone")]
        rows.append(f"c{n},timed,time,{10 + n % 3 / 1000},ms,1")
    subject.tracker("import", subject.write("rows.csv", "\n".join(rows)))
    printed = subject.tracker("regressions", code=None).stdout
    assert "alone" in printed
    assert "timed" not in printed
    assert "alone" in subject.tracker("compare", "c9", "c10", "--stored", code=1).stdout


def test_a_drivers_name_for_the_gpu_is_our_target(subject):
    rows = ["commit,case,value,unit,target"]
    for n in range(16):
        commit = subject.commit(f"Change {n}")
        rows += [f"{commit},gemm,{(1 if n < 8 else 2) + n % 3 / 1000},ms,{H100}"] * (n != 8)
    subject.tracker("import", subject.write("rows.csv", "\n".join(rows)))
    for target in ("h100", "H100", H100):
        assert shown(subject, "--target", target)["gemm"]["target"] == "h100"
    lines = subject.tracker("regressions", "--target", "h100", code=None).stdout.splitlines()
    words = shlex.split(next(line.partition("tracker ")[2] for line in lines if "tracker bisect" in line))
    assert words[-2:] == ["--target", "h100"]
    assert check_targets(Project.open(folder=subject.root), ["h100", H100]) == ["h100"]  # as a bisect does


def test_repeated_columns_and_units_in_cells(subject):
    subject.write("rows.csv", "commit,softmax,commit,gemm\na,12.5 ms,a,640 TFLOP/s\n")
    subject.tracker("import", "rows.csv")
    results = shown(subject, "a")
    assert results["softmax"]["metrics"]["time"]["value"] == 0.0125
    assert results["gemm"]["metrics"]["value"]["value"] == 640


def test_an_empty_cell_gives_no_verdict(subject):
    rows = "".join(f"a,1.00{n},2.00{n}\n" for n in range(3)) + "".join(f"b,1.00{n},\n" for n in range(3))
    subject.tracker("import", subject.write("rows.csv", "commit,softmax (ms),gemm (ms)\n" + rows))
    assert shown(subject, "b")["gemm"]["outcome"] == "missing"
    assert "removed" not in json.dumps(subject.json("compare", "a", "b", "--stored", code=3)["cases"])


def test_a_small_file_needs_little_memory(subject):
    """The limit is set once the libraries are loaded, whose own needs differ from machine to machine."""
    code = """
        import resource, psutil, sys
        from tracker.cli import main
        sys.argv = ["tracker", "import", "first.csv"]
        try:
            main()
        except SystemExit:
            pass
        room = psutil.Process().memory_info().data + 400 * 2**20
        resource.setrlimit(resource.RLIMIT_DATA, (room, room))
        sys.argv[-1] = "second.csv"
        main()
    """
    for name in ("first", "second"):
        subject.write(f"{name}.csv", f"commit,case,value,unit\n{name},k,1,ms\n")
    script = subject.write("limited.py", code)
    done = subprocess.run(
        [sys.executable, script], cwd=subject.root, env=subject.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "second.csv (csv): 1 attempt" in done.stdout


def test_a_file_that_is_not_utf_8_says_so(subject):
    (subject.root / "rows.csv").write_bytes(
        "commit,case,value,unit\na,größe,1,ms\n".encode() + b"a,caf\xe9,1,ms\n"
    )
    assert "is not valid UTF-8, so it was read as cp1252" in subject.tracker("import", "rows.csv").stderr


@pytest.mark.parametrize(
    ("head", "shape", "metric"), [("slow", 8192, "helion_latency"), ("wrong", 4096, "helion_accuracy")]
)
def test_helions_shapes_stay_apart(subject, head, shape, metric):
    for commit in ("base", head):
        files = sorted((FAULTS / "helion-shapes-stay-apart").glob(f"{commit}-*"))
        subject.tracker("import", *files, "--commit", commit)
    assert len(shown(subject, head, "--target", "h100")) == 5
    cases = subject.json("compare", "base", head, "--stored", code=1)["cases"]
    (worse,) = [case for case in cases if case["verdict"] == "regressed"]
    assert f"shape=({shape}, {shape})" in worse["case"] and worse["metric"] == metric


def test_another_shape_is_no_regression(subject):
    options = [*columns("case=routine", "value=median_time"), "--unit", "ms"]
    for commit in ("old", "new"):
        subject.tracker(
            "import", FAULTS / "other-shape-is-no-regression" / commit, "--commit", commit, *options
        )
    cases = subject.json("compare", "old", "new", "--stored", code=3)["cases"]
    assert {c["case"]: c["verdict"] for c in cases} == {"matmul_fp4": "removed", "matmul_fp4[m=512]": "added"}


def test_a_setting_that_a_commit_tunes_is_compared_and_named(subject):
    for commit, time, block in (("a", 1, 64), ("b", 2, 128)):
        rows = "".join(f"{commit},k,{time}.00{n},ms,{block}\n" for n in range(4))
        subject.tracker("import", subject.write("rows.csv", "commit,case,value,unit,block_m\n" + rows))
    assert "block_m differs: 64 → 128" in subject.tracker("compare", "a", "b", "--stored", code=1).stdout


def test_a_result_is_never_part_of_a_name(subject):
    folder = FAULTS / "result-is-never-part-of-a-name"
    refusal = subject.tracker("import", folder / "a", "--commit", "a", code=2).stderr
    assert "'Execution Time' may be a result" in refusal and "if it is a result, --inputs 5" in refusal
    for commit in "ab":
        subject.tracker("import", folder / commit, "--commit", commit, "--inputs", "5", "--unit", "us")
    assert shown(subject, "a").keys() == shown(subject, "b").keys()


def test_a_bad_cell_in_the_first_row_is_named(subject):
    roles = columns("case=kernel", "param=provider", "value=median_ms")
    done = subject.tracker("import", FAULTS / "long-table-first-row-dropped", *roles, code=2)
    assert "new.csv, line 2: '<0.001' in the column 'median_ms' is not a number" in done.stderr


def test_nvbenchs_batch_time_is_compared(subject):
    folder = FAULTS / "nvbench-batch-time-is-compared"
    cases = compared(subject, folder / "base", folder / "head", code=1)["cases"]
    assert {case["metric"]: case["verdict"] for case in cases} == {
        "time": "unchanged",
        "batch_time": "regressed",
    }


def test_tritonbenchs_non_deterministic_is_shown_and_blocks_only_when_it_is_new(subject):
    for commit, word in (("a", "pass"), ("b", "non_deterministic"), ("c", "non_deterministic")):
        for n in range(3):
            subject.write(
                f"{commit}/op_k_abcdefg{n}.csv", f"x;mine-latency;mine-determinism\n8;1.000{n};{word}\n"
            )
        subject.tracker("import", commit, "--commit", commit)
    assert "non_deterministic" in subject.tracker("show", "b").stdout
    assert "determinism" in subject.tracker("compare", "a", "b", "--stored", code=1).stdout
    subject.tracker("compare", "b", "c", "--stored")


def test_a_notebook_keeps_versions_apart(subject):
    rows = 'commit,case,value,unit\na,"k[n=1.5,ver=3.1]",1,s\na,"k[n=2,ver=3.10]",2,s\n'
    subject.tracker("import", subject.write("rows.csv", rows))
    results = load_results(subject.root / ".tracker").select(["n", "ver"]).to_pydict()
    assert results == {"n": [1.5, 2], "ver": ["3.1", "3.10"]}


@pytest.mark.parametrize("name", ["r.json", "r.xml"])
def test_without_git_commits_are_ordered_by_their_files_times(subject, name):
    commits = [f"{n * 7919 % 23:02}ab12c" for n in range(20)]
    for day, commit in enumerate(commits, 1):
        date, time = f"2026-01-{day:02}T12:00:00", (1 if day <= 12 else 1.3) + day % 3 / 1000
        google = {"context": {"date": date}, "benchmarks": [{"name": "k", "real_time": time}]}
        failure = "<failure/>" * (day > 12)
        junit = f'<testsuite timestamp="{date}"><testcase name="k">{failure}</testcase></testsuite>'
        subject.write(f"runs/{commit}/{name}", json.dumps(google) if name == "r.json" else junit)
    subject.tracker("import", "runs")
    assert [commit.id for commit in load_trunk(Project.open(folder=subject.root)).commits] == commits
    (incident,) = subject.json("regressions", code=None)["incidents"]
    assert commits[12] in json.dumps(incident)
