"""The terminal, the JSON and the dashboard agree. Nothing is healthy while a case is missing or worse."""

import random
import re
from collections import defaultdict

import pytest
from tracker_dashboard.flaky_data import flakiness

from tests import failure_histories
from tests.history.timeline import Timeline
from tracker.history.decisions import triage
from tracker.model.changes import State, series_name
from tracker.model.facts import Attempt, Measurement, Outcome, Purpose, new_run_id
from tracker.series.breakages import WINDOW

COMMITS = 40
CASES = [f"k[n={n}]" for n in range(6)]
HEALTHY = "main is healthy"


class DrawnHistory:
    """Each case of each target gets one fate. What went wrong is noted, to hold the answers against."""

    def __init__(self, line, seed):
        self.line, self.random = line, random.Random(seed)
        self.has_plans = seed % 3 == 0
        self.missing, self.worse, self.broken = set(), set(), set()

    def add_target(self, target):
        rows = []
        for case in CASES:
            fates = ["well", "flaky", "slower", "broken", "mended", "gone", "skipped", "crashed and gone"]
            fate = self.random.choice(fates) if case != CASES[0] else "well"
            start = self.random.choice([12, 12, 12, 25])  # mostly one commit, so that incidents would merge
            end = self.random.choice([14, 30, COMMITS - 4, COMMITS - 1])
            rate = self.random.choice([0.05, 0.3])
            for at in range(COMMITS):
                rows += [(case, at, result) for result in self._results(fate, at, start, end, rate)]
            if fate in ("gone", "skipped", "crashed and gone"):
                self.missing.add((case, target))
            if fate == "slower":
                self.worse.add((case, target, "time"))
            if fate in ("broken", "crashed and gone"):
                self.broken.add((case, target, ""))
        self._store(target, rows)

    def _results(self, fate, at, start, end, rate):
        time = self.random.gauss(1, 0.001)
        if fate == "flaky":
            tries = []
            while len(tries) < 3 and self.random.random() < rate:
                tries.append(Outcome.TIMED_OUT)
            return tries if len(tries) == 3 else [*tries, time]
        if fate == "slower" and at >= start:
            return [time * 1.3]
        if (fate == "broken" and at >= start) or (fate == "mended" and start <= at < start + 4):
            return [Outcome.CRASHED] * 3
        if fate == "crashed and gone" and end - 2 <= at < end:
            return [Outcome.CRASHED] * 3
        if fate.endswith("gone") and at >= end:
            return []
        return [Outcome.SKIPPED if fate == "skipped" and at >= end else time]

    def _store(self, target, rows):
        common = {"run": new_run_id(), "target": target, "suite": "kernels", "purpose": Purpose.IMPORT}
        attempts, planned = [], defaultdict(set)
        for case, at, result in rows:
            facts = {"outcome": result, "message": f"RuntimeError: it {result}"}
            if not isinstance(result, Outcome):
                facts = {"outcome": Outcome.PASSED, "measurements": [Measurement("time", result, "s")]}
            started = self.line.start + at * 3600
            attempts.append(Attempt(case=case, commit=f"c{at}", started=started, **facts, **common))
            planned[at].add(case)
        self.line.store.add_attempts(attempts)
        for at in (0, COMMITS - 1) if self.has_plans else ():
            self.line.plan(at, sorted(planned[at]), target=target)

    def decide_on_some(self, share):
        history = self.line.history()
        for incident in history.incidents():
            if incident.state is State.OPEN and self.random.random() < share:
                state = self.random.choice([State.ACCEPTED, State.NOISE])
                triage(history, incident.id, state, author="Test", reason="Seen")
                self.worse -= set(map(series_name, incident.members))
                self.broken -= set(map(series_name, incident.members))
        for alarm in history.alarms():
            if self.random.random() < share:
                triage(history, alarm.id, State.ACCEPTED, author="Test", reason="Removed")
                self.missing -= {(case, alarm.target) for case in alarm.cases}


def check(subject, site, drawn):
    said, flaky = subject.json("regressions"), subject.json("flaky")["cases"]
    printed, overview = subject.tracker("regressions").stdout, site.text("./")
    data = site.data

    opened = [own for own in said["incidents"] if own["state"] == "open"]
    assert [(own["id"], own["state"]) for own in said["incidents"]] == [
        (i.id, i.state) for i in data.incidents()
    ]
    assert re.findall(r"(?m)^(\w{8})  open", printed) == [own["id"] for own in opened]
    alarms = [own["id"] for own in said["alarms"] if own["state"] == "open"]
    assert re.findall(r"(?m)^(\w{8})  alarm", printed) == alarms == [alarm.id for alarm in data.alarms()]

    in_open = {
        (case["case"], case["target"], case["metric"] or "") for own in opened for case in own["cases"]
    }
    assert drawn.worse | drawn.broken <= in_open
    assert {(case, own.target) for own in data.coverage() for case in own.lost} == drawn.missing
    assert {(case, alarm.target) for alarm in data.alarms() for case in alarm.cases} <= drawn.missing
    newest = data.commit(f"c{COMMITS - 1}")
    assert {(problem.case, problem.target) for problem in newest.problems if problem.lost} == drawn.missing
    assert sum(cell.lost + cell.missing for cell in newest.cells.values()) == len(drawn.missing)

    listed = flakiness(data, "", 20).cases
    assert [(own["case"], own["target"], own["failures"]) for own in flaky] == [
        (own.case, own.target, own.rate.failures) for own in listed
    ]
    for own in listed:  # each failure is a flake's or a breakage's, and never both
        breakages = [b for incident in data.incidents() for b in incident.breakages]
        in_breakages = sum(b.failures for b in breakages if (b.case, b.target) == (own.case, own.target))
        assert own.rate.failures + in_breakages == sum(mark.failures for mark in own.strip)

    is_failing = any(own.failed for own in data.coverage())
    assert (HEALTHY in overview) == (not (opened or drawn.missing or is_failing))


@pytest.mark.parametrize("seed", range(9))
def test_every_reader_gives_one_answer_on_a_drawn_history(subject, reader, monkeypatch, seed):
    monkeypatch.setenv("TRACKER_CACHE", str(subject.root / "another cache"))
    line = Timeline(subject.root, COMMITS)
    drawn = DrawnHistory(line, seed)
    drawn.add_target("h100")
    drawn.decide_on_some(0.8)
    drawn.add_target("mi300x")  # late
    site = reader(line.project())
    check(subject, site, drawn)
    drawn.decide_on_some(1)
    check(subject, site, drawn)


RARE, FREQUENT = ". . . S. " + ". " * 50, ". S. SS. . S. SS. " * 8


@pytest.mark.parametrize(
    ("trunk", "newest", "is_broken"),
    [
        (RARE, "SS", True),
        (FREQUENT, "SSS", False),
        (FREQUENT, "TTT", True),  # a flake explains only its own signature
        (FREQUENT, "SSS " * 6, True),
        (FREQUENT + ". " * WINDOW + RARE, "SS", True),  # and only while it is recent
    ],
    ids=["rare", "frequent", "another way", "for long", "long ago"],
)
def test_a_commit_that_never_passed_is_a_flake_or_a_breakage_to_all(
    subject, reader, trunk, newest, is_broken
):
    history = failure_histories.History(subject.root).extend(f"{trunk} {newest}")
    commit = f"c{len(trunk.split())}"
    incidents = subject.json("regressions")["incidents"]
    assert [own["first_bad"] for own in incidents] == [commit] * is_broken
    [flake] = subject.json("flaky")["cases"]
    assert (int(flake["last_seen"][1:]) < int(commit[1:])) == is_broken
    assert ("New failures" in reader(history.project).text(f"./commit?id={commit}")) == is_broken


@pytest.mark.parametrize("kept", [1, 3, 5])
@pytest.mark.parametrize("instead", [None, Outcome.SKIPPED])
@pytest.mark.parametrize("commits", [4, 30])
def test_cases_stay_missing_until_someone_accepts_that(tmp_path, reader, kept, instead, commits):
    line = Timeline(tmp_path, 10 + commits)
    for place, case in enumerate(CASES):
        line.add(case, [1.0] * 10 + [1.0 if place < kept else instead] * commits)
    site, newest = reader(line.project()), f"./commit?id=c{9 + commits}"
    assert f"{kept} of 6 cases passed, {6 - kept} missing" in site.text("./")
    assert site.html("./").count('<a class="cell partial"') == commits
    assert "did not run" in site.text(newest)
    [alarm] = site.data.alarms()
    site.data.triage(alarm, State.ACCEPTED, author="Test", reason="Removed")
    assert HEALTHY in site.text("./")
    assert '<a class="cell partial"' not in site.html("./")


def test_a_figure_stays_missing_until_someone_accepts_that(tmp_path, reader):
    line = Timeline(tmp_path, 20)
    line.add("a", [1.0] * 5, metric="speed")
    line.add("a", [1e6] * 20, metric="memory", unit="B")
    site = reader(line.project())
    assert "1 figure no longer reported" in site.text("./")
    [alarm] = site.data.alarms()
    assert alarm.message == "1 case no longer reports speed on h100"
    site.data.triage(alarm, State.ACCEPTED, author="Test", reason="Renamed")
    assert HEALTHY in site.text("./")


def test_a_suite_is_missing_only_when_it_is_due(tmp_path):
    line = Timeline(tmp_path, 30)
    line.add("daily", [1.0] * 30)
    line.add("weekly", dict.fromkeys(range(0, 30, 7), 1.0), suite="weekly")
    line.add("dropped", dict.fromkeys(range(0, 22, 7), 1.0), suite="weekly")
    line.add("once", {3: 1.0}, suite="another")
    history = line.history()
    assert history.coverage()[0].lost == ["dropped", "once"]
    assert [alarm.cases for alarm in history.alarms()] == [["once"]]
