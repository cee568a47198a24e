"""The order of a round's calls, which needs no card."""

from types import SimpleNamespace

import pytest
import torch

from tracker import Workload
from tracker.harness.timing import gpu_timers
from tracker.harness.timing.rounds import Round


@pytest.mark.parametrize(
    ("repeats", "is_checked", "order"),
    [
        (3, True, "call call call call check-4 call check-5"),
        (3, False, "call call call call"),
        (0, True, "call check-1"),
    ],
)
def test_no_check_comes_before_a_sample_of_its_round(monkeypatch, repeats, is_checked, order):
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(gpu_timers, "_elapsed", lambda call: (1e-6, call()))
    steps = []

    def run():
        steps.append("call")
        return steps.count("call")

    def check(_, result):
        steps.append(f"check-{result}")

    case = SimpleNamespace(build=lambda device: Workload(run), seed=lambda seed: None)
    round_ = Round(case, torch.device("cpu"), 0, check if is_checked else None)
    turn = gpu_timers.EventTimer(SimpleNamespace(cool=lambda seconds: None)).measure([round_], repeats)
    assert " ".join(steps) == order
    assert [len(samples) for samples in turn.rounds] == [repeats or 1]
