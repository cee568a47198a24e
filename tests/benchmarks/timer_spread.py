"""How far identical processes disagree, by our timer and by others. Needs an H100.

    python tests/benchmarks/timer_spread.py [--all] [--waves N] [--peers PEER ...] [--record FILE]

Spread is the 95th percentile of |log ratio| over all pairs of processes in a wave. Every timer gets the same
kernels, card and compile caches, and ten processes that take turns. `--record` writes the samples that
replay_noise.py reads.
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from peer_timers import PEERS

from tracker.harness.timing.turns import value_of
from tracker.store import Store

SUITE = Path(__file__).resolve().with_name("timer_kernels.py")
WAVE = 10
OURS = "device_trace"


def write_project(folder):
    (folder / "tracker.toml").write_text(f'suites = ["benchmarks/{SUITE.name}"]\n')
    (folder / "benchmarks").mkdir()
    (folder / "benchmarks" / SUITE.name).symlink_to(SUITE)


def our_rows(folder, waves, options):
    for _ in range(waves):
        subprocess.run(
            [sys.executable, "-m", "tracker", "run", "--processes", str(WAVE), *options], cwd=folder
        )
    return stored_rows(folder)


def stored_rows(folder):
    attempts = [own for own in Store(str(folder / ".tracker")).attempts(samples=True) if own.measurements]
    # Every case is compiled before the first is timed, so this span is warm.
    last = [attempt for attempt in attempts if attempt.run == attempts[-1].run]
    span = max(a.started + a.duration for a in last) - min(a.started for a in last)
    print(f"{attempts[0].environment['device']}. An attempt with warm caches costs {span / len(last):.3f} s.")
    runs = sorted({attempt.run for attempt in attempts})
    return [row(a.case, OURS, runs.index(a.run), a.number, a.measurement("time").samples) for a in attempts]


def row(case, timer, wave, process, seconds):
    return {
        "case": case,
        "timer": timer,
        "batch": wave,
        "process": process,
        "samples_us": [1e6 * s for s in seconds],
    }


def time_suite(peer, names, turn):
    import torch

    from tracker.harness.cases.suites import load_cases
    from tracker.targets import target_named

    torch.seed()
    cases = load_cases(SUITE, target_named("h100"))
    calls = {name: cases[name].build(torch.device("cuda")).run for name in names}
    for call in calls.values():
        call()
    torch.cuda.synchronize()
    return PEERS[peer](calls, turn)


def peer_process(time_cases, barrier, lock, results):
    def turn(work, *args, **kwargs):
        barrier.wait(timeout=120)
        with lock:
            found = work(*args, **kwargs)
        barrier.wait(timeout=120)  # what follows, even leaving, would disturb those still timing
        return found

    results.put(time_cases(turn))


def peer_rows(peer, time_cases):
    """`time_cases(turn)` gives each case's samples in one process. Empty if the peer fails."""
    import torch._inductor.compile_fx  # noqa: F401 (once, before the forks)

    context, found = multiprocessing.get_context("fork"), []
    shared = context.Barrier(WAVE), context.Lock(), context.Queue()
    children = [context.Process(target=peer_process, args=(time_cases, *shared)) for _ in range(WAVE)]
    for child in children:
        child.start()
    while len(found) < WAVE and not any(child.exitcode for child in children):
        if shared[2].empty():
            time.sleep(0.1)
        else:
            found.append(shared[2].get())
    for child in children:
        child.kill()
        child.join()
    return [
        row(case, peer, 0, n, own)
        for n, each in enumerate(found)
        for case, own in each.items()
        if len(found) == WAVE
    ]


def spreads(rows):
    """By timer and case."""
    waves = defaultdict(lambda: defaultdict(list))
    for own in rows:
        value = (value_of if own["timer"] == OURS else statistics.median)(own["samples_us"])
        waves[own["timer"], own["case"]][own["batch"]].append(value)
    found = defaultdict(dict)
    for (timer, case), each in waves.items():
        pairs = (pair for values in each.values() for pair in itertools.combinations(values, 2))
        found[timer][case] = np.percentile([abs(np.log(a / b)) for a, b in pairs], 95)
    return found


def report(rows):
    table = spreads(rows)
    print(f"{'':60}" + "".join(f"{timer:>14}" for timer in table))
    for case in table[OURS]:
        print(f"{case[-60:]:60}" + "".join(f"{own[case]:14.2%}" for own in table.values()))
    for timer, own in table.items():
        ratios = [own[case] / ours for case, ours in table[OURS].items()]
        line = f"{timer}: median {statistics.median(own.values()):.2%}, worst {max(own.values()):.2%}"
        if timer != OURS:
            tighter = sum(ratio > 1 for ratio in ratios)
            line += f"; ours is {statistics.median(ratios):.1f}× tighter, and tighter in {tighter}"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--all", action="store_true", help="20 kernels, not 10")
    parser.add_argument("--waves", type=int, default=1, help="of our own timer")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["do_bench"])
    parser.add_argument("--record", metavar="FILE")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cache = Path(os.environ.setdefault("TRACKER_CACHE", str(folder / "cache")))
        write_project(folder)
        rows = our_rows(folder, arguments.waves, [] if arguments.all else ["--quick"])
        names = list(dict.fromkeys(own["case"] for own in rows))
        os.environ.update(
            PYTORCH_NVML_BASED_CUDA_CHECK="1",
            TORCHINDUCTOR_COMPILE_THREADS="1",
            TORCHINDUCTOR_CACHE_DIR=str(max(cache.glob("checkouts/*/inductor"), key=os.path.getmtime)),
            TRITON_CACHE_DIR=str(cache / "triton"),
        )
        for peer in [None, *arguments.peers]:
            rows += peer_rows(peer, functools.partial(time_suite, peer, names)) if peer else []
            report(rows)
            if arguments.record:
                table = pa.Table.from_pylist([own for own in rows if own["timer"] in (OURS, "do_bench")])
                samples = table["samples_us"].cast(pa.list_(pa.float32()))
                pq.write_table(
                    table.set_column(4, "samples_us", samples), arguments.record, compression="zstd"
                )


if __name__ == "__main__":
    main()
