"""A run leaves nothing in the temporary folder, even after an earlier one was killed."""

import signal
import tempfile
import time
from pathlib import Path

import pytest

WAITS = """
    import os, pathlib, time
    from triton.testing import do_bench

    if os.environ.get("WAIT"):
        pathlib.Path(os.environ["NOTES"]).write_text(str(os.getpid()))
        time.sleep(120)
    do_bench(int)
"""
RUN = "run", "--processes", "1", "--target", "cpu"


@pytest.fixture
def temporary():
    with tempfile.TemporaryDirectory(prefix="t", dir="/tmp") as folder:  # Ray's sockets need a short path
        yield Path(folder)


def comes_true(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def test_nothing_stays_in_the_temporary_folder(make_library, temporary):
    library = make_library('[scripts.all]\nfiles = ["waits.py"]', {"waits.py": WAITS})
    library.tracker(*RUN, env={"TMPDIR": str(temporary)})  # with an `env`, on real Ray
    assert list(temporary.iterdir()) == []


def test_the_next_run_clears_what_a_killed_one_left(make_library, temporary):
    library = make_library('[scripts.all]\nfiles = ["waits.py"]', {"waits.py": WAITS})
    notes = Path(library.env["NOTES"])
    notes.touch()
    with library.start(*RUN, env={"TMPDIR": str(temporary), "WAIT": "1"}) as process:
        started = comes_true(notes.read_text, 90)
        process.send_signal(signal.SIGKILL)
    assert started
    assert comes_true(lambda: not Path("/proc", notes.read_text()).exists(), 60)

    library.tracker(*RUN, env={"TMPDIR": str(temporary)})
    comes_true(lambda: not any(temporary.iterdir()), 5)  # the killed run's Ray may still be stopping
    assert list(temporary.iterdir()) == []
