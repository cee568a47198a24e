"""Inductor's real tuners, each time in a new process with cold caches, as on a comparison's sides."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from torch._inductor.fx_passes.pad_mm import pad_mm

from tests.conftest import REPOSITORY
from tracker.harness.tuning.inductor_calls import describe_call


def choose(folder, side, rows, *kinds):
    command = [sys.executable, Path(__file__).with_name("inductor_choices.py"), folder / "kept", str(rows)]
    variables = {
        "TORCHINDUCTOR_CACHE_DIR": str(folder / side),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "PYTHONPATH": str(REPOSITORY),
    }
    done = subprocess.run([*command, *kinds], env=os.environ | variables, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


def test_each_time_is_measured_once_on_a_quiet_card_until_what_is_timed_changes(tmp_path):
    base = choose(tmp_path, "base", 64, "padding", "descent", "templates")
    head = choose(tmp_path, "head", 64, "padding", "descent", "templates")
    assert all(base["held"]) and head["held"] == []
    assert head["chosen"] == base["chosen"]

    times = [time for pair in base["chosen"]["padding"] for time in pair]
    times += base["chosen"]["descent"][:-1] + base["chosen"]["templates"]
    assert len(set(times)) == len(times) == len(base["held"])  # no candidate got another's time
    assert len({*base["by_a_benchmark"], *head["by_a_benchmark"]}) == 4

    edited = choose(tmp_path, "edited", 128, "padding", "descent")
    new_times = [time for pair in edited["chosen"]["padding"] for time in pair] + edited["chosen"]["descent"]
    assert set(times).isdisjoint(new_times)


def test_a_call_that_holds_something_unknown_is_never_taken_for_another():
    assert describe_call(pad_mm, [torch.ones(2)]) != describe_call(pad_mm, [torch.ones(3)])
    assert describe_call(pad_mm, [object()]) is None
    assert describe_call(lambda: None) is None  # its code may differ between the sides
