"""Any program that writes results, through `run`, `compare` and `bisect`."""

import os
import sys
from pathlib import Path

import pytest

GOOGLE_BENCHMARK = """
    import json, os, pathlib, random
    level = float(pathlib.Path("level").read_text())
    with open(os.environ["NOTES"], "a") as notes:
        print(level, file=notes)
    runs = [
        {"name": name, "run_name": name, "run_type": "iteration", "repetition_index": repetition,
         "real_time": time * random.uniform(1, 1.002), "cpu_time": 1.0, "iterations": 9, "time_unit": "us"}
        for name, time in (("gemm/64", level), ("gemm/128", 50)) for repetition in range(2)
    ]
    os.makedirs("out", exist_ok=True)
    pathlib.Path("out/gemm.json").write_text(json.dumps({"context": {}, "benchmarks": runs}))
"""
GEMM = '[commands.gemm]\nrun = "python bench.py"\nresults = ["out/*.json"]'
TABLE = "printf 'case,metric,value\\\\n%s,time,2\\\\n'"
ENDINGS = {
    "sound": (f"{TABLE} sound > sound.csv", "passed", ""),
    "exits": (
        f"{TABLE} exits > exits.csv; echo error: no device; exit 3",
        "failed",
        "code 3: error: no device",
    ),
    "crashes": ("kill -SEGV $$", "crashed", "SIGSEGV"),
    "hangs": ("sleep 60", "timed_out", "over 2 s"),
    "stale": ("true", "failed", "no fresh file at stale.csv"),
    "garbled": ("echo '{ [' > garbled.csv", "failed", "cannot be read: garbled.csv"),
}


def notes_of(library):
    return Path(library.env["NOTES"]).read_text().split()


def test_a_command_runs_once_for_each_attempt_and_leaves_the_tree_alone(make_library):
    library = make_library(GEMM, {"bench.py": GOOGLE_BENCHMARK, "level": "10"})
    results = library.json("run", "--target", "cpu")["results"]
    assert [(own["case"], own["attempts"]) for own in results] == [("gemm/64", 3), ("gemm/128", 3)]
    assert results[0]["metrics"]["time"]["value"] == pytest.approx(10e-6, rel=0.01)
    assert len(notes_of(library)) == 3 and library.git("status", "--porcelain") == ""
    assert [own["case"] for own in library.json("list", "-k", "128")["cases"]] == ["gemm/128"]


def test_the_sides_take_turns_and_a_slowdown_is_bisected(make_library):
    library = make_library(GEMM, {"bench.py": GOOGLE_BENCHMARK, "level": "10"})
    library.commit()
    library.write("level", "12")
    culprit = library.commit()
    library.commit()
    found = library.json("compare", "HEAD~2", "HEAD", "--target", "cpu", code=1)
    verdicts = {own["case"]: own["verdict"] for own in found["cases"] if own["metric"] == "time"}
    assert verdicts == {"gemm/64": "regressed", "gemm/128": "unchanged"}
    assert "10.0 10.0 10.0" not in " ".join(notes_of(library))
    assert (
        library.json("bisect", "HEAD~3", "HEAD", "-k", "gemm/64", "--target", "cpu")["first_bad"] == culprit
    )


def test_each_bad_ending_is_an_outcome(make_library):
    config = "retries = 0\n" + "".join(
        f'[commands.{name}]\nrun = "{run}"\nresults = "{name}.csv"\nunit = "ms"\ntimeout = 2\n'
        for name, (run, _, _) in ENDINGS.items()
    )
    library = make_library(config, {"stale.csv": "case,metric,value\nstale,time,1\n"})
    results = {own["suite"]: own for own in library.json("run", "--target", "cpu", code=1)["results"]}
    assert {name: own["outcome"] for name, own in results.items()} == {k: v[1] for k, v in ENDINGS.items()}
    assert all(says in (results[name]["message"] or "") for name, (_, _, says) in ENDINGS.items()), results
    assert results["sound"]["metrics"]["time"]["value"] == 0.002


def test_a_failing_test_explains_pytests_exit_code(make_library):
    run = f"{sys.executable} -m pytest --junitxml report.xml"
    config = f'processes = 1\nretries = 0\n[commands.tests]\nrun = "{run}"\nresults = ["report.xml"]'
    library = make_library(config, {"test_a.py": "def test_right(): pass\ndef test_wrong(): assert 0"})
    library.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    results = library.json("run", "--target", "cpu", code=1)["results"]
    assert [(own["case"][-5:], own["outcome"]) for own in results] == [
        ("right", "passed"),
        ("wrong", "failed"),
    ]


def test_a_command_that_fails_at_the_head_blocks_all_its_cases(make_library):
    library = make_library(GEMM, {"bench.py": GOOGLE_BENCHMARK, "level": "10"})
    library.write("level", "ten")
    failures = library.json("compare", "HEAD", "--target", "cpu", code=1)["failures"]
    assert [(own["case"], own["class"]) for own in failures] == [("gemm/64", "new"), ("gemm/128", "new")]
    assert "ValueError" in failures[0]["log"]


def test_an_unknown_format_is_refused_before_anything_runs(make_library):
    library = make_library(f'{GEMM}\nformat = "nvbnech"', {})
    assert "[commands.gemm]: Unknown format" in library.tracker("run", "--target", "cpu", code=2).stderr


@pytest.mark.parametrize(("target", "expected"), [("h100", "held"), ("cpu", "free")])
def test_listing_holds_the_gpu_that_it_uses(make_library, target, expected):
    lock = "/tmp/kernel-tracker-gpu-$CUDA_VISIBLE_DEVICES.lock"
    run = f"{TABLE} $(flock -n {lock} echo free || echo held) > lock.csv"
    library = make_library(f'[commands.lock]\nrun = "{run}"\nresults = "lock.csv"\nunit = "ms"', {})
    smi = library.write("bin/nvidia-smi", "#!/bin/sh\necho 'NVIDIA H100 80GB HBM3, GPU-1, 580, Disabled'")
    smi.chmod(0o755)
    env = {"PATH": f"{smi.parent}:{library.env['PATH']}", "CUDA_VISIBLE_DEVICES": f"test-{os.getpid()}"}
    assert [own["case"] for own in library.json("list", "--target", target, env=env)["cases"]] == [expected]
