import contextlib
import os
import pty
import re
import subprocess
import sys

from tests.conftest import NO_COMPILERS
from tracker.output.progress import RunProgress
from tracker.output.tally import Tally

SCRIPT = """
import os, time
from torch.utils.benchmark import Timer
while __file__.endswith("slow.py") and not os.path.exists(os.environ["GATE"]):
    time.sleep(0.02)
Timer("1 + 1").timeit(3)
"""


def test_each_target_shows_its_stages_and_its_longest_wait():
    with contextlib.closing(RunProgress()) as progress:
        with progress.stage("h100", Tally(3, "commits")), progress.stage("h100", Tally(2000, "cases")):
            for waiter, target, text in [(1, "h100", "building"), (2, "h100", "a"), (3, "cpu", "[b]\x1b[2J")]:
                progress.begin_wait(waiter, target, text)
            texts = [re.sub(r" \(\d+ s\)", "", line.text) for line in progress.lines()]
        assert texts == ["cpu: [b]", "h100: 0/3 commits; 0/2,000 cases; building"]
        for waiter in (1, 2, 3):
            progress.end_wait(waiter)
        assert progress.lines() == [("starting Ray", None)]


def test_a_terminal_names_the_script_that_is_awaited_and_keeps_notices_apart(subject, tmp_path):
    gate = tmp_path / "gate"
    subject.write("tracker.toml", 'processes = 1\n[scripts.all]\nfiles = ["*.py"]')
    subject.write("slow.py", SCRIPT)
    subject.write("then_quick.py", SCRIPT)
    subject.commit()
    terminal, theirs = pty.openpty()
    env = subject.env | NO_COMPILERS | {"GATE": str(gate), "TERM": "xterm", "COLUMNS": "120"}
    command = [sys.executable, "-m", "tracker", "schedule", "--target", "cpu"]
    shown = b""
    with subprocess.Popen(command, cwd=subject.root, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # the terminal's other end is closed
            while some := os.read(terminal, 65536):
                shown += some
                if b"/2 scripts; running the set-up of slow.py" in shown:
                    gate.touch()
    os.close(terminal)
    assert (process.returncode, gate.exists()) == (0, True), shown
    assert re.search(rb"\x1b\[2Kcpu: measuring 2 cases at \w+\.\r\n", shown), shown  # on a cleared line
