"""A decision covers what its author was shown, and nothing that comes later."""

import shutil
from pathlib import Path

import pytest

from tests.history.timeline import Timeline, noisy
from tracker.errors import InputError
from tracker.history.decisions import triage, triage_as_shown
from tracker.model.changes import State
from tracker.model.facts import Outcome
from tracker.model.records import IncidentSeen
from tracker.store import Store

SAMPLES = Path(__file__).with_name("samples")
SLOWER = noisy((20, 1), (10, 1.1))


def accept(line, id_, state=State.ACCEPTED):
    triage(line.history(), id_, state, author="Test", reason="Wanted")


def states(line):
    found = line.history().incidents()
    return {" ".join(sorted(member.case for member in own.members)): own.state for own in found}


def test_an_acceptance_does_not_absorb_a_late_target(subject):
    folder = SAMPLES / "acceptance-absorbs-a-late-target"
    subject.tracker("import", folder / "first.csv")
    [first] = subject.json("regressions")["incidents"]
    subject.tracker("triage", first["id"], "accepted", "--reason", "Wanted")
    subject.tracker("import", folder / "late.csv")
    late, accepted = subject.json("regressions")["incidents"]
    assert (accepted["id"], accepted["state"], accepted["cases"]) == (first["id"], "accepted", first["cases"])
    assert (late["state"], late["decisions"]) == ("open", [])
    assert {case["target"] for case in late["cases"]} == {"mi300x"}
    assert f"Not covered by the decision on {first['id']}" in subject.tracker("regressions").stdout


@pytest.mark.parametrize("state", [State.ACCEPTED, State.NOISE])
@pytest.mark.parametrize("first", [1.1, Outcome.CRASHED])
@pytest.mark.parametrize("late", [1.02, 3.0, Outcome.CRASHED])
def test_each_late_series_needs_a_decision_of_its_own(tmp_path, state, first, late):
    line = Timeline(tmp_path, 30)
    line.add("first", [1.0] * 20 + [first] * 10)
    accept(line, line.history().incidents()[0].id, state)
    line.add("second", [1.0] * 20 + [late] * 10)
    assert states(line) == {"first": state, "second": "open"}
    second = line.history().incidents()[0]
    accept(line, second.id)
    line.add("third", [1.0] * 20 + [late] * 10)
    assert states(line) == {"first": state, "second": "accepted", "third": "open"}
    assert line.history().find(second.id).members[0].case == "second"


def test_a_decision_lists_every_series_however_many(tmp_path):
    line = Timeline(tmp_path, 30)
    for n in range(101):
        line.add(f"k[n={n}]", [1.0] * 20 + [1.5] * 10)
    accept(line, line.history().incidents()[0].id)
    line.add("late", SLOWER)
    found = [(own.state, len(own.members)) for own in line.history().incidents()]
    assert found == [("open", 1), ("accepted", 101)]


def test_a_series_that_arrives_between_the_look_and_the_click_stays_open(tmp_path):
    line = Timeline(tmp_path, 30)
    line.add("shown", SLOWER)
    history = line.history()
    [shown] = history.incidents()
    line.add("late", SLOWER)
    for _ in range(2):
        triage_as_shown(history, shown, State.ACCEPTED, author="One", reason="Wanted")
    with pytest.raises(InputError, match=r"Someone decided first\. Accepted by One"):
        triage_as_shown(history, shown, State.NOISE, author="Other", reason="A bad node")
    assert states(line) == {"shown": "accepted", "late": "open"}
    assert len(line.store.records(IncidentSeen)) == 1


def test_a_dismissed_alarm_does_not_absorb_a_late_case(tmp_path):
    line = Timeline(tmp_path, 20)
    line.add("kept", [1.0] * 20)
    for case in ("first", "second", "third"):
        line.add(case, [1.0] * 10)
        [alarm] = line.history().alarms()
        assert alarm.cases == line.history().coverage()[0].lost == [case]
        accept(line, alarm.id)
    assert line.history().alarms() == []


def test_a_released_store_opens_whole_and_its_decisions_attach(subject):
    """Commit e220623 dismissed the alarm on `NVIDIA H200 NVL`, and bc608ee wrote the rest. It is made up."""
    shutil.copytree(SAMPLES / "released-store", subject.root / ".tracker")
    assert len(Store(str(subject.root / ".tracker")).attempts()) == 2534
    found = subject.json("regressions")
    incidents = {own["id"]: (own["state"], len(own["cases"])) for own in found["incidents"]}
    assert incidents.pop("89ce6972") == ("accepted", 120)  # its record lists only 100
    assert incidents.pop("13c3658a") == ("accepted", 1)  # a part
    assert incidents.pop("03adcd1d") == ("open", 1)  # the rest
    assert incidents.pop("90555fce") == ("accepted", 1)  # a slowdown that was grouped with a crash
    assert list(incidents.values()) == [("fixed", 1)]
    alarms = {own["id"]: own["state"] for own in found["alarms"] if own["kind"] != "silent"}
    assert alarms == {"fcce3fa6": "accepted", "3b4244b5": "accepted"}
    [flake] = subject.json("flaky")["cases"]  # it was quarantined by its wrapper's signature
    assert ("No space left" in flake["signature"], flake["quarantined"]) == (True, True)

    rows = [f"c{at},late,mi300x,{3 if at >= 6 else 1},ms" for at in range(20)]
    subject.tracker("import", subject.write("late.csv", "\n".join(["commit,case,target,value,unit", *rows])))
    worst = subject.json("regressions")["incidents"][0]
    assert (worst["state"], [case["case"] for case in worst["cases"]]) == ("open", ["late"])
