import numpy as np
import pytest

from tracker.series.noise import YOUNG, noise_of, noise_of_rows


def test_one_series_alone_has_the_noise_that_the_detector_gives_it():
    random = np.random.default_rng(0)
    for length in range(1, YOUNG + 1):
        values = random.normal(0, 0.01, length) + (random.random(length) < 0.1).cumsum()
        rows = np.pad(values, (0, YOUNG - length), constant_values=np.nan)[None]
        assert noise_of(values.tolist()) == pytest.approx(noise_of_rows(rows, np.array([length]))[0])


def test_steps_and_outliers_add_little():
    series = np.random.default_rng(0).normal(0, 0.01, (100, 40))
    series[:, 20:] += 1
    series[:, 7] += 1
    assert np.mean([noise_of(values) for values in series.tolist()]) == pytest.approx(0.01, rel=0.1)
