"""How steady `wall_time` is, and whether a little more of it blocks. Needs a GPU.

    python tests/benchmarks/host_time.py [CLONE] [--times N] [--keep FOLDER]

With a clone that has a tracker.toml, it prints the spread of its cases: the 95th percentile of the difference
between two of ten identical processes. Then it compares a call with one that does 12% more on the host.
"""

import argparse
import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from library_commits import THIS_CHECKOUT, judge
from same_code import commit_all

from tracker.store import Store

LIBRARY = """
import torch

def check(x):
    assert x.is_contiguous() and x.dtype is torch.float32 and torch.empty_like(x).shape == x.shape

def negate(x):
    for _ in range({checks}):
        check(x)
    return -x
"""
SUITE = """
import library, torch
from tracker import Workload, benchmark

@benchmark
def negate(device):
    x = torch.randn(1024, device=device)
    return Workload(lambda: library.negate(x))
"""
CHECKS = 100, 113  # the launch and the wait take about as long as 8 checks


def print_spreads(clone, store, cache):
    variables = {"TRACKER_STORE": str(store), "TRACKER_CACHE": str(cache)}
    command = [sys.executable, "-m", "tracker", "run", "--processes", "10"]
    subprocess.run(command, cwd=clone, env=os.environ | variables, stdout=subprocess.DEVNULL)
    values = defaultdict(lambda: defaultdict(list))
    for attempt in Store(variables["TRACKER_STORE"]).attempts():
        for metric in ("time", "wall_time"):
            if found := attempt.measurement(metric):
                values[metric][attempt.case].append(found.value)
    for metric, cases in values.items():
        spreads = {case: spread(own) for case, own in cases.items()}
        worst = max(spreads, key=spreads.get)
        median = statistics.median(spreads.values())
        print(f"{metric}, {len(cases)} cases: median {median:.2%}, worst {spreads[worst]:.2%} ({worst}).")


def spread(values):
    return np.percentile([abs(math.log(one / other)) for one, other in itertools.combinations(values, 2)], 95)


def plant(library):
    library.mkdir()
    (library / "tracker.toml").write_text('suites = ["suite.py"]\n')
    (library / "suite.py").write_text(SUITE)
    for checks in CHECKS:
        (library / "library.py").write_text(LIBRARY.format(checks=checks))
        commit_all(library)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path, nargs="?")
    parser.add_argument("--times", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="gets the store of the clone's cases")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as name:
        if arguments.clone:
            print_spreads(
                arguments.clone, (arguments.keep or Path(name, "spread")).resolve(), Path(name, "caches")
            )
        plant(Path(name, "library"))
        for _ in range(arguments.times):
            judge(THIS_CHECKOUT, Path(name), "HEAD")


if __name__ == "__main__":
    main()
