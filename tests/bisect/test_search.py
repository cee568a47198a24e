from dataclasses import dataclass, field

from hypothesis import given
from hypothesis import strategies as st

from tracker.bisect.search import Mark, nearer_end, passes_needed, search
from tracker.bisect.search_tally import SearchTally
from tracker.compare.stats.estimate import estimate
from tracker.series.failure_rate import FailureRate


@dataclass
class Oracle:
    culprit: int
    broken: frozenset = frozenset()
    slips: frozenset = frozenset()  # positions that a hasty test gets wrong
    stored: dict = field(default_factory=dict)
    tested: list = field(default_factory=list)

    def recall(self):
        return self.stored

    def test(self, position, *, careful):
        self.tested.append(position)
        if position in self.broken:
            return Mark.UNTESTABLE
        return (
            Mark.BAD if (position >= self.culprit) != (position in self.slips and not careful) else Mark.GOOD
        )

    def confirm(self, good, bad):
        return good < self.culprit <= bad


inner = st.frozensets(st.integers(1, 31))


@given(st.integers(1, 32), inner, inner, inner)
def test_narrows_as_far_as_broken_commits_allow_despite_slips(culprit, broken, slips, likely):
    good, bad = search(range(33), Oracle(culprit, broken, slips), likely=likely)
    assert good < culprit <= bad
    assert set(range(good + 1, bad)) <= broken


@given(st.integers(1, 32))
def test_32_commits_take_five_tests(culprit):
    oracle = Oracle(culprit)
    assert search(range(33), oracle) == (culprit - 1, culprit)
    assert len(oracle.tested) == 5


@given(st.integers(1, 1000), st.integers(1, 1000))
def test_a_likely_culprit_takes_two_tests_and_a_wrong_guess_costs_at_most_two(culprit, guess):
    right, wrong = Oracle(culprit), Oracle(culprit)
    assert search(range(1001), right, likely={culprit}) == (culprit - 1, culprit)
    assert search(range(1001), wrong, likely={guess}) == (culprit - 1, culprit)
    assert len(right.tested) <= 2 and len(wrong.tested) <= 12


def test_a_long_broken_run_is_not_walked_through():
    oracle = Oracle(900, frozenset(range(300, 700)))
    assert search(range(1001), oracle) == (899, 900)
    assert len(oracle.tested) <= 25


def test_stored_results_save_tests_and_a_wrong_one_is_overruled():
    right = Oracle(20, stored={19: Mark.GOOD, 21: Mark.BAD})
    assert (search(range(33), right), right.tested) == ((19, 20), [20])
    assert search(range(33), Oracle(20, stored={4: Mark.GOOD, 5: Mark.BAD})) == (19, 20)


def test_a_step_that_cannot_be_confirmed_gives_a_range():
    oracle = Oracle(20)
    oracle.confirm = lambda good, bad: bad - good >= 8
    assert search(range(33), oracle) == (16, 24)


def test_direction_comes_from_the_ends():
    lower = estimate([100, 101, 99], [50, 51, 49])
    assert nearer_end(lower, whole_shift=0.7) == (Mark.GOOD, True)
    assert nearer_end(lower, whole_shift=-0.7) == (Mark.BAD, True)
    assert not nearer_end(estimate([100, 110, 90], [100, 110, 120]), whole_shift=0.2)[1]


def test_a_rarer_failure_needs_more_passes():
    always, often, seldom = (passes_needed(FailureRate(5, attempts), 0.01) for attempts in (5, 10, 40))
    assert always <= 4 < often < seldom
    assert (1 - 5 / 40) ** seldom < 0.01


def test_progress_counts_the_commits_that_are_ruled_out():
    tally, shown = SearchTally(range(9)), []

    def note(standing):
        tally.note(standing)
        shown.append((tally.text().removesuffix(" commits ruled out"), round(3 * tally.share_done)))

    search(range(9), Oracle(3), note)
    assert shown == [("0/7", 0), ("4/7", 1), ("6/7", 2), ("confirming the culprit", 3)]
