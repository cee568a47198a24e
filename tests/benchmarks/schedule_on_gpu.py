"""Lets `tracker schedule` alone find the example library's planted slowdowns, on a Ray started apart.

    python tests/benchmarks/schedule_on_gpu.py [--target T] [--out FOLDER]

On the first night the store is empty and the trunk is sound. By the second, nine commits have landed, two
of them slow, and only the newest is to be kept measured. So the schedule must see, confirm and bisect both.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(REPOSITORY))

from tests.cluster.local_cluster import LocalCluster  # noqa: E402

PLANTED = {"more-work": "equilibrium", "lost-fusion": "bias_gelu"}
NIGHTS = [("more-work^", "4", "120s"), ("main~6", "1", "240s")]  # the trunk's tip, --commits and --budget


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", help="default: the cluster's GPU")
    parser.add_argument("--out", type=lambda text: Path(text).resolve(), help="keeps the reports and store")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
    started = time.monotonic()
    gpus = int(arguments.target != "cpu")
    with tempfile.TemporaryDirectory() as folder, LocalCluster(cpus=1, gpus=gpus) as cluster:
        print(f"Ray started apart in {time.monotonic() - started:.0f} s.")
        root, out = Path(folder, "tinykernels"), arguments.out or Path(folder)
        out.mkdir(parents=True, exist_ok=True)
        script = REPOSITORY / "examples/kernel_library/make_history.py"
        subprocess.run([sys.executable, script, root], check=True, stdout=subprocess.DEVNULL)
        env = os.environ | cluster.env | {"TRACKER_STORE": str(out / "store"), "TRACKER_CACHE": folder}

        def git(*words):
            return subprocess.check_output(["git", *words], cwd=root, text=True).strip()

        def tracker(*words, **options):
            print(f"\n$ tracker {' '.join(words)}")
            return subprocess.run([sys.executable, "-m", "tracker", *words], cwd=root, env=env, **options)

        culprits = {tag: git("rev-parse", tag) for tag in PLANTED}
        words = ["--address", cluster.address, "--quick", *(f"-k{name}" for name in PLANTED.values())]
        words += ["--target", arguments.target] if arguments.target else []
        for tip, commits, budget in [(git("rev-parse", tip), *rest) for tip, *rest in NIGHTS]:
            git("reset", "--quiet", "--hard", tip)
            began = time.monotonic()
            limits = "--commits", commits, "--budget", budget
            done = tracker("schedule", *words, *limits, "--json", stdout=subprocess.PIPE)
            report = json.loads(done.stdout or sys.exit("The schedule printed no report."))
            print(f"Exit {done.returncode} after {time.monotonic() - began:.0f} s: {report['targets']}")
            (out / f"schedule-{tip[:10]}.json").write_bytes(done.stdout)
        tracker("regressions", "--all")

    named = {i["first_bad"]: i for i in report["incidents"] if not (i["untested"] or i["provisional"])}
    found = {
        tag: any(kernel in row["case"] for row in named.get(culprits[tag], {}).get("cases", ()))
        for tag, kernel in PLANTED.items()
    }
    for tag, passed in found.items():
        print(f"{'PASS' if passed else 'FAIL'}: an incident names {tag}, {culprits[tag][:10]}.")
    others = len(report["incidents"]) - sum(found.values())
    print(f"Other open incidents: {others}. {time.monotonic() - started:.0f} s in all.")
    sys.exit(not all(found.values()))


if __name__ == "__main__":
    main()
