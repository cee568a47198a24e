"""Times `tracker import` on generated plain CSVs: python tests/benchmarks/import_speed.py [ROWS...]"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = 500
# Rows for each process; 0 leaves the column out, so that each row is an attempt.
LAYOUTS = {"no process column": 0, "10 samples a process": 10, "1 sample a process": 1}


def write_history(path, rows, samples):
    noise = random.Random(0)
    with path.open("w") as file:
        file.write("commit,case,value,unit,target" + ",process" * bool(samples) + "\n")
        for row in range(rows):
            commit, case = divmod(row // (samples or 1), CASES)
            value = (case + 1) * noise.gauss(1, 0.01)
            process = f",p{commit}" * bool(samples)
            file.write(f"{commit:040x},softmax[n={case}],{value:.6f},us,h100{process}\n")


def measure(folder):
    started = time.perf_counter()
    command = [sys.executable, "-m", "tracker", "import", "history.csv", "--store", "store"]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "the import failed"
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    print(f"{'layout':22}{'rows':>10}{'wall s':>8}{'CPU s':>8}{'peak MiB':>10}")
    for layout, samples in LAYOUTS.items():
        for rows in [int(argument) for argument in sys.argv[1:]] or [250_000, 1_000_000]:
            with tempfile.TemporaryDirectory() as folder:
                write_history(Path(folder, "history.csv"), rows, samples)
                wall, cpu, memory = measure(folder)
            print(f"{layout:22}{rows:>10,}{wall:8.1f}{cpu:8.1f}{memory:10.0f}", flush=True)


if __name__ == "__main__":
    main()
