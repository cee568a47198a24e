"""Times every command through the real command line, on a CPU.

    python -m tests.benchmarks.every_command FOLDER [--large] [--against CHECKOUT] [-k WORD] [--profile]

The project (see made_up_project.py) has 200 cases and 40 commits, or with --large 10,000 and 1,000. It is
built in FOLDER, and serves for 12 hours: then a schedule has something to do. With --against, that checkout
runs each command too, on a store and a cache of its own. CPU seconds include the command's processes. Each
command's output is left in FOLDER. So is a file for pstats with --profile, which spoils the figures.
"""

import argparse
import compileall
import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from playwright.sync_api import sync_playwright

from tests.benchmarks.dashboard_speed import visit
from tests.benchmarks.made_up_project import case_name, git
from tests.dashboards.browsing import launch
from tests.github.stand_in import REPOSITORY, TOKEN, StandIn
from tests.ports import free_port

HERE = Path(__file__).resolve().parents[2]
MAKER = [sys.executable, "-P", HERE / "tests/benchmarks/made_up_project.py"]
CASE = shlex.quote(case_name(0, 0))
WHOLE, EARLIER_WHOLE = "main~4", "main~24"
COMPLETING = "_TRACKER_COMPLETE=complete_bash COMP_CWORD"
# In this order, since the later ones write.
COMMANDS = {
    "--help": "--help",
    "completing a command": f"{COMPLETING}=1 COMP_WORDS='tracker com'",
    "completing a case": f"{COMPLETING}=3 COMP_WORDS='tracker show -k kernel'",
    "init": "init",
    "list": "list --target cpu",
    "show, of a whole run": f"show {WHOLE}",
    "show -k": f"show {WHOLE} -k {CASE}",
    "compare, of a README": "compare main docs --target cpu",
    "compare --stored, of neighbours": "compare main~1 main --stored",
    "compare --stored, of whole runs": f"compare {EARLIER_WHOLE} {WHOLE} --stored",
    "compare --stored -k": f"compare main~30 main --stored -k {CASE}",
    "pr --dry-run, of a README": "pr 1 --dry-run --target cpu",
    "pr, of a README": "pr 1 --target cpu",
    "pr --refresh": "pr 1 --refresh",
    "regressions, with no cache": "regressions",
    "regressions": "regressions",
    "changes": "changes",
    "flaky": "flaky",
    "triage, listing": "triage",
    "dashboard, until it listens": "dashboard --port {port}",
    "dashboard, and five pages": "dashboard --port {port}",
    "demo, until it listens": "demo --port {port}",
    "schedule, with nothing to do": "schedule --target cpu --budget 5m",
    "export -k": f"export -k {CASE}",
    "triage, deciding": "triage {incident} accepted --reason Meant --by A",
    "doctor": "doctor --target cpu",
    "debug": f"debug {CASE} --target cpu",
    "compare, of one function": "compare main edit --target cpu",
    "bisect, which finds nothing": f"bisect main~30 main -k {CASE} --target cpu",
    "run -k": f"run -k {CASE} --target cpu",
    "import, of 100,000 tests": "import ../tests.xml --commit main --target ci",
    "show, of 100,000 tests": "show main --target ci",
    "regressions, after new results": "regressions",
    "forget": "forget night-1",
    "compact, of a day's files": "compact",
    "export, of one benchmark": "export -k kernel000",
}


class Timed(NamedTuple):
    seconds: float
    cpu: float
    gibibytes: float
    exit_code: int

    def __str__(self):
        return f"{self.seconds:7.1f} s {self.cpu:7.2f} CPU s {self.gibibytes:5.2f} GiB exit {self.exit_code}"


def write_junit(path):
    """One test in 50 fails, each with a message of its own, and one in 20 is skipped."""
    lines = ['<testsuite name="pytest">']
    for n in range(100_000):
        skip = '<skipped message="needs a GPU"/>' * (n % 20 == 1)
        failure = f'<failure message="AssertionError: {n} != 3">Traceback</failure>' * (n % 50 == 0)
        lines.append(f'<testcase classname="test_ops.Common" name="test_{n}_cuda">{skip}{failure}</testcase>')
    path.write_text("\n".join([*lines, "</testsuite>"]))


class Side:
    """A checkout of Kernel Tracker, with its own store, cache and GitHub."""

    def __init__(self, checkout, folder, name, github):
        self._folder, self._own = folder, folder / name
        compileall.compile_dir(checkout / "tracker", quiet=1)  # as an installation does
        shutil.rmtree(self._own, ignore_errors=True)
        shutil.copytree(folder / "project/.tracker", self._own / "store", copy_function=os.link)
        main, docs = git(folder / "project", "rev-parse", "main", "docs")
        github.push(1, docs, main)
        self._env = os.environ | {
            "PYTHONPATH": str(checkout),
            "TRACKER_STORE": str(self._own / "store"),
            "TRACKER_CACHE": str(self._own / "cache"),
        }
        subprocess.run([*MAKER, "adopt", folder / "project", self._own / "store"], env=self._env, check=True)
        self._github = {"GITHUB_API_URL": github.api_url, "GITHUB_REPOSITORY": REPOSITORY}
        self._github["GITHUB_TOKEN"] = TOKEN

    def time(self, title, *, profile):
        line = COMMANDS[title]
        line = line.format(port=free_port(), incident=self._incident() if "{incident}" in line else "")
        words, env, root = shlex.split(line), dict(self._env), self._folder / "project"
        if line.startswith(COMPLETING):
            env.update(word.split("=") for word in words)
            words = []
        elif words[0] == "pr":
            env |= self._github
        elif words[0] == "init":
            root = self._bare_clone()
        profiling = ["-m", "cProfile", "-o", str(self._own / f"{title}.prof")] if profile else []
        command = [sys.executable, *profiling, "-m", "tracker", *words]
        with (self._own / f"{title}.txt").open("wb") as output:
            return timed(command, root, env, output, title)

    def _incident(self):
        command = [sys.executable, "-m", "tracker", "regressions", "--json"]
        printed = subprocess.check_output(command, cwd=self._folder / "project", env=self._env)
        return json.loads(printed)["incidents"][0]["id"]

    def _bare_clone(self):
        """With no settings and no suites."""
        git(self._own, "clone", "-q", str(self._folder / "project"), "clone")
        git(self._own / "clone", "rm", "-qr", "tracker.toml", "suites")
        return self._own / "clone"


def browse(address, server):
    """The browser's own CPU seconds are not counted."""
    with sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": 1360, "height": 900})
        page.set_default_timeout(120_000)
        visit(page, address, psutil.Process(server.pid), only_first_pages=True)


def timed(command, root, env, output, title):
    start, is_server = time.perf_counter(), "{port}" in COMMANDS[title]
    stdout = subprocess.PIPE if is_server else output
    process = subprocess.Popen(command, cwd=root, env=env, stdout=stdout, stderr=output)
    if is_server:
        try:
            address = process.stdout.readline().decode().strip()
            if "pages" in title:
                browse(address, process)
        finally:
            process.kill()
    _, status, usage = os.wait4(process.pid, 0)
    code = 0 if is_server else os.waitstatus_to_exitcode(status)
    return Timed(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, code)


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.parquet"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--against", type=lambda text: Path(text).absolute())
    parser.add_argument("-k", action="append", help="only the commands whose titles have this")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    folder = options.folder
    if not (folder / "project").exists():
        # In a process of its own, since a child starts with its parent's peak memory.
        size = ["100", "1000"] if options.large else ["2", "40"]
        env = os.environ | {"PYTHONPATH": str(HERE), "TRACKER_CACHE": str(folder / "cache")}
        subprocess.run([*MAKER, "build", folder / "project", *size], env=env, check=True)
        write_junit(folder / "tests.xml")
    store = folder / "project/.tracker"
    print(f"Footprints and other records are {size_of(store / 'records') / size_of(store):.2%} of the store.")
    checkouts = {"ours": HERE} | ({"theirs": options.against} if options.against else {})
    with contextlib.ExitStack() as servers:
        sides = []
        for name, checkout in checkouts.items():
            sides.append(Side(checkout, folder, name, servers.enter_context(contextlib.closing(StandIn()))))
        for title in COMMANDS:
            if not options.k or any(word in title for word in options.k):
                times = [side.time(title, profile=options.profile) for side in sides]
                ratios = [f"{theirs.cpu / times[0].cpu:5.1f}× quicker" for theirs in times[1:]]
                print(f"{title:32}", " |".join(map(str, times)), *ratios, flush=True)


if __name__ == "__main__":
    main()
