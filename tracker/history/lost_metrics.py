"""Finds the figures that a passing case once had, and no longer reports."""

import numpy as np

from tracker.history.index.points import PASSED, OutcomeField, PointField, Series
from tracker.history.index.series_index import SeriesIndex
from tracker.model.facts import SIDE_METRICS


def lost_metrics(commit: str, target: str, index: SeriesIndex) -> dict[Series, int]:
    """The main metrics that a case lacks at this commit, each with the position of its last value before."""
    names = index.names
    number = names.commits.numbers[commit]
    here = index.points.of_commits([number], len(PointField))[PointField.SERIES]
    absent = {}
    for other in np.setdiff1d(np.arange(len(names.series.names)), here).tolist():
        series = names.series.names[other]
        if series.target == target and series.better and series.metric not in SIDE_METRICS:
            absent[other] = series
    if not absent:
        return {}

    kept = {names.series.names[other][:3] for other in here.tolist()}  # under another unit or timer
    cases, _, outcomes = index.outcomes.of_commits([number], len(OutcomeField))[:3]
    passed = {names.cases.names[case] for case in cases[outcomes == PASSED].tolist()}
    lacking = [other for other, series in absent.items() if series[:2] in passed and series[:3] not in kept]
    fields = [PointField.SERIES, PointField.COMMIT]
    owners, commits = index.points.of_keys(np.array(lacking, np.int32), index.positions, fields)
    positions = index.positions[commits]
    earlier = positions < index.positions[number]
    last_values = dict(zip(owners[earlier].tolist(), positions[earlier].tolist(), strict=True))
    newest = {}  # of a metric's series, the one that went on longest
    for other in sorted(last_values, key=last_values.__getitem__):
        newest[absent[other][:3]] = absent[other], last_values[other]
    return dict(sorted(newest.values()))
