"""Compares two commits with the same source, each time from cold caches. Needs a GPU.

    python tests/benchmarks/same_code.py [--times N] [--bundled] [--keep FOLDER]

The cases are those of tuned_kernels.py, and with `--bundled` the bundled suites' quick set too. Any verdict
but `unchanged` is printed, and so is each case whose sides ran other GPU code.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from library_commits import THIS_CHECKOUT, judge


def commit_all(library):
    git = ["git", "-C", library, "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "add", "-A"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Work"], check=True)


def write_library(library, *, bundled):
    if bundled:
        shutil.copytree(THIS_CHECKOUT / "jobs", library, ignore=shutil.ignore_patterns("__pycache__"))
    library.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("tuned_kernels.py"), library)
    (library / "tracker.toml").write_text('suites = ["*.py"]\n')
    commit_all(library)
    commit_all(library)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--times", type=int, default=3)
    parser.add_argument("--bundled", action="store_true")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="gets each comparison's JSON and log")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for number in range(arguments.times):
        keep = arguments.keep and arguments.keep / str(number)
        with tempfile.TemporaryDirectory() as name:
            write_library(Path(name, "library"), bundled=arguments.bundled)
            judge(THIS_CHECKOUT, Path(name), "HEAD", "--no-skip", "--quick", keep=keep)


if __name__ == "__main__":
    main()
