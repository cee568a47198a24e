"""Turns the two sides' attempts at a case into figures that may be compared."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tracker.analysis.thresholds import least_comparable, rule_for
from tracker.analysis.verdicts import Trial
from tracker.config import MetricConfig
from tracker.model import Attempt, Outcome, Purpose

_COUNTS = ("launches", "peak_memory")  # the same in every process, so one attempt is enough
_PAIRED = (Purpose.COMPARE, Purpose.FORK)


class Quantity(NamedTuple):
    """Figures are compared only where all of these agree."""

    metric: str
    timer: str
    unit: str
    better: str


def figures(attempts: Sequence[Attempt]) -> dict[Quantity, list[tuple[str, float]]]:
    """Each passing attempt's card and figure."""
    found = defaultdict(list)
    for attempt in attempts:
        if attempt.outcome is Outcome.PASSED:
            for m in attempt.measurements:
                if math.isfinite(m.value) and m.value >= least_comparable(m.metric, m.timer):
                    found[Quantity(m.metric, m.timer, m.unit, m.better)].append((card_of(attempt), m.value))
    return found


def card_of(attempt: Attempt) -> str:
    return attempt.environment.get("gpu_id") or attempt.environment.get("host", "")


def trials_of(
    base: Sequence[Attempt],
    head: Sequence[Attempt],
    target: str,
    metrics: Mapping[str, MetricConfig],
    history: Sequence[Sequence[Attempt]] = (),
) -> dict[Quantity, Trial]:
    """`history` holds the case's attempts at other commits, in the trunk's order."""
    before, after = figures(base), figures(head)
    # Sides that took turns in one run have none of the noise between runs.
    took_turns = {a.run for a in base if a.purpose in _PAIRED} & {a.run for a in head}
    past = [] if took_turns else [figures(attempts) for attempts in history]
    trials = {}
    for quantity in filter(before.__contains__, after):
        rule = rule_for(quantity.metric, target, quantity.better, metrics)
        trials[quantity] = Trial(
            *_on_like_cards(before[quantity], after[quantity]),
            threshold=rule.threshold,
            gates=rule.blocks,
            better=quantity.better,
            exact=quantity.metric in _COUNTS,
            history=[[value for _, value in commit[quantity]] for commit in past if quantity in commit],
        )
    return trials


def _on_like_cards(
    base: Sequence[tuple[str, float]], head: Sequence[tuple[str, float]]
) -> tuple[list[float], list[float]]:
    """Two cards of one model can differ by more than the change sought.

    Where the sides share cards, only those count, each scaled to their common level.
    """
    counts = [Counter(card for card, _ in side) for side in (base, head)]
    shared = [card for card in counts[0] if min(count[card] for count in counts) >= 2]
    if not shared or len(counts[0] | counts[1]) == 1 or any(value <= 0 for _, value in (*base, *head)):
        return [value for _, value in base], [value for _, value in head]
    levels = {
        card: statistics.geometric_mean(
            statistics.median(value for where, value in side if where == card) for side in (base, head)
        )
        for card in shared
    }
    common = statistics.fmean(levels.values())
    before, after = ([v * (common / levels[c]) for c, v in side if c in levels] for side in (base, head))
    return before, after
