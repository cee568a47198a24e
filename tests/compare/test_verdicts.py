import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.benchmarks import replay_noise
from tracker.compare.stats.estimate import estimate
from tracker.compare.stats.verdicts import Family, PairedSamples, judge, look_sizes, wants_more
from tracker.model.comparison import Verdict

LOOKS = look_sizes(10)
positive = st.lists(st.floats(1e-9, 1e9), min_size=2, max_size=12)


def noisy(level, noise, count, source):
    return [level * math.exp(source.gauss(0, noise)) for _ in range(count)]


def verdict(samples, looks=()):
    return judge([samples], looks)[0].verdict


def test_agrees_with_students_t_on_logarithms():
    base, head = [10.0, 10.2, 9.9, 10.1], [10.4, 10.3, 10.6, 10.2]
    expected = stats.ttest_ind([math.log(v) for v in head], [math.log(v) for v in base])
    found = estimate(base, head)
    assert found.p_value == pytest.approx(expected.pvalue)
    ends = found.shift - found.margin(), found.shift + found.margin()
    assert ends == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize("added", [0.01, 0.5, 4])
def test_an_interval_holds_the_next_runs_figure_though_the_card_drifts(added):
    source, misses = random.Random(0), 0
    for _ in range(400):
        shared, unshared = (source.uniform(0.9955, 1.0045) for _ in range(2))
        base, head = noisy(shared, 0.0005, 3, source), noisy(shared + added * unshared, 0.0005, 3, source)
        low, high = estimate(base, head).interval
        misses += not low <= added <= high
    assert misses <= 400 * 0.08


def test_drift_widens_no_count_and_hardly_a_small_change():
    assert estimate([2, 2], [6, 6], exact=True).interval == pytest.approx((2, 2))
    small = estimate([100, 100.1, 99.9], [101, 101.1, 100.9])
    assert small.interval[1] == pytest.approx(small.relative(small.shift + small.margin()), abs=1e-5)


@given(positive, positive)
def test_swapping_the_sides_mirrors_the_estimate(base, head):
    there, back = estimate(base, head), estimate(head, base)
    assert there.shift == pytest.approx(-back.shift)
    assert there.p_value == pytest.approx(back.p_value)
    assert there.interval[0] <= there.change <= there.interval[1]


@given(*[st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8)] * 2)
def test_any_finite_values_get_a_verdict(base, head):
    samples = PairedSamples(base, head, 0.01, history=[base, head] * 3)
    assert verdict(samples) in Verdict
    assert 0 <= samples.estimate.p_value <= 1
    assert math.isfinite(samples.estimate.change)


@given(st.integers(4, 100))
def test_looks_end_at_the_limit_and_each_adds_two(most):
    sizes = look_sizes(most)
    assert sizes[-1] == most
    assert all(later - earlier >= 2 for earlier, later in zip((0, *sizes), sizes, strict=False))


def test_a_significant_change_under_the_threshold_is_unchanged():
    assert verdict(PairedSamples([100, 100.01, 99.99], [100.5, 100.51, 100.49], 0.01)) is Verdict.UNCHANGED


def test_no_evidence_of_change_is_not_unchanged():
    (judgement,) = judge([PairedSamples([97, 100, 103], [103, 100, 97], 0.01)])
    assert judgement.verdict is Verdict.INCONCLUSIVE
    assert 60 <= judgement.needs <= 100


def test_one_disturbed_process_does_not_hide_a_slowdown():
    base, head = [100, 100.2, 99.8, 100.1, 99.9, 300], [110, 110.2, 109.8, 110.1, 109.9, 110]
    assert verdict(PairedSamples(base, head, 0.01)) is Verdict.REGRESSED


@pytest.mark.parametrize(
    ("head", "threshold", "family"),
    [
        ([109, 109.1, 108.9], 0.01, Family.MAIN),
        ([109, 109.1, 108.9], 0.001, Family.MAIN),
        ([200, 220, 190], 0.01, Family.MAIN),
        ([140, 140.1, 139.9], 0.05, Family.MAIN),
        ([200, 200.1, 199.9], 0.01, Family.SAME_CODE),
        ([300, 300.1, 299.9], 0.1, Family.GUARD),
    ],
)
def test_a_change_that_is_not_plain_waits_for_fresh_processes(head, threshold, family):
    first = PairedSamples([100, 100.1, 99.9], head, threshold, family)
    assert wants_more(first, LOOKS, 1)
    assert judge([first], LOOKS)[0].unconfirmed
    again = PairedSamples(first.base * 2, first.head * 2, threshold, family)
    assert not wants_more(again, LOOKS, 1)
    assert verdict(again, LOOKS) is Verdict.REGRESSED


@pytest.mark.parametrize(("factor", "expected"), [(1.2, Verdict.REGRESSED), (0.8, Verdict.IMPROVED)])
def test_a_plain_change_needs_one_look(factor, expected):
    base = [100, 100.1, 99.9]
    first = PairedSamples(base, [value * factor for value in base], 0.01)
    assert not wants_more(first, LOOKS, 1)
    assert verdict(first, LOOKS) is expected


def test_no_first_look_at_identical_code_is_plain():
    """Whatever its noise, and though each process may fall into a level of its own."""
    source = random.Random(0)
    for _ in range(20_000):
        noise, levels = 10 ** source.uniform(-4, -0.5), (1, source.uniform(1, 1.1))
        base, head = ([noisy(source.choice(levels), noise, 1, source)[0] for _ in range(3)] for _ in range(2))
        assert not PairedSamples(base, head, 0.01).is_plain


def test_no_split_of_a_scattering_kernels_processes_is_plain():
    """torch's softmax over a middle dimension, in 20 processes on an H100."""
    times = [1.0, 1.002, 1.006, 1.013, 1.017, 1.027, 1.028, 1.034, 1.035, 1.037]
    times += [1.044, 1.055, 1.072, 1.081, 1.086, 1.098, 1.115, 1.118, 1.154, 1.224]
    for base in itertools.combinations(times[:10], 3):
        for head in itertools.combinations(times[10:], 3):
            assert not PairedSamples(base, head, 0.01).is_plain


def test_a_quiet_case_stops_at_the_screen():
    assert not wants_more(PairedSamples([100, 100.1, 99.9], [100.1, 100, 99.9], 0.01), LOOKS, 100)


def test_evidence_that_suffices_alone_does_not_among_many():
    suspect = PairedSamples([100, 101, 99], [105, 106, 104], 0.01)
    quiet = PairedSamples([100, 100.1, 99.9], [100.1, 100, 99.9], 0.01)
    assert verdict(suspect) is Verdict.REGRESSED
    assert judge([suspect, *[quiet] * 99])[0].verdict is Verdict.INCONCLUSIVE


def test_false_alarms_stay_bounded_where_noise_dwarfs_the_threshold():
    source, alarms = random.Random(0), 0
    for _ in range(600):
        all_samples = []
        for _ in range(10):
            base, head = noisy(1, 0.1, 10, source), noisy(1, 0.1, 10, source)
            looks = (PairedSamples(base[:size], head[:size], 0.01) for size in LOOKS)
            all_samples.append(
                next((t for t in looks if not wants_more(t, LOOKS, 10)), PairedSamples(base, head, 0.01))
            )
        alarms += any(j.verdict in (Verdict.REGRESSED, Verdict.IMPROVED) for j in judge(all_samples, LOOKS))
    assert stats.binomtest(alarms, 600, 0.01, alternative="greater").pvalue > 0.05


def test_history_lends_a_few_attempts_its_knowledge_of_the_noise():
    source = random.Random(0)

    def samples(level):
        history = [noisy(1, 0.003, 3, source) for _ in range(30)]
        return PairedSamples(
            noisy(1, 0.003, 3, source), noisy(level, 0.003, 3, source), 0.01, history=history
        )

    found = [
        j.verdict is Verdict.REGRESSED for j in judge([samples(1.03 if n < 10 else 1) for n in range(200)])
    ]
    assert found == [True] * 10 + [False] * 190


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("...x....x..xx......x....", Verdict.INCONCLUSIVE),  # processes fall on two levels
        ("...........xx...........", Verdict.REGRESSED),  # a change and its revert
        ("xxxxxx......xxxxxx......", Verdict.REGRESSED),  # lasting steps
    ],
)
def test_jumps_in_the_history_are_noise_only_if_they_keep_coming_back(pattern, expected):
    source = random.Random(0)
    history = [noisy(1.03 if mark == "x" else 1, 0.001, 1, source) for mark in pattern]
    assert verdict(PairedSamples([1], [1.03], 0.01, history=history)) is expected


@pytest.mark.parametrize(
    ("head", "expected"),
    [([1.013], Verdict.INCONCLUSIVE), ([1.013] * 3, Verdict.REGRESSED), ([1.03], Verdict.REGRESSED)],
)
def test_a_lone_attempt_must_be_surely_past_the_threshold(head, expected):
    source = random.Random(0)
    history = [noisy(1, 0.002, 1, source) for _ in range(40)]
    assert verdict(PairedSamples([0.999, 1, 1.001], head, 0.01, history=history)) is expected


def test_a_shift_of_the_card_between_waves_cancels():
    source = random.Random(0)
    levels = [209.6] * 3 + [207.8] * 3 + [207.9] * 4
    base, head = ([noisy(level * factor, 0.0004, 1, source)[0] for level in levels] for factor in (1, 1.005))
    paired = PairedSamples(base, head, 0.003, waves=levels)
    assert verdict(paired, LOOKS) is Verdict.REGRESSED
    assert paired.estimate.margin() < 0.0006 and estimate(base, head).margin() > 0.003


def test_work_that_depends_on_the_inputs_is_compared_pair_by_pair():
    source = random.Random(0)
    work = noisy(100, 0.2, 6, source)
    base, head = ([noisy(own * factor, 0.002, 1, source)[0] for own in work] for factor in (1, 1.05))
    assert estimate(base, head, waves=[0] * 3 + [1] * 3).interval == pytest.approx((0.05, 0.05), abs=0.005)


@pytest.mark.parametrize("by_wave", [0, 0.02])
def test_an_interval_within_waves_misses_one_time_in_twenty(by_wave):
    source, waves, misses = random.Random(1), [0] * 3 + [1] * 3 + [2] * 4, 0
    for _ in range(1500):
        levels = noisy(1, by_wave, 3, source)
        base, head = ([noisy(levels[wave], 0.003, 1, source)[0] for wave in waves] for _ in range(2))
        low, high = estimate(base, head, waves=waves).interval
        misses += not low <= 0 <= high
    assert 0.03 < misses / 1500 < 0.08


def test_replay_of_an_h100_recording():
    decide, kernels = replay_noise.Adaptive(), replay_noise.process_figures("device_trace")
    assert replay_noise.replay(decide, kernels, 200, seed=0) <= 0.01
    assert replay_noise.replay(decide, kernels, 100, seed=1, slowdown=0.02) >= 0.95
    assert replay_noise.replay(decide, kernels, 100, seed=2, slowdown=0.05) >= 0.99


def test_lone_stored_attempts_of_an_h100_recording_raise_few_alarms():
    kernels = replay_noise.process_figures("device_trace")
    assert replay_noise.replay(replay_noise.stored(1, 25), kernels, 100, seed=0) <= 0.02
