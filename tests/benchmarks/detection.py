"""Scores change detection on public histories, beside Apache Otava, asv and ruptures.

    TRACKER_TEST_DATA=FOLDER python tests/benchmarks/detection.py [--peers PYTHON]

PYTHON is an interpreter that has apache-otava, asv and ruptures. A detection hits a true change within
5 points ("exact": at it), one to one, pooled over series. Every change that `tracker changes` would list
counts, drift and provisional ones too.

The data has no change in its newest points and little drift, so both are planted in its quiet windows too.
"""

import argparse
import json
import os
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from tracker.series.batch import SeriesBatch
from tracker.series.detect.segmentation import DetectionSettings
from tracker.series.detect.steps import detect
from tracker.thresholds import GPU_THRESHOLD

FOLDS = 5
FRESH_POINTS = (1, 2, 3, 5, 8)  # at the new level
FRESH_SIZES = (5, 10, 20)  # in units of noise
DRIFT_POINTS = (20, 50, 100)
DRIFT_SIZES = (5, 10)
SMALLEST_CHANGE = 0.02
GOALS = {"injected F1": 0.87, "exact F1": 0.75, "alerts per quiet window": 0.10, "rtt F1": 0.67}
# A wider kernel needs a lower penalty, so each bandwidth gets its own range.
GRID = [
    DetectionSettings(bandwidth, round(middle * factor, 3))
    for bandwidth, middle in {2: 0.88, 4: 0.67, 6: 0.54, 8: 0.45, 12: 0.34}.items()
    for factor in (0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.2)
]
PEERS = {
    "Apache Otava": """
from otava.analysis import compute_change_points
def find(values):
    return [point.index for point in compute_change_points(values)[0]]
""",
    "asv": """
from asv.step_detect import detect_steps
def find(values):
    return [step[0] for step in detect_steps(values)[1:]]
""",
    "ruptures (rbf, penalty 10)": """
import numpy, ruptures
def find(values):
    standard = (numpy.array(values) - numpy.mean(values)) / numpy.std(values)
    return ruptures.KernelCPD(kernel="rbf").fit(standard).predict(pen=10)[:-1]
""",
}
PEER_MAIN = """
import json, sys, time
series, start = json.load(sys.stdin), time.process_time()
found = [[int(place) for place in find(values)] for values in series]
print(json.dumps([found, time.process_time() - start]))
"""


def load(folder):
    """By data set and name: values, directions (1 where higher is worse) and true changes."""
    values, worse, truth = defaultdict(list), {}, defaultdict(list)
    for row in pq.read_table(folder / "series.parquet").sort_by("position").to_pylist():
        if row["dataset"] != "ci-real":
            values[row["dataset"], row["series"]].append(row["value"])
            worse[row["dataset"], row["series"]] = -1 if row["higher_is_better"] else 1
    for row in pq.read_table(folder / "changes.parquet").to_pylist():
        truth[row["dataset"], row["series"]].append(row["position"])
    return dict(sorted(values.items())), worse, truth


def ours(values, worse, setting=None):
    batch = SeriesBatch.of(list(values.values()), GPU_THRESHOLD, [worse[key] for key in values])
    found = detect(batch, settings=setting).found
    return {
        key: (found["at"][found["series"] == n] - batch.offsets[n]).tolist() for n, key in enumerate(values)
    }


def peers(python, values):
    """Each one's name, detections and CPU seconds."""
    series = json.dumps(list(values.values()))
    for name, code in PEERS.items() if python else ():
        answer = subprocess.check_output([python, "-c", code + PEER_MAIN], input=series, text=True)
        places, seconds = json.loads(answer)
        yield name, dict(zip(values, places, strict=True)), seconds


def f1(found, truth, dataset, distance):
    hits = total = 0
    for key in (key for key in found if key[0] == dataset):
        left = list(truth[key])
        total += len(found[key]) + len(left)
        for place in found[key]:
            if near := [true for true in left if abs(true - place) <= distance]:
                left.remove(min(near, key=lambda true: abs(true - place)))
                hits += 1
    return 2 * hits / total


def scores(found, truth):
    quiet = np.mean([len(places) for key, places in found.items() if key[0] == "ci-quiet"])
    planted = [f1(found, truth, "ci-injected", distance) for distance in (5, 0)]
    return *planted, quiet, f1(found, truth, "rtt", 5)


def least_margin(found, truth):
    margins = np.subtract(scores(found, truth), list(GOALS.values()))
    return (margins * [1, 1, -1, 1]).min()


def cross_validated(by_setting, truth, seed):
    """Each fold is judged with the setting that did best on the others. One source's windows share a fold."""
    sources = {key: key[1].rpartition("@")[0] or key[1] for key in by_setting[0]}
    shuffled = np.random.default_rng(seed).permutation(sorted(set(sources.values())))
    folds = {source: place % FOLDS for place, source in enumerate(shuffled)}
    held_out = {}
    for fold in range(FOLDS):
        training = [key for key, source in sources.items() if folds[source] != fold]
        best = max(by_setting, key=lambda found: least_margin({key: found[key] for key in training}, truth))
        held_out |= {key: best[key] for key, source in sources.items() if folds[source] == fold}
    return scores(held_out, truth)


def planted(values, worse, shape, size):
    """The quiet windows, each made worse by `size` units of its noise wherever `shape` is 1."""
    changed = {}
    for key, window in values.items():
        if key[0] == "ci-quiet":
            logs = np.log(window)
            noise = 1.4826 * np.median(np.abs(logs - np.median(logs)))
            height = max(size * noise, SMALLEST_CHANGE) * worse[key]
            changed[key] = np.exp(logs + height * shape(np.arange(len(window)) - len(window)))
    batch = SeriesBatch.of(list(changed.values()), GPU_THRESHOLD, [worse[key] for key in changed])
    found = detect(batch).found
    ends = batch.offsets[found["series"] + 1]
    found["previous"] -= ends  # so that -1 is the newest point
    found["at"] -= ends
    is_worse = (found["after"] - found["before"]) * batch.worse[found["series"]] > 0
    return found[is_worse], len(changed)


def fresh_step_share(values, worse, points, size):
    """How many steps are found at the very point, when only so many points follow them."""
    found, windows = planted(values, worse, lambda places: places >= -points, size)
    hits = found[(found["at"] == -points) & ~found["drift"]]
    return len(set(hits["series"])) / windows


def drift_shares(values, worse, points, size):
    """How many slides are reported at all, and how many as a drift. Each ends 20 points before the end."""
    start = -20 - points
    found, windows = planted(values, worse, lambda places: np.clip((places - start) / points, 0, 1), size)
    hits = found[(found["at"] > start) & (found["previous"] < start + points)]
    return len(set(hits["series"])) / windows, len(set(hits[hits["drift"]]["series"])) / windows


def print_planted(values, worse):
    print(f"\n| Fresh step, found after | {' | '.join(map(str, FRESH_POINTS))} points |")
    for size in FRESH_SIZES:
        shares = [f"{fresh_step_share(values, worse, points, size):.3f}" for points in FRESH_POINTS]
        print(f"| {size} times the noise | {' | '.join(shares)} |")
    print(f"\n| Slide, found (as a drift) over | {' | '.join(map(str, DRIFT_POINTS))} points |")
    for size in DRIFT_SIZES:
        shares = ["{:.3f} ({:.3f})".format(*drift_shares(values, worse, n, size)) for n in DRIFT_POINTS]
        print(f"| {size} times the noise | {' | '.join(shares)} |")


def print_row(name, figures, seconds=None):
    cost = "" if seconds is None else f"{seconds:.1f}"
    print(f"| {name} | {' | '.join(f'{figure:.4f}' for figure in figures)} | {cost} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON")
    options = parser.parse_args()
    if "TRACKER_TEST_DATA" not in os.environ:
        parser.exit(message="Skipped: set TRACKER_TEST_DATA to a folder that holds histories/.\n")
    values, worse, truth = load(Path(os.environ["TRACKER_TEST_DATA"], "histories"))
    print(f"| Detector | {' | '.join(GOALS)} | CPU s |\n|{'---|' * 6}")
    start = time.process_time()
    found = ours(values, worse)
    print_row("Kernel Tracker, default setting", scores(found, truth), time.process_time() - start)
    by_setting = [ours(values, worse, setting) for setting in GRID]
    splits = [cross_validated(by_setting, truth, seed) for seed in range(10)]
    for name, summary in {"mean": np.mean, "lowest": np.min, "highest": np.max}.items():
        print_row(f"Kernel Tracker, cross-validated: {name} of 10 splits", summary(splits, axis=0))
    for name, found, seconds in peers(options.peers, values):
        print_row(name, scores(found, truth), seconds)
    print_planted(values, worse)


if __name__ == "__main__":
    main()
