from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import failure_histories
from tests.history.timeline import Timeline, noisy
from tracker import load_results
from tracker.config import Config
from tracker.model.records import CaseRenamed
from tracker.names.aliases import aliased, former_names
from tracker.project.project import Project
from tracker.project.renames import record_renames
from tracker.project.revision import patterns_for
from tracker.project.rules import with_rules_of

OLD, NEW = "bench.main[repeat=2]", "bench.main[call=flash]"
NAMES = [benchmark + ending for benchmark in "abc" for ending in ("", "[]", "[n=1]", "[n=2]")]


@pytest.fixture
def timeline(subject):
    """A slowdown at c20 under the old name. The trunk's last five commits have no results yet."""
    timeline = Timeline(subject.root, 40)
    timeline.add(OLD, noisy((20, 1.0), (15, 1.3)), repeats=3)
    return timeline


def test_a_series_and_its_triage_continue(subject, timeline, monkeypatch):
    (incident,) = subject.json("regressions", code=None)["incidents"]
    subject.tracker("triage", incident["id"], "accepted", "--reason", "more accurate")
    watching = timeline.history()

    record_renames(timeline.project(), "h100", {NEW: OLD})
    timeline.add(NEW, dict(enumerate(noisy((5, 1.3)), 35)), repeats=3)

    assert subject.json("regressions")["alarms"] == []
    (after,) = subject.json("regressions", "--all")["incidents"]
    assert (after["id"], after["state"]) == (incident["id"], "accepted")
    assert NEW in subject.tracker("triage", incident["id"]).stdout
    (compared,) = subject.json("compare", "c10", "c39", "--stored", code=1)["cases"]
    assert (compared["case"], compared["verdict"]) == (NEW, "regressed")
    watching.refresh()
    assert [series.case for series in watching.search()] == [NEW]
    monkeypatch.chdir(subject.root)
    assert load_results()["case"].to_pylist() == [NEW] * 40


def test_flakes_and_quarantines_continue(subject):
    history = failure_histories.History(subject.root)
    history.extend(". S. . . S. . . .", case=OLD)
    subject.tracker("flaky", "--quarantine", OLD, "--reason", "a driver bug")

    record_renames(history.project, "h100", {NEW: OLD})
    history.extend(". .", case=NEW)

    (flaky,) = subject.json("flaky", code=None)["cases"]
    assert flaky["case"] == NEW and flaky["quarantined"]
    for name in (OLD, NEW):
        assert history.classes("", "SSS", case=name) == ["unstable"]
    subject.tracker("flaky", "--release", NEW)
    assert not subject.json("flaky", code=None)["cases"][0]["quarantined"]


def test_only_a_stored_name_is_recorded_and_only_once(timeline):
    project = timeline.project()
    record_renames(project, "a100", {"elsewhere": OLD})
    record_renames(project, "h100", {NEW: OLD, "never[n=1]": "never"})
    version = project.store.version()
    record_renames(project, "h100", {"second thoughts": OLD})
    assert project.store.version() == version
    project.store.add_record(CaseRenamed(OLD, "a racing writer's"))
    assert project.config.aliases == timeline.project().config.aliases == {OLD: NEW}
    assert patterns_for(project, [NEW]) == [NEW, OLD]
    assert patterns_for(project, ["other"]) == ["other"]


def test_a_name_that_another_case_has_now_is_left_alone(timeline):
    record_renames(timeline.project(), "h100", {NEW: OLD, OLD: "bench.main[repeat=3]"})
    assert not timeline.project().aliases


@pytest.mark.parametrize("present", ["bench.main[call=sdpa]", "bench.sdpa"])
def test_a_case_without_parameters_does_not_take_its_siblings_along(timeline, present):
    timeline.add("bench.main", [1.0])
    record_renames(timeline.project(), "h100", {present: "bench.main"})
    assert {series.case for series in timeline.history().search()} == {present, OLD}


def test_the_configuration_wins_and_a_bases_rules_keep_the_records(subject, timeline):
    project = timeline.project()
    record_renames(project, "h100", {NEW: OLD})
    judged = replace(project, config=with_rules_of(Config(aliases={"a": "b"}), project.config))
    assert judged.config.aliases == {"a": "b", OLD: NEW}
    for entry, expected in ((f'"{OLD}" = "mine"', "mine"), (f'"{NEW}" = "{OLD}"', OLD)):
        subject.write("tracker.toml", f"[aliases]\n{entry}")
        assert aliased(OLD, timeline.project().aliases) == expected


def test_a_name_that_is_stored_under_an_alias_counts_as_stored(subject, timeline):
    subject.write("tracker.toml", '[aliases]\n"bench.main" = "moved.main"')
    record_renames(timeline.project(), "h100", {"moved.main[call=flash]": "moved.main[repeat=2]"})
    assert aliased(OLD, timeline.project().aliases) == "moved.main[call=flash]"


def test_an_absent_or_unreadable_store_has_no_renames(tmp_path):
    (tmp_path / "unreadable").mkdir()
    (tmp_path / "unreadable/records").write_text("not a folder")
    for store in ("absent", "unreadable"):
        project = Project.open(str(tmp_path / store), tmp_path)
        record_renames(project, "h100", {NEW: OLD})
        assert project.config.aliases == {}
    assert not (tmp_path / "absent").exists()


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(NAMES), st.sampled_from(NAMES), max_size=5))
def test_former_names_are_exactly_those_that_lead_to_the_present_one(aliases):
    for name in NAMES:
        expected = {other for other in NAMES if aliased(other, aliases) == aliased(name, aliases)}
        assert former_names(name, aliases) == expected
