import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracker.errors import InfraError, InputError
from tracker.importers.export import export_csv
from tracker.importers.forget import forget_run
from tracker.importers.parsing.input_file import MAX_BYTES, Options
from tracker.importers.run import import_files
from tracker.model.facts import Attempt, Commit, Measurement, Outcome, Plan, Purpose
from tracker.project.project import Project
from tracker.project.results import summarise
from tracker.project.trunk import load_trunk

HEADER = "commit,case,value,unit\n"


@pytest.fixture
def project(tmp_path):
    return Project.open(folder=tmp_path)


def add(project, text, file="results.csv", **options):
    path = project.root / file
    path.write_text(text)
    (imported,) = import_files(project, [path], Options(**options))
    return imported


def stored_values(project):
    return sorted((a.commit, a.measurements[0].value) for a in project.store.attempts())


def exported(project):
    out = io.StringIO()
    export_csv(project, out)
    return out.getvalue()


def test_a_second_import_changes_nothing_and_a_rerun_is_kept(project):
    first = add(project, HEADER + "a,k,1,s\n")
    version = project.store.version()
    again = add(project, (HEADER + "a,k,1,s\n").replace("\n", "\r\n"), "copy.csv")
    assert (again.run, again.outcomes, project.store.version()) == (first.run, {}, version)
    add(project, HEADER + "a,k,2,s\n")
    assert stored_values(project) == [("a", 1), ("a", 2)]


def test_the_same_results_may_belong_to_two_commits(project):
    for commit in "ab":
        add(project, "case,value,unit\nk,1,s\n", commit=commit)
    assert stored_values(project) == [("a", 1), ("b", 1)]


def test_corrected_options_replace_the_first_reading(project):
    for unit in ("ms", "s"):
        add(project, "commit,case,value\na,k,1\n", units={"": unit})
    assert stored_values(project) == [("a", 1)]


def test_a_file_that_grew_adds_only_its_new_rows(project):
    first = add(project, HEADER + "a,k,1,s\n")
    add(project, HEADER + "a,k,1,s\nb,k,2,s\n")
    assert stored_values(project) == [("a", 1), ("b", 2)]
    forget_run(project, first.run, "")
    assert stored_values(project) == [("b", 2)]
    for _ in range(2):
        add(project, HEADER + "a,k,1,s\nb,k,2,s\n")
    assert stored_values(project) == [("a", 1), ("b", 2)]


def test_a_history_that_grew_adds_only_its_new_runs(project):
    bench = {"name": "k", "value": 1, "unit": "s"}
    runs = [{"commit": {"id": c}, "date": 1.7e12 + n, "benches": [bench]} for n, c in enumerate("abb")]
    for some in (runs[:2], runs[1:], runs[1:]):
        add(project, f"window.BENCHMARK_DATA = {json.dumps({'entries': {'GPU': some}})}", "data.js")
    assert stored_values(project) == [("a", 1), ("b", 1), ("b", 1)]


def test_a_late_error_leaves_nothing(project):
    imported = add(project, HEADER + "a,k,1,s\n" * 60_000 + "b,k,fast,s\n")
    assert "results.csv, line 60002" in imported.error
    assert (project.store.attempts(), project.store.commits(), project.store.record_rows()) == ([], {}, [])


def test_an_import_that_was_never_published_can_be_repeated(project, monkeypatch):
    def full_disk(attempts):
        list(attempts)
        raise InfraError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InfraError):
        patch.setattr(project.store, "add_attempts", full_disk)
        add(project, HEADER + "a,k,1,s\n")
    add(project, HEADER + "a,k,1,s\n")
    assert stored_values(project) == [("a", 1)]


def test_two_imports_at_once_keep_one_run(project):
    for name, row in (("one.csv", "a,k,1,s"), ("two.csv", "b,k,2,s")):
        (project.root / name).write_text(HEADER + row)
    slow = import_files(project, [project.root / "one.csv", project.root / "two.csv"], Options())
    next(slow)
    add(project, HEADER + "b,k,2,s", "two.csv")
    list(slow)
    assert stored_values(project) == [("a", 1), ("b", 2)]


def test_a_file_past_the_limit_is_not_read(project):
    with (project.root / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    (imported,) = import_files(project, [project.root / "huge.csv"], Options())
    assert "limit of 512 MiB" in imported.error


@pytest.mark.parametrize(
    ("rows", "order"), [("z,k,1,s,\na,k,1,s,\n", "za"), ("z,k,1,s,2024-02-01\na,k,1,s,2024-01-01\n", "az")]
)
def test_labels_are_ordered_by_time_else_by_appearance(project, rows, order):
    add(project, "commit,case,value,unit,timestamp\n" + rows)
    assert "".join(commit.id for commit in load_trunk(project).commits) == order
    assert "".join(row["commit"] for row in csv.DictReader(io.StringIO(exported(project)))) == order


def test_a_forgotten_import_does_not_fix_the_order(project):
    forget_run(project, add(project, HEADER + "b,k,1,s\na,k,1,s\n").run, "")
    first = add(project, HEADER + "a,k,1,s\nb,k,1,s\n")
    add(project, HEADER + "c,k,1,s\n")
    forget_run(project, first.run, "")
    add(project, HEADER + "a,k,2,s\nb,k,2,s\n")
    assert [commit.id for commit in load_trunk(project).commits] == ["a", "b", "c"]


def test_a_dirty_tree_stays_out_of_the_trunk_unless_the_user_names_the_commit(project):
    report = {
        "commit_info": {"id": "a", "dirty": True},
        "benchmarks": [{"name": "k", "stats": {"median": 1}}],
    }
    add(project, json.dumps(report))
    add(project, json.dumps(report), commit="a")
    assert [load_trunk(project).holds(attempt) for attempt in project.store.attempts()] == [False, True]


def test_forgetting_an_unknown_run_lists_the_recent_ones(project):
    run = add(project, HEADER + "a,k,1,s\n").run
    with pytest.raises(InputError, match=f"has no run 'nope'. Recent runs:\n  {run}"):
        forget_run(project, "nope", "")
    assert (forget_run(project, run, ""), forget_run(project, run, "")) == (1, None)


def test_measured_results_survive_a_round_trip(project, tmp_path_factory):
    def attempt(case, outcome=Outcome.PASSED, commit="a", **fields):
        return Attempt(run="r", commit=commit, target="h100", case=case, outcome=outcome, **fields)

    def described(of):
        results = summarise(of.store.attempts(), of.store.plans())
        return {
            (r.commit, r.snapshot, r.case): (r.outcome, r.flaky, r.message, r.metrics)
            for r in results
            if r.case != "forked"
        }

    time = Measurement("time", 2e-6, "s", timer="device_trace", samples=[1e-6, 2e-6, 7e-6])
    other = Measurement("score", -1.5, "", better="", samples=[4.0])
    project.store.add_commits([Commit(id="a", in_git=False), Commit(id="b", in_git=False, branch="topic")])
    project.store.add_plans(
        [Plan(run="r", commit="a", target="h100", started=1, cases=["lost"], suites=["s"])]
    )
    project.store.add_attempts(
        [
            attempt("k", Outcome.CRASHED, message='line one\n"two", three'),
            attempt("k", measurements=[time, other]),
            attempt("k", measurements=[time], snapshot="edit"),
            attempt("k", commit="b", measurements=[time]),
            attempt("forked", purpose=Purpose.FORK),
        ]
    )
    copy = Project.open(folder=tmp_path_factory.mktemp("copy"))
    add(copy, exported(project))
    assert described(copy) == described(project)
    assert [commit.id for commit in load_trunk(copy).commits] == ["a"]
    assert exported(copy) == exported(project)
    assert "forked" not in exported(project)


def test_an_export_is_the_same_in_portions_and_narrowed(project, monkeypatch):
    add(project, HEADER + "".join(f"{commit},{case},1,s\n" for commit in "cab" for case in "kjk"))
    whole = exported(project)
    monkeypatch.setattr("tracker.importers.export._ATTEMPTS_AT_ONCE", 4)
    assert exported(project) == whole
    export_csv(project, narrowed := io.StringIO(), ["j"])
    assert narrowed.getvalue().splitlines() == [line for line in whole.splitlines() if ",k," not in line]


@settings(max_examples=15)
@given(st.lists(st.text("=+-@'\",;aé 1", min_size=1, max_size=5).map(str.strip).filter(bool), min_size=1))
def test_names_round_trip_and_are_never_formulas(tmp_path_factory, names):
    first, second = (Project.open(folder=tmp_path_factory.mktemp("store")) for _ in range(2))
    first.store.add_attempts(Attempt(commit=n, case=n, message=n, outcome=Outcome.FAILED) for n in names)
    text = exported(first)
    assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(io.StringIO(text)) for cell in row)
    add(second, text)
    assert sorted((a.commit, a.case, a.message) for a in second.store.attempts()) == sorted(
        (n, n, n) for n in names
    )
