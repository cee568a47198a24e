"""Tries the tracker on a library's own scripts, in a copy of its clone. Needs the GPU that they need.

    python tests/benchmarks/library_scripts.py CLONE survey [--each N] [-k PATTERN ...]
    python tests/benchmarks/library_scripts.py CLONE spread [--each N] -k SCRIPT.

`survey` lists every script, measures N cases of each in one process, and says what failed and how the time
grew. `spread` times N cases of one script in ten processes, and then runs that script ten times with its own
`do_bench`. A clone with no tracker.toml gets the one that `tracker init` writes.
"""

import argparse
import contextlib
import functools
import inspect
import itertools
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import timer_spread

from tracker.cli.project import open_project
from tracker.harness.scripts.private_copy import write_metadata
from tracker.harness.scripts.script import Locator, is_inside_autotuner
from tracker.measure.listing import planned_cases
from tracker.store import Store

PARTS = 5  # of a survey's run, to show whether later cases take longer


class AllTimed(BaseException):
    pass


def tracker(*words):
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "tracker", *words], stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def cases_by_script(patterns):
    began, scripts = time.monotonic(), defaultdict(list)
    planned, error = planned_cases(open_project(), None, patterns, quick=False)
    for _, case in planned:
        scripts[case.file].append(case)
    print(f"Listed {len(planned)} cases of {len(scripts)} scripts in {time.monotonic() - began:.0f} s.")
    print(error or "Every script ran to its end.")
    return scripts


def evenly(cases, count):
    count = min(count, len(cases))
    return [cases[number * len(cases) // count] for number in range(count)]


def choosing(cases):
    return [word for case in cases for word in ("-k", case.name)]


def survey(scripts, each):
    chosen = {file: evenly(cases, each) for file, cases in scripts.items()}
    seconds = tracker("run", "--processes", "1", *choosing(case for own in chosen.values() for case in own))
    last = {attempt.case: attempt for attempt in Store(".tracker").attempts()}
    for file, cases in chosen.items():
        attempts = [last[case.name] for case in cases if case.name in last]
        outcomes = Counter(str(own.outcome) for own in attempts) + Counter(missing=len(cases) - len(attempts))
        print(f"{file}: {len(scripts[file])} listed; {dict(outcomes)}")
        for message in {own.message[:200] for own in attempts if own.message}:
            print(f"    {message}")
    timed = [own for own in last.values() if own.measurements]
    ends = sorted(own.started + own.duration for own in timed)
    print(f"Measured {len(timed)} cases in {seconds:.0f} s, on {timed[0].environment['device']}.")
    for count in sorted({max(1, part * len(ends) // PARTS) for part in range(1, PARTS + 1)}):
        print(f"    {count} after {ends[count - 1] - min(own.started for own in timed):.0f} s")


def time_script(cases, turn):
    """Runs the script by itself, with none of our stand-ins. Its calls come in the order of the listing."""
    import triton.testing

    wanted = {Locator.parse(case.locator).position: case.name for case in cases}
    real, found, positions = triton.testing.do_bench, {}, itertools.count()

    def do_bench(*args, **kwargs):
        if is_inside_autotuner():
            return real(*args, **kwargs)
        given = inspect.signature(real).bind(*args, **kwargs).arguments
        answer = real(**given | {"warmup": 0, "rep": 0})  # compiles, outside any turn
        if name := wanted.get(next(positions)):
            samples = turn(real, **given | {"quantiles": None, "return_mode": "all"})
            found[name] = [milliseconds / 1000 for milliseconds in samples]
        if len(found) == len(wanted):
            raise AllTimed
        return answer

    triton.testing.do_bench = do_bench
    config = open_project().config
    os.chdir(shutil.copytree(".", Path("..", str(os.getpid())), ignore=shutil.ignore_patterns(".tracker")))
    file = Path(cases[0].file).resolve()
    write_metadata(Path.cwd(), Path(".metadata"))  # as if the library were installed
    sys.path[:0] = map(os.path.abspath, [file.parent, *config.pythonpath, ".metadata"])
    sys.argv[:] = [str(file), *next(iter(config.scripts.values())).args]
    with contextlib.suppress(AllTimed), contextlib.redirect_stdout(None):
        runpy.run_path(str(file), run_name="__main__")
    return found


def spread(scripts, each):
    if len(scripts) != 1:
        sys.exit("`spread` takes one script. Choose it with -k.")
    cases = evenly(*scripts.values(), each)
    rows = timer_spread.our_rows(Path.cwd(), 1, choosing(cases))
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    timer_spread.report(rows + timer_spread.peer_rows("do_bench", functools.partial(time_script, cases)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("check", choices=["survey", "spread"])
    parser.add_argument("--each", type=int, default=12, metavar="N")
    parser.add_argument("-k", action="append", dest="patterns", metavar="PATTERN")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    os.environ.pop("TRACKER_STORE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(
            shutil.copytree(
                arguments.clone, Path(folder, "library"), ignore=shutil.ignore_patterns(".tracker")
            )
        )
        if not Path("tracker.toml").exists():
            tracker("init")
        check = survey if arguments.check == "survey" else spread
        check(cases_by_script(arguments.patterns), arguments.each)


if __name__ == "__main__":
    main()
