import numpy as np
import pytest

from tracker.series.noise import noise_of_rows


def test_steps_and_outliers_add_little():
    series = np.random.default_rng(0).normal(0, 0.01, (100, 40))
    series[:, 20:] += 1
    series[:, 7] += 1
    assert noise_of_rows(series, np.full(100, 40)).mean() == pytest.approx(0.01, rel=0.1)
