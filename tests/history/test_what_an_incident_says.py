"""An incident's range and notes claim no more than the results show."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.history.timeline import Timeline, noisy
from tracker.model.facts import Outcome
from tracker.project.project import Project
from tracker.project.trunk import load_trunk

SAMPLES = Path(__file__).with_name("samples")


def test_a_slowdown_in_a_broken_range_is_a_range(subject):
    subject.tracker("import", SAMPLES / "slowdown-in-broken-range.csv")
    found = subject.json("regressions")["incidents"]
    assert [(own["kind"], own["state"], own["last_good"], own["first_bad"]) for own in found] == [
        ("step", "open", "c19", "c25"),
        ("failure", "fixed", "c19", "c20"),
    ]
    assert "Began in one of 6 commits, c19..c25" in subject.tracker("regressions").stdout


@pytest.mark.parametrize("metric", ["time", "peak_memory"])
def test_another_cases_failure_does_not_narrow_a_slowdown_either(tmp_path, metric):
    line = Timeline(tmp_path, 40)
    line.add("build", [1.0] * 20 + [Outcome.COMPILE_ERROR] * 5 + [1.0] * 15)
    line.add("gemm", [1e9] * 20 + [None] * 5 + [2e9] * 15, metric=metric)
    slowdown = line.history().incidents()[0]
    assert (slowdown.last_good, slowdown.first_bad, slowdown.breakages) == ("c19", "c25", [])


@pytest.mark.parametrize(("level", "at", "is_said"), [(1.2, 20, True), (1.03, 20, False), (1.2, 9, False)])
def test_a_baseline_that_moved_as_much_is_named(subject, level, at, is_said):
    subject.write("tracker.toml", 'baselines = ["provider=torch"]')
    line = Timeline(subject.root, 30)
    line.add("f[provider=ours]", [1.0] * 20 + [1.2] * 10)
    line.add("f[provider=torch]", [1.0] * at + [level] * (30 - at))
    words = "The baseline of f[provider=ours] moved too, by +20.0%"
    [incident] = subject.json("regressions")["incidents"]
    assert any(words in note for note in incident["notes"]) == is_said
    assert (words in subject.tracker("regressions").stdout) == is_said


@pytest.mark.parametrize(("then", "words"), [(None, "No longer running"), (Outcome.CRASHED, "Now failing")])
def test_a_slowed_case_that_gives_no_more_figures_is_named(subject, then, words):
    line = Timeline(subject.root, 40)
    line.add("steady", [1.0] * 40)
    line.add("slowed", noisy((20, 1), (10, 1.2)) + [then] * 10)
    [incident] = [own for own in subject.json("regressions")["incidents"] if own["kind"] == "step"]
    assert [note.partition(",")[0] for note in incident["notes"]] == [words]
    assert words in subject.tracker("regressions").stdout


def commit_id(place):
    return hashlib.sha256(str(place).encode()).hexdigest()[:10]


def test_folders_named_by_commit_id_are_ordered_by_their_files_times(subject):
    for place in range(30):
        time = f"2026-03-{place + 1:02}T10:00:00"
        failure = '<failure message="KeyError: tile"/>' * (10 <= place < 18)
        subject.write(
            f"results/{commit_id(place)}/tests.xml",
            f'<testsuite name="s" timestamp="{time}"><testcase name="t">{failure}</testcase></testsuite>',
        )
        benchmarks = [{"name": "BM_copy", "real_time": 13 if place >= 20 else 10, "time_unit": "us"}]
        document = {"context": {"date": time}, "benchmarks": benchmarks}
        subject.write(f"results/{commit_id(place)}/bench.json", json.dumps(document))
    subject.tracker("import", "results")
    found = [(own["kind"], own["first_bad"]) for own in subject.json("regressions")["incidents"]]
    assert found == [("step", commit_id(20)), ("failure", commit_id(10))]
    assert subject.json("flaky")["cases"] == []


def test_versions_keep_their_own_order_whenever_they_were_measured(subject):
    for minor in range(3):
        benchmarks = [{"name": "BM_copy", "real_time": 10, "time_unit": "us"}]
        document = {"context": {"date": f"2026-03-{9 - minor:02}T10:00:00"}, "benchmarks": benchmarks}
        subject.write(f"results/v1.{minor}/bench.json", json.dumps(document))
    subject.tracker("import", "results")
    trunk = load_trunk(Project.open(folder=subject.root))
    assert [commit.id for commit in trunk.commits] == ["v1.0", "v1.1", "v1.2"]
