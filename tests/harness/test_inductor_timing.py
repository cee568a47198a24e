"""Inductor's real tuners, each time in a new process with cold caches, as on a comparison's sides."""

import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch._inductor.fx_passes.pad_mm import pad_mm

from tests.conftest import REPOSITORY
from tracker.harness.tuning.inductor_calls import describe_call
from tracker.harness.tuning.inductor_timing import InductorTiming
from tracker.harness.tuning.kept_times import KeptTimes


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


@given(st.lists(st.sets(st.integers(0, 5), min_size=1), min_size=1), st.randoms(use_true_random=False))
def test_a_template_has_one_time_whichever_others_have_failed_to_compile(lookups, random):
    choices = [Mock(hash_key=f"template {number}".strip) for number in range(6)]

    def lookup(cache, some, op, inputs, benchmark):
        return {choice: benchmark() for choice in some}

    with tempfile.TemporaryDirectory() as folder:
        timing = InductorTiming(KeptTimes(Path(folder), "card", contextlib.nullcontext))
        timing._time_choices(lookup, None, choices, "mm", "", lambda: math.inf)  # the card was full
        told = set()
        for numbers in lookups:
            some = [choices[number] for number in numbers]
            told |= timing._time_choices(lookup, None, some, "mm", "", random.random).items()
        assert len(told) == len(set().union(*lookups)) and all(time < math.inf for _, time in told)


def test_a_call_that_holds_something_unknown_is_never_taken_for_another():
    assert describe_call(pad_mm, [torch.ones(2)]) != describe_call(pad_mm, [torch.ones(3)])
    assert describe_call(pad_mm, [object()]) is None
    assert describe_call(lambda: None) is None  # its code may differ between the sides
