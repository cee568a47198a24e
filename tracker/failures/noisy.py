"""The cases that pass, but whose timing varies too much for a small slowdown to show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tracker.model.facts import Outcome
from tracker.model.records import CommitVisited
from tracker.names.patterns import is_chosen
from tracker.project.project import Project
from tracker.project.trunk import Trunk
from tracker.series.batch import Floats, Integers, gathered
from tracker.series.noise import YOUNG, noise_of_rows
from tracker.thresholds import rule_for

_COMMITS = 10
_FEWEST_VALUES = 8
_NOISY = 2  # times the smallest change that matters


@dataclass(frozen=True)
class NoisyCase:
    case: str
    target: str
    metric: str
    noise: float  # between processes, relative
    threshold: float


def find_noisy(
    project: Project, trunk: Trunk, patterns: Sequence[str] | None, targets: Collection[str] | None
) -> list[NoisyCase]:
    """The noisiest first."""
    visited = {visit.commit for visit in project.store.records(CommitVisited)}  # for a few cases only
    measured = project.store.commit_versions().keys() - visited
    commits = [commit.id for commit in trunk.commits if commit.id in measured][-_COMMITS:]
    found = project.store.history_columns(commits, ["host"], ["source"])
    passed = (
        found.outcome.mapped([name == Outcome.PASSED for name in found.outcome.values])[found.attempt] > 0
    )
    owners, kinds = found.attempt[passed], len(found.metric.values)
    series = found.case.codes[owners] * kinds + found.metric.codes[passed]
    positions = found.commit.mapped([trunk.positions[commit] for commit in found.commit.values])
    order = np.lexsort((found.started[owners], positions[owners], series))
    noisy = []
    for number, noise in _relative_noise(series[order], found.value[passed][order]).items():
        case, target, _ = found.case.values[number // kinds]
        metric, timer, _, better = found.metric.values[number % kinds]
        rule = rule_for(project.config, case, target, metric, better, timer=timer)
        chosen = is_chosen(case, target, patterns, targets)
        if chosen and rule.blocks and noise > _NOISY * rule.threshold:
            noisy.append(NoisyCase(case, target, metric, noise, rule.threshold))
    return sorted(noisy, key=lambda n: (-n.noise, n.case, n.target))


def _relative_noise(series: Integers, values: Floats) -> dict[int, float]:
    """`series` gives each value's series. A series' values are adjacent, oldest first."""
    usable = (values > 0) & np.isfinite(values)
    numbers, starts, counts = np.unique(series[usable], return_index=True, return_counts=True)
    enough = counts >= _FEWEST_VALUES
    ends = (starts + counts)[enough]
    lengths = np.minimum(counts[enough], YOUNG)  # wander over many commits is no noise between processes
    rows = gathered(np.log(values[usable]), ends - lengths, ends, YOUNG)
    return dict(zip(numbers[enough].tolist(), noise_of_rows(rows, lengths).tolist(), strict=True))
