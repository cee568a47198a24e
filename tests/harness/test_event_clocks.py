"""Where a timer on CUDA events has its calls measured, with stand-ins for the events and the graph."""

import contextlib
import random
import time
import timeit
from types import SimpleNamespace

import pytest
import torch

from tracker.harness.cases.scripts import own_timers
from tracker.harness.cases.scripts.own_timers import OwnTimers, TimerSite


@pytest.fixture
def card(monkeypatch):
    """It undoes what watching the clocks does to the process."""

    class Event:
        def __new__(cls, enable_timing=False, blocking=False):
            return super().__new__(cls)

        def record(self, stream=None):
            return

        def elapsed_time(self, end_event):
            return 1.0

    for name in ("perf_counter", "monotonic", "time", "process_time"):
        for clock in (name, f"{name}_ns"):
            monkeypatch.setattr(time, clock, getattr(time, clock))
    monkeypatch.setattr(timeit, "default_timer", timeit.default_timer)
    monkeypatch.setattr(timeit.Timer, "timeit", timeit.Timer.timeit)
    monkeypatch.setattr(torch.cuda, "Event", Event)
    card = SimpleNamespace(doing="")
    monkeypatch.setattr(own_timers, "_is_capturing", lambda: card.doing == "capturing")
    return card


class Watcher:
    repeating = contextlib.nullcontext

    def __init__(self, card, known_times):
        self.card, self.stops = card, []
        self.answers = SimpleNamespace(recall=lambda _: known_times, settle=lambda _, times, __: times)

    def is_outside_calls(self):
        return True

    def entering_timer(self):
        return contextlib.nullcontext(TimerSite("", [], is_tuning=False))

    def stop_in(self, call):
        self.stops.append((call.provider, "graph" if call.as_graph else self.card.doing))
        return ""

    @contextlib.contextmanager
    def hold_device(self):
        torch.cuda.Event(enable_timing=True).record()  # as the probe for a quiet card does
        yield


def wait_for_a_stream():
    torch.cuda.Event().record()


def make_timer(card, chance, *, replays):
    def prepare(call):
        card.doing = "warming up"
        for _ in range(chance.randint(0, 4)):
            chance.choice([call, wait_for_a_stream, torch.cuda.Event(blocking=True).record])()
        if replays:
            card.doing = "capturing"
            call()

    def timer(calls):
        for call in calls.values():
            prepare(call)
        card.doing = "timing"
        for call in calls.values():
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(True)
            start.record()
            if not replays:
                call()
            end.record()
        card.doing = "done"
        return start.elapsed_time(end)

    return timer


@pytest.mark.parametrize("known_times", [None, [1.0]], ids=["first process", "later process"])
@pytest.mark.parametrize("replays", [False, True], ids=["calls", "graphs"])
def test_every_process_measures_what_the_timer_times(card, replays, known_times):
    watcher = Watcher(card, known_times)
    timers = OwnTimers(watcher)
    for seed in range(30):
        chance = random.Random(seed)
        calls = {f"provider{at}": lambda: None for at in range(chance.randint(1, 3))}
        watcher.stops.clear()

        timers.wrap(make_timer(card, chance, replays=replays))(calls)

        assert watcher.stops == [(name, "graph" if replays else "timing") for name in calls], seed
