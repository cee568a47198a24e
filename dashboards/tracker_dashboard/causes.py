"""What differs between a case's attempts at two commits, down to each kernel's instructions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

from tracker.compare.explain import explain
from tracker.history.series_view import Point
from tracker.model.changes import Change, series_name
from tracker.model.facts import Attempt, Outcome
from tracker.model.kernel_code import KernelCode, kernel_code_of, short_kernel_name
from tracker.output.kernel_changes import changed_facts, changed_kernels, code_changes
from tracker.series.batch import LEVEL_POINTS
from tracker_dashboard.data import DashboardData, cached


class KernelDifference(NamedTuple):
    name: str
    facts: list[tuple[str, str, str]]  # what, before and after
    instructions: list[tuple[str, int, int]]  # the kinds whose count moved, the most moved first


class Cause(NamedTuple):
    sentences: Sequence[str] = ()
    kernels: Sequence[KernelDifference] = ()
    traced: bool = False  # both sides recorded their kernels


def typical_commits(points: Sequence[Point], step: Change) -> tuple[str, str]:
    """On each side, the commit nearest its level, among those that ran just what the step's neighbour ran."""
    at = next(place for place, point in enumerate(points) if point.commit == step.commit)
    return _nearest(points[:at][::-1], step.before), _nearest(points[at:], step.at_first or step.after)


def _nearest(side: Sequence[Point], level: float) -> str:
    edge = side[0]
    alike = takewhile(
        lambda point: (point.details, point.environment) == (edge.details, edge.environment), side
    )
    return min(islice(alike, LEVEL_POINTS), key=lambda point: abs(point.value - level)).commit


def cause_between(before: Sequence[Attempt], after: Sequence[Attempt], *, metric: str) -> Cause:
    if not (before and after):
        return Cause()
    old, new = before[-1], after[-1]
    times = [{kernel.name: kernel.time for kernel in side.kernels} for side in (old, new)]
    moved = sorted(times[1], key=lambda name: -abs(times[1][name] - times[0].get(name, 0)))
    pairs = changed_kernels(kernel_code_of(old.facts), kernel_code_of(new.facts), first=moved)
    kernels, tabled = [], []
    for was, now in pairs:
        found = _difference(was, now)
        if found.facts or found.instructions:
            kernels.append(found)
        if found.instructions:  # then its table says all that its sentence does
            tabled += code_changes([was], [now])
    if (
        len(times[0]) == 1 and times[0].keys() == times[1].keys()
    ):  # its time is the call's, which the page has already given
        before, after = ([_without_kernel_times(attempt) for attempt in side] for side in (before, after))
    sentences = [sentence for sentence in explain(before, after, metric=metric) if sentence not in tabled]
    return Cause(sentences, kernels, all(times))


def _without_kernel_times(attempt: Attempt) -> Attempt:
    return replace(attempt, kernels=[replace(kernel, time=0.0) for kernel in attempt.kernels])


def _difference(old: KernelCode, new: KernelCode) -> KernelDifference:
    kinds = old.instructions | new.instructions if old.instructions and new.instructions else {}
    counts = [(kind, old.instructions.get(kind, 0), new.instructions.get(kind, 0)) for kind in kinds]
    moved = sorted((row for row in counts if row[1] != row[2]), key=lambda row: -abs(row[2] - row[1]))
    return KernelDifference(short_kernel_name(new.name), changed_facts(old, new), moved)


def cause_of_change(data: DashboardData, change: Change) -> Cause:
    """By the commits that best stand for its two levels. Those beside the step have their own noise."""
    named = data.series_by_case[change.case, change.target]
    view = data.view_named(
        [series for series in named if series.metric == change.metric], data.query_of(change)
    )
    before, after = change.previous, change.commit
    if view and change.kind == "step":
        before, after = typical_commits(view.points, change)
    return cause_between_commits(data, *series_name(change), before, after)


@cached
def cause_between_commits(
    data: DashboardData, case: str, target: str, metric: str, before: str, after: str
) -> Cause:
    sides = (data.attempts(case, target, commit) for commit in (before, after))
    return cause_between(*([a for a in side if a.outcome is Outcome.PASSED] for side in sides), metric=metric)
