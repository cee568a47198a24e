"""Triton's real autotuner around a stand-in kernel, each time in a new process."""

import json
import subprocess
import sys

SCRIPT = """
import contextlib, json, os, sys, types
sys.modules["torch._inductor"] = None  # slow to import, and not under test
from pathlib import Path
import triton
from triton.runtime.autotuner import Autotuner
from tracker.harness.tuning.autotune import Autotuning
from tracker.harness.tuning.kept_times import KeptTimes

folder, source, quickest = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
events = []

@contextlib.contextmanager
def hold_card():
    events.append("hold")
    yield
    events.append("leave")

def fn(n): ...

class Kernel(triton.KernelInterface):
    def __init__(self):
        self.fn, self.src, self.cache_key = fn, source, source
    def run(self, n, BLOCK, warmup=False, **options):
        events.append(f"{'compile' if warmup else 'launch'} {BLOCK}")
        if "die" in sys.argv:
            os._exit(0)
        return types.SimpleNamespace(_init_handles=lambda: 1 / (BLOCK != 32))  # 32 does not fit the card

def race(call, quantiles):
    call()
    return [1.0 if events[-1] == f"launch {quickest}" else 2.0] * 3

autotuning = Autotuning(KeptTimes(folder, "card", hold_card), lambda note, **_: note and events.append(note))
if "threads" in sys.argv:
    autotuning.triton.cores = 2
configs = [triton.Config({"BLOCK": size}) for size in (32, 64, 128)]
Autotuner(Kernel(), ["n"], configs, ["n"], None, None, do_bench=race)[(1,)](1000)
print(json.dumps({"events": events, "summary": autotuning.triton.summary()}))
"""


def tune(folder, source, quickest, *words):
    command = [sys.executable, "-c", SCRIPT, str(folder), source, str(quickest), *words]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_a_choice_is_made_once_with_the_card_held_and_lasts_until_the_kernel_changes(tmp_path):
    first = tune(tmp_path, "one", 128)
    events = first["events"]
    assert first["summary"].startswith("fn: BLOCK=128, num_warps=4")
    assert (
        events.index("compile 128") < events.index("hold") < events.index("launch 64") < events.index("leave")
    )
    assert events[events.index("launch 64") - 1].startswith("autotune candidate BLOCK=64")

    kept = {"events": ["launch 128"] * 2, "summary": first["summary"]}  # once as in a race
    kept["events"][:0] = [events[events.index("compile 128") - 1], "compile 128"]
    assert tune(tmp_path, "one", 64) == kept
    assert "BLOCK=64" in tune(tmp_path, "two", 64)["summary"]


def test_threads_are_used_again_after_a_process_died_among_them(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path, "one", "128", "threads", "die"], check=True)
    found = tune(tmp_path, "one", 128, "threads")
    assert found["events"][:2] == ["autotune candidates of fn", "compile 32"]
    assert "BLOCK=128" in found["summary"]
