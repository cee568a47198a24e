"""The real command and its embedded Ray, on a made-up machine whose torch answers as ROCm's does."""

import pytest

from tests.amd.machine import CHOOSERS, MI300X, MI300X_VF, RYZEN_GRAPHICS, Machine
from tracker.store import Store

SUITE = """
    import torch
    from tracker import Workload, benchmark

    @benchmark(timeout=5)
    def add(device):
        x = torch.randn(64, device=device)
        return Workload(run=lambda: x + x, reference=lambda: 2 * x)
"""


@pytest.fixture
def subject(subject):
    subject.write("tracker.toml", 'suites = ["suite.py"]\nprocesses = 1')
    subject.write("suite.py", SUITE)
    subject.commit()
    subject.env = {name: value for name, value in subject.env.items() if name not in CHOOSERS}
    return subject


def passes(subject):
    return Store(str(subject.root / ".tracker")).attempts(outcomes=["passed"])


def test_doctor_times_each_card_of_a_cloud_host_that_has_no_amdsmi(subject, tmp_path):
    machine = Machine(tmp_path, RYZEN_GRAPHICS, MI300X_VF, MI300X_VF)
    checks = subject.json("doctor", env=machine.env())["checks"]
    found = {check["name"]: check["found"] for check in checks}
    assert found["device"].startswith("mi300x: AMD Instinct MI300X, torch")
    assert found["kernel"].startswith("all 2 devices of mi300x: torch_add 10 µs")
    assert found["timer"] == "all 2 devices of mi300x: device_trace"
    assert {"spread", "fingerprint", "autotune"} < found.keys()
    assert set(machine.notes("flush")) == {str(1 << 30)}
    assert set(machine.notes("card")) == {"129", "130"}
    assert not passes(subject)


def test_with_amdsmi_a_run_keeps_to_the_chosen_card_and_the_chosen_timer(subject, tmp_path):
    machine = Machine(tmp_path, MI300X, MI300X)
    env = machine.env(amdsmi=True) | {"ROCR_VISIBLE_DEVICES": "1", "TRACKER_TIMER": "events"}
    subject.tracker("run", env=env)
    [attempt] = passes(subject)
    assert (attempt.target, attempt.measurement("time").timer) == ("mi300x", "events")
    assert attempt.details["clock_mhz"] == "2100"
    assert set(machine.notes("card")) == {"129"} and not machine.notes("profiler")


@pytest.mark.parametrize("fault", ["hangs as it starts", "hangs later", "loses records"])
def test_a_run_outlives_the_profiler_and_blames_no_case(subject, tmp_path, fault):
    said = subject.tracker("run", env=Machine(tmp_path, MI300X).env() | {"TEST_PROFILER": fault}).stderr
    assert "This run goes on with events" in said
    assert [attempt.measurement("time").timer for attempt in passes(subject)] == ["events"]
    [result] = subject.json("show")["results"]
    assert (result["outcome"], result["flaky"]) == ("passed", False)


def test_workers_start_afresh_where_importing_torch_starts_rocm(subject, tmp_path):
    subject.tracker("run", env=Machine(tmp_path, MI300X).env() | {"TEST_TORCH": "starts at import"})
    assert [attempt.target for attempt in passes(subject)] == ["mi300x"]


def test_a_torch_that_is_not_rocms_is_named_as_the_cause(subject, tmp_path):
    env = Machine(tmp_path, MI300X).env() | {"TEST_TORCH": "as installed"}
    assert "this torch is not built for ROCm" in subject.tracker("debug", "add", code=3, env=env).stdout


def test_an_unknown_timer_is_refused(subject):
    said = subject.tracker("run", code=2, env={"TRACKER_TIMER": "event"}, fork=True).stderr
    assert "Did you mean 'events'?" in said
