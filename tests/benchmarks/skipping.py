"""Times a library's real commit with and without footprints, in a copy of its clone. Needs its GPU.

    python tests/benchmarks/skipping.py CLONE COMMIT [--beside CHECKOUT ...]

The commit is judged against its parent with an empty store, and then with the footprints that this left: both
from cold caches. Then comes a change to the README. `--beside` judges it with other checkouts of the tracker.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from library_commits import THIS_CHECKOUT, judge, judge_all


def commit_to_readme(library, parent):
    git = ["git", "-C", library, "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run([*git, "checkout", "-q", "--detach", parent], check=True)
    with (library / "README.md").open("a") as readme:
        readme.write("One more line.\n")
    subprocess.run([*git, "add", "README.md"], check=True)
    subprocess.run([*git, "commit", "-qm", "Add a line"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("commit")
    parser.add_argument("--beside", nargs="*", type=Path, default=[], metavar="CHECKOUT")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(arguments.clone, folder / "library", ignore=shutil.ignore_patterns(".tracker"))
        whole = judge(THIS_CHECKOUT, folder, arguments.commit)
        shutil.rmtree(folder / "cache")
        skipping = judge(THIS_CHECKOUT, folder, arguments.commit)
        commit_to_readme(folder / "library", arguments.commit)
        judge(THIS_CHECKOUT, folder, "HEAD")
    for checkout in arguments.beside:
        theirs = judge_all(checkout.resolve(), arguments.clone, [arguments.commit])
        print(
            f"{checkout.name}: {theirs / whole:.2f}× as long, and {theirs / skipping:.2f}× with footprints."
        )


if __name__ == "__main__":
    main()
