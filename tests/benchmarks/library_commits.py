"""Judges a library's real commits, each against its parent, in a copy of its clone. Needs its GPU.

    python tests/benchmarks/library_commits.py CLONE COMMIT[:PATTERN ...] ... [--beside CHECKOUT ...]

It prints what each comparison took and found. The first starts from cold caches. `--beside` judges the same
commits with other checkouts of the tracker too, each from cold caches, and prints the ratio of the times.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tracker.names.patterns import selection_options

THIS_CHECKOUT = Path(__file__).resolve().parents[2]


def judge(checkout, folder, asked, *options, keep=None):
    commit, *patterns = asked.split(":")
    command = [sys.executable, "-m", "tracker", "compare", f"{commit}^", commit, "--json", *options]
    variables = {
        "PYTHONPATH": os.pathsep.join([str(checkout), os.environ.get("PYTHONPATH", "")]),
        "TRACKER_CACHE": str(folder / "cache"),
        "TRACKER_STORE": str(folder / "store"),
    }
    began = time.monotonic()
    done = subprocess.run(
        [*command, *selection_options(None, patterns)],
        cwd=folder / "library",
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    seconds = time.monotonic() - began
    print(f"{commit} by {checkout.name}: exit {done.returncode} in {seconds:.1f} s.")
    print(*findings(json.loads(done.stdout)) if done.stdout else [done.stderr[-2000:]], sep="\n")
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        (keep / f"{commit}.json").write_text(done.stdout)
        (keep / f"{commit}.log").write_text(done.stderr)
    return seconds


def findings(found):
    times = [case for case in found["cases"] if case["metric"] == "time" and not case.get("untouched")]
    if untouched := sum(bool(case.get("untouched")) for case in found["cases"]):
        yield f"    {untouched} untouched. The others through {found['touched_through']}."
    other_code = Counter(case["case"].partition(".")[0] for case in times if case["same_code"] is False)
    yield f"    {len(times)} cases. Other code: {dict(other_code)}."
    yield f"    Results: {dict(Counter(case.get('outputs') or 'not compared' for case in times))}."
    for case in found["cases"]:
        if case["verdict"] not in ("unchanged", "added", "removed"):
            yield f"    {case['verdict']}: {case['metric']} of {case['case']}, {case['change'] or 0:+.1%}"
            yield from (f"        {reason[:200]}" for reason in [case["note"], *case["why"][:2]] if reason)
    for kind, words in (("changed_results", "how"), ("failures", "message"), ("gaps", "reason")):
        for entry in found.get(kind, ()):
            yield f"    {kind}: {entry['case']}: {entry[words][:300]}"


def judge_all(checkout, clone, commits, store=None, keep=None):
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(clone, Path(name, "library"), ignore=shutil.ignore_patterns(".tracker"))
        if store:
            shutil.copytree(store, Path(name, "store"))
        return sum(judge(checkout, Path(name), asked, keep=keep) for asked in commits)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("commits", nargs="+")
    parser.add_argument("--beside", nargs="*", type=Path, default=[], metavar="CHECKOUT")
    parser.add_argument("--store", type=Path, help="a copy of it is used, for its footprints")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="gets each comparison's JSON and log")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    ours = judge_all(THIS_CHECKOUT, arguments.clone, arguments.commits, arguments.store, arguments.keep)
    for checkout in arguments.beside:
        theirs = judge_all(checkout.resolve(), arguments.clone, arguments.commits)
        print(f"{checkout.name} takes {theirs / ours:.2f}× as long as this checkout.")


if __name__ == "__main__":
    main()
