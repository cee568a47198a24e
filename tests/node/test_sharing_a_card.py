"""Scripts of any size share a card: none fails for another's memory, and none waits long for it."""

import copy
import random

import pytest

from tests.node.simulated_card import CARD, TURNS_NOTICE, Call, Script, simulate, sweep

FIRST_LOOK = 3


def light_script(chance):
    peak = chance.uniform(0.5, 4)
    return sweep(peak * chance.uniform(0.2, 0.5), peak, chance.choice([0.05, 1.2, 2.4]), sizes=3, rounds=4)


def heavy_script(chance):
    peak = chance.uniform(15, 0.9 * CARD)
    return sweep(peak * chance.uniform(0.1, 0.5), peak, 0.05, rounds=4, timed=0.5)


def library(seed):
    chance = random.Random(seed)
    light = [light_script(chance) for _ in range(chance.randint(10, 24))]
    heavy = [heavy_script(chance) for _ in range(chance.randint(2, 5))]
    return light, heavy, chance.sample(light + heavy, len(light) + len(heavy))


@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize("seed", range(8))
def test_every_call_is_timed_once_and_heavy_scripts_hold_up_no_light_ones(seed, sides):
    light, heavy, scripts = library(seed)
    groups = copy.deepcopy([light, *([script] for script in heavy)])
    apart = sum(simulate(group, sides).seconds for group in groups)

    together = simulate(scripts, sides)

    assert not together.failed
    assert list(map(len, together.reports.values())) == [1] * sides * sum(len(own.calls) for own in scripts)
    assert together.seconds < 1.6 * apart


def test_a_call_that_no_card_holds_fails_alone():
    light, _, _ = library(0)
    found = simulate([sweep(4, 1.5 * CARD, 0.05, rounds=1), *light], 2)
    assert found.failed == {"script0[n=3]", "script0"}
    assert len(found.reports) == 2 * (4 + sum(len(script.calls) for script in light))


def erratic_script(chance):
    calls = []
    for _ in range(chance.randint(1, 7)):
        peak = chance.choice([1, 1, 2, 5, 40, chance.uniform(5, 74), 76.5])
        seconds = chance.choice([0.05, 2]), chance.choice([0.05, 3]), 0.1
        calls.append(Call(peak * chance.uniform(0.1, 0.7), peak, *seconds))
    return Script(calls, is_known=chance.random() < 0.5)


def test_with_followers_no_call_that_fits_alone_fails_and_attempts_come_in_pairs():
    followed = 0
    for seed in range(200):
        chance = random.Random(seed)
        scripts = [erratic_script(chance) for _ in range(chance.randint(1, 4))]
        found = simulate(scripts, 2, processes=FIRST_LOOK, importing=chance.uniform(0, 40))
        assert not found.failed, seed
        assert len(found.reports) == 2 * sum(len(script.calls) for script in scripts)
        for (case, side), reports in found.reports.items():
            seeds = sorted(report.facts.seed for report in reports)
            assert seeds == sorted(report.facts.seed for report in found.reports[case, 1 - side]), seed
            assert len(set(seeds)) == len(seeds) <= FIRST_LOOK
            followed += len(seeds) == FIRST_LOOK
    assert followed > 10


def test_a_pass_that_waited_heeds_what_another_pass_of_its_script_learnt():
    script = Script([Call(20, 62, 0.1, 0.1, 0.1)])
    assert not simulate([script, script], 2).failed


def test_a_long_set_up_is_named_again_after_another_script_has_been_timed():
    slow = Script([Call(1, 1, set_up=100, first=1, timed=0.1)])

    waits = simulate([slow, sweep(1, 2, 0.05)], 1).waits

    assert waits["running the set-up of script0"] > 99
    assert TURNS_NOTICE not in waits
