"""Scripts of any size share a card: none fails for another's memory, and none waits long for it."""

import copy
import random

import pytest

from tests.node.simulated_card import CARD, simulate, sweep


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
    apart = sum(simulate(group, sides) for group in groups)

    together = simulate(scripts, sides)

    for script in scripts:
        assert not script.failed
        assert len(script.timed) == sides * len(script.calls)
    assert together < 1.6 * apart


def test_a_call_that_no_card_holds_fails_alone():
    light, _, _ = library(0)
    too_large = sweep(4, 1.5 * CARD, 0.05, rounds=1)
    simulate([too_large, *light], 2)
    assert min(too_large.failed) == len(too_large.calls) - 1
    assert len(too_large.timed) == 2 * (len(too_large.calls) - 1)
    assert not any(script.failed for script in light)
