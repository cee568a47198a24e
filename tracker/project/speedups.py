"""How many times faster than its baseline each case is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tracker.baselines import Baselines
from tracker.model.facts import SIDE_METRICS, Measurement
from tracker.project.results import Result

Place = tuple[str, str, str]  # commit, target and case


def place_of(result: Result) -> Place:
    return result.commit, result.target, result.case


def speedups(results: Sequence[Result], baselines: Baselines) -> dict[Place, float]:
    """Only for the cases that have a baseline with a like figure, at the same commit on the same target."""
    groups: dict[tuple[str, str, str], dict[str, Result]] = defaultdict(dict)
    for result in results if baselines else ():
        groups[result.commit, result.snapshot, result.target][result.case] = result
    return {
        place_of(result): speedup
        for group in groups.values()
        for case, result in group.items()
        if (baseline := baselines.baseline_of(case, group))
        if (speedup := _speedup(result.metrics, group[baseline].metrics))
    }


def _speedup(measured: Mapping[str, Measurement], baseline: Mapping[str, Measurement]) -> float | None:
    """By `time`, else by another duration, else by a rate. Imported metrics may have any name."""
    pairs = [
        (found, other)
        for name, found in sorted(measured.items(), key=lambda item: item[0] != "time")
        if name not in SIDE_METRICS and (other := baseline.get(name)) and other.unit == found.unit
        if found.value > 0 and other.value > 0
    ]
    times = (
        b.value / m.value for m, b in pairs if m.better == "lower" and (m.unit == "s" or m.metric == "time")
    )
    rates = (m.value / b.value for m, b in pairs if m.better == "higher" and m.unit.endswith("/s"))
    return next(times, None) or next(rates, None)
