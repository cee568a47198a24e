import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.output.tally import Tally


class Watched:
    """A tally on a clock that the test moves."""

    def __init__(self, total, steps, **options):
        self.now = 0.0
        self.tally = Tally(total, "cases", clock=lambda: self.now, **options)
        for seconds in steps:
            self.now += seconds
            self.tally.advance()


@given(start=st.floats(0, 1000), pace=st.floats(1, 100), done=st.integers(5, 50), left=st.integers(1, 999))
def test_a_steady_pace_gives_the_true_time_however_slow_the_start(start, pace, done, left):
    tally = Watched(done + left, [start, *[pace] * (done - 1)]).tally
    assert tally.seconds_left() == pytest.approx(left * pace)


@pytest.mark.parametrize(
    "steps", [[10] * 3, [0.1] * 20, [1] * 10 + [5] * 10, [5] * 10 + [1] * 10, [0] * 10 + [9], [1] * 100]
)
def test_no_time_is_given_without_a_steady_pace_and_work_left(steps):
    assert Watched(100, steps).tally.text() == f"{len(steps)}/100 cases"


def test_the_time_is_withdrawn_when_a_step_is_overdue():
    watched = Watched(100, [2] * 10)
    assert watched.tally.text() == "10/100 cases, about 3 min left"
    watched.now += 5
    assert watched.tally.text() == "10/100 cases"


def test_work_that_is_passed_over_does_not_flatter_the_pace():
    tally = Watched(100, [2] * 10).tally
    tally.pass_over(80, 80)
    assert tally.text() == "90/100 cases, about 20 s left"


def test_a_deadline_bounds_the_time():
    tally = Watched(100, [2] * 10, deadline=50, is_open_ended=True).tally
    assert tally.text() == "10/100 cases, 30 s or more left"
