"""Turns what the scan found into changes, and attaches the decisions about them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from numpy.typing import NDArray

from tracker.baselines import Baselines
from tracker.history.acceptances import Acceptances
from tracker.history.index.points import SETUP, Names
from tracker.history.index.scan import Scanner
from tracker.history.index.series_index import SeriesIndex
from tracker.model.changes import Change, SeriesName, Shift, Span, series_name
from tracker.model.records import ChangeChecked, ChangeConfirmed, ChangeRefuted, Record
from tracker.names.aliases import aliased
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
            by_device=row["by_device"],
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
    if scanner.baselines:
        _note_moved_baselines(changes, scanner.baselines)
    return changes


def _note_moved_baselines(changes: Sequence[Change], baselines: Baselines) -> None:
    """A baseline's code is not the project's. If it moved alike, something else may have moved both."""
    moved: dict[SeriesName, list[Change]] = defaultdict(list)
    for change in changes:
        if change.baseline:
            moved[series_name(change)].append(change)
    cases = {case for case, _, _ in moved}
    for change in changes if cases else ():
        baseline = baselines.baseline_of(change.case, cases) or ""
        for other in moved.get((baseline, change.target, change.metric), ()):
            is_alike = other.verdict == change.verdict and 2 * other.severity >= change.severity
            if is_alike and other.reach.overlaps(change.reach):
                change.baseline_change = other.change


def _is_past(rule: Rule, before: float, after: float) -> bool:
    """Detection lists some metrics' changes from a smaller size than that at which they block."""
    least = rule.threshold * min(abs(before), abs(after)) if rule.reported_from else 0
    return abs(after - before) >= max(least, rule.least) * (1 - 1e-4)


def _with_check(change: Change, records: Sequence[ChangeChecked], trunk: Trunk) -> Change:
    for record in reversed(records):
        ends = trunk.positions.get(record.previous, -1), trunk.positions.get(record.commit, -1)
        if min(ends) < 0:
            continue
        if (
            isinstance(record, ChangeConfirmed)
            and record.is_gain == (change.verdict == "improved")
            and Span.between(*ends).overlaps(change.reach)
        ):
            return replace(change, provisional=False, by_device=False, confirmed=record)
        # A refutation clears only a step between the measured commits, never a drift through them.
        if (
            isinstance(record, ChangeRefuted)
            and change.kind == "step"
            and Span.between(*ends).overlaps(change.span)
        ):
            return replace(change, refuted=record)
    return change
