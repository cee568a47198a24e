"""Times the verdict on one edit, as a new command and under --watch, in a copy of a library's clone.

    python tests/benchmarks/one_edit.py CLONE -k CASE --file PATH --replace TEXT --by TEXT ...

Each `--by` is an edit: it takes the place of `--replace` in the file. A mark in it, `{n}`, becomes a number
that no other save has, so that each one compiles. It prints:

1. The time of a new `compare`, after one that has warmed the caches, and its ratio to each `--beside`.
2. The time from each of `--saves` saves to its verdict, and the median. The saves take the edits in turn.
3. Whether each of those figures agrees with a new `compare` of the same edit, within the two intervals.
"""

import argparse
import itertools
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

THIS_CHECKOUT = Path(__file__).resolve().parents[2]


class Library:
    def __init__(self, folder, arguments):
        self.folder, self.arguments = folder, arguments
        self.root = folder / "library"
        shutil.copytree(arguments.clone, self.root, symlinks=True, ignore=shutil.ignore_patterns(".tracker"))
        self.file = self.root / arguments.file
        self.text = self.file.read_text()
        self.numbers = itertools.count(1)
        if self.text.count(arguments.replace) != 1:
            sys.exit(f"{arguments.file} must have the text of --replace exactly once.")

    def save(self, edit):
        edited = edit.replace("{n}", str(next(self.numbers)))
        self.file.write_text(self.text.replace(self.arguments.replace, edited))

    def start(self, checkout, *options):
        own = self.folder / checkout.name
        variables = {
            "PYTHONPATH": os.pathsep.join([str(checkout), os.environ.get("PYTHONPATH", "")]),
            "TRACKER_CACHE": str(own / "cache"),
            "TRACKER_STORE": str(own / "store"),
        }
        command = [sys.executable, "-m", "tracker", "compare", "HEAD", "--json", "-k", self.arguments.case]
        with (self.folder / "errors").open("w") as errors:
            return subprocess.Popen(
                [*command, *options],
                cwd=self.root,
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def compare(self, checkout, edit, label):
        self.save(edit)
        began = time.monotonic()
        printed, _ = self.start(checkout).communicate()
        seconds = time.monotonic() - began
        return seconds, self.report(f"{label}, by {checkout.name}", seconds, printed)

    def report(self, label, seconds, printed):
        document = json.loads(printed or "{}")
        times = [case for case in document.get("cases", ()) if case["metric"] == "time"]
        if len(times) != 1 or times[0]["low"] is None:
            errors = (self.folder / "errors").read_text()
            sys.exit(f"{label}: -k must pick one case that passes.\n{printed[:3000]}\n{errors[-2000:]}")
        [case] = times
        interval = f"{case['change']:+.2%} ({case['low']:+.2%} to {case['high']:+.2%})"
        print(f"{seconds:5.1f} s  {label}: {case['verdict']}, {interval}, {case['head_attempts']} a side")
        return case


def time_new_commands(library, edits, others):
    """Returns this checkout's finding on each edit."""
    library.compare(THIS_CHECKOUT, edits[0], "cold caches")
    timed = [library.compare(THIS_CHECKOUT, edit, f"edit {at + 1}") for at, edit in enumerate(edits)]
    for checkout in others:
        library.compare(checkout, edits[0], "cold caches")
        theirs, _ = library.compare(checkout, edits[0], "edit 1")
        print(f"On edit 1, {checkout.name} takes {theirs / timed[0][0]:.2f}× as long as this checkout.")
    return [case for _, case in timed]


def time_saves(library, edits, saves):
    """Returns each save's edit, by its place, and its finding."""
    library.save(edits[0])
    began = time.monotonic()
    watch = library.start(THIS_CHECKOUT, "--watch")
    found, times = [], []
    try:
        printed = watch.stdout.readline()
        library.report("the start of --watch", time.monotonic() - began, printed)
        for number in range(saves):
            at = number % len(edits)
            began = time.monotonic()
            library.save(edits[at])
            printed = watch.stdout.readline()
            times.append(time.monotonic() - began)
            found.append((at, library.report(f"save {number + 1}, of edit {at + 1}", times[-1], printed)))
    finally:
        watch.send_signal(signal.SIGINT)
        watch.wait()
    print(f"From a save to its verdict: median {statistics.median(times):.1f} s, longest {max(times):.1f} s.")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("-k", dest="case", required=True)
    parser.add_argument("--file", required=True)
    parser.add_argument("--replace", required=True)
    parser.add_argument("--by", action="append", required=True)
    parser.add_argument("--saves", type=int, default=10)
    parser.add_argument("--beside", nargs="*", type=Path, default=[], metavar="CHECKOUT")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as name:
        library = Library(Path(name), arguments)
        cold = time_new_commands(library, arguments.by, [checkout.resolve() for checkout in arguments.beside])
        warm = time_saves(library, arguments.by, arguments.saves)
    agreeing = sum(case["low"] <= cold[at]["high"] and cold[at]["low"] <= case["high"] for at, case in warm)
    print(
        f"The intervals of {agreeing} of {len(warm)} saves overlap those of a new command on the same edit."
    )


if __name__ == "__main__":
    main()
