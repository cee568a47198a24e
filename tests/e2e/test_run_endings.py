"""Runs that are cut short, and what they leave behind."""

import os
import signal
import time

import psutil
import pytest

SUITE = """
    import os, subprocess, time
    from pathlib import Path
    from tracker import Workload, benchmark

    @benchmark
    def first(device):
        return Workload(run=lambda: None)

    @benchmark
    def endless(device):
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        Path(os.environ["TEST_MARK"]).touch()
        time.sleep(600)

    @benchmark
    def last(device):
        return Workload(run=lambda: None)
"""


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def marked_processes(mark):
    """Everything that the run started inherits this variable, or descends from a process that does."""
    found = [
        p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("TEST_MARK") == mark
    ]
    return {*found, *(child for process in found for child in process.children(recursive=True))}


@pytest.mark.parametrize(
    ("ending", "code", "rest"), [(signal.SIGINT, 3, "cancelled"), (signal.SIGKILL, -9, "missing")]
)
def test_what_was_measured_is_kept_and_no_process_stays(subject, tmp_path, ending, code, rest):
    subject.write("tracker.toml", 'suites = ["suite.py"]')
    subject.write("suite.py", SUITE)
    subject.commit()
    mark = tmp_path / "hanging"
    # As many processes as the pool holds, so that the first case is done before the second starts.
    arguments = ("run", "--target", "cpu", "--processes", 10)
    with subject.start(*arguments, env={"TEST_MARK": str(mark)}, start_new_session=True) as run:
        try:
            wait_until(mark.exists)
            wait_until(lambda: subject.json("show")["results"][0]["attempts"] == 10)
            started = marked_processes(str(mark))
            assert any(process.name() == "sleep" for process in started)
            (os.killpg if ending == signal.SIGINT else os.kill)(run.pid, ending)
            assert run.wait(120) == code
        finally:
            run.kill()
    wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in started))
    assert [result["outcome"] for result in subject.json("show")["results"]] == ["passed", rest, rest]
