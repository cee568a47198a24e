"""Times the choice among 10,000 cases, and weighs their footprints in a store. Needs no GPU.

    python tests/benchmarks/footprints_at_scale.py [--files N]

The library, its footprints and its attempts are made up: 200 operators that all import each other, with 20
functions each. Every case has a footprint of its own, and three attempts with 30 samples.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tracker.footprints.choice import choose
from tracker.footprints.known import Footprints
from tracker.footprints.recorder import FootprintRecorder
from tracker.model.facts import Attempt, Measurement, Outcome
from tracker.model.footprints import AT_IMPORT, body_entry, code_entry
from tracker.model.work import Case, Listing
from tracker.project.project import Project
from tracker.project.revision import revision_at, working_tree

CASES, OPERATORS, FUNCTIONS = 10_000, 200, 20


def write_library(root, files):
    (root / "ops").mkdir()
    (root / "suites").mkdir()
    body = "".join(f"    x = x * {line} + len(str(x))\n" for line in range(15))
    for operator in range(OPERATORS):
        functions = (f"def step{number}(x):\n{body}    return x\n" for number in range(FUNCTIONS))
        (root / f"ops/op{operator}.py").write_text("\n".join(functions))
    for file in range(files):
        (root / f"suites/suite{file}.py").write_text("")
    (root / "README.md").write_text("Operators.\n")
    (root / "tracker.toml").write_text('suites = ["suites"]\n')
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in ("init -q -b main", "add -A", "commit -qm Library"):
        subprocess.run([*git, *command.split()], cwd=root, check=True)


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.parquet"))


def fill_store(project, revision, files):
    chance, listing, attempts = random.Random(0), Listing(), []
    recorder = FootprintRecorder(Footprints(project, is_local=True), "run")
    imports = frozenset(body_entry(f"ops/op{operator}.py", AT_IMPORT) for operator in range(OPERATORS))
    for number in range(CASES):
        file, operator = f"suites/suite{number * files // CASES}.py", number * OPERATORS // CASES
        name = f"op{operator}[dtype=bf16,hidden_size=4096,tokens={number}]"
        listing.cases.append(Case(name, file, file=file))
        listing.suite_footprints[file] = imports | {code_entry(file)}
        steps = chance.sample(range(FUNCTIONS), 8)
        footprint = frozenset(body_entry(f"ops/op{operator}.py", f"step{step}") for step in steps)
        recorder.note_case(revision, "cpu", name, footprint)
        for _ in range(3):
            samples = [chance.uniform(1e-5, 2e-5) for _ in range(30)]
            measured = [Measurement("time", samples[0], "s", samples=samples)]
            place = {"run": "run", "number": len(attempts), "commit": revision.commit, "target": "cpu"}
            attempts.append(
                Attempt(case=name, outcome=Outcome.PASSED, process="p", measurements=measured, **place)
            )
    listing.files = list(listing.suite_footprints)
    project.store.add_attempts(attempts)
    recorder.note_listing(revision, "cpu", listing, is_trusted=True)
    began = time.perf_counter()
    recorder.write(revision, attempts)
    print(f"Storing the footprints: {time.perf_counter() - began:.2f} s.")


def time_choice(root, what):
    began = time.perf_counter()
    project = Project.open(folder=root)
    base = revision_at(project, project.repository.resolve("main"))
    choice = choose(Footprints(project, is_local=True).near(base, "cpu"), working_tree(project))
    print(f"{what}: {len(choice.untouched):,} untouched, chosen in {time.perf_counter() - began:.2f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, default=100, help="suites among which the cases are spread")
    files = parser.parse_args().files
    os.environ.pop("TRACKER_STORE", None)
    with tempfile.TemporaryDirectory() as name:
        write_library(root := Path(name), files)
        project = Project.open(folder=root)
        fill_store(project, revision_at(project, project.repository.resolve("main")), files)
        footprints, attempts = (size_of(root / ".tracker" / table) for table in ("records", "attempts"))
        print(f"Footprints: {footprints:,} B, or {footprints / attempts:.1%} of one run's attempts.")
        (root / "README.md").write_text("Quick operators.\n")
        time_choice(root, "The README")
        began = time.perf_counter()
        command = [sys.executable, "-m", "tracker", "compare", "main", "--target", "cpu"]
        subprocess.run(command, cwd=root, check=True, capture_output=True)
        print(f"The same through `tracker compare`: {time.perf_counter() - began:.2f} s.")
        for count in (1, 20):
            for operator in range(count):
                path = root / f"ops/op{operator}.py"
                path.write_text(path.read_text().replace("x * 3 ", "x * 4 ", 1))
            time_choice(root, f"A function in each of {count} files")


if __name__ == "__main__":
    main()
