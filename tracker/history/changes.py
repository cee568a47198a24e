"""Turns what the scan found into changes and breakages, with the decisions that bear on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracker.analysis.aliases import aliased
from tracker.analysis.breakages import find_breakages
from tracker.analysis.changes import Breakage, Change, Shift, Span
from tracker.analysis.series_batch import Integers
from tracker.history.decisions import CONFIRMED, REFUTED, Acceptances, SeriesName
from tracker.history.digest import OUTCOMES, SOFTWARE, Names, OutcomeField
from tracker.history.ledger import Ledger
from tracker.history.scan import Scanner
from tracker.history.trunk import Trunk
from tracker.model import Record

_DESCRIPTIVE = ("flops", "bytes", "dtype")  # these follow from the benchmark's source


def shifts_between(names: Names, environments: Sequence[int], details: Sequence[int]) -> list[Shift]:
    """Each pair is before and after. A version that one side did not record is no difference."""
    old, new = (names.environment(number) for number in environments)
    shifts = [Shift(key, old[key], new[key]) for key in old if new.get(key, old[key]) != old[key]]
    old, new = (names.detail(number) for number in details)
    keys = (key for key in old | new if key not in _DESCRIPTIVE and old.get(key) != new.get(key))
    return shifts + [Shift(key, old.get(key, ""), new.get(key, "")) for key in keys]


def stored_figure(value: float) -> float:
    """The ledger keeps seven digits."""
    return float(f"{value:.7g}")


def verdicts_by_series(
    records: Sequence[Record], aliases: Mapping[str, str]
) -> dict[SeriesName, list[Record]]:
    verdicts: dict[SeriesName, list[Record]] = {}
    for record in records:
        if record.kind in (CONFIRMED, REFUTED):
            name = aliased(record.data["case"], aliases), record.data["target"], record.data["metric"]
            verdicts.setdefault(name, []).append(record)
    return verdicts


def build_changes(
    found: NDArray[Any],
    ledger: Ledger,
    scanner: Scanner,
    trunk: Trunk,
    records: Sequence[Record],
    aliases: Mapping[str, str],
) -> list[Change]:
    """By series, and in the trunk's order within each."""
    names, positions = ledger.names, ledger.positions.tolist()
    verdicts = verdicts_by_series(records, aliases)
    acceptances = Acceptances(records, trunk.commits, aliases)
    shifts_of = cache(lambda *numbers: tuple(shifts_between(names, numbers[:2], numbers[2:])))
    fields = found.dtype.names or ()
    same = (found["environments"][:, 0] == found["environments"][:, 1]) & (
        found["details"][:, 0] == found["details"][:, 1]
    )
    changes = []
    for unshifted, *values in zip(same.tolist(), *(found[name].tolist() for name in fields), strict=True):
        row = dict(zip(fields, values, strict=True))
        series = names.series.names[row["series"]]
        rule = scanner.rule(series.metric, series.target, series.better)
        shifts = () if unshifted else shifts_of(*row["environments"], *row["details"])
        previous, position = positions[row["previous"]], positions[row["at"]]
        span = Span.between(
            previous, position, upgraded=not unshifted and any(s.key in SOFTWARE for s in shifts)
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
            before=stored_figure(row["before"]),
            after=stored_figure(row["after"]),
            now=stored_figure(row["now"]),
            noise=row["noise"],
            threshold=rule.threshold,
            blocks=rule.blocks,
            provisional=row["provisional"],
            by_card=row["by_card"],
            shifts=shifts,
            span=span,
            reach=Span(min(span.low, reach.low), max(span.high, reach.high)),
        )
        if verdicts:
            change = _with_verdict(change, verdicts.get(series[:3], ()), trunk)
        if change.verdict == "regressed" and (accepted := acceptances.covering(change)):
            change = replace(change, accepted=accepted)
        changes.append(change)
    return changes


def _with_verdict(change: Change, records: Sequence[Record], trunk: Trunk) -> Change:
    for record in reversed(records):
        ends = trunk.positions.get(record.data["previous"], -1), trunk.positions.get(record.subject, -1)
        if min(ends) < 0:
            continue
        if record.kind == CONFIRMED and Span.between(*ends).overlaps(change.reach):
            return replace(change, provisional=False, by_card=False, confirmed=record)
        # Only the very commits that were measured are cleared, and never a drift that passes through them.
        if record.kind == REFUTED and change.kind == "step" and Span.between(*ends).overlaps(change.span):
            return replace(change, refuted=record)
    return change


def _often_failing(ledger: Ledger, last_result: Integers) -> Integers:
    """The cases worth a closer look: one failed attempt, with a pass after it, is never a breakage."""
    weights = np.zeros(len(last_result), np.int64)
    for block in ledger.outcomes.blocks.values():
        cases, commits, _, passes, failures = block[:, np.flatnonzero(block[OutcomeField.FAILURES])]
        newest = ledger.positions[commits] >= last_result[cases]
        np.add.at(weights, cases, (failures + newest) * (passes == 0))
    return np.flatnonzero(weights > 1)


def build_breakages(ledger: Ledger, trunk: Trunk, last_result: Integers) -> list[Breakage]:
    """`last_result` is each case's newest position with a pass or a failure."""
    rows = ledger.outcomes.of_keys(_often_failing(ledger, last_result), ledger.positions, list(OutcomeField))
    decided = (rows[OutcomeField.PASSES] | rows[OutcomeField.FAILURES]) > 0
    cases, commits, outcomes, passes, failures = (field[decided] for field in rows)
    positions = ledger.positions[commits]
    numbers, starts, counts = np.unique(cases, return_index=True, return_counts=True)
    breakages = []
    for number, start, end in zip(numbers.tolist(), starts.tolist(), (starts + counts).tolist(), strict=True):
        case, target = ledger.names.cases.names[number]
        for stretch in find_breakages(passes[start:end], failures[start:end]):
            first, after = start + stretch.first, start + stretch.end
            position = int(positions[first])
            previous = int(positions[first - 1]) if stretch.first else position - 1
            breakages.append(
                Breakage(
                    case=case,
                    target=target,
                    suite=ledger.names.suites[number],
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
