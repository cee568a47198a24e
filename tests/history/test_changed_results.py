"""Stored changed results as incidents, read and triaged with no device."""

import pytest

from tests.history.timeline import Timeline, noisy
from tracker.history.decisions import pin, triage
from tracker.model.changes import State
from tracker.model.records import ResultChanged, ResultRestored
from tracker.nightly.result_suspects import result_suspects

HOW = "the result differs in 96 of 6,144 elements, by up to 9 at [3, 0] [bold]"


@pytest.fixture
def line(subject):
    line = Timeline(subject.root, 30)
    line.add("norm", noisy((20, 1), (10, 1.2)))
    return line


def change(line, case, target="h100", at=20):
    line.store.add_record(ResultChanged(f"c{at}", f"c{at - 1}", case, target, HOW))


def summary(history):
    return [(i.kind, i.state, [member.case for member in i.members]) for i in history.incidents()]


def test_a_commits_results_are_one_incident_apart_from_its_slowdown(line, subject):
    [slowdown] = line.history().incidents()
    change(line, "norm")
    change(line, "rope", "mi300x")
    results, slower = subject.json("regressions")["incidents"]
    assert slower["id"] == slowdown.id
    assert (results["kind"], results["first_bad"], results["last_good"]) == ("result", "c20", "c19")
    assert [(case["case"], case["how"]) for case in results["cases"]] == [("norm", HOW), ("rope", HOW)]
    printed = " ".join(subject.tracker("regressions").stdout.split())
    assert "2 results changed on h100, mi300x" in printed
    assert f"rope on mi300x: {HOW}" in printed

    subject.tracker("triage", slowdown.id, "accepted", "--reason", "Worth it")
    assert summary(line.history()) == [("result", "open", ["norm", "rope"]), ("step", "accepted", ["norm"])]


def test_a_decision_covers_only_the_results_that_were_shown(line, subject):
    change(line, "rope")
    history = line.history()
    [shown] = history.incidents(["rope"])
    pin(history, [shown])
    subject.tracker("triage", shown.id, "accepted", "--reason", "A mend")
    change(line, "rope", "mi300x")
    change(line, "rope", at=21)
    found = line.history().incidents(["rope"])
    assert [(i.state, i.first_bad, i.results[0].target) for i in found] == [
        ("open", "c21", "h100"),
        ("open", "c20", "mi300x"),
        ("accepted", "c20", "h100"),
    ]
    assert found[-1].id == shown.id


def test_a_filter_decides_on_a_part_and_restoring_the_rest_fixes_it(line):
    for case in ("rope", "softmax", "swiglu"):
        change(line, case)
    history = line.history()
    [whole] = history.incidents(["rope"])
    triage(history, whole.id, State.ACCEPTED, author="Ann", reason="A mend", patterns=["rope"])
    for case, at, state in (("softmax", 24, State.OPEN), ("swiglu", 26, State.FIXED)):
        line.store.add_record(ResultRestored(f"c{at}", f"c{at - 1}", case, "h100", "c20"))
        rest = line.history().incident(whole.id)
        assert rest.state is state
    assert (rest.fixed_by, [result.case for result in rest.results]) == ("c26", ["softmax", "swiglu"])
    assert summary(line.history())[-1] == ("result", "accepted", ["rope"])


def test_a_result_of_a_commit_that_left_the_trunk_is_no_incident(line):
    change(line, "rope", at=99)
    assert line.history().incidents(["rope"]) == []


def test_only_a_new_digest_or_new_code_is_a_suspect(line):
    def add(case, facts, **fields):
        """`facts` has a digest and a fingerprint for each position."""
        details = {at: {"outputs": own[0], "fingerprint": own[1:]} for at, own in facts.items()}
        line.add(case, dict.fromkeys(facts, 1.0), details=details.get, **fields)

    add("steady", {1: "ax", 2: "ax", 3: "a", 4: "ax"})
    add("other_bits", {1: "ax", 4: "bx"})
    add("other_code", {1: "ax", 2: "ay"})
    add("known", {19: "a", 20: "b"})
    change(line, "known")
    add("steady", {2: "z"}, target="mi300x")
    add("steady", {2: "z"}, snapshot="uncommitted")
    line.add("has_a_reference", [1.0, 1.0], details=lambda at: {"fingerprint": str(at)})
    suspects = result_suspects(line.history(), "h100")
    assert [(s.case, s.previous, s.commit) for s in suspects] == [
        ("has_a_reference", "c0", "c1"),
        ("other_code", "c1", "c2"),
        ("other_bits", "c1", "c4"),
    ]
