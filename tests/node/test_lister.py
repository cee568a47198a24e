import contextlib
import os

import pytest

from tests.conftest import NO_COMPILERS
from tracker.model.work import FirstLook, FirstPassRequest
from tracker.node import worker_call
from tracker.node.device import Device
from tracker.project.project import Project
from tracker.project.revision import working_tree


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core lists one file at a time")
def test_progress_names_the_file_that_is_awaited(subject, tmp_path, monkeypatch):
    gate, said = tmp_path / "gate", []
    subject.write("tracker.toml", 'suites = ["*.py"]')
    subject.write("quick.py", "")
    subject.write("slow.py", f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)")
    for name, value in (NO_COMPILERS | {"TRACKER_CACHE": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)

    def emit(event):
        said.append(event.text)
        if len(said) == 3:  # both have begun, and one has ended
            gate.touch()

    spec = working_tree(Project.open(folder=subject.root)).checkout_spec_in_place("cpu")
    with contextlib.closing(Device(gpu=None, emit=emit)) as device:
        device.list_cases([spec], "cpu")
    assert said == [*["listing the cases of slow.py and 1 more"] * 2, "listing the cases of slow.py"]


def test_a_set_up_that_never_ends_is_called_that(subject, tmp_path, monkeypatch):
    subject.write("tracker.toml", '[scripts.all]\nfiles = ["stuck.py"]')
    subject.write("stuck.py", "import time\ntime.sleep(600)")
    for name, value in (NO_COMPILERS | {"TRACKER_CACHE": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(worker_call, "START_SECONDS", 3)
    spec = working_tree(Project.open(folder=subject.root)).checkout_spec_in_place("cpu")
    events = []
    with contextlib.closing(Device(gpu=None, emit=events.append)) as device:
        device.pass_scripts(FirstPassRequest({"stuck.py": [spec]}, "cpu", FirstLook.NONE))
    problem = events[-1].listing.problem
    assert problem.message.startswith("stuck.py failed: its set-up did not end within 3 s.")
    assert 'stuck.py", line 2' in problem.log
