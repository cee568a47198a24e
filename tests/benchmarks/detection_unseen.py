"""Scores change detection on histories that no rule was chosen with.

    python tests/benchmarks/detection_unseen.py DATA_JS... --rtt CSV... [--peers PYTHON]

Each DATA_JS is one project's history from github-action-benchmark. Its quiet windows are scored as they
are, and again with steps planted in them. Each CSV is a labelled trace from WenqinSHAO/rtt. Scoring and
`--peers` are those of `detection.py`.
"""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path

import detection
import numpy as np

WINDOW, BLOCKS = 150, 6
MOST_WINDOWS = 25  # of one project, and one of each series
FEWEST_VALUES = 20  # distinct ones: a count or a size is not a timing
MOST_MOVEMENT = 1.25  # between the blocks' medians, in units of noise, as in 90% of the tuning windows
STEP_SIZES, SMALLEST_STEP = (2, 3, 5, 8), 0.02  # in units of noise, and as a share
MARGIN = 12  # points between a step and its neighbours
LOST_PROBE = 1000.0  # ms, as in the tuning traces
HIGHER_IS_BETTER = ("customBiggerIsBetter", "benchmarkjs", "pytest")


def read_series(file):
    """By name and direction, which is 1 where higher is worse."""
    series = defaultdict(list)
    for suite, runs in json.loads(file.read_text().partition("=")[2])["entries"].items():
        for run in runs:
            worse = -1 if run["tool"] in HIGHER_IS_BETTER else 1
            for bench in run["benches"]:
                series[f"{file.stem}/{suite}/{bench['name']}/{bench['unit']}", worse].append(bench["value"])
    return series


def noise_and_movement(window):
    blocks = np.log(window).reshape(BLOCKS, -1)
    levels = np.median(blocks, axis=1, keepdims=True)
    return 1.4826 * np.median(abs(blocks - levels)), np.ptp(levels)


def first_quiet_window(values):
    for start in range(0, len(values) - WINDOW + 1, WINDOW // BLOCKS):
        window = np.array(values[start : start + WINDOW], dtype=float)
        if (window > 0).all() and len(set(window)) >= FEWEST_VALUES:
            noise, movement = noise_and_movement(window)
            if movement <= MOST_MOVEMENT * noise:
                return window
    return None


def with_steps(window, random):
    count, stepped = random.integers(1, 4), window.copy()
    room = WINDOW - (count + 1) * MARGIN
    places = np.sort(random.integers(0, room + 1, count)) + MARGIN * np.arange(1, count + 1)
    for place in places:
        size = max(SMALLEST_STEP, random.choice(STEP_SIZES) * noise_and_movement(window)[0])
        stepped[place:] *= np.exp(random.choice([-1, 1]) * size)
    return stepped, places.tolist()


def make_windows(files):
    random, values, worse, truth = np.random.default_rng(0), {}, {}, {}
    for file in sorted(files):
        windows = [(*key, first_quiet_window(own)) for key, own in read_series(file).items()]
        windows = [own for own in windows if own[-1] is not None]
        print(f"{file.stem}: {min(len(windows), MOST_WINDOWS)} windows")
        for index in random.permutation(len(windows))[:MOST_WINDOWS]:
            name, direction, window = windows[index]
            stepped, truth["ci-injected", name] = with_steps(window, random)
            for key, own in {("ci-quiet", name): window, ("ci-injected", name): stepped}.items():
                values[key], worse[key] = own.tolist(), direction
    return values, worse, truth


def read_trace(file):
    rows = list(csv.DictReader(file.read_text().splitlines(), delimiter=";"))
    values = [float(row["rtt"]) if float(row["rtt"]) > 0 else LOST_PROBE for row in rows]
    return values, [place for place, row in enumerate(rows) if int(row["cp"])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", metavar="DATA_JS")
    parser.add_argument("--rtt", type=Path, nargs="+", required=True, metavar="CSV")
    parser.add_argument("--peers", metavar="PYTHON")
    options = parser.parse_args()
    values, worse, truth = make_windows(options.files)
    print(f"{len(truth)} windows, with {sum(map(len, truth.values()))} planted steps")
    for file in options.rtt:
        key = "rtt", file.stem
        worse[key], (values[key], truth[key]) = 1, read_trace(file)
    print(f"| Detector | {' | '.join(detection.GOALS)} | CPU s |\n|{'---|' * 6}")
    detection.print_row("Kernel Tracker", detection.scores(detection.ours(values, worse), truth))
    for name, found, seconds in detection.peers(options.peers, values):
        detection.print_row(name, detection.scores(found, truth), seconds)


if __name__ == "__main__":
    main()
