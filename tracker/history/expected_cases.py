"""Which cases are missed when a commit lacks them. Each answer has a flag for every case in the index."""

import numpy as np

from tracker.history.index.points import OutcomeField
from tracker.history.index.series_index import SeriesIndex
from tracker.model.placeholders import is_placeholder
from tracker.series.batch import Flags


def placeholders_in(index: SeriesIndex) -> Flags:
    """One is planned only while its file, command or build fails, so its absence is good news."""
    found = np.array([is_placeholder(case) for case, _ in index.names.cases.names], bool)
    cases, passes = index.outcomes.of_keys(
        np.flatnonzero(found), index.positions, [OutcomeField.CASE, OutcomeField.PASSES]
    )
    found[cases[passes > 0]] = False  # an imported test may have such a name
    return found


def routine_cases_in(index: SeriesIndex) -> Flags:
    """A comparison is no promise to run its cases again, unless comparisons are all that its target has."""
    targets, routine = [target for _, target in index.names.cases.names], index.names.routine
    with_runs = {targets[number] for number in routine}
    return np.array([n in routine or target not in with_runs for n, target in enumerate(targets)], bool)
