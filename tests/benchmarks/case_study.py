"""Replays a library's history with `tracker schedule`, in a copy of its clone. Needs its GPU.

    python tests/benchmarks/case_study.py CLONE --config FILE --out FOLDER [OPTIONS OF `tracker schedule`]

FILE becomes the copy's tracker.toml. FOLDER keeps the store and each round's report, so a second run goes on
from there. It prints the incidents, how many commits are accounted for, and the minutes of all rounds.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from library_commits import THIS_CHECKOUT


def run_tracker(library, out, *words):
    variables = {
        "PYTHONPATH": os.pathsep.join([str(THIS_CHECKOUT), os.environ.get("PYTHONPATH", "")]),
        "TRACKER_STORE": str(out / "store"),
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "GH_"))}
    command = [sys.executable, "-m", "tracker", *words]
    done = subprocess.run(command, cwd=library, env=inherited | variables, stdout=subprocess.PIPE, text=True)
    if not done.stdout:
        sys.exit(f"tracker {words[0]} exited with {done.returncode}, and printed nothing.")
    return done.stdout


def run_round(library, out, options):
    began = time.monotonic()
    report = json.loads(run_tracker(library, out, "schedule", *options, "--json"))
    report["seconds"] = time.monotonic() - began
    with (out / "rounds.jsonl").open("a") as rounds:
        print(json.dumps(report), file=rounds)


def print_account(out):
    rounds = list(map(json.loads, (out / "rounds.jsonl").read_text().splitlines()))
    reports = [report for done in rounds for report in done["targets"]]
    for kind in ("measured", "untouched", "confirmed", "noise", "bisected", "changed"):
        print(f"{kind}: {len({name for report in reports for name in report[kind]})}")
    print(f"lacking: {sum(report['lacking'] for report in rounds[-1]['targets'])}")
    print(f"troubles: {rounds[-1]['troubles']}")
    print(f"minutes: {sum(done['seconds'] for done in rounds) / 60:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    parser.add_argument("--out", type=lambda text: Path(text).resolve(), required=True, metavar="FOLDER")
    arguments, options = parser.parse_known_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGINT, lambda *_: None)  # the schedule takes it, and still reports
    with tempfile.TemporaryDirectory() as name:
        library = Path(name)
        subprocess.run(["git", "clone", "--quiet", arguments.clone.resolve(), library], check=True)
        subprocess.run(["git", "-C", library, "remote", "remove", "origin"], check=True)
        shutil.copy(arguments.config, library / "tracker.toml")
        run_round(library, arguments.out, options)
        print(run_tracker(library, arguments.out, "regressions", "--all"))
    print_account(arguments.out)


if __name__ == "__main__":
    main()
