"""How reading the history grows with the store.

    python tests/benchmarks/history_scale.py FOLDER [--commits 1000] [--otava PYTHON]

Builds a synthetic store in FOLDER (kept for the next call), compacts it, and times each question in a
process of its own. PYTHON is an interpreter that has apache-otava, which is timed on a sample of the series.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from tracker.history.history import History
from tracker.model.facts import Attempt, Commit, Measurement, Outcome, Plan, new_run_id
from tracker.model.records import TrunkTip
from tracker.project.project import Project
from tracker.series.batch import SeriesBatch
from tracker.series.detect.steps import detect
from tracker.store.files import Folder
from tracker.store.parts import write_part
from tracker.store.schema import ATTEMPTS
from tracker.store.write_order import new_name
from tracker.thresholds import GPU_THRESHOLD

SERIES, SAMPLES, SHAPES = 10_000, 30, 100
CASES = [f"kernel{n // SHAPES:03d}[dtype=bf16,n={n % SHAPES}]" for n in range(SERIES)]
SUITES = [f"suite{n // 1000}" for n in range(SERIES)]
ENVIRONMENT = {
    "host": "gpu-1",
    "node": "3f2a1c9d",
    "device": "NVIDIA H100 80GB HBM3",
    "gpu_id": "GPU-5e1f",
    "driver": "580.65",
    "torch": "2.11.0",
    "triton": "3.6.0",
    "python": "3.12.3",
}
OTAVA = """
import json, sys, time
from otava.analysis import compute_change_points
series = json.load(sys.stdin)
start = time.process_time()
for values in series:
    compute_change_points(values)
print((time.process_time() - start) / len(series))
"""


def made_up_times(commits):
    """Noise of 0.2–2%, 0.5% of outliers, and a step in one benchmark's 100 shapes every 5 commits."""
    random = np.random.default_rng(0)
    levels = random.uniform(-11, -6, SERIES)
    noise = np.exp(random.uniform(np.log(0.002), np.log(0.02), SERIES))
    for position in range(commits):
        if position % 5 == 4:
            first = random.integers(SERIES // SHAPES) * SHAPES
            levels[first : first + SHAPES] += random.choice([-1, 1]) * random.uniform(0.02, 0.2)
        outliers = (random.random(SERIES) < 0.005) * random.uniform(0.05, 0.5, SERIES)
        yield np.exp(levels + random.normal(0, noise) + outliers)


def one_run():
    """The columns that every commit shares."""
    attempts = [
        Attempt(
            number=n,
            target="h100",
            suite=suite,
            case=case,
            outcome=Outcome.PASSED,
            measurements=[Measurement("time", 1.0, "s", timer="device_trace")],
            environment=ENVIRONMENT,
            details={
                "source": f"{n // SHAPES:012x}",
                "flops": str(n << 20),
                "dtype": "bf16",
                "clock_mhz": "1980",
            },
        )
        for n, (case, suite) in enumerate(zip(CASES, SUITES, strict=True))
    ]
    return ATTEMPTS.encode(attempts, "", 0)


def add_commit(project, rows, position, times):
    """Writes the same files as a run, without a Python object a row. One attempt in 2,000 crashes."""
    random = np.random.default_rng(position)
    commit, run, batch, now = f"{position:040x}", new_run_id(), new_name(), time.time()
    samples = np.round(times[:, None] * random.normal(1, 0.01, (SERIES, SAMPLES)) / 32e-9) * 32e-9
    each = np.arange(SERIES + 1, dtype=np.int32)
    metrics = rows["metrics"].chunk(0).flatten()
    fields = [
        pa.array(times) if field.name == "value" else metrics.field(field.name) for field in metrics.type
    ]
    columns = {
        **{
            name: pa.repeat(text, SERIES)
            for name, text in (("commit", commit), ("run", run), ("batch", batch))
        },
        "started": pa.array(int(now * 1e6) + np.arange(SERIES)),
        "outcome": pa.array(np.where(random.random(SERIES) < 0.0005, "crashed", "passed")),
        "metrics": pa.ListArray.from_arrays(
            each, pa.StructArray.from_arrays(fields, fields=list(metrics.type))
        ),
        "samples": pa.ListArray.from_arrays(each, pa.ListArray.from_arrays(each * SAMPLES, samples.ravel())),
    }
    table = pa.table({name: columns.get(name, rows[name]) for name in rows.column_names}).cast(rows.schema)
    store = project.store
    store.add_commits([Commit(id=commit, parents=[f"{position - 1:040x}"] if position else [], time=now)])
    store.add_record(TrunkTip(commit, "main"))
    store.add_plans([Plan(run=run, commit=commit, target="h100", started=now, cases=CASES, suites=SUITES)])
    write_part(Folder(store.location), ATTEMPTS, batch, [table])
    return run


def timed(title, folder, *arguments):
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read().decode()
    assert status == 0, title
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{title:44}{seconds:8.2f} s {cpu:8.2f} CPU s {usage.ru_maxrss / 2**20:6.2f} GiB", flush=True)
    return text


def questions(folder):
    """What a dashboard asks, in one process."""

    def ask(title, question):
        start, cpu = time.perf_counter(), time.process_time()
        answer = question()
        print(f"  {title:42}{time.perf_counter() - start:8.3f} s {time.process_time() - cpu:8.3f} CPU s")
        return answer

    project = Project.open(folder=folder)
    history = ask("open the history", lambda: History(project))
    middle = history.trunk.commits[len(history.trunk.commits) // 2].id
    ask("one series", lambda: history.series(CASES[4321], "h100"))
    ask("one commit's summary, as the first question", lambda: history.commit(middle))
    ask("another commit's summary", lambda: history.commit(history.trunk.commits[9].id))
    ask(
        "overview: incidents, alarms and grid",
        lambda: (history.incidents(), history.alarms(), history.grid()),
    )
    ask("search", lambda: history.search("kernel04 n=7"))
    ask("refresh, with nothing new", history.refresh)
    ask("store: every attempt of one case", lambda: project.store.attempts(cases=[CASES[4321]]))
    ask("store: every failed attempt", lambda: project.store.attempts(outcomes=["crashed"]))
    ask("store: every attempt of one commit", lambda: project.store.attempts(commits=[middle]))


def detection(commits):
    """The same work as Otava's: series in memory, on one core."""
    series = np.array(list(made_up_times(commits))).T
    start = time.process_time()
    for some in np.array_split(series, 1 + series.size // 500_000):
        detect(SeriesBatch.of(list(some), GPU_THRESHOLD))
    print(f"Kernel Tracker, in memory: {time.process_time() - start:.1f} CPU s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--commits", type=int, default=1000)
    parser.add_argument("--otava")
    parser.add_argument("--part", choices=["build", "add", "questions", "detection"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["TRACKER_CACHE"] = str(folder / "cache")
    os.environ["TRACKER_STORE"] = str(folder / ".tracker")
    project = Project.open(folder=folder)
    if options.part == "questions":
        return questions(folder)
    if options.part == "detection":
        return detection(len(project.store.commits()))
    if options.part:
        first = len(project.store.commits())
        last = options.commits if options.part == "build" else first + 1
        rows = one_run()
        for position, times in enumerate(made_up_times(last)):
            if position >= first:
                add_commit(project, rows, position, times)
        return None

    # Children start with their parent's peak memory, so this process holds no data.
    itself = [str(Path(__file__).resolve()), str(folder), "--commits", str(options.commits), "--part"]
    subprocess.run([sys.executable, *itself, "build"], check=True)
    timed("tracker compact", folder, "-m", "tracker", "compact")
    commits = len(project.store.commits())
    size = sum(path.stat().st_size for path in (folder / ".tracker").rglob("*.parquet"))
    print(f"{SERIES:,} series × {commits:,} commits, {size / SERIES / commits:.0f} bytes a row")
    shutil.rmtree(folder / "cache", ignore_errors=True)
    regressions = "-m", "tracker", "regressions", "--json"
    found = json.loads(timed("full analysis (tracker regressions, no cache)", folder, *regressions))
    print(f"  {len(found['incidents']):,} incidents")
    timed("the same, with nothing new", folder, *regressions)
    subprocess.run([sys.executable, *itself, "add"], check=True)
    timed("the same, after one new commit", folder, *regressions)
    timed("tracker.load_results()", folder, "-c", "import tracker; tracker.load_results()")
    print(timed("a reader's questions", folder, *itself, "questions"), end="")
    print(timed("detection alone, with making up the series", folder, *itself, "detection"), end="")
    if options.otava:
        sample = np.array([times[::199].copy() for times in made_up_times(commits)]).T
        done = subprocess.run(
            [options.otava, "-c", OTAVA],
            input=json.dumps(sample.tolist()),
            text=True,
            stdout=subprocess.PIPE,
            check=True,
        )
        print(f"Otava, in memory: {float(done.stdout) * SERIES:,.0f} CPU s, scaled from {len(sample)} series")
    return None


if __name__ == "__main__":
    main()
