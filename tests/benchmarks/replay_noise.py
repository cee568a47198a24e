"""Replays comparisons on a recording of identical code: how often is there an alarm, and what is found?

h100-noise.parquet holds kernels that were timed on one H100 in waves of ten processes, by the device trace
and by `triton.testing.do_bench` (timer_spread.py records it). A case is a kernel. Each look draws a wave of
it, without replacement, and splits processes of that wave between the sides. A slowdown scales the head's
figures. The decisions are those of `tracker compare`, with no fingerprints.

    python tests/benchmarks/replay_noise.py [--comparisons N] [--seed S]
"""

import argparse
import functools
import random
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy.stats import mannwhitneyu

from tracker.compare.large_doubt import large_doubts
from tracker.compare.stats.verdicts import PairedSamples, judge, look_sizes, wants_more
from tracker.harness.timing.turns import value_of
from tracker.model.comparison import Verdict
from tracker.thresholds import GPU_THRESHOLD

CASES = 100
MOST_PROCESSES = 10
SLOWDOWNS = (0.02, 0.05)


def load(timer):
    """For each kernel and wave, each process's samples."""
    kernels = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for row in pq.read_table(Path(__file__).with_name("h100-noise.parquet")).to_pylist():
        if row["timer"] == timer:
            kernels[row["case"]][row["batch"]][row["process"]] += row["samples_us"]
    return [[list(wave.values()) for wave in waves.values()] for _, waves in sorted(kernels.items())]


def process_figures(timer):
    figure = statistics.median if timer == "do_bench" else value_of
    return [[list(map(figure, wave)) for wave in waves] for waves in load(timer)]


def shuffled(waves, source):
    return [source.sample(wave, len(wave)) for wave in source.sample(waves, len(waves))]


@dataclass
class Adaptive:
    """Kernel Tracker's procedure."""

    spent: list = field(default_factory=list)
    verdicts: list = field(default_factory=list)

    def __call__(self, draws):
        looks, trials = look_sizes(MOST_PROCESSES), []
        for waves, factor in draws:
            base, head, labels = [], [], []
            for number, (size, wave) in enumerate(zip(looks, waves, strict=False)):
                more = size - len(base)
                base, head = base + wave[:more], head + [value * factor for value in wave[more : 2 * more]]
                trial = PairedSamples(base, head, GPU_THRESHOLD, waves=(labels := labels + [number] * more))
                if not wants_more(trial, looks, len(draws)):
                    break
            trials.append(trial)
        self.spent += [len(trial.base) for trial in trials]
        judgements = judge(trials, looks)
        self.verdicts += [judgement.verdict for judgement in judgements]
        return _directions(trials, judgements)


def stored(attempts, commits):
    """`tracker compare --stored`. The kernel's other processes make a history of so many commits."""

    def trial(waves, factor):
        by_wave = [
            [wave[at : at + attempts] for at in range(0, len(wave) - attempts + 1, attempts)]
            for wave in waves
        ]
        base, head, *history = (
            run for runs in zip(*by_wave, strict=True) for run in runs
        )  # each in another wave
        return PairedSamples(
            base, [value * factor for value in head], GPU_THRESHOLD, history=history[:commits]
        )

    def decide(draws):
        trials = [trial(*draw) for draw in draws]
        return _directions(trials, judge(trials))

    return decide


def _directions(trials, judgements):
    """A probable regression withholds the pass, so it counts as one."""
    return [
        {Verdict.REGRESSED: 1, Verdict.IMPROVED: -1}.get(found.verdict, int(probable))
        for found, probable in zip(judgements, large_doubts(trials, judgements), strict=True)
    ]


def fixed_threshold(draws):
    ratios = (waves[0][1] * factor / waves[0][0] for waves, factor in draws)
    return [(ratio > 1.1) - (ratio < 0.9) for ratio in ratios]


def rank_test(draws):
    """Mann-Whitney at 0.05 on the samples of one process a side."""
    return [_rank_test(waves[0][0], waves[0][1], factor) for waves, factor in draws]


@functools.cache
def _rank_test(before, after, factor):
    result = mannwhitneyu(np.array(after) * factor, before)
    return 0 if result.pvalue >= 0.05 else 1 if result.statistic > len(before) * len(after) / 2 else -1


def replay(decide, kernels, comparisons, seed, slowdown=0.0):
    """The share of comparisons with an alarm in either direction, or of planted slowdowns that were found.

    One case in each comparison is slowed, each kernel in its turn.
    """
    source, hits = random.Random(seed), 0
    for number in range(comparisons):
        slowed = number % len(kernels)
        draws = [
            (shuffled(kernels[case % len(kernels)], source), 1 + slowdown * (case == slowed))
            for case in range(CASES)
        ]
        directions = decide(draws)
        hits += directions[slowed] == 1 if slowdown else any(directions)
    return hits / comparisons


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--comparisons", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    traced, ours = process_figures("device_trace"), Adaptive()
    samples = [[list(map(tuple, wave)) for wave in waves] for waves in load("do_bench")]
    methods = {
        "Kernel Tracker": (ours, traced),
        "--stored, 3 attempts a side, no history": (stored(3, 0), traced),
        "--stored, 1 a side, 25 other commits": (stored(1, 25), traced),
        "10% threshold on do_bench medians": (fixed_threshold, process_figures("do_bench")),
        "Mann-Whitney at 0.05 on do_bench samples": (rank_test, samples),
    }
    print(f"{arguments.comparisons:,} comparisons of {CASES} cases for each figure")
    print(f"{'':42}{'any alarm':>10}" + "".join(f"{f'{size:.0%} found':>10}" for size in SLOWDOWNS))
    for name, (decide, kernels) in methods.items():
        shares = (
            replay(decide, kernels, arguments.comparisons, arguments.seed + offset, slowdown)
            for offset, slowdown in enumerate((0.0, *SLOWDOWNS))
        )
        print(f"{name:42}" + "".join(f"{share:>10.2%}" for share in shares), flush=True)
    doubtful = ours.verdicts.count(Verdict.INCONCLUSIVE) / len(ours.verdicts)
    print(f"Kernel Tracker: {statistics.fmean(ours.spent):.1f} processes a side, {doubtful:.1%} inconclusive")


if __name__ == "__main__":
    main()
