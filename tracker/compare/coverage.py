"""Why a case or a metric was not compared, and whether that withholds the pass.

Whatever the base measured and the head gives up is *lost*: it withholds the pass until someone says that it
was meant. The one exception is a case that a local comparison can see to be deleted.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tracker.compare.samples import Quantity, values_of
from tracker.config import Config
from tracker.model.comparison import Comparison, Gap
from tracker.model.facts import GUARD_METRICS, HOST_CLOCK, Attempt, Outcome, Purpose
from tracker.names.patterns import matches
from tracker.project.results import CaseKey, Result
from tracker.series.missing import ROUNDS
from tracker.thresholds import rule_for


def is_imported(result: Result) -> bool:
    return bool(result.attempts) and all(attempt.purpose is Purpose.IMPORT for attempt in result.attempts)


def gaps_of_added(head: Result) -> list[Gap]:
    return [_gap(head, _state("the head", head))] if head.outcome.is_absence else []


def gaps_of_removed(base: Result, in_pull_request: bool) -> list[Gap]:
    if not (base.passes or base.outcome.is_absence):
        return []  # it was skipped or failing, so nothing is lost
    if is_imported(base):
        # A file does not say what its job set out to run.
        return [_gap(base, "not imported for the head: it was removed, or its job ended early", lost=True)]
    return [_gap(base, "removed at the head", lost=True)] if in_pull_request else []


def gaps_in_base(
    added: Mapping[CaseKey, Result],
    planned_targets: Collection[str],
    history: Mapping[CaseKey, Sequence[Sequence[Attempt]]],
    earlier_commits: Sequence[str],
) -> list[Gap]:
    """Cases that only seem to be added, because the base's imported job ended early."""
    recent = set(earlier_commits[-ROUNDS:])
    return [
        _gap(head, "not imported for the base, though a commit just before it has the case", lost=True)
        for key, head in added.items()
        if head.passes
        and (is_imported(head) or head.target not in planned_targets)
        and any(attempts[0].commit in recent for attempts in history.get(key, ()))
    ]


def gap_without_passes(base: Result, head: Result) -> Gap:
    """A failure at the head is left to its class, unless the head's own suite is all that excuses it."""
    sides = {"the head": head, "the base": base}
    if (head.outcome, head.message) == (base.outcome, base.message):
        sides = {"both commits": head}
    reason = "; ".join(_state(where, result) for where, result in sides.items() if not result.passes)
    is_newly_known = head.known and not any(attempt.known for attempt in base.failures)
    gives_up = head.outcome is Outcome.SKIPPED or is_newly_known
    if base.passes and gives_up:
        return _gap(head, f"passed at the base; {reason}", lost=True)
    missing = head.outcome.is_absence or (base.outcome.is_absence and (gives_up or bool(head.passes)))
    return _gap(head, reason, missing=missing)


def gaps_of_metrics(base: Result, head: Result, compared: Collection[Quantity], config: Config) -> list[Gap]:
    """One gap for the whole case if no main metric was compared, else one for each blocking metric lost."""
    had, has = list(values_of(base.attempts)), list(values_of(head.attempts))  # a plain test has no values
    main = main_quantities(had, head, config)
    lacks_main = main and not any(quantity in compared for quantity in main)
    lacks_all = had and not compared
    if lacks_main or lacks_all:
        reason = f"the base has {_described(main or had)}, and the head {_described(has)}"
        return [_gap(head, reason, lost=True)]
    kept = {quantity.metric for quantity in had if quantity in has}
    kept.add("compile_time")  # only a run with cold caches has one
    if any(quantity.timer == HOST_CLOCK for quantity in has):
        kept.add("wall_time")  # the base may have been stored with the timer that this one replaced
    lost = dict.fromkeys(q.metric for q in _blocking(had, head, config) if q.metric not in kept)
    return [_gap(head, _without(metric), lost=True, metric=metric) for metric in lost]


def main_quantities(quantities: Collection[Quantity], of: Result, config: Config) -> list[Quantity]:
    """Those that block, less the guards where there are others."""
    blocking = _blocking(quantities, of, config)
    return [quantity for quantity in blocking if quantity.metric not in GUARD_METRICS] or blocking


def allowing_lost(comparison: Comparison, patterns: Sequence[str]) -> Comparison:
    """For `--allow-lost`."""
    if not patterns:
        return comparison
    gaps = []
    for gap in comparison.gaps:
        is_allowed = gap.lost and matches(gap.case, patterns)
        gaps.append(replace(gap, missing=False) if is_allowed else gap)
    options = shlex.join(word for pattern in patterns for word in ("--allow-lost", pattern))
    return replace(comparison, gaps=tuple(gaps), reproduce=f"{comparison.reproduce} {options}")


def _blocking(quantities: Collection[Quantity], of: Result, config: Config) -> list[Quantity]:
    beside = [(quantity.metric, quantity.better) for quantity in quantities]
    return [q for q in quantities if rule_for(config, of.case, of.target, q.metric, q.better, beside).blocks]


def _gap(result: Result, reason: str, *, missing: bool = True, lost: bool = False, metric: str = "") -> Gap:
    return Gap(
        case=result.case, target=result.target, reason=reason, missing=missing, lost=lost, metric=metric
    )


def _without(metric: str) -> str:
    if metric == "error":
        return "the base's result is held against a reference, and the head's has no error to compare"
    return f"the base has {metric}, and the head none that can be compared with it"


def _described(quantities: Sequence[Quantity]) -> str:
    parts = (f"{q.metric}{q.unit and f' in {q.unit}'}{q.timer and f' by {q.timer}'}" for q in quantities[:3])
    return ", ".join(parts) or "no figure"


def _state(where: str, result: Result) -> str:
    if not result.attempts:
        return f"no attempt at {where}"
    outcome = f"{result.outcome}, marked as known," if result.known else result.outcome
    return f"{outcome} at {where}" + (f" ({result.message})" if result.message else "")
