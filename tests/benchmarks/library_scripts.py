"""Tries the tracker on a library's own scripts, in a copy of its clone. Needs the GPU that they need.

    python tests/benchmarks/library_scripts.py CLONE survey [--each N] [-k PATTERN ...]
    python tests/benchmarks/library_scripts.py CLONE scale [-k PATTERN ...]
    python tests/benchmarks/library_scripts.py CLONE spread [--each N] [-k PATTERN ...]

`survey` lists every script, measures N cases of each in one process, and says what failed. `scale` runs all
the chosen cases and says how the time grew; one Ctrl-C ends it early.
`spread` times N cases of each script in ten processes, and then runs the script ten times with its own
`do_bench`. A clone with no tracker.toml gets the one that `tracker init` writes.
"""

import argparse
import contextlib
import functools
import itertools
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import bare_script
import timer_spread

from tracker.cli.project import open_project
from tracker.measure.listing import choose
from tracker.measure.session import open_session
from tracker.measure.target_choice import choose_targets
from tracker.model.facts import Outcome
from tracker.model.work import WorkItem
from tracker.names.patterns import selection_options
from tracker.project.revision import working_tree
from tracker.store import Store

MOST_BYTES = 6 << 30
PARTS = 5  # of a run, to show whether later cases take longer


class AllTimed(BaseException):
    pass


def tracker(*words):
    began = time.monotonic()
    command = subprocess.Popen([sys.executable, "-m", "tracker", *words])
    with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C reaches the command too, which keeps its results
        command.wait()
    command.wait()
    return time.monotonic() - began


def by_script(cases):
    scripts = defaultdict(list)
    for case in cases:
        scripts[case.file].append(case)
    return scripts


def evenly(cases, count):
    count = min(count, len(cases))
    return [cases[(2 * number + 1) * len(cases) // (2 * count)] for number in range(count)]


@contextlib.contextmanager
def listing_scripts(patterns):
    """Yields the cases by script, and a way to measure some. A second session would list them again."""
    revision, began = working_tree(project := open_project()), time.monotonic()
    revision.patterns = patterns or ()
    with open_session(project) as session:
        [target] = choose_targets(session, None, revision)
        [listing] = session.list_cases(target, [revision])
        print(f"Listed {len(listing.cases)} cases on {target} in {time.monotonic() - began:.0f} s.")
        for problem in listing.problems:
            print(f"{problem.outcome}: {problem.message[:300]}")
            if problem.outcome is Outcome.TIMED_OUT:
                print(problem.log[-3000:])  # where it was

        def measure(cases, processes):
            def measure_batch(device, batch):
                device.measure([WorkItem(revision, case, processes) for case in batch])

            session.plan(target, revision, cases, complete=False)
            session.spread(target, cases, measure_batch)
            return session.attempts(revision)

        yield by_script(choose(listing.cases, patterns, quick=False)), measure


def survey(patterns, each):
    """The smallest go first."""
    with listing_scripts(patterns) as (scripts, measure):
        for file in sorted(scripts, key=lambda file: max(case.call.peak for case in scripts[file])):
            cases, began = evenly(scripts[file], each), time.monotonic()
            last = {attempt.case: attempt for attempt in measure(cases, 1)}
            attempts = [last[case.name] for case in cases if case.name in last]
            found = Counter(str(own.outcome) for own in attempts) + Counter(lost=len(cases) - len(attempts))
            print(f"{file}: {len(scripts[file])} listed; {dict(found)} in {time.monotonic() - began:.0f} s")
            for message, case in {own.message[:200]: own.case for own in attempts if own.message}.items():
                print(f"    {case}: {message}")


@contextlib.contextmanager
def watching_memory():
    readings, done = [], threading.Event()
    query = ["nvidia-smi", "-i", "0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]

    def watch():
        while shutil.which(query[0]) and not done.wait(2):
            readings.append((time.time(), int(subprocess.check_output(query))))

    threading.Thread(target=watch, daemon=True).start()
    yield readings
    done.set()


def scale(patterns, _):
    with watching_memory() as readings:
        seconds = tracker("run", "--processes", "1", *selection_options(None, patterns))
    attempts = Store(".tracker").attempts()
    timed = [own for own in attempts if own.measurements] or sys.exit("Nothing ran.")
    start, ends = min(own.started for own in timed), sorted(own.started + own.duration for own in timed)
    print(f"Measured {len(timed)} cases in {seconds:.0f} s, on {timed[0].environment['device']}.")
    print("Attempts:", dict(Counter(str(own.outcome) for own in attempts)))
    cuts = sorted({max(1, part * len(ends) // PARTS) for part in range(1, PARTS + 1)})
    for count, (begin, end) in zip(
        cuts, itertools.pairwise([start, *(ends[n - 1] for n in cuts)]), strict=True
    ):
        most = max((used for when, used in readings if begin <= when <= end), default=0)
        print(f"    {count} after {end - start:.0f} s; at most {most} MiB on the card")


def script_settings():
    config = open_project().config
    return config.pythonpath, next(iter(config.scripts.values())).args


def time_script(cases, chosen, turn):
    wanted = {cases.index(case): case.name for case in chosen}
    found, positions = {}, itertools.count()

    def do_bench(real, given):
        answer = real(**given | {"warmup": 0, "rep": 0})  # compiles, outside any turn
        if name := wanted.get(next(positions)):
            samples = turn(real, **given | {"quantiles": None, "return_mode": "all"})
            found[name] = [milliseconds / 1000 for milliseconds in samples]
        if len(found) == len(wanted):
            raise AllTimed
        return answer

    with contextlib.suppress(AllTimed):
        bare_script.run_script(cases[0].file, *script_settings(), do_bench)
    return found


def spread(patterns, each):
    """Ten processes must fit on the card together, so the heaviest cases are left out."""
    chosen = {}
    with listing_scripts(patterns) as (scripts, measure):
        for file, cases in scripts.items():
            chosen[file] = evenly([case for case in cases if case.call.peak < MOST_BYTES], each)
        measure(everything := list(itertools.chain(*chosen.values())), timer_spread.WAVE)
    rows = timer_spread.stored_rows(Path.cwd())
    timer_spread.report(rows)
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    os.environ["TRITON_CACHE_DIR"] = str(Path(os.environ["TRACKER_CACHE"], "triton"))
    from tracker.harness.process.preload import preload

    for kept in Path(os.environ["TRACKER_CACHE"], "imports").glob("*"):  # once, and not in every fork
        preload(kept.read_text().split())
    for file, cases in chosen.items():
        if cases:
            rows += timer_spread.peer_rows("do_bench", functools.partial(time_script, scripts[file], cases))
    timed_by_both = {row["case"] for row in rows if row["timer"] == "do_bench"}
    print(f"{len(timed_by_both)} of {len(everything)} cases were timed by both.")
    timer_spread.report([row for row in rows if row["case"] in timed_by_both])


def main():
    checks = {check.__name__: check for check in (survey, scale, spread)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--each", type=int, default=12, metavar="N")
    parser.add_argument("-k", action="append", dest="patterns", metavar="PATTERN")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tracker").setLevel(logging.INFO)  # a listing's progress names the slow script
    os.environ.pop("TRACKER_STORE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("TRACKER_CACHE", str(Path(folder, "cache")))
        os.chdir(
            shutil.copytree(
                arguments.clone, Path(folder, "library"), ignore=shutil.ignore_patterns(".tracker")
            )
        )
        if not Path("tracker.toml").exists():
            tracker("init")
        checks[arguments.check](arguments.patterns, arguments.each)


if __name__ == "__main__":
    main()
