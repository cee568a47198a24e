"""A benchmark's series, the commits at which it ran, and its results at one of them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tracker.history.commit_view import positions_of_cases
from tracker.history.index.points import Series
from tracker.project.results import Result as Result
from tracker.project.results import summarise
from tracker_dashboard.data import DashboardData, cached
from tracker_dashboard.plot_names import benchmark_of


@cached
def series_by_benchmark(data: DashboardData) -> dict[str, list[Series]]:
    found: dict[str, list[Series]] = defaultdict(list)
    for (case, _), series in data.series_by_case.items():
        found[benchmark_of(case)] += series
    return dict(found)


@cached
def benchmark_rounds(data: DashboardData, benchmark: str) -> dict[str, dict[int, int]]:
    """For each target, how many of the benchmark's cases ran at each trunk position."""
    with data.state() as state:
        keys = {(series.case, series.target) for series in series_by_benchmark(data)[benchmark]}
        by_target = defaultdict(list)
        for (_, target), positions in positions_of_cases(keys, state.index).items():
            by_target[target].append(positions)
    counted = {
        target: np.unique(np.concatenate(positions), return_counts=True)
        for target, positions in by_target.items()
    }
    return {target: dict(zip(*(a.tolist() for a in found), strict=True)) for target, found in counted.items()}


@cached
def benchmark_results(data: DashboardData, benchmark: str, commit: str) -> list[Result]:
    """Under the cases' present names. The commit need not be on the trunk."""
    cases = {series.case for series in series_by_benchmark(data)[benchmark]}
    if commit not in data.trunk.positions:
        cases |= {case for case, _ in data.cases_at((commit,)) if benchmark_of(case) == benchmark}
    stored = data.project.store.attempts(commits=[commit], cases=data.stored_names(cases))
    counts = data.trunk.holds if commit in data.trunk.positions else lambda attempt: not attempt.dirty
    results = summarise(replace(a, case=data.present_name(a.case)) for a in stored if counts(a))
    return [result.in_one_environment() for result in results]
