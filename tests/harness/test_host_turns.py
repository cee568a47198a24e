"""How many turns a call gets for its host time, and what figure they give."""

import random
import threading
from types import SimpleNamespace

import pytest

from tracker.harness.process import messages
from tracker.harness.timing.host_turns import HostTurns
from tracker.model.details import Details
from tracker.node import turns


def measure(new_turn, device_time):
    host, count = HostTurns(), 0
    while not count or host.wants_more(device_time):
        samples = new_turn()
        host.add(samples, sum(samples))
        count += 1
    return host.value, count


@pytest.mark.parametrize("seed", range(50))
def test_slow_spells_and_interruptions_leave_the_figure_alone(seed):
    chance = random.Random(seed)
    quiet, has_spell = chance.uniform(20e-6, 250e-6), iter([True, False] * 8)

    def new_turn():
        spell = chance.uniform(1.05, 1.4) if next(has_spell) else 1
        return [quiet * spell + 20e-6 * (chance.random() < 0.2) for _ in range(16)]

    assert measure(new_turn, 5e-6) == (pytest.approx(quiet), 16)


@pytest.mark.parametrize(
    ("seconds", "device_time", "count"),
    [(100e-6, 5e-6, 4), (0.01, 0.0099, 1), (0.01, 0.005, 4), (0.07, 0.005, 2), (1, 0.005, 1)],
)
def test_a_steady_or_long_call_gets_few_turns(seconds, device_time, count):
    assert measure(lambda: [seconds], device_time) == (seconds, count)


def test_a_device_with_no_host_time_wants_no_turn():
    assert measure(list, 1e-3) == (0, 1)


def test_both_sides_take_a_host_turn_while_either_wants_one(monkeypatch):
    def attempt(case, host_turns):
        progress = SimpleNamespace(screened=False, item=SimpleNamespace(case=SimpleNamespace(name=case)))
        return SimpleNamespace(
            progress=progress, facts=Details(), seed=1, fault=None, host_turns=host_turns, commands=[]
        )

    def obey(attempt, _, command):
        attempt.commands.append(type(command))
        if isinstance(command, messages.Finish):
            return None
        taken = len(attempt.commands)
        return messages.TurnTaken(taken < 2, wants_host_turn=taken < 2 + attempt.host_turns)

    monkeypatch.setattr(turns, "run_alone", obey)
    wave = [attempt("drifting", 3), attempt("drifting", 0), attempt("steady", 0)]

    ended = list(turns.TurnTaker(gpu=False, stop=threading.Event(), emit=print).time(wave))

    steady = [messages.TakeTurn] * 2 + [messages.Finish]
    drifting = [messages.TakeTurn] * 2 + [messages.TakeHostTurn] * 3 + [messages.Finish]
    assert [own.commands for own in wave] == [drifting, drifting, steady]
    assert len(ended) == len(wave)
