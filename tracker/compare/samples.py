"""Turns the two sides' attempts at a case into values that may be compared."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tracker.compare.stats.verdicts import Family, PairedSamples
from tracker.config import Config
from tracker.model.facts import GUARD_METRICS, Attempt, Outcome, Purpose
from tracker.series.devices import device_in
from tracker.series.outliers import stand_in_for_outlier
from tracker.thresholds import SCREEN_THRESHOLD, least_comparable, rounding_error, rule_for

_COUNTS = ("launches", "peak_memory", "syncs")  # the same in every process, so one attempt is enough
_LEAST_PAIRED = 0.6
_PAIRED = (Purpose.COMPARE, Purpose.FORK, Purpose.EXPERIMENT)


class Quantity(NamedTuple):
    """Values are compared only where all of these agree."""

    metric: str
    timer: str
    unit: str
    better: str


def values_of(attempts: Sequence[Attempt]) -> dict[Quantity, list[tuple[Attempt, float]]]:
    """Each passing attempt with its value."""
    found = defaultdict(list)
    for attempt in attempts:
        if attempt.outcome is Outcome.PASSED:
            for m in attempt.measurements:
                if math.isfinite(m.value) and m.value >= least_comparable(m.metric, m.timer):
                    found[Quantity(m.metric, m.timer, m.unit, m.better)].append((attempt, m.value))
    return found


def same_code(base: Sequence[Attempt], head: Sequence[Attempt]) -> bool | None:
    """None unless all of each side's passes have one fingerprint."""
    before, after = (
        {a.facts.fingerprint for a in side if a.outcome is Outcome.PASSED} for side in (base, head)
    )
    return None if "" in before | after or len(before) != 1 or len(after) != 1 else before == after


def is_screened(attempt: Attempt) -> bool:
    return attempt.facts.screened


def samples_of(
    base: Sequence[Attempt],
    head: Sequence[Attempt],
    target: str,
    config: Config,
    history: Sequence[Sequence[Attempt]] = (),
) -> dict[Quantity, PairedSamples]:
    """`history` holds the case's attempts at other commits, in the trunk's order."""
    base, head, screened = _full_or_screened(base, head)
    before, after, is_same = values_of(base), values_of(head), same_code(base, head)
    # Sides that alternated in one run are free of the noise between runs, so they need no history.
    took_turns = {a.run for a in base if a.purpose in _PAIRED} & {a.run for a in head}
    past = [] if took_turns else [values_of(attempts) for attempts in history]
    all_samples = {}
    shared = [(quantity.metric, quantity.better) for quantity in after if quantity in before]
    for quantity in filter(before.__contains__, after):
        rule = rule_for(
            config, head[0].case, target, quantity.metric, quantity.better, shared, quantity.timer
        )
        one, other, waves = _in_pairs(before[quantity], after[quantity])
        if quantity.metric == "error" and (types := before[quantity][0][0].facts.output_types):
            one, other = ([max(value, rounding_error(types)) for value in side] for side in (one, other))
        series = {
            found[quantity][0][0].commit: [v for _, v in found[quantity]]
            for found in past
            if quantity in found
        }
        threshold = rule.threshold_at(statistics.median(one) or max(other))
        earlier = stand_in_for_outlier(one, other, series, base[0].commit, quantity.better, threshold)
        is_guard = quantity.metric in GUARD_METRICS and any(q.metric == "time" for q in after)
        family = Family.GUARD if is_guard else Family.SAME_CODE if is_same else Family.MAIN
        samples = PairedSamples(
            earlier or one,
            other,
            threshold=threshold,
            family=family if rule.blocks else Family.REPORTED,
            better=quantity.better,
            exact=quantity.metric in _COUNTS,
            history=[
                values for commit, values in series.items() if not (earlier and commit == base[0].commit)
            ],
            waves=() if earlier else waves,
            screen_threshold=SCREEN_THRESHOLD
            if is_same and took_turns and quantity.metric == "time"
            else 0.0,
            screened=screened and bool(is_same),
            lucky_base=statistics.median(one) if earlier else None,
        )
        if rule.reported_from and rule.reported_from < abs(samples.estimate.change) <= samples.threshold:
            samples = replace(samples, threshold=rule.reported_from, family=Family.REPORTED)
        all_samples[quantity] = samples
    return _with_host_time_borne_out(all_samples)


def _with_host_time_borne_out(all_samples: dict[Quantity, PairedSamples]) -> dict[Quantity, PairedSamples]:
    """The host's time holds the GPU's, so a plain change in that confirms a like one in this."""
    times = (samples for quantity, samples in all_samples.items() if quantity.metric == "time")
    plain = next((samples for samples in times if samples.is_plain), None)
    for quantity, samples in all_samples.items():
        if plain and quantity.metric == "wall_time" and samples.worsening * plain.worsening > 0:
            all_samples[quantity] = replace(samples, is_borne_out=True)
    return all_samples


def _full_or_screened(
    base: Sequence[Attempt], head: Sequence[Attempt]
) -> tuple[list[Attempt], list[Attempt], bool]:
    """Brief attempts are used only where a side has no others, and then count as a screen."""
    passes = [[attempt for attempt in side if attempt.outcome is Outcome.PASSED] for side in (base, head)]
    full = [[attempt for attempt in side if not is_screened(attempt)] for side in passes]
    if all(full):
        return full[0], full[1], False
    brief = [list(filter(is_screened, side)) for side in passes]
    runs = {attempt.run for attempt in brief[0]} & {attempt.run for attempt in brief[1]}
    one, other = ([attempt for attempt in side if attempt.run in runs] for side in brief)
    return (one, other, True) if runs else (passes[0], passes[1], False)


def _in_pairs(
    base: Sequence[tuple[Attempt, float]], head: Sequence[tuple[Attempt, float]]
) -> tuple[list[float], list[float], list[Hashable]]:
    """The values that have a partner with the same seed, and each pair's waves. With too few, all values."""
    partners = {_pair_of(attempt): (attempt, value) for attempt, value in head if attempt.facts.wave}
    pairs = [(attempts, partners[key]) for attempts in base if (key := _pair_of(attempts[0])) in partners]
    if len(pairs) < _LEAST_PAIRED * min(len(base), len(head)) or any(
        one[0] is other[0] for one, other in pairs
    ):
        return *_on_shared_devices(
            *([(device_in(a.environment), value) for a, value in side] for side in (base, head))
        ), []
    return (
        [one[1] for one, _ in pairs],
        [other[1] for _, other in pairs],
        [(one[0].facts.wave, other[0].facts.wave) for one, other in pairs],
    )


def _pair_of(attempt: Attempt) -> tuple[str, int | None]:
    return attempt.run, attempt.facts.seed


def _on_shared_devices(
    base: Sequence[tuple[str, float]], head: Sequence[tuple[str, float]]
) -> tuple[list[float], list[float]]:
    """Keeps only the devices that ran both sides, if any, and scales each to their common level.

    Two devices of one model can differ by more than the threshold.
    """
    counts = [Counter(device for device, _ in side) for side in (base, head)]
    shared = [device for device in counts[0] if min(count[device] for count in counts) >= 2]
    if not shared or len(counts[0] | counts[1]) == 1 or any(value <= 0 for _, value in (*base, *head)):
        return [value for _, value in base], [value for _, value in head]
    levels = {
        device: statistics.geometric_mean(
            statistics.median(value for where, value in side if where == device) for side in (base, head)
        )
        for device in shared
    }
    common = statistics.fmean(levels.values())
    before, after = ([v * (common / levels[c]) for c, v in side if c in levels] for side in (base, head))
    return before, after
