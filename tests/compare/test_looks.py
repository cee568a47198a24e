"""Each pair takes its own looks, in as few requests as the longest of them needs."""

import random
from types import SimpleNamespace

import pytest

from tracker.compare.sequential import CasePair, CaseSide, measure_in_looks
from tracker.model.facts import Attempt, Outcome
from tracker.model.work import Case

LOOKS = 3, 6, 10


class CountingDevice:
    target = "cpu"

    def __init__(self, first_attempts):
        self.first_attempts, self.requests = first_attempts, []

    def take_first_attempts(self, revision, case):
        return passes(case, self.first_attempts[case.name])

    def measure(self, items, *, fresh, **_):
        self.requests.append((fresh, {item.case.name for item in items}))
        return [passes(item.case, item.processes) for item in items]


def passes(case, count):
    return [Attempt(case=case.name, outcome=Outcome.PASSED) for _ in range(count)]


@pytest.mark.parametrize("seed", range(30))
def test_no_pair_waits_for_anothers_look(seed):
    chance = random.Random(seed)
    names = [f"case{number}" for number in range(chance.randint(1, 4))]
    had = {name: chance.randint(0, LOOKS[0]) for name in names}
    enough = {name: chance.choice(LOOKS) for name in names}
    revision = SimpleNamespace(commit="", snapshot="")
    pairs = [CasePair(*(CaseSide(revision, Case(name, "")) for _ in range(2))) for name in names]
    device = CountingDevice(had)

    measure_in_looks(device, pairs, LOOKS, lambda pair: pair.head.full_passes < enough[pair.case.name])

    needed = {name: [size for size in LOOKS if had[name] < size <= enough[name]] for name in names}
    assert len(device.requests) == max(map(len, needed.values()))
    for pair in pairs:
        name = pair.case.name
        assert pair.settled and pair.base.full_passes == pair.head.full_passes == enough[name]
        are_fresh = [fresh for fresh, cases in device.requests if name in cases]
        assert all(fresh for fresh, size in zip(are_fresh, needed[name], strict=True) if size == LOOKS[1])
