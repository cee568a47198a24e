"""How far identical processes disagree, by our timer and by `triton.testing.do_bench`. Needs an H100.

Usage: python tests/benchmarks/timer_spread.py [--processes N] [--store FOLDER]

Spread is the 95th percentile of |log ratio| over all pairs of processes. Both timers get the same
kernels, card, compile caches and number of processes, in batches of ten that take turns
and serve every kernel.
"""

import argparse
import itertools
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tracker.store import Store

SUITE = Path(__file__).resolve().with_name("timer_kernels.py")
ALIVE = 10


def spread(figures):
    return np.percentile([abs(np.log(a / b)) for a, b in itertools.combinations(figures, 2)], 95)


def run_tracker(folder, store, processes):
    (folder / "tracker.toml").write_text(f'suites = ["benchmarks/{SUITE.name}"]\n')
    (folder / "benchmarks").mkdir()
    (folder / "benchmarks" / SUITE.name).symlink_to(SUITE)
    environment = os.environ | {"TRACKER_CACHE": str(folder / "cache")}
    for done in range(0, processes, ALIVE):
        options = ["--processes", str(min(ALIVE, processes - done)), "--store", store]
        subprocess.run([sys.executable, "-m", "tracker", "run", *options], cwd=folder, env=environment)
    return [attempt for attempt in Store(store).attempts() if attempt.measurements] or sys.exit(1)


def do_bench_process(barrier, turn, results):
    import torch
    from triton.testing import do_bench

    from tracker.harness.cases import load_cases
    from tracker.targets import target_named

    torch.seed()
    cases = load_cases(SUITE, target_named("h100"))
    calls = {
        name: case.declaration.function(torch.device("cuda"), **case.params).run
        for name, case in cases.items()
    }
    for call in calls.values():
        call()
    torch.cuda.synchronize()
    figures = {}
    for name, call in calls.items():
        barrier.wait(timeout=120)
        with turn:
            figures[name] = do_bench(call, return_mode="median") * 1e-3
    results.put(figures)
    barrier.wait(timeout=120)  # leaving the card would disturb those still timing


def run_do_bench(caches, processes):
    os.environ.update(
        PYTORCH_NVML_BASED_CUDA_CHECK="1",
        TORCHINDUCTOR_COMPILE_THREADS="1",
        TORCHINDUCTOR_CACHE_DIR=str(caches / "inductor"),
        TRITON_CACHE_DIR=str(caches / "triton"),
    )
    import torch._inductor.compile_fx  # noqa: F401 (once, before the forks)

    context, figures = multiprocessing.get_context("fork"), []
    while batch := min(ALIVE, processes - len(figures)):
        shared = context.Barrier(batch), context.Lock(), context.Queue()
        children = [context.Process(target=do_bench_process, args=shared, daemon=True) for _ in range(batch)]
        for child in children:
            child.start()
        figures += [shared[2].get(timeout=120) for _ in children]
        for child in children:
            child.join()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=ALIVE)
    parser.add_argument("--store", help="keep our attempts in this new folder")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp())
    try:
        attempts = run_tracker(folder, arguments.store or str(folder / "store"), arguments.processes)
        caches = next((folder / "cache/checkouts").glob("*/inductor")).parent
        theirs = run_do_bench(caches, arguments.processes)
    finally:
        shutil.rmtree(folder)

    print(f"\n{attempts[0].environment['device']}, {arguments.processes} processes")
    print(f"{'kernel':66} {'time, µs':>9} {'spread':>7} {'do_bench':>9} {'spread':>7} {'tighter':>8}")
    rows = []
    for case in theirs[0]:
        ours = [attempt.measurement("time").value for attempt in attempts if attempt.case == case]
        if not ours:
            print(f"{case} FAILED")
            continue
        other = [figures[case] for figures in theirs]
        rows.append((spread(ours), spread(other), spread(other) / spread(ours)))
        print(
            f"{case[:66]:66} {np.median(ours) * 1e6:9.1f} {rows[-1][0]:7.2%} "
            f"{np.median(other) * 1e6:9.1f} {rows[-1][1]:7.2%} {rows[-1][2]:7.1f}×"
        )
    median, worst = np.median(rows, axis=0), np.max(rows, axis=0)
    print(f"Median: {median[0]:.2%} against {median[1]:.2%}. Worst: {worst[0]:.2%} against {worst[1]:.2%}.")
    print(f"Median of the kernels' ratios: {median[2]:.1f}× tighter.")
    # Every case is compiled before the first is timed, so this span is warm. It includes new processes.
    last = [attempt for attempt in attempts if attempt.run == attempts[-1].run]
    span = max(a.started + a.duration for a in last) - min(a.started for a in last)
    print(f"Cost of an attempt with warm caches: {span / len(last):.3f} s.")


if __name__ == "__main__":
    main()
