import shutil
import time

import numpy as np
import pytest

from tests.history.timeline import HOUR, Timeline, noisy
from tracker.history.decisions import accept_slowdown, pin, triage
from tracker.history.report.incidents import incident_headline
from tracker.model.changes import State
from tracker.model.facts import Commit, Outcome, Purpose
from tracker.model.records import PullRequestMerged, SeriesChange, TrunkTip


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKER_CACHE", str(tmp_path / "cache"))


def without_cache(line):
    shutil.rmtree(line.root / "cache", ignore_errors=True)
    return line.history()


def test_one_cause_is_one_incident(tmp_path):
    line = Timeline(tmp_path, 90)
    for n in range(12):  # noisy enough for some to misplace the step
        line.add(f"gemm[n={n}]", noisy((40, 1), (50, 1.03), noise=0.012, seed=n))
    nightly = {n: value for n, value in enumerate(noisy((40, 1), (50, 1.1))) if n % 6 == 0}
    line.add("gemm[n=0]", nightly, target="mi300x")
    line.add("attention", noisy((40, 1)) + [Outcome.WRONG_RESULT] * 50)
    line.add("norm", noisy((70, 1), (20, 1.1)))
    history = line.history()
    assert len({change.commit for change in history.changes(["gemm"], ["h100"])}) > 1
    assert [(i.culprit, len(i.members)) for i in history.incidents()] == [("c40", 14), ("c70", 1)]


def test_neighbouring_commits_are_two_causes(tmp_path):
    line = Timeline(tmp_path, 40)
    line.add("a", noisy((20, 1), (20, 1.2)))
    line.add("b", noisy((21, 1), (19, 1.1)))
    assert [incident.culprit for incident in line.history().incidents()] == ["c20", "c21"]


def test_bisection_narrows_the_range_and_keeps_the_id(tmp_path):
    line = Timeline(tmp_path, 60)
    values = noisy((33, 1), (27, 1.1))
    for case in "ab":
        line.add(case, {n: values[n] for n in (*range(20), 50)})
    [wide] = line.history().incidents()
    assert (wide.last_good, wide.first_bad, wide.culprit, len(wide.untested)) == ("c19", "c50", None, 30)
    for position in (35, 27, 31, 33, 32, 59):
        line.add("a", {position: values[position]}, repeats=4)
        assert [incident.id for incident in without_cache(line).incidents()] == [wide.id]
    [narrow] = line.history().incidents()
    assert (narrow.culprit, len(narrow.changes)) == ("c33", 2)


def test_a_range_with_two_causes_splits_and_a_pinned_id_stays_with_the_larger(tmp_path):
    line = Timeline(tmp_path, 60)
    series = {
        case: noisy((start, 1), (60 - start, 1.1)) for case, start in {"a": 30, "b": 30, "c": 40}.items()
    }
    for case, values in series.items():
        line.add(case, {n: values[n] for n in (*range(20), 59)})
    history = line.history()
    [wide] = history.incidents()
    pin(history, [wide])
    for case, values in series.items():
        line.add(case, {n: values[n] for n in range(20, 59)})
    ids = {incident.culprit: incident.id for incident in without_cache(line).incidents()}
    assert ids["c30"] == wide.id != ids["c40"]


def test_an_open_incident_never_fades(tmp_path):
    line = Timeline(tmp_path, 700)
    values = noisy((20, 1), (680, 1.02))
    line.add("a", values[:22])
    [early] = line.history().incidents()
    line.add("a", [None] * 22 + values[22:])
    [late] = without_cache(line).incidents()
    assert (late.id, late.state, early.provisional, late.provisional) == (early.id, "open", True, False)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ((1, 1.1, 1), {"c20": "c40"}),
        ((1, 1.1, 0.8), {"c20": "c40"}),
        ((1, 1.3, 1.1), {"c20": None}),
        ((1, 1.3, 1.2, 1), {"c20": "c60"}),
        ((1, 1.1, 1.1 * 1.3, 1.3), {"c20": "c60", "c40": None}),
        ((1, 1.1, 1.3, 1), {"c20": "c60", "c40": "c60"}),
        ((1, 1.1, 1, 1.1), {"c20": "c40", "c60": None}),
    ],
)
def test_fixes_are_found(tmp_path, levels, expected):
    line = Timeline(tmp_path, 80)
    line.add("a", noisy(*((20, level) for level in levels)))
    incidents = line.history().incidents()
    assert {incident.culprit: incident.fixed_by for incident in incidents} == expected
    assert all((incident.state == "fixed") == bool(incident.fixed_by) for incident in incidents)


def test_an_incident_is_open_until_all_of_it_has_recovered(tmp_path):
    line = Timeline(tmp_path, 60)
    line.add("a", noisy((20, 1), (20, 2), (20, 1)))
    line.add("b", noisy((20, 1), (40, 1.1)))
    line.add("c", noisy((30, 1), (30, 1.2)))
    worse, incident = line.history().incidents()
    assert [member.case for member in worse.members + incident.members] == ["c", "b", "a"]
    assert incident_headline(incident).startswith("1 series regressed by 10.")
    assert (incident.state, incident.recovered) == ("open", {("a", "h100", "time")})


def test_detection_resumes_after_an_accepted_incident(tmp_path):
    line = Timeline(tmp_path, 60)
    values = noisy((20, 1), (20, 1.1), (20, 1.15))
    line.add("a", values[:30])
    history = line.history()
    triage(history, history.incidents()[0].id, State.ACCEPTED, author="Test", reason="More exact")
    line.add("a", [None] * 30 + values[30:])
    new, old = without_cache(line).incidents()
    assert (old.state, old.culprit, old.decisions[0].reason) == ("accepted", "c20", "More exact")
    assert (new.state, new.changes[0].change) == ("open", pytest.approx(1.15 / 1.1 - 1, abs=0.003))


def test_an_accepted_drift_that_goes_on_opens_again(tmp_path):
    line = Timeline(tmp_path, 200)
    values = list(noisy((200, 1)) * 1.002 ** np.maximum(np.arange(200) - 40, 0))
    line.add("a", values[:80])
    history = line.history()
    accepted = triage(history, history.incidents()[0].id, State.ACCEPTED, author="Test", reason="Known")
    assert (accepted.kind, accepted.state, accepted.culprit) == ("drift", "accepted", None)
    line.add("a", [None] * 80 + values[80:])
    assert [(i.id, i.state) for i in without_cache(line).incidents()] == [(accepted.id, "open")]


def test_breakages_are_incidents_and_flakes_are_not(tmp_path):
    line = Timeline(tmp_path, 100)
    fails = np.random.default_rng(0).random(100) < 0.15
    line.add("flaky", [Outcome.FAILED if fail else Outcome.PASSED for fail in [*fails[:98], True, True]])
    line.add("mended", [1.0] * 30 + [Outcome.CRASHED, Outcome.INFRA, Outcome.CRASHED] + [1.0] * 67, repeats=3)
    line.add("expected", [1.0] * 50 + [Outcome.FAILED] * 50, known=True)
    line.add("never", [None] * 80 + [Outcome.COMPILE_ERROR] * 20)
    line.add("newest", [1.0] * 99 + [Outcome.FAILED])
    found = {
        i.members[0].case: (i.state, i.last_good, i.first_bad, i.fixed_by, i.provisional)
        for i in line.history().incidents()
    }
    assert found == {
        "mended": ("fixed", "c29", "c30", "c33", False),
        "never": ("open", None, "c80", None, False),
        "newest": ("open", "c98", "c99", None, True),
    }


@pytest.mark.parametrize("bad", [2.0, Outcome.CRASHED])
@pytest.mark.parametrize(
    ("unmeasured", "said"), [(0, "Fixed at c30"), (4, "Fixed in one of 5 commits, c29..c34")]
)
def test_a_fix_is_credited_to_one_commit_only_if_its_parent_was_measured(subject, bad, unmeasured, said):
    line = Timeline(subject.root, 50)
    line.add("a", [1.0] * 20 + [bad] * 10 + [None] * unmeasured + [1.0] * (20 - unmeasured), repeats=3)
    assert said in subject.tracker("regressions", "--all").stdout


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize(
    ("placeholder", "suite"),
    [
        ("bench/kernels.py", "kernels"),
        ("bench/kernels.py in [scripts.large]", "kernels"),
        ("(command kernels)", "kernels"),
        ("(build)", ""),
    ],
)
def test_a_placeholders_failure_ends_when_its_cases_are_listed_again(tmp_path, placeholder, suite, complete):
    line, broken = Timeline(tmp_path, 40), (5, 6, 7, 20, 21, 22)
    line.add(placeholder, dict.fromkeys(broken, Outcome.FAILED), suite=suite, repeats=2)
    line.add("a", [1.0] * 40)
    for position in set(range(40)) - {8}:  # only a bisect saw that one, and it plans no placeholder
        line.plan(position, ["a"], complete=complete and position not in broken)
    history = line.history()
    found = {(i.state, i.last_good, i.first_bad, i.fixed_by) for i in history.incidents()}
    assert found == {("fixed", None, "c5", "c9"), ("fixed", "c19", "c20", "c23")}
    assert not history.alarms()


@pytest.mark.parametrize(("purpose", "missed"), [(Purpose.COMPARE, []), (Purpose.RUN, [["b"]])])
def test_a_case_that_only_a_comparison_ran_has_not_vanished(tmp_path, purpose, missed):
    line = Timeline(tmp_path, 20)
    line.add("a", [1.0] * 20)
    for position in range(20):
        line.plan(position, ["a"], complete=False)
    line.add("b", {5: 1.0, 6: 1.0}, purpose=purpose)
    for position in (5, 6):
        line.plan(position, ["a", "b"], complete=False, purpose=purpose)
    for history in (line.history(), line.history()):  # the second reads the cache
        assert [alarm.cases for alarm in history.alarms()] == missed


def test_one_wide_comparison_does_not_make_a_targets_usual_runs_look_partial(tmp_path):
    line, more = Timeline(tmp_path, 10), [f"b[n={n}]" for n in range(5)]
    line.add("a", [1.0] * 10)
    for position in range(10):
        line.plan(position, ["a"], complete=False)
    for case in more:
        line.add(case, {5: 1.0}, purpose=Purpose.COMPARE)
    line.plan(5, ["a", *more], complete=False, purpose=Purpose.COMPARE)
    [coverage] = line.history().coverage()
    assert (coverage.commit, coverage.behind, coverage.lost) == ("c9", 0, [])


def test_a_target_that_has_only_comparisons_is_held_to_them(tmp_path):
    line = Timeline(tmp_path, 10)
    line.add("a", [1.0] * 10, purpose=Purpose.COMPARE)
    line.add("b", [1.0] * 5, purpose=Purpose.COMPARE)
    for position in range(10):
        line.plan(position, ["a", "b"][: 1 + (position < 5)], complete=False, purpose=Purpose.COMPARE)
    assert [alarm.cases for alarm in line.history().alarms()] == [["b"]]


@pytest.mark.parametrize("outcome", [Outcome.CANCELLED, Outcome.INFRA, None])
def test_a_placeholder_that_was_planned_and_not_reached_is_not_fixed(tmp_path, outcome):
    line = Timeline(tmp_path, 10)
    line.add("bench/kernels.py", [None] * 5 + [Outcome.FAILED] * 4 + [outcome], repeats=2)
    line.add("a", [1.0] * 10)
    for position in range(10):
        line.plan(position, ["a", "bench/kernels.py"][: 1 + (position >= 5)], complete=False)
    assert [(i.state, i.first_bad) for i in line.history().incidents()] == [("open", "c5")]


def test_a_placeholders_failure_lasts_while_only_other_suites_run(tmp_path):
    line = Timeline(tmp_path, 20)
    line.add("bench/other.py", {5: Outcome.FAILED}, suite="other", repeats=3)
    line.add("a", [1.0] * 20)
    for position in range(20):
        line.plan(position, ["a"], complete=False)
    assert [(i.state, i.first_bad) for i in line.history().incidents()] == [("open", "c5")]


@pytest.mark.parametrize("how", ["squash", "merge subject", "parent", "itself", "rebase", "link"])
def test_a_slowdown_accepted_on_a_pull_request_opens_no_incident(tmp_path, how):
    line = Timeline(tmp_path, 20)
    own = Commit(id="pr-commit", author="Test", subject="Use a safer tile")
    head = "c20" if how == "itself" else "pr-head"
    sizes = [SeriesChange(case, "h100", "time", 0.05) for case in ("a[n=1]", "b")]
    accept_slowdown(
        line.store, pull_request=7, head=head, series=sizes, author="Test", reason="Safer", commits=[own]
    )
    subjects = {
        "squash": "Tiles (#7)",
        "merge subject": "Merge pull request #7 from x/y",
        "rebase": own.subject,
    }
    parents = ["c19", head] if how == "parent" else ["c19"]
    landed = Commit(
        id="c20", parents=parents, author="Test", subject=subjects.get(how, "(#77)"), time=time.time()
    )
    line.store.add_commits([landed])
    line.grow(50)
    if how == "link":
        line.store.add_record(PullRequestMerged("7", ["c20"]))
    line.add("a[n=1]", noisy((20, 1), (15, 1.055), (15, 1.11)))
    line.add("a[n=2]", noisy((20, 1), (30, 1.03)))
    line.add("b", noisy((20, 1), (30, 1.2)))
    line.add("c", noisy((20, 1), (30, 1.05)))
    found = {i.culprit: [change.case for change in i.changes] for i in line.history().incidents()}
    assert found == {"c20": ["b", "c", "a[n=2]"], "c35": ["a[n=1]"]}


def test_a_silent_target_raises_an_alarm(tmp_path):
    """test-infra#7830"""
    line = Timeline(tmp_path, 100)
    line.add("a", noisy((100, 1)))
    line.add("a", noisy((20, 1)) + [Outcome.INFRA] * 80, target="mi300x")
    history = line.history()
    [alarm] = history.alarms()
    assert (alarm.kind, alarm.target, alarm.commit) == ("silent", "mi300x", "c19")
    assert "3 days" in alarm.message
    assert [(own.target, own.passed, own.missing) for own in history.coverage()] == [
        ("h100", 1, 0),
        ("mi300x", 0, 1),
    ]
    triage(history, alarm.id, State.ACCEPTED, author="Test", reason="Retired")
    assert [alarm.target for alarm in history.alarms(now=time.time() + 72 * HOUR)] == ["h100"]


def test_a_vanished_case_raises_an_alarm_and_a_filtered_run_does_not(tmp_path):
    line = Timeline(tmp_path, 12)
    for case in "abcd":
        line.add(case, noisy((10, 1)))
    line.plan(9, list("abcd"))
    line.add("a", {10: 1.0})
    line.plan(10, ["a"], complete=False)
    assert not line.history().alarms()
    line.add("a", {11: 1.0})
    line.add("b", {11: Outcome.SKIPPED})
    line.plan(11, list("abc"))
    history = line.history()
    assert [(alarm.kind, alarm.cases) for alarm in history.alarms()] == [("vanished", ["b", "d"])]
    [coverage] = history.coverage()
    assert (coverage.commit, coverage.missing, coverage.complete) == ("c11", 1, {"c9"})


def test_an_incident_leaves_with_its_commits(tmp_path):
    line = Timeline(tmp_path, 30)
    line.add("a", noisy((25, 1), (5, 2)))
    history = line.history()
    triage(history, history.incidents()[0].id, State.NOISE, author="Test", reason="Bad node")
    line.store.add_commits([Commit(id="rewritten", parents=["c24"])])
    line.store.add_record(TrunkTip("rewritten"))
    history.refresh()
    assert not history.incidents()
    assert len(history.series("a", "h100").points) == 25


def test_faint_steps_in_many_shapes_are_still_one_incident(tmp_path):
    line = Timeline(tmp_path, 200)
    for n in range(60):
        line.add(f"gemm[n={n}]", noisy((100, 1), (100, 1.03), noise=0.003 if n < 10 else 0.02, seed=n))
    history = line.history()
    assert max(abs(change.span.high // 2 - 100) for change in history.changes()) > 5
    assert [incident.culprit for incident in history.incidents()] == ["c100"]
