"""Replays comparisons on a recording of identical code: how often is there an alarm, and what is found?

h100-noise.parquet holds 10 kernels, each timed in 40 processes on one H100 by the device trace and by
`triton.testing.do_bench`. A case is a kernel with 20 of its processes, drawn without replacement and split
between the sides; a slowdown scales the head's figures. The decisions are those of `tracker compare`.

    python tests/benchmarks/replay_noise.py [--comparisons N] [--seed S]
"""

import argparse
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy.stats import mannwhitneyu

from tracker.analysis.thresholds import GPU_THRESHOLD
from tracker.analysis.verdicts import Trial, judge, look_sizes, wants_more
from tracker.comparison import Verdict

CASES = 100
MOST_PROCESSES = 10
SLOWDOWNS = (0.02, 0.05)


def load(timer):
    """For each kernel, each process's rounds of samples."""
    kernels = defaultdict(lambda: defaultdict(list))
    for row in pq.read_table(Path(__file__).with_name("h100-noise.parquet")).to_pylist():
        if row["timer"] == timer:
            kernels[row["case"]][row["batch"], row["process"]].append(row["samples_us"])
    return {name: list(processes.values()) for name, processes in sorted(kernels.items())}


def process_figures(timer):
    return {
        name: [statistics.geometric_mean(map(statistics.median, rounds)) for rounds in processes]
        for name, processes in load(timer).items()
    }


@dataclass
class Adaptive:
    """Kernel Tracker's procedure."""

    figures: dict
    spent: list = field(default_factory=list)
    verdicts: list = field(default_factory=list)

    def __call__(self, draws):
        looks = look_sizes(MOST_PROCESSES)
        trials = []
        for kernel, order, factor in draws:
            base = [self.figures[kernel][process] for process in order[:MOST_PROCESSES]]
            head = [
                self.figures[kernel][process] * factor for process in order[MOST_PROCESSES:][:MOST_PROCESSES]
            ]
            for size in looks:
                trial = Trial(base[:size], head[:size], GPU_THRESHOLD)
                if not wants_more(trial, looks, len(draws)):
                    break
            trials.append(trial)
        self.spent += [len(trial.base) for trial in trials]
        judgements = judge(trials, looks)
        self.verdicts += [judgement.verdict for judgement in judgements]
        return _directions(judgements)


def stored(figures, attempts, commits):
    """`tracker compare --stored`. The kernel's other processes make a history of so many commits."""

    def trial(kernel, order, factor):
        values = [figures[kernel][process] for process in order]
        base, head, *history = (values[at : at + attempts] for at in range(0, len(values), attempts))
        return Trial(base, [value * factor for value in head], GPU_THRESHOLD, history=history[:commits])

    return lambda draws: _directions(judge([trial(*draw) for draw in draws]))


def _directions(judgements):
    return [{Verdict.REGRESSED: 1, Verdict.IMPROVED: -1}.get(found.verdict, 0) for found in judgements]


def fixed_threshold(figures, threshold=0.10):
    def decide(draws):
        ratios = (figures[k][order[1]] * factor / figures[k][order[0]] for k, order, factor in draws)
        return [(ratio > 1 + threshold) - (ratio < 1 - threshold) for ratio in ratios]

    return decide


def rank_test(recording, level=0.05):
    """Mann-Whitney on the samples of one process a side."""
    samples = {name: [np.concatenate(rounds) for rounds in each] for name, each in recording.items()}
    known = {}

    def one(kernel, base, head, factor):
        if (key := (kernel, base, head, factor)) not in known:
            before, after = samples[kernel][base], samples[kernel][head] * factor
            result = mannwhitneyu(after, before)
            direction = 1 if result.statistic > len(before) * len(after) / 2 else -1
            known[key] = direction if result.pvalue < level else 0
        return known[key]

    return lambda draws: [one(kernel, order[0], order[1], factor) for kernel, order, factor in draws]


def replay(decide, kernels, comparisons, seed, slowdown=0.0):
    """The share of comparisons with an alarm in either direction, or of planted slowdowns that were found.

    One case in each comparison is slowed, each kernel in its turn.
    """
    random = np.random.default_rng(seed)
    hits = 0
    for number in range(comparisons):
        slowed = number % len(kernels)
        orders = random.permuted(np.tile(np.arange(40), (CASES, 1)), axis=1).tolist()
        draws = [
            (kernels[case % len(kernels)], order, 1 + slowdown * (case == slowed))
            for case, order in enumerate(orders)
        ]
        directions = decide(draws)
        hits += directions[slowed] == 1 if slowdown else any(directions)
    return hits / comparisons


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--comparisons", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    traced, benched = process_figures("device_trace"), process_figures("do_bench")
    ours = Adaptive(traced)
    methods = {
        "Kernel Tracker": ours,
        "--stored, 3 attempts a side, no history": stored(traced, 3, 0),
        "--stored, 3 a side, 11 other commits": stored(traced, 3, 11),
        "--stored, 1 a side, 38 other commits": stored(traced, 1, 38),
        "10% threshold on do_bench medians": fixed_threshold(benched),
        "Mann-Whitney at 0.05 on do_bench samples": rank_test(load("do_bench")),
    }
    print(f"{arguments.comparisons:,} comparisons of {CASES} cases for each figure")
    print(f"{'':42}{'any alarm':>10}" + "".join(f"{f'{size:.0%} found':>10}" for size in SLOWDOWNS))
    for name, decide in methods.items():
        shares = (
            replay(decide, list(traced), arguments.comparisons, arguments.seed + offset, slowdown)
            for offset, slowdown in enumerate((0.0, *SLOWDOWNS))
        )
        print(f"{name:42}" + "".join(f"{share:>10.2%}" for share in shares), flush=True)
    doubtful = ours.verdicts.count(Verdict.INCONCLUSIVE) / len(ours.verdicts)
    print(f"Kernel Tracker: {statistics.fmean(ours.spent):.1f} processes a side, {doubtful:.1%} inconclusive")


if __name__ == "__main__":
    main()
