"""Says which cases are missing.

A case that has had a result is owed whenever its suite runs, or is due to. If it has none there, it is
missing, and it stays so until it runs again or someone accepts its alarm. Time alone never ends that.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tracker.series.batch import Flags, Integers

ROUNDS = 3  # with no full plan to say so, a case is gone for good once its suite has run so often without it
USUAL = 20  # a target's newest commits, which tell how much it usually runs, and how often


class Schedule:
    """When one target runs, and each of its suites. Commits are given by their position on the trunk."""

    def __init__(
        self, positions: Integers, listed: Integers, is_full: Flags, is_filtered: Flags, is_spared: Flags
    ) -> None:
        """`listed` has a row for each commit, oldest first, with the number of each suite's cases.

        At a commit that `is_spared`, a run left out the cases that could not have changed.
        """
        totals = listed.sum(axis=1)
        is_spared = is_spared & ~is_full & (totals < totals.max())
        self._spared = positions[is_spared]
        positions, listed, totals = positions[~is_spared], listed[~is_spared], totals[~is_spared]
        is_full, is_filtered = is_full[~is_spared], is_filtered[~is_spared]
        most = sliding_window_view(np.pad(totals, (USUAL - 1, 0)), USUAL).max(axis=1)
        # A bisection, or a run of a few chosen cases, does not stand for the target. An import has no plan,
        # so however little it holds, its job may have ended early.
        is_turn = is_full | ~is_filtered | (2 * totals >= most)
        self.turns = positions[is_turn]
        self._full = positions[is_full]
        self._runs = [np.flatnonzero(counts) for counts in listed[is_turn].T]  # by suite: places in `turns`
        self._is_filtered = is_filtered[is_turn]
        self._positions, self._listed = positions, listed

    def missing(self, position: int, suites: Integers, first: Integers, last: Integers) -> Flags:
        """Takes the cases with no result at a commit: the suite of each, and its first and last result."""
        if position in self._spared:  # they are as they were when the target last ran them all
            turns = self.turns[self.turns < position]
            if not len(turns):
                return np.zeros(len(suites), bool)
            turn = int(turns[-1])
            return self.missing(turn, suites, first, last) & (last < turn)
        has_run_before = (first >= 0) & (first < position)
        if np.any(self._full <= position):  # a full plan says that every suite is run every time
            return has_run_before
        turn = int(np.searchsorted(self.turns, position))
        is_due = self._listed[np.searchsorted(self._positions, position)] > 0
        last_run = np.full(len(is_due), -1)
        for suite in np.unique(suites[~is_due[suites]]).tolist():
            runs = self._runs[suite]
            runs = runs[runs < turn]
            if len(runs):
                gaps = _gaps(runs)
                is_due[suite] = turn - runs[-1] >= gaps[3 * (len(gaps) - 1) // 4]  # outages aside
                last_run[suite] = self.turns[runs[-1]]
        missing: Flags = has_run_before & (is_due[suites] | (last < last_run[suites]))
        return missing

    def gone(self, suites: Integers, last_listed: Integers) -> Flags:
        """Which cases have been missing long enough for an alarm. A planned case counts as listed."""
        last_full = self._full.max(initial=-1)
        is_chance = np.ones(len(self.turns), bool)
        if len(self._full):  # the next full plan will tell what a filtered run leaves open
            is_chance = ~self._is_filtered
        deadlines = np.full(len(self._runs), -1)
        for suite, runs in enumerate(self._runs):
            chances = runs[is_chance[runs]]
            if len(runs) and is_chance[runs[-1] + 1 :].sum() >= ROUNDS * _gaps(runs)[-1]:
                deadlines[suite] = self.turns[-1]  # the whole suite has stopped
            elif len(chances) >= ROUNDS:
                deadlines[suite] = self.turns[chances[-ROUNDS]]
        is_overdue = (last_full < last_listed) & (last_listed < deadlines[suites])
        gone: Flags = (last_listed < last_full) | is_overdue
        return gone


def _gaps(runs: Integers) -> Integers:
    """The turns from each of a suite's recent runs to the next, fewest first."""
    if len(runs) == 1:
        return np.ones(1, int)
    return np.sort(np.diff(runs[-USUAL:]))
