import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.harness.process.messages import TurnTaken
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import Case, WorkItem
from tracker.node.waves import ItemProgress, are_far_apart, next_wave, wants_another_turn


def progress(case, processes, index=0, memory_need=0):
    return ItemProgress(
        index, WorkItem(None, Case(case, "suite"), processes), retries=2, memory_need=memory_need
    )


def wave_of(items, processes=10, parallel=16, memory=100):
    return [entry.index for entry in next_wave(items, processes=processes, parallel=parallel, memory=memory)]


def test_whole_cases_fill_a_wave():
    assert (
        wave_of([progress(name, 3, index) for index, name in enumerate("abcd")])
        == [0] * 3 + [1] * 3 + [2] * 3
    )


def test_the_sides_of_a_case_alternate_when_they_do_not_fit():
    assert wave_of([progress("a", 10, 0), progress("a", 10, 1)], processes=4) == [0, 1, 0, 1]


def test_memory_limits_a_wave_but_never_empties_it():
    assert wave_of([progress("a", 3, memory_need=40)]) == [0, 0]
    assert wave_of([progress("a", 3, memory_need=400)]) == [0]


def test_a_case_that_ran_out_of_memory_goes_alone():
    hungry = progress("b", 3, 1)
    hungry.alone = True
    assert wave_of([progress("a", 2), hungry]) == [0, 0]
    assert wave_of([hungry, progress("c", 2)]) == [1]


@pytest.mark.parametrize(("outcome", "known"), [(Outcome.SKIPPED, False), (Outcome.FAILED, True)])
def test_skips_and_known_failures_are_not_retried(outcome, known):
    item = progress("a", 3)
    item.count(AttemptReport(case="a", outcome=outcome, known=known), retry=False)
    assert item.wanted == 0


@given(st.integers(1, 6), st.floats(0, 1), st.randoms(use_true_random=False))
def test_any_mix_of_outcomes_ends_and_a_failure_is_retried(processes, failure_rate, random):
    item, made = progress("a", processes), 0
    while wave := wave_of([item]):
        retry = item.failures > 0
        for _ in wave:
            outcome = Outcome.CRASHED if random.random() < failure_rate else Outcome.PASSED
            item.count(AttemptReport(case="a", outcome=outcome), retry=retry)
        made += len(wave)
        assert made <= 3 * processes + 4
    assert item.passes or item.retried >= 2


@pytest.mark.parametrize(
    ("times", "goes_on"),
    [([100, 100.9], False), ([100, 101.1], True), ([101.1, 100], True), ([100, None], False), ([100], False)],
)
def test_a_screen_goes_on_while_its_sides_differ_and_can_afford_it(times, goes_on):
    assert wants_another_turn([TurnTaken(False, 2, time) for time in times]) is goes_on


@pytest.mark.parametrize(
    ("base", "head", "stops"),
    [
        ([100], [200], False),
        ([100, 101], [112, 113], True),
        ([100, 103], [112, 130], False),
        ([100, 100, 100], [105, 105, 105], False),
        ([100, 100.2, 100, 100], [101.5, 102, 101.4, 102], True),
        ([100, 100.2, 100, 100], [101.5, 102, 100.9, 102], False),
    ],
)
def test_sides_that_are_far_apart_in_every_turn_need_no_more(base, head, stops):
    turns = [TurnTaken(True, 2, times=times) for times in (base, head)]
    assert are_far_apart(turns) is are_far_apart(turns[::-1]) is stops
    assert not are_far_apart(turns[:1])
