"""Turns what the scan found into changes and breakages, and attaches the decisions about them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker.aliases import aliased
from tracker.history.acceptances import Acceptances
from tracker.history.detect.breakages import find_breakages
from tracker.history.detect.series_batch import Integers
from tracker.history.index.points import OUTCOMES, SETUP, Names, OutcomeField
from tracker.history.index.scan import Scanner
from tracker.history.index.series_index import SeriesIndex
from tracker.model.changes import Breakage, Change, SeriesName, Shift, Span
from tracker.model.records import ChangeChecked, ChangeConfirmed, ChangeRefuted, Record
from tracker.project.trunk import Trunk
from tracker.thresholds import Rule

_DESCRIPTIVE = ("flops", "bytes", "dtype", "output_types", "fingerprint")  # these follow from the source


def shifts_between(names: Names, environments: Sequence[int], details: Sequence[int]) -> list[Shift]:
    """Each pair is before and after. A version that one side did not record is no difference."""
    old, new = (names.environment(number) for number in environments)
    shifts = [Shift(key, old[key], new[key]) for key in old if new.get(key, old[key]) != old[key]]
    old, new = (names.detail(number) for number in details)
    keys = (key for key in old | new if key not in _DESCRIPTIVE and old.get(key) != new.get(key))
    return shifts + [Shift(key, old.get(key, ""), new.get(key, "")) for key in keys]


def _same_code(names: Names, details: Sequence[int]) -> bool | None:
    before, after = (names.fingerprint(number) for number in details)
    return before == after if before and after else None


def rounded_as_indexed(value: float) -> float:
    """The index holds 32-bit floats, which have seven significant digits."""
    return float(f"{value:.7g}")


def checks_by_series(
    records: Sequence[Record], aliases: Mapping[str, str]
) -> dict[SeriesName, list[ChangeChecked]]:
    checks: dict[SeriesName, list[ChangeChecked]] = {}
    for record in records:
        if isinstance(record, ChangeChecked):
            name = aliased(record.case, aliases), record.target, record.metric
            checks.setdefault(name, []).append(record)
    return checks


def build_changes(
    found: NDArray[Any],
    index: SeriesIndex,
    scanner: Scanner,
    trunk: Trunk,
    records: Sequence[Record],
    aliases: Mapping[str, str],
) -> list[Change]:
    """By series, and in the trunk's order within each."""
    names, positions = index.names, index.positions.tolist()
    checks = checks_by_series(records, aliases)
    acceptances = Acceptances(records, trunk.commits, aliases)
    shifts_of = cache(lambda *numbers: tuple(shifts_between(names, numbers[:2], numbers[2:])))
    same_code = cache(lambda *numbers: _same_code(names, numbers))
    fields = found.dtype.names or ()
    same = (found["environments"][:, 0] == found["environments"][:, 1]) & (
        found["details"][:, 0] == found["details"][:, 1]
    )
    metrics_of: dict[tuple[str, str], tuple[tuple[str, str], ...]] = defaultdict(tuple)
    for series in names.series.names:
        metrics_of[series.case, series.target] += ((series.metric, series.better),)
    changes = []
    for unshifted, *values in zip(same.tolist(), *(found[name].tolist() for name in fields), strict=True):
        row = dict(zip(fields, values, strict=True))
        series = names.series.names[row["series"]]
        beside = metrics_of[series.case, series.target]
        rule = scanner.rule(series, beside)
        shifts = () if unshifted else shifts_of(*row["environments"], *row["details"])
        previous, position = positions[row["previous"]], positions[row["at"]]
        span = Span.between(
            previous, position, upgraded=not unshifted and any(s.key in SETUP for s in shifts)
        )
        reach = Span.between(positions[row["first_old"]], positions[row["latest"]])
        change = Change(
            case=series.case,
            target=series.target,
            metric=series.metric,
            timer=series.timer,
            unit=series.unit,
            better=series.better,
            suite=names.suites[names.cases.numbers[series.case, series.target]],
            kind="drift" if row["drift"] else "step",
            commit=trunk.commits[position].id,
            previous=trunk.commits[previous].id,
            untested=0 if row["drift"] else max(position - previous - 1, 0),
            before=rounded_as_indexed(row["before"]),
            after=rounded_as_indexed(row["after"]),
            now=rounded_as_indexed(row["now"]),
            noise=row["noise"],
            threshold=rule.reported_from or rule.threshold,
            blocks=rule.blocks and _is_past(rule, row["before"], row["after"]),
            summed=row["summed"],
            follows=row["summed"] or series.metric in scanner.guards,
            provisional=row["provisional"],
            by_device=row["by_card"],
            shifts=shifts,
            same_code=same_code(*row["details"]),
            baseline=scanner.baselines.is_baseline(series.case),
            span=span,
            reach=Span(min(span.low, reach.low), max(span.high, reach.high)),
        )
        if checks and (change.same_code or not change.summed):
            change = _with_check(change, checks.get(series[:3], ()), trunk)
        if change.verdict == "regressed" and not change.summed and (accepted := acceptances.covering(change)):
            change = replace(change, accepted=accepted)
        changes.append(change)
    return changes


def _is_past(rule: Rule, before: float, after: float) -> bool:
    """Detection lists some metrics' changes from a smaller size than that at which they block."""
    least = rule.threshold * min(abs(before), abs(after)) if rule.reported_from else 0
    return abs(after - before) >= max(least, rule.least) * (1 - 1e-4)


def _with_check(change: Change, records: Sequence[ChangeChecked], trunk: Trunk) -> Change:
    for record in reversed(records):
        ends = trunk.positions.get(record.previous, -1), trunk.positions.get(record.commit, -1)
        if min(ends) < 0:
            continue
        if isinstance(record, ChangeConfirmed) and Span.between(*ends).overlaps(change.reach):
            return replace(change, provisional=False, by_device=False, confirmed=record)
        # A refutation clears only a step between the measured commits, never a drift through them.
        if (
            isinstance(record, ChangeRefuted)
            and change.kind == "step"
            and Span.between(*ends).overlaps(change.span)
        ):
            return replace(change, refuted=record)
    return change


def _often_failing(index: SeriesIndex, last_result: Integers) -> Integers:
    """The cases worth a closer look: one failed attempt, with a pass after it, is never a breakage."""
    weights = np.zeros(len(last_result), np.int64)
    for block in index.outcomes.blocks.values():
        cases, commits, _, passes, failures = block[:, np.flatnonzero(block[OutcomeField.FAILURES])]
        newest = index.positions[commits] >= last_result[cases]
        np.add.at(weights, cases, (failures + newest) * (passes == 0))
    return np.flatnonzero(weights > 1)


def build_breakages(index: SeriesIndex, trunk: Trunk, last_result: Integers) -> list[Breakage]:
    """`last_result` is each case's newest position with a pass or a failure."""
    rows = index.outcomes.of_keys(_often_failing(index, last_result), index.positions, list(OutcomeField))
    decided = (rows[OutcomeField.PASSES] | rows[OutcomeField.FAILURES]) > 0
    cases, commits, outcomes, passes, failures = (field[decided] for field in rows)
    positions = index.positions[commits]
    numbers, starts, counts = np.unique(cases, return_index=True, return_counts=True)
    breakages = []
    for number, start, end in zip(numbers.tolist(), starts.tolist(), (starts + counts).tolist(), strict=True):
        case, target = index.names.cases.names[number]
        for stretch in find_breakages(passes[start:end], failures[start:end]):
            first, after = start + stretch.first, start + stretch.end
            position = int(positions[first])
            previous = int(positions[first - 1]) if stretch.first else position - 1
            breakages.append(
                Breakage(
                    case=case,
                    target=target,
                    suite=index.names.suites[number],
                    outcome=OUTCOMES[outcomes[first]],
                    commit=trunk.commits[position].id,
                    previous=trunk.commits[previous].id if stretch.first else None,
                    fixed_by=trunk.commits[positions[after]].id if after < end else None,
                    failures=stretch.failures,
                    provisional=stretch.provisional,
                    span=Span.between(previous, position),
                )
            )
    return breakages
