"""A library under `tracker compare --watch`, whose code can stall on cue and says where it ran."""

import contextlib
import json
import os
import queue
import signal
import threading

import psutil

from tests.conftest import importing_from
from tests.promises.json_keys import keeping_its_keys
from tracker.git import Repository

CONFIG = 'suites = ["suite.py"]\nmax_processes = 4\nretries = 0\n[metrics.time]\nthreshold = 0.9\n'
SCALE = """
import os, time, installed
def scale(x):
    time.sleep(0.001)
    return x * ({factor}) * installed.ONE
def note():
    print(os.getpid(), installed.IMPORTER, installed.VERSION, file=open(os.environ["CUES"] + "/notes", "a"))
    {extra}
"""
SUITE = """
import torch, scale
from tracker import Workload, benchmark

@benchmark
def scaled(device):
    scale.note()
    x = torch.ones(4)
    return Workload(lambda: scale.scale(x))

@benchmark
def other(device):
    x = torch.ones(4)
    return Workload(lambda: x + 1)
"""
INSTALLED = """
import os
ONE = 1
IMPORTER, VERSION, MODE = os.getpid(), {version}, int(os.environ.get("MODE", 1))
"""
# It leaves a process in another session, and stalls while the cue is there.
STALL = (
    "import subprocess; cue = os.environ['CUES'] + '/stall'; "
    "os.path.exists(cue) and (subprocess.Popen(['sleep', '900'], start_new_session=True), "
    "open(cue + 'ed', 'w').close(), [time.sleep(0.02) for _ in iter(lambda: os.path.exists(cue), False)])"
)
_MOST_SECONDS = 300


def write_library(subject):
    cues = subject.root.parent / "cues"
    subject.write(cues / "site-packages/installed.py", INSTALLED.format(version=1))
    (cues / "site-packages/__pycache__").mkdir()  # made later, it would look like a new package
    subject.env |= importing_from(cues / "site-packages") | {"CUES": str(cues)}
    subject.write("tracker.toml", CONFIG)
    subject.write(".gitignore", "ignored*\n__pycache__\n")
    subject.write("README.md", "")
    subject.write("suite.py", SUITE)
    save(subject, 1)
    subject.commit()
    return cues


def save(subject, factor, extra=""):
    """By renaming, as many editors do. No half-written file can then be judged."""
    subject.write("ignored-draft", SCALE.format(factor=factor, extra=extra)).rename(subject.root / "scale.py")


def outputs_of(document):
    """Of the cases that ran."""
    times = [case for case in document["cases"] if case["metric"] == "time" and not case["untouched"]]
    return {case["case"]: case["outputs"] for case in times}


class Watching:
    def __init__(self, subject, *options):
        self.subject, self.notices = subject, []
        self.process = subject.start("compare", *options, "--watch", start_new_session=True)
        self._lines, self._notices = queue.SimpleQueue(), queue.SimpleQueue()
        for pair in ((self.process.stdout, self._lines), (self.process.stderr, self._notices)):
            threading.Thread(target=_forward, args=pair, daemon=True).start()

    def line(self):
        line = self._lines.get(timeout=_MOST_SECONDS)
        assert line is not None, list(iter(self._notices.get, None))
        return line

    def verdict(self):
        """The next one on the tree as it stands. A change of several steps may have had others before it."""
        repository = Repository(self.subject.root)
        wanted = repository.lookup("HEAD"), repository.snapshot()
        while True:
            document = json.loads(self.line())
            if "head" in document and (document["head"]["commit"], document["head"]["snapshot"]) == wanted:
                return keeping_its_keys("compare", document)

    def error(self):
        while "error" not in (document := json.loads(self.line())):
            continue
        return document["error"]

    def await_notice(self, words):
        """Returns those that came before it."""
        start = len(self.notices)
        while True:
            notice = self._notices.get(timeout=_MOST_SECONDS)
            assert notice is not None, self.notices
            self.notices.append(notice)
            if words in notice:
                return self.notices[start:-1]

    def processes(self, word=""):
        """All that run with this library's variables, whoever has adopted them."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_ours = process.environ().get("CUES") == self.subject.env["CUES"]
                if is_ours and word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)
        code = self.process.wait(_MOST_SECONDS)
        self.notices += iter(self._notices.get, None)
        assert "Traceback" not in "".join(self.notices)
        return code

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(_MOST_SECONDS)
        finally:
            self.process.kill()


def _forward(stream, lines):
    for line in stream:
        lines.put(line)
    lines.put(None)
