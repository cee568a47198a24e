"""Plants slowdowns in a copy of a library, and checks which lines `tracker compare` names. Needs its GPU.

    python tests/benchmarks/planted_lines.py CLONE PLANTINGS.toml [--add FOLDER] [-k PATTERN ...]

`--add` copies a folder's files into the base, such as a tracker.toml and a suite. Each planting is a table:

    [fp64]
    cases = "softmax*"           # a pattern, as for -k
    kernel = "_softmax_kernel"   # one planting for each
    path = "src/ops/softmax.py"
    old = "y = e / d"            # its first occurrence after the kernel's name is replaced
    new = "y = (e.to(tl.float64) / d).to(tl.float32)"

It fails unless the edited line is named first for four in five, and no other kernel is named.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from tracker.names.patterns import matches, selection_options

THIS_CHECKOUT = Path(__file__).resolve().parents[2]
LEAST_SHARE = 0.8


def commit(library, subject):
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["add", "-A"], [*identity, "commit", "-q", "--allow-empty", "-m", subject]):
        subprocess.run(["git", *arguments], cwd=library, check=True)


def plant(library, plantings):
    """Returns the edited lines of each. A comment on top moves every line of their files."""
    for name, planting in plantings.items():
        path = library / planting["path"]
        above, kernel, below = path.read_text().partition(planting["kernel"])
        before, old, after = below.partition(planting["old"])
        if not old:
            sys.exit(f"{name}: {planting['path']} has no {planting['old']!r} after {planting['kernel']}.")
        path.write_text(f"{comment_for(path)} Moved.\n{above}{kernel}{before}{planting['new']}{after}")
    edited = {}
    for name, planting in plantings.items():
        text = (library / planting["path"]).read_text()
        first = text.count("\n", 0, text.index(planting["new"], text.index(planting["kernel"]))) + 1
        kept = {line.strip() for line in planting["old"].split("\n")}
        lines = enumerate(planting["new"].split("\n"), first)
        edited[name] = [(planting["path"], number) for number, line in lines if line.strip() not in kept]
    return edited


def comment_for(path):
    return "#" if path.suffix == ".py" else "//"


def compare(library, patterns):
    command = [
        sys.executable,
        "-m",
        "tracker",
        "compare",
        "HEAD^",
        "HEAD",
        "--json",
        "--html",
        "../page.html",
    ]
    variables = {
        "PYTHONPATH": os.pathsep.join([str(THIS_CHECKOUT), os.environ.get("PYTHONPATH", "")]),
        "TRACKER_STORE": str(library.parent / "store"),
    }
    command += selection_options(None, patterns)
    done = subprocess.run(command, cwd=library, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
    if not done.stdout:
        sys.exit(f"compare gave no report, and exit code {done.returncode}.")
    (library.parent / "comparison.json").write_text(done.stdout)
    return json.loads(done.stdout)


def score(comparison, plantings, edited):
    """Each planting is judged by its worst case."""
    times = [case for case in comparison["cases"] if case["metric"] == "time" and case["change"] is not None]
    right = 0
    for name, planting in plantings.items():
        chosen = [case for case in times if matches(case["case"], [planting["cases"]])]
        if not chosen:
            print(f"{name}: NOT COMPARED")
            continue
        worst = max(chosen, key=lambda case: case["change"])
        named = [(line["path"], line["line"]) for line in worst["lines"]]
        is_right = bool(named) and named[0] in edited[name]
        right += is_right
        print(f"{name}: {'right' if is_right else 'MISSED'}. {worst['case']} {worst['change']:+.1%}")
        print(f"    edited: {edited[name]}", *worst["why"], sep="\n    ")
        for line in worst["lines"]:
            print(f"    named: {line['path']}:{line['line']} {line['gains']}")
    for failure in comparison["failures"]:
        print(f"Failure in {failure['case']}: {failure['message']}")
    others = set()
    for case in times:
        for line in case["lines"]:
            if not any(planting["kernel"] in line["kernel"] for planting in plantings.values()):
                others.add(line["kernel"])
    print(f"Named first: {right} of {len(plantings)}. Untouched kernels named: {sorted(others) or 'none'}.")
    return right >= LEAST_SHARE * len(plantings) and not others


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("plantings", type=Path)
    parser.add_argument("--add", type=Path, metavar="FOLDER")
    parser.add_argument("-k", action="append", dest="patterns", metavar="PATTERN")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the report, the page and the store")
    arguments = parser.parse_args()
    plantings = tomllib.loads(arguments.plantings.read_text())
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library")
        shutil.copytree(arguments.clone, library, ignore=shutil.ignore_patterns(".tracker"))
        if arguments.add:
            shutil.copytree(arguments.add, library, dirs_exist_ok=True)
        commit(library, "The base")
        edited = plant(library, plantings)
        commit(library, "Plant the slowdowns")
        began = time.monotonic()
        comparison = compare(library, arguments.patterns)
        print(f"Compared {comparison['compared']} cases in {time.monotonic() - began:.0f} s.")
        if arguments.keep:
            shutil.copytree(
                folder, arguments.keep, dirs_exist_ok=True, ignore=shutil.ignore_patterns("library")
            )
    sys.exit(0 if score(comparison, plantings, edited) else 1)


if __name__ == "__main__":
    main()
