"""Dispatch, retries and device health, against a fake cluster. test_faults.py has them with real Ray."""

import threading
import time
from collections import Counter
from dataclasses import replace

import pytest

from tests.cluster.fake_cluster import FakeCluster, ScriptedDevice, broken
from tests.cluster.local_cluster import H100, wait_for
from tracker.cluster.interface import Priority, QueueEntry
from tracker.cluster.nodes import LostError, Node
from tracker.config import Config, TargetConfig
from tracker.measure import session
from tracker.measure.run import Selection, run_revisions
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import AttemptEnded, DeviceId
from tracker.output.progress import RunProgress
from tracker.project.project import Project


class Lab:
    """Nodes a, b, … with H100s, on which `script` says how each attempt goes."""

    def __init__(self, project, monkeypatch):
        self.project, self._monkeypatch = project, monkeypatch
        monkeypatch.setattr("tracker.cluster.dispatcher._ADJUST_SECONDS", 0.02)

    def with_nodes(self, gpus, cases, script=lambda device, case: None, kinds=None):
        def make_device(device, emit):
            return ScriptedDevice(device, emit, cases, script, (kinds or {}).get(device.node, "h100"))

        self.cluster = FakeCluster([node(name, count) for name, count in gpus.items()], make_device)
        self._monkeypatch.setattr(session, "open_cluster", self.cluster.open)
        return self

    def run(self, **settings):
        project = replace(self.project, config=Config(targets={"h100": TargetConfig(**settings)}))
        report = run_revisions(
            project, "HEAD", Selection(processes=1), targets=None, address="fake", suites_from=None
        )
        self.attempts = {int(result.case): result.attempts for result in report.results}
        assert not self.cluster.leases, "a device was not given back"
        return [result.outcome for result in report.results]

    def story(self, case):
        return [f"{a.outcome} on {a.environment['card']}" for a in self.attempts[case]]

    def passes(self):
        every = (attempt for own in self.attempts.values() for attempt in own)
        return Counter(attempt.environment["card"] for attempt in every if attempt.outcome == "passed")


def node(name, gpus):
    return Node(name, name, 8, gpus, H100)


def take_a_moment(device, case):
    time.sleep(0.02)


@pytest.fixture
def lab(subject, monkeypatch, caplog):
    caplog.set_level("INFO")
    subject.commit()
    monkeypatch.setattr(
        session, "list_without_device", lambda *_: ScriptedDevice(0, 0, 2, 0).list_cases([0], 0, ())[0]
    )
    return Lab(Project.open(None, subject.root), monkeypatch)


def test_cases_are_shared_among_nodes_of_any_size(lab):
    assert lab.with_nodes({"a": 2, "b": 2, "c": 1}, 40, take_a_moment).run() == ["passed"] * 40
    assert set(lab.passes()) == {"a GPU 0", "a GPU 1", "b GPU 0", "b GPU 1", "c GPU 0"}
    assert lab.passes().total() == 40


def test_cases_keep_to_their_device(lab):
    in_step = threading.Barrier(4, timeout=60)
    lab.with_nodes({"a": 2, "b": 2}, 16, lambda *_: in_step.wait() and None).run()
    first = {case: lab.story(case) for case in range(16)}
    lab.with_nodes({"b": 2, "a": 2}, 16).run()
    assert {case: lab.story(case) for case in range(16)} == first


@pytest.mark.parametrize(
    ("fault", "times"), [(broken, 2), (lambda: (_ for _ in ()).throw(LostError("it was lost")), 3)]
)
def test_a_gpu_that_keeps_failing_is_set_aside_and_its_neighbour_is_not(lab, caplog, fault, times):
    seen = []

    def script(device, case):
        if device == DeviceId("a", "0"):
            seen.append(case)
            fault()
        wait_for(lambda: "a GPU 0 is set aside" in caplog.text, "the GPU to be set aside")

    assert lab.with_nodes({"a": 2}, 8, script).run() == ["passed"] * 8
    assert lab.passes() == {"a GPU 1": 8} and len(seen) >= times
    assert sum(len(own) - 1 for own in lab.attempts.values()) == len(seen)


def test_cut_off_work_goes_to_another_node_without_what_was_measured(lab):
    def script(device, case):
        if case == 0 and device.node == "a":
            lab.cluster.alive.append(node("b", 1))
            broken()

    assert lab.with_nodes({"a": 1}, 3, script).run() == ["passed"] * 3
    assert lab.story(0) == ["infra on a GPU 0", "passed on b GPU 0"]
    assert lab.passes().total() == 3


def test_a_case_that_brings_devices_down_is_given_up_and_costs_no_node(lab, caplog):
    lab.with_nodes({"a": 1, "b": 1}, 6, lambda _, case: broken() if case == 2 else None)
    assert lab.run() == ["passed", "passed", "infra", "passed", "passed", "passed"]
    assert len(lab.attempts[2]) == 3
    assert "gave up 2, which was cut off 3 times" in caplog.text and "set aside" not in caplog.text


def test_the_last_retry_of_a_failure_is_on_another_node(lab):
    assert lab.with_nodes({"a": 1, "b": 1}, 1, lambda *_: Outcome.FAILED).run() == ["failed"]
    assert lab.story(0) == ["failed on a GPU 0", "failed on a GPU 0", "failed on b GPU 0"]


def test_a_gpu_whose_failures_pass_elsewhere_is_set_aside(lab, caplog):
    def script(device, case):
        time.sleep(0.01)
        return Outcome.FAILED if device.node == "a" else None

    assert lab.with_nodes({"a": 1, "b": 1}, 24, script).run() == ["passed"] * 24
    assert "a GPU 0 is set aside for this run" in caplog.text and "passed on another node" in caplog.text


def test_a_device_of_another_kind_is_set_aside_at_once(lab, caplog):
    assert lab.with_nodes({"a": 1, "b": 1}, 4, kinds={"a": "h100-pcie"}).run() == ["passed"] * 4
    assert lab.passes() == {"b GPU 0": 4} and "(target h100-pcie), not h100" in caplog.text


def test_a_node_whose_workers_never_start_is_found_out(lab, caplog):
    lab.with_nodes({"a": 1, "b": 1}, 4).cluster.cannot_start = {"a"}
    assert lab.run() == ["passed"] * 4
    assert "a is set aside" in caplog.text


def test_with_every_device_broken_the_cases_end_as_infra(lab, caplog):
    assert lab.with_nodes({"a": 1, "b": 1}, 9, lambda *_: broken()).run() == ["infra"] * 9
    assert "no node could serve h100: No space left on device" in caplog.text


def test_a_queued_run_takes_whichever_node_falls_free(lab, caplog):
    lab.with_nodes({"a": 1, "b": 1}, 2)
    lab.cluster.others = [QueueEntry(Priority.COMMAND, frozenset(name), granted=True) for name in "ab"]
    assert lab.run(queue_timeout=0.2) == ["infra"] * 2
    assert "waits its turn" in caplog.text and "held every device for 0.2 s" in caplog.text
    threading.Timer(0.3, lab.cluster.others.pop).start()
    assert lab.run() == ["passed"] * 2 and lab.passes() == {"b GPU 0": 2}


@pytest.mark.parametrize(("priority", "yields"), [(Priority.PULL_REQUEST, True), (Priority.SCHEDULE, False)])
def test_a_device_is_given_up_between_batches_only_to_a_more_urgent_run(lab, priority, yields):
    leases = []

    def script(device, case):
        if not leases:
            lab.cluster.others = [QueueEntry(priority, frozenset("a"))]
            threading.Timer(0.5, lab.cluster.others.clear).start()
        leases.append(lab.cluster.leases[0])

    assert lab.with_nodes({"a": 1}, 30, script).run() == ["passed"] * 30
    assert len(set(leases)) == (2 if yields else 1)


def test_an_autoscaler_is_asked_only_with_wait(lab):
    assert lab.with_nodes({}, 2).run() == ["missing"] * 2 and not lab.cluster.demands
    threading.Timer(0.3, lab.cluster.alive.append, [node("a", 1)]).start()
    assert lab.run(wait=60) == ["passed"] * 2 and lab.cluster.demands == [H100]


def test_a_node_that_ray_could_not_label_is_asked_what_its_device_is(lab):
    """Ray has no label for the virtual functions that clouds rent."""
    lab.with_nodes({}, 2, kinds={"vf": "mi300x", "other": "mi325x"})
    lab.cluster.alive = [node("a", 1), Node("other", "other", 8, 1, {}), Node("vf", "vf", 8, 1, {})]
    report = run_revisions(
        lab.project, "HEAD", Selection(processes=1), targets=["mi300x"], address="fake", suites_from=None
    )
    attempts = [attempt for result in report.results for attempt in result.attempts]
    assert [(own.outcome, own.environment["card"]) for own in attempts] == [("passed", "vf GPU 0")] * 2


def test_progress_counts_cases_towards_a_fixed_total(lab, monkeypatch):
    shown = []
    progress = RunProgress()
    monkeypatch.setattr(session, "RunProgress", lambda: progress)
    lab.with_nodes({"a": 1}, 2)

    def measure(device, request):
        for index, item in enumerate(request.items):
            outcomes = [Outcome.SKIPPED] if item.case.name == "0" else [Outcome.PASSED] * item.processes
            for outcome in outcomes:
                report = AttemptReport(case=item.case.name, suite="suite", outcome=outcome)
                device.emit(AttemptEnded(index, report))
                shown.extend(progress.lines())
        return []

    monkeypatch.setattr(ScriptedDevice, "measure", measure)
    run_revisions(lab.project, "HEAD", Selection(processes=2), targets=None, address="fake", suites_from=None)
    assert shown == [("h100: 1/2 cases", 0.5), ("h100: 1/2 cases", 0.75), ("h100: 2/2 cases", 1)]
