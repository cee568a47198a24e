"""Ranks the cases whose failures come and go, so that a large store's flakes are found without reading it."""

from collections.abc import Sequence

import numpy as np

from tracker.history.coverage import CoverageIndex
from tracker.history.index.points import OutcomeField
from tracker.history.index.series_index import SeriesIndex
from tracker.model.changes import Breakage


def unsteady_cases(
    index: SeriesIndex, coverage_index: CoverageIndex, since: int, breakages: Sequence[Breakage]
) -> list[tuple[str, ...]]:
    """The cases that passed on retry, or failed in several stretches, from the position `since` on.

    Those with the most retries and stretches that are no breakage come first.
    """
    failed = (block[:, block[OutcomeField.FAILURES] > 0] for block in index.outcomes.blocks.values())
    rows = np.hstack([np.zeros((len(OutcomeField), 0), np.int32), *failed])
    rows = rows[:, index.positions[rows[OutcomeField.COMMIT]] >= since]
    if not rows.size:
        return []
    cases, commits, _, passes, _ = rows[:, np.lexsort((index.positions[rows[1]], rows[0]))]
    # A suite that runs every fourth commit fails in one stretch, so count only the commits that it ran.
    order = np.argsort(index.positions)
    turns = np.empty(coverage_index.counts.shape[:2], np.int32)
    turns[order] = coverage_index.counts[order, :, 2:].any(axis=2).cumsum(axis=0)
    turn = turns[commits, coverage_index.column_of[cases]]
    follows = (np.diff(cases) == 0) & (np.diff(turn) == 1) & (passes[1:] == 0) & (passes[:-1] == 0)
    starts = np.flatnonzero(np.append(True, ~follows))
    owners, retried = cases[starts], passes[starts] > 0
    scores = np.bincount(owners, minlength=len(index.names.cases.names))
    for breakage in breakages:
        if breakage.span.high >= 2 * since:
            scores[index.names.cases.numbers[breakage.case, breakage.target]] -= 1
    found = np.flatnonzero((np.bincount(owners) > 1) | (np.bincount(owners, retried) > 0))
    return [index.names.cases.names[number] for number in found[np.argsort(-scores[found], kind="stable")]]
