"""An acceptance covers what its writer could see, and a new name hides nothing."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bot.results import hand_over, slower
from tracker.compare.renames import find_renames
from tracker.model.comparison import untouched_case
from tracker.model.facts import Plan
from tracker.model.records import SlowdownAccepted
from tracker.names.aliases import aliased

NAMES = st.builds("{}{}".format, st.sampled_from("abc"), st.sampled_from(["", "[n=1]", "[n=2]", "[m=1]"]))


@pytest.fixture
def stage(stage):
    stage.trunk()
    stage.push()
    return stage


def measured(stage, started, *differences, code):
    stage.pr("--load", hand_over(stage, started=started, differences=differences), code=code)


@pytest.mark.parametrize("command", ["accept a little is fine", "ignore"])
def test_a_slowdown_that_is_measured_far_larger_blocks_again(stage, command):
    measured(stage, 1, slower("softmax", 0.05), code=1)
    stage.say(f"/tracker {command}")
    measured(stage, 2, slower("softmax", 0.06), code=0)
    measured(stage, 3, slower("softmax", 2.87), code=1)
    stage.say(f"/tracker {command}")
    stage.pr("--refresh")


def test_a_result_that_arrives_after_the_command_is_not_accepted(stage):
    measured(stage, 1, slower("softmax", 0.05), slower("matmul", 0.05), code=1)
    stage.say("/tracker accept a little is fine")
    measured(stage, 2, slower("softmax", 2.87), slower("matmul", 0.06), slower("gelu"), code=1)
    assert "Cannot merge: 2 regressions" in stage.comment
    [accepted] = stage.project.store.records(SlowdownAccepted)
    assert [(series.case, series.change) for series in accepted.series] == [("matmul", 0.05)]


def test_rows_that_the_comment_had_no_room_for_are_not_accepted(stage):
    measured(stage, 1, *(slower(f"case_{at}_{'x' * 200}", 0.1 + at / 1000) for at in range(400)), code=1)
    shown = set(re.findall(r"^\| `(case_\w+)`", stage.comment, re.MULTILINE))
    stage.say("/tracker accept they all check bounds now")
    stage.pr("--refresh", code=1)
    [accepted] = stage.project.store.records(SlowdownAccepted)
    assert {series.case for series in accepted.series} == shown and 200 < len(shown) < 400
    stage.say("/tracker accept so do these")
    stage.pr("--refresh")


def test_untouched_cases_are_named_first_and_never_counted_as_compared(stage):
    skipped = {"untouched": (untouched_case("matmul", "h100"),), "touched_through": ("ops/@all_x.py",)}
    path = hand_over(stage, differences=(slower("softmax"),), **skipped)
    found = json.loads(stage.pr("--load", path, "--json", code=1).stdout)
    assert [(case["untouched"], case["waived"]) for case in found["cases"]] == [(False, False), (True, False)]
    summary = stage.comment.splitlines()[2]
    assert summary.startswith("1 of 2 cases can be touched by this change, through ops/@\u200ball\\_x.py;")
    assert "1 of 1 compared: 1 regressed" in summary


def rename(stage, config, results, *, code, at_base=""):
    """The base has `old[n=1]`, `softmax` and `matmul`."""
    stage.subject.write("tracker.toml", at_base)
    stage.trunk(results={"old[n=1]": 100})
    stage.subject.write("tracker.toml", config)
    stage.push(results)
    cases = sorted({"softmax", "matmul", *results})
    plan = Plan(run="r", commit=stage.head, target="h100", started=0, cases=cases, suites=[""] * len(cases))
    stage.project.store.add_plans([plan])
    stage.pr(code=code)


def test_the_pull_requests_alias_shows_the_slowdown_of_a_renamed_case(stage):
    rename(stage, 'aliases = {"old[n=1]" = "new[size=2]"}', {"new[size=2]": 387}, code=1)
    assert "Cannot merge: 1 regression" in stage.comment and re.search(r"\+28\d\.\d%", stage.comment)


def test_a_twin_that_is_no_slower_waits_for_its_alias(stage):
    rename(stage, "", {"new[n=1]": 100}, code=3)
    assert "**Next:** Add the alias below" in stage.comment and '"old" = "new"' in stage.comment


def test_an_alias_cannot_hide_a_removal_or_point_a_case_at_a_slower_one(stage):
    rename(stage, 'aliases = {"old[n=1]" = "matmul", matmul = "softmax"}', {"softmax": 250}, code=1)
    assert "Cannot merge: 1 regression" in stage.comment and "Lost coverage (1)" in stage.comment


def test_a_new_name_does_not_bring_a_case_under_a_laxer_rule(stage):
    lax = 'cases."trial".blocks = false\n'
    rename(stage, f'{lax}aliases.old = "trial"', {"trial[n=1]": 387}, at_base=lax, code=3)
    assert "which has other rules" in stage.comment and re.search(r"\+28\d\.\d%", stage.comment)


@pytest.mark.parametrize(
    ("before", "after", "aliases"),
    [
        ("a[n=1] a[n=2]", "b[n=1] b[n=2]", {("a", "b")}),
        ("a[n=1] a[n=2]", "a[m=1] a[n=2]", {("a[n=1]", "a[m=1]")}),
        ("a[n=1]", "a[n=2]", set()),  # another size is another case
        ("a[n=1] a[n=2]", "a[n=2] b[n=1]", set()),
        ("a[n=1] b[n=1]", "c[n=1]", set()),
    ],
)
def test_twins(before, after, aliases):
    found = find_renames(dict.fromkeys(before.split(), ""), dict.fromkeys(after.split(), ""), {}, {})
    assert {rename.alias_to_add for rename in found} == aliases


@given(st.sets(NAMES), st.sets(NAMES), st.dictionaries(NAMES, NAMES))
def test_a_rename_only_joins_a_case_that_went_to_one_that_came(before, after, declared):
    found = find_renames(dict.fromkeys(sorted(before), ""), dict.fromkeys(sorted(after), ""), {}, declared)
    olds, news = {rename.old for rename in found}, {rename.new for rename in found}
    assert olds <= before - after and news <= after - before and len(olds) == len(news) == len(found)
    for rename in found:
        assert (
            aliased(rename.old, dict([rename.alias_to_add]) if rename.alias_to_add else declared)
            == rename.new
        )
