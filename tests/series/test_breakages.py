import numpy as np
import pytest

from tracker.series.breakages import find_breakages

COMMITS = 60


def ongoing(failures):
    return [found for found in find_breakages(1 - failures, failures) if found.end == COMMITS]


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5])
def test_a_flakes_unlucky_streak_is_at_most_provisional_and_a_real_break_still_shows(rate):
    histories = (np.random.default_rng(0).random((300, COMMITS)) < rate).astype(int)
    assert sum(not found.provisional for failures in histories for found in ongoing(failures)) <= 1
    histories[:, -8:] = 1
    assert np.mean([len(ongoing(failures)) for failures in histories]) >= 0.98
