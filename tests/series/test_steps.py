import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.config import Config, MetricConfig
from tracker.names.aliases import aliased, former_names
from tracker.series.batch import SeriesBatch
from tracker.series.detect.segmentation import _solve
from tracker.series.detect.steps import detect
from tracker.thresholds import least_comparable, rule_for

SIMULATIONS = 100


def levels(*stretches):
    return np.concatenate([np.full(count, float(level)) for count, level in stretches])


def simulated(shape, noise, *, outliers=0.0, upper=0.0):
    """Seeded series about a shape; `outliers` and `upper` are the shares of strays and of a second level."""
    random, size = np.random.default_rng(0), (SIMULATIONS, len(shape))
    strays = (random.random(size) < outliers) * random.uniform(0.05, 1, size)
    return list(
        shape * np.exp(random.normal(0, noise, size)) * (1 + strays + 0.1 * (random.random(size) < upper))
    )


def found_in(series):
    batch = SeriesBatch.of(series, 0.01)
    found = detect(batch).found
    for name in ("at", "previous"):
        found[name] -= batch.offsets[found["series"]]
    return [found[found["series"] == number] for number in range(len(series))]


def share_with(series, places, within=0):
    steps = (own["at"].tolist() if not own["drift"].any() else None for own in found_in(series))
    return np.mean([found == pytest.approx(places, abs=within) for found in steps])


@pytest.mark.parametrize("length", [1, 2, 3, 5, 10, 40, 400])
@pytest.mark.parametrize("noise", [0, 0.002, 0.05])
def test_noise_alone_raises_nothing(length, noise):
    assert share_with(simulated(levels((length, 1)), noise), []) >= (0.95 if length < 10 else 0.99)


@pytest.mark.parametrize("kind", [{"outliers": 0.05}, {"upper": 0.1}, {"upper": 0.3}, {"upper": 0.5}])
def test_outliers_and_two_level_noise_raise_nothing_and_hide_nothing(kind):
    assert share_with(simulated(levels((200, 1)), 0.003, **kind), []) >= 0.97
    assert share_with(simulated(levels((100, 1), (100, 1.3)), 0.003, **kind), [100], within=1) >= 0.9


def test_a_change_is_judged_by_the_series_own_noise():
    """rustc-perf#818"""
    shape = levels((30, 1), (30, 1.03))
    assert share_with(simulated(shape, 0.002), [30]) == 1
    assert share_with(simulated(shape, 0.05), []) >= 0.97


@pytest.mark.parametrize(("level", "places"), [(1.009, []), (1.01, [20]), (0.99, [20])])
def test_a_constant_series_shows_the_smallest_change_that_matters(level, places):
    assert found_in([levels((20, 1), (20, level))])[0]["at"].tolist() == places


@pytest.mark.parametrize("points", [1, 2, 5, 6])
def test_a_large_step_shows_at_once_and_is_provisional_for_five_points(points):
    series = simulated(levels((40, 1), (points, 1.2)), 0.01)
    assert share_with(series, [40]) >= 0.98
    assert {bool(own["provisional"][-1]) for own in found_in(series) if len(own)} == {points <= 5}


@pytest.mark.parametrize(("points", "places"), [(1, []), (2, [40, 42]), (4, [40, 44])])
def test_a_quick_revert_shows(points, places):
    assert share_with(simulated(levels((40, 1), (points, 1.2), (40, 1)), 0.005), places) >= 0.95


def test_a_faint_step_shows_between_flat_stretches_but_not_in_wander():
    assert share_with(simulated(levels((100, 1), (100, 1.02)), 0.015), [100], within=15) >= 0.8
    wander = 1 + 0.01 * np.sin(np.arange(200) / 12)
    assert share_with(simulated(wander, 0.015), []) >= 0.9


def test_a_young_series_with_many_steps():
    shape = levels((5, 1), (4, 1.03), (4, 1.3), (3, 1.03), (6, 2), (5, 1.6), (5, 1.65))
    assert share_with(simulated(shape, 0.002), [5, 9, 13, 16, 22, 27]) >= 0.95


@pytest.mark.parametrize("level", [1.1, 0.9])
@pytest.mark.parametrize("points", [4, 8, 15])
def test_an_early_step_shows(points, level):
    assert share_with(simulated(levels((points, 1), (200 - points, level)), 0.01), [points]) >= 0.97


def test_an_improvement_on_a_few_or_restless_first_points_is_settling_in():
    assert share_with(simulated(levels((3, 1.3), (197, 1)), 0.003), []) == 1
    assert share_with(simulated(levels(*[(1, 1.3), (1, 1.36)] * 5, (190, 1)), 0.003), []) >= 0.9
    assert share_with(simulated(levels((3, 1), (197, 1.3)), 0.003), [3]) == 1


@pytest.mark.parametrize(
    ("before", "after", "level", "share"),
    [(3, 3, 1.2, 0.97), (4, 4, 1.1, 0.97), (6, 6, 1.05, 0.8), (97, 3, 1.05, 0.8), (3, 97, 1.05, 0.8)],
)
def test_a_plain_step_shows_with_few_points_on_a_side(before, after, level, share):
    assert share_with(simulated(levels((before, 1), (after, level)), 0.01), [before]) >= share


@pytest.mark.parametrize("place", [139, 143, 144, 145, 148, 240])
def test_a_step_where_two_windows_meet_shows_once(place):
    found = found_in(simulated(levels((place, 1), (400 - place, 1.03)), 0.008))
    assert all(len(own) == 1 and abs(own["at"][0] - place) <= 4 for own in found)


@pytest.mark.parametrize("noise", [0, 0.002, 0.005])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (30, 0), (300, 300)])
def test_a_slow_slide_is_one_drift(noise, before, after):
    """pytorch#137548: 0.2% at each of 50 commits."""
    shape = 1.002 ** np.clip(np.arange(before + 51 + after) - before, 0, 50)
    drifts = np.array(
        [own[0] for own in found_in(simulated(shape, noise)) if own["drift"].tolist() == [True]]
    )
    assert len(drifts) >= 0.97 * SIMULATIONS
    assert np.median(drifts["after"] / drifts["before"]) == pytest.approx(1.105, abs=0.005)
    assert np.median([drifts["previous"], drifts["at"]], axis=1) == pytest.approx(
        [before, before + 50], abs=3
    )


def test_a_drift_too_slow_for_any_window():
    found = found_in(simulated(1.0001 ** np.arange(1000), 0.02))
    assert np.mean([own["drift"].tolist() == [True] for own in found]) >= 0.95


@pytest.mark.parametrize("step", [1.008, 1.004, 1 / 1.008])
@pytest.mark.parametrize("noise", [0, 0.0005, 0.002])
@pytest.mark.parametrize("points", [6, 40])
def test_steps_under_the_threshold_add_up(step, noise, points):
    found = found_in(simulated(levels(*((points, step**n) for n in (0, 0, 1, 2, 3, 4, 5, 5))), noise))
    totals = [np.log(own["after"] / own["before"]).sum() for own in found]
    assert np.mean(np.isclose(totals, 5 * np.log(step), rtol=0.25)) >= 0.95


def test_small_steps_that_cancel_add_up_to_nothing():
    assert share_with(simulated(levels(*[(15, 1), (15, 1.008)] * 6), 0.0005), []) == 1


def test_small_steps_add_up_around_a_large_one_without_counting_it():
    [found] = found_in([levels((15, 1), (15, 1.008), (15, 1.208), (15, 1.216))])
    assert (found["after"] - found["before"]).tolist() == pytest.approx([0.2, 0.016], abs=1e-4)
    assert found["summed"].tolist() == [False, True]


def test_stairs_are_not_a_drift():
    assert (
        share_with(
            simulated(levels((20, 1), (20, 1.03), (20, 1.06), (20, 1.09)), 0.005), [20, 40, 60], within=1
        )
        >= 0.95
    )


@given(st.lists(st.floats(-5, 5, width=32), min_size=1, max_size=8))
def test_the_solver_finds_the_cheapest_cuts(values):
    points = np.array(values, np.float32)

    def cost(cuts):
        pieces = np.split(points.astype(float), cuts)
        return sum(0.7 - (1 / (1 + abs(piece[:, None] - piece))).sum() / len(piece) for piece in pieces)

    cuts = np.flatnonzero(_solve(points[None], np.array([len(points)]), np.array([0.7], np.float32)))
    every = (
        [n + 1 for n in range(len(points) - 1) if bits >> n & 1] for bits in range(2 ** (len(points) - 1))
    )
    assert cost(cuts) == pytest.approx(min(map(cost, every)), abs=1e-4)


stretches = st.lists(
    st.tuples(st.integers(1, 80), st.floats(width=32, allow_nan=False, allow_infinity=False)),
    min_size=1,
    max_size=6,
)


@pytest.mark.filterwarnings("error")
@given(st.lists(stretches, min_size=1, max_size=3))
def test_any_values_are_safe_and_series_do_not_touch_each_other(shapes):
    series = [levels(*shape) for shape in shapes]
    for values, together in zip(series, found_in(series), strict=True):
        assert together["at"].tolist() == found_in([values])[0]["at"].tolist()
        assert np.isfinite(together["before"]).all() and np.isfinite(together["after"]).all()
        assert (
            (together["previous"] >= 0)
            & (together["previous"] < together["at"])
            & (together["at"] < len(values))
        ).all()


def test_remembered_windows_change_nothing():
    series = simulated(levels((250, 1), (200, 1.04), (50, 1)), 0.01, outliers=0.01)
    earlier = detect(SeriesBatch.of([values[:470] for values in series], 0.01))
    batch = SeriesBatch.of(series, 0.01)
    assert np.array_equal(detect(batch, earlier.solved).found, detect(batch).found)


def test_aliases_name_a_case_or_a_benchmark():
    aliases = {"first": "second", "second": "third", "third[n=1]": "third[size=1]", "x": "y", "y": "x"}
    assert aliased("first[n=2]", aliases) == "third[n=2]"
    assert aliased("first[n=1]", aliases) == "third[size=1]"
    assert aliased("firstborn[n=1]", aliases) == "firstborn[n=1]"
    assert aliased("x", aliases) == aliased("y", aliases)
    assert former_names("third[size=1]", aliases) >= {"first[n=1]", "second[n=1]", "third[n=1]"}


def test_default_thresholds_and_overrides():
    def rule(metric, target="h100", better="lower", **overrides):
        found = rule_for(Config(metrics=overrides), "case", target, metric, better)
        return found.threshold, found.blocks

    assert [rule("time"), rule("time", "cpu-a"), rule("time", better="")] == [
        (0.01, True),
        (0.05, True),
        (0.01, False),
    ]
    assert rule("launches") == (0.01, False)
    assert rule("peak_memory", peak_memory=MetricConfig(0.2, True)) == (0.2, True)
    assert least_comparable("compile_time", "") < 0 < least_comparable("compile_time", "cold") < 30
    assert least_comparable("compile_time", "warm") > 1e9
