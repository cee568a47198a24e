"""What fingerprints, baselines and a case's own settings do to the trunk's incidents."""

import pytest

from tests.history.timeline import Timeline, noisy
from tracker.history.decisions import confirm_changes
from tracker.history.report.changes import change_notes
from tracker.model.facts import Outcome

STEP = noisy((30, 1.0), (10, 1.1))


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path, len(STEP))


def test_a_step_with_the_same_code_waits_for_pairs(timeline):
    timeline.add("same", STEP, details={"fingerprint": "a"})
    [change] = timeline.history().suspicions()
    assert change_notes(change) == ["the same GPU code on both sides, so no incident until pairs confirm it"]
    assert timeline.history().incidents() == []
    confirm_changes(timeline.store, [change], author="tester", reason="pairs")
    assert [incident.first_bad for incident in timeline.history().incidents()] == ["c30"]


@pytest.mark.parametrize(
    ("metric", "details"),
    [
        ("time", lambda at: {"fingerprint": "a" if at < 30 else "b"}),
        ("time", lambda at: {"fingerprint": "a"} if at < 30 else {}),
        ("wall_time", {"fingerprint": "a"}),  # the host's code is not in a fingerprint
    ],
)
def test_any_other_step_opens_an_incident_at_once(timeline, metric, details):
    timeline.add("case", noisy((30, 1.0), (10, 1.5)), metric=metric, details=details)
    [incident] = timeline.history().incidents()
    assert (incident.first_bad, incident.shifts) == ("c30", [])


@pytest.mark.parametrize("recoded", [30, 31])
def test_a_step_with_a_doubtful_point_stands_where_the_code_changed(timeline, recoded):
    """The card's own speed moves too, and can hide most of a step at its first commit."""
    for share in (0.25, 0.75):
        values = [*STEP[:30], 1 + 0.1 * share, *STEP[31:]]
        timeline.add(f"at{share}", values, details=lambda at: {"fingerprint": "ab"[at >= recoded]})
    [incident] = timeline.history().incidents()
    assert (incident.first_bad, len(incident.members)) == (f"c{recoded}", 2)


@pytest.mark.parametrize("recoded", [28, 29, 31])
def test_a_clear_step_does_not_move_to_a_change_of_code_nearby(timeline, recoded):
    timeline.add("case", STEP, details=lambda at: {"fingerprint": "ab"[at >= recoded]})
    assert [(change.commit, change.same_code) for change in timeline.history().changes()] == [("c30", True)]


@pytest.mark.parametrize(
    ("metric", "recoded", "expected"), [("time", 1, ["c1"]), ("time", 9, []), ("wall_time", 1, [])]
)
@pytest.mark.parametrize(
    "values", [noisy((1, 1.0), (39, 1.6)), [1.0, 1.6, 1.65, 1.7, 1.62, *noisy((20, 1.0))]]
)
def test_a_first_point_is_no_outlier_if_the_gpu_code_then_changes(
    timeline, values, metric, recoded, expected
):
    timeline.add("case", values, metric=metric, details=lambda at: {"fingerprint": "ab"[at >= recoded]})
    assert [incident.first_bad for incident in timeline.history().incidents()] == expected


def test_baselines_and_cases_that_do_not_block_open_no_incident(timeline):
    for case in ("a[provider=torch]", "quiet", "coarse"):
        timeline.add(case, STEP)
    timeline.add("b[provider=torch]", [1.0] * 30 + [Outcome.CRASHED] * 10)
    assert len(timeline.history().incidents()[0].members) == 4
    (timeline.root / "tracker.toml").write_text(
        'baselines = ["provider=torch"]\ncases.quiet.blocks = false\ncases.coarse.threshold = 0.2'
    )
    assert timeline.history().incidents() == []
    assert {change.case: change_notes(change) for change in timeline.history().changes()} == {
        "a[provider=torch]": ["a baseline moved, so the environment did"],
        "quiet": [],
    }
