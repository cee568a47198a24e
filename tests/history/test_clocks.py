"""A decision follows those that its author saw, whatever the two machines' clocks say."""

import contextlib
import time
from dataclasses import replace

import pytest

from tests.history.timeline import HOUR, Timeline, noisy
from tracker.failures.flaky import set_quarantine
from tracker.history.decisions import accept_slowdown, close_as_noise, confirm_changes, triage
from tracker.model.changes import State
from tracker.model.facts import Commit, Outcome
from tracker.model.records import SeriesChange
from tracker.store import Store, compaction
from tracker.store.write_order import new_name


@contextlib.contextmanager
def clock_ahead(seconds=600):
    real, add = time.time_ns, Store.add_records

    def add_later(store, records):
        add(store, (replace(record, time=record.time + seconds) for record in records))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: real() + seconds * 10**9)
        patch.setattr(Store, "add_records", add_later)
        yield


@pytest.fixture
def line(subject):
    return Timeline(subject.root, 30)


def test_another_machine_reopens_what_a_fast_clock_accepted(line, subject):
    line.add("a", noisy((20, 1), (10, 1.1)))
    history = line.history()
    with clock_ahead():
        id_ = triage(history, history.incidents()[0].id, State.ACCEPTED, author="Fast", reason="Fine").id
    [incident] = subject.json("triage", id_, "open", "--reason", "It is not")["incidents"]
    assert incident["state"] == "open"
    assert [decision["state"] for decision in incident["decisions"]] == ["accepted", "open"]


def test_an_alarm_is_raised_again_though_a_slow_clock_has_compacted_the_store(line, monkeypatch):
    line.add("a", noisy((30, 1)))
    line.add("gone", noisy((10, 1)))
    [alarm] = line.history().alarms()
    with clock_ahead():
        triage(line.history(), alarm.id, State.ACCEPTED, author="Fast", reason="Removed")
    write = compaction.write_part  # as the first release named its segments
    monkeypatch.setattr(compaction, "write_part", lambda *a: write(*a[:2], f"segment-{new_name()}", a[3]))
    line.project().store.compact()
    triage(line.history(), alarm.id, State.OPEN, author="Test", reason="By mistake")
    assert [again.id for again in line.history().alarms()] == [alarm.id]


def test_a_confirmation_overrules_an_earlier_refutation(line):
    line.add("a", noisy((29, 1), (1, 1.2)))
    with clock_ahead():
        close_as_noise(line.store, line.history().changes(), author="Fast", reason="Not reproduced")
    history = line.history()
    confirm_changes(history.project.store, history.changes(), author="Test", reason="Reproduced")
    assert [incident.state for incident in line.history().incidents()] == ["open"]


def test_a_release_ends_an_earlier_quarantine(line, subject):
    line.add("a", [Outcome.FAILED if n == 10 else Outcome.PASSED for n in range(30)])
    with clock_ahead():
        set_quarantine(line.project(), "a", quarantined=True, reason="Flaky")
    subject.tracker("flaky", "--release", "a")
    assert not any(case["quarantined"] for case in subject.json("flaky")["cases"])


def test_the_trunk_and_its_labels_grow_in_order(line):
    with clock_ahead():
        line.grow(31)
        line.store.add_commits([Commit(id="first", in_git=False)])
    line.store = line.history().project.store
    line.grow(32)
    line.store.add_commits([Commit(id="second", in_git=False)])
    ids = [commit.id for commit in line.history().trunk.commits]
    assert "c31" in ids and ids.index("first") < ids.index("second")


def test_a_rebased_slowdown_is_recognised_though_a_fast_clock_accepted_it(line):
    own = Commit(id="own", author="Test", subject="Use a safer tile")
    accepted = {"series": [SeriesChange("a", "h100", "time", 0.1)], "commits": [own]}
    with clock_ahead():
        accept_slowdown(line.store, pull_request=7, head="own", author="Fast", reason="Safer", **accepted)
    line.store.add_commits([replace(own, id="c30", parents=["c29"], time=time.time())])
    line.grow(40)
    line.add("a", noisy((30, 1), (10, 1.1)))
    history = line.history()
    assert (len(history.changes()), history.incidents()) == (1, [])


def test_a_result_from_the_future_does_not_keep_a_silent_target_quiet(line):
    line.add("a", noisy((30, 1)), started=lambda n: line.start + (10_000 if n == 5 else n) * HOUR)
    assert [alarm.kind for alarm in line.history().alarms(now=time.time() + 72 * HOUR)] == ["silent"]
