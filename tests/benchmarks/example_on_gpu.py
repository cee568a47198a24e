"""Checks `tracker compare` and `tracker bisect` on a GPU, with the example library and the real command.

    python tests/benchmarks/example_on_gpu.py [CHECK ...] [--repeats N] [--target T] [--out FOLDER]

Checks, in the order that reuses most compiling: fusion, small, same, bisect. The default is all four.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
LEAST_CASES, MOST_SECONDS = 40, 120


class Example:
    def __init__(self, folder, arguments):
        self.root, self.arguments = folder / "tinykernels", arguments
        script = REPOSITORY / "examples/kernel_library/make_history.py"
        subprocess.run([sys.executable, script, self.root], check=True, stdout=subprocess.DEVNULL)
        path = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
        self.env = {"TRACKER_CACHE": str(folder / "cache"), **os.environ, "PYTHONPATH": path}

    def commit(self, revision):
        return subprocess.check_output(["git", "rev-parse", revision], cwd=self.root, text=True).strip()

    def tracker(self, name, *words):
        """The command's JSON, exit code and seconds. Each has an empty store, so nothing is reused."""
        words = [*words, *(["--target", self.arguments.target] if self.arguments.target else [])]
        store = (self.arguments.out or self.root.parent) / f"store-{name}"
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "tracker", *words, "--store", store, "--json"],
            cwd=self.root,
            env=self.env,
            capture_output=True,
            text=True,
        )
        seconds = time.monotonic() - started
        print(f"\n$ tracker {' '.join(words)}\n  exit {done.returncode} after {seconds:.0f} s")
        if self.arguments.out:
            (self.arguments.out / f"{name}.json").write_text(done.stdout)
            (self.arguments.out / f"{name}.log").write_text(done.stderr)
        if not done.stdout:
            sys.exit(done.stderr[-3000:])
        return json.loads(done.stdout), done.returncode, seconds

    def compare(self, name, *words):
        report, code, seconds = self.tracker(name, "compare", *words)
        times = [row for row in report["cases"] if row["metric"] == "time" and row["change"] is not None]
        spent = sum(row["base_attempts"] + row["head_attempts"] for row in times)
        verdicts = dict(Counter(row["verdict"] for row in times))
        print(f"  {report['compared']} of {report['total']} compared in {spent} attempts: {verdicts}")
        for row in report["cases"]:
            if row["verdict"] in ("regressed", "improved") or (
                row in times and row["verdict"] != "unchanged"
            ):
                print(f"  {describe(row)}")
        for failure in report["failures"][:5]:
            print(f"  {failure['case']}: {failure['outcome']}: {failure['message']}")
        return report, times, code, seconds


def describe(row):
    figures = (f"{row[key]:+.2%}" if row[key] is not None else "n/a" for key in ("change", "low", "high"))
    why = " ".join(row["why"]) if row["metric"] == "time" else ""
    return "{} {} {} {} ({} to {}) {}".format(row["case"], row["metric"], row["verdict"], *figures, why)


def fusion(example):
    """Lost fusion is found and explained."""
    _, times, code, _ = example.compare("fusion", "lost-fusion^", "lost-fusion", "--quick", "-k", "bias_gelu")
    explained = [
        row for row in times if "Launches per call: 1 → 3." in row["why"] and "new kernel" in str(row)
    ]
    return code == 1 and explained == times and all(row["verdict"] == "regressed" for row in times)


def small(example):
    """The planted 2% more work is found, and nothing else in the quick set is blamed."""
    _, times, code, _ = example.compare("small", "more-work^", "more-work", "--quick")
    return code == 1 and all(
        (row["verdict"] == "regressed") == ("equilibrium" in row["case"]) for row in times
    )


def same(example):
    """A commit against itself raises no alarm in any metric, in time. `small` leaves its caches warm."""
    passed = True
    for repeat in range(example.arguments.repeats):
        report, _, code, seconds = example.compare(f"same-{repeat}", "more-work", "more-work")
        alarms = [row for row in report["cases"] if row["verdict"] in ("regressed", "improved")]
        passed &= code == 0 and not alarms and report["compared"] >= LEAST_CASES and seconds <= MOST_SECONDS
    return passed


def bisect(example):
    """Bisect names the 2% slowdown among 32 commits, whose middle one does not build."""
    rows = 32 if example.arguments.target == "cpu" else 4096
    case = f"equilibrium[cols=1024,rows={rows}]"
    found, code, _ = example.tracker("bisect", "bisect", "start", "main~3", "-k", case)
    print(f"  {found['summary']}\n  first bad {found['first_bad']}, untested {found['untested']}")
    if found["difference"]:
        print(f"  {describe(found['difference'])}")
    return code == 0 and found["first_bad"] == example.commit("more-work") and not found["untested"]


def main():
    checks = {check.__name__: check for check in (fusion, small, same, bisect)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(checks))
    parser.add_argument("--repeats", type=int, default=3, help="comparisons of a commit with itself")
    parser.add_argument("--target")
    parser.add_argument(
        "--out", type=lambda text: Path(text).resolve(), help="keeps reports, logs and stores"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - checks.keys():
        parser.error(f"no such check: {', '.join(sorted(unknown))}")
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        example = Example(Path(folder), arguments)
        passed = []
        for name in arguments.checks or checks:
            passed.append(checks[name](example))
            print(f"{'PASS' if passed[-1] else 'FAIL'} {name}: {checks[name].__doc__}")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
