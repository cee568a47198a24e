"""Sets two targets side by side. Their figures cannot take turns on one device, so they get no verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tracker.compare.commits import revisions_of
from tracker.compare.coverage import main_quantities
from tracker.compare.experiment import Experiment
from tracker.compare.paired import side_of
from tracker.compare.samples import values_of
from tracker.errors import ExitCode, InfraError, InputError
from tracker.measure.listing import nothing_to_run
from tracker.measure.run import Selection, measure_revision
from tracker.measure.session import open_session
from tracker.measure.target_choice import choose_targets
from tracker.model.comparison import Comparison, Difference, Gap, Verdict
from tracker.model.facts import GUARD_METRICS, Outcome, Purpose
from tracker.model.work import Case
from tracker.project.project import Project
from tracker.project.results import Result, by_case, exit_code_of


@dataclass(frozen=True)
class TargetRatios:
    base_target: str
    head_target: str
    comparison: Comparison  # its differences are under the head's target, and none is judged
    exit_code: ExitCode  # as for a run: it tells of failures and missing results, never of speed


def compare_targets(
    project: Project,
    base: str,
    head: str | None,
    targets: tuple[str | None, str | None],
    selection: Selection,
    *,
    experiment: Experiment,
    suites_from: str | None,
    address: str | None,
) -> TargetRatios:
    """A side with no target gets the one that a run would."""
    revisions = revisions_of(project, base, head, suites_from, selection.patterns, experiment)
    names, listed = list[str](), list[Case]()
    with open_session(project, address=address, purpose=Purpose.EXPERIMENT) as session:
        for asked, revision in zip(targets, revisions, strict=True):
            names += choose_targets(session, [asked] if asked else None, revision)
        if len(names) != 2:
            raise InputError("This cluster has several targets: give both --base-target and --head-target.")
        if names[0] == names[1]:
            raise InputError(f"Both sides are on {names[0]}. Use --target {names[0]}, and get a verdict too.")
        # One after the other, since both may be on one machine.
        for target, revision in zip(names, revisions, strict=True):
            listed += measure_revision(session, target, revision, selection)
        if not any(map(session.results, revisions)):
            raise nothing_to_run(revisions[1], listed, selection.patterns)
    before, after = map(session.results, revisions)
    if len(names) != 2:
        raise InfraError("The comparison was interrupted before it began.")
    sides = Comparison(base=side_of(project, revisions[0]), head=side_of(project, revisions[1]), paired=False)
    found = _side_by_side(project, replace(sides, interrupted=session.interrupted), before, after, names)
    code = exit_code_of(before + after)
    if not code and (found.interrupted or not found.compared):
        code = ExitCode.NO_VERDICT
    notes = (*experiment.notes(*map(session.attempts, revisions)), *found.notes)
    return TargetRatios(names[0], names[1], replace(found, notes=notes), code)


def _side_by_side(
    project: Project, sides: Comparison, before: list[Result], after: list[Result], targets: Sequence[str]
) -> Comparison:
    old, new = (
        {case: result for (case, _), result in by_case(side, project.config.aliases).items()}
        for side in (before, after)
    )
    differences, gaps = list[Difference](), list[Gap]()
    for case in new | old:
        pair = old.get(case), new.get(case)
        if lacking := [_gap(case, *side) for side in zip(targets, pair, strict=True) if not _passed(side[1])]:
            gaps += lacking
        elif ratios := list(_ratios(project, old[case], new[case])):
            differences += ratios
        else:
            gaps.append(Gap(case=case, target=targets[1], reason="no metric in common", missing=False))
    return replace(
        sides,
        differences=tuple(differences),
        gaps=tuple(gaps),
        compared=len({d.case for d in differences}),
        notes=tuple(dict.fromkeys(d.note for d in differences if d.note)),
    )


def _passed(result: Result | None) -> bool:
    return bool(result and result.passes)


def _gap(case: str, target: str, result: Result | None) -> Gap:
    outcome = result.outcome if result else Outcome.SKIPPED
    reason = f"{outcome}: {result.message}" if result else "this side has no such case"
    return Gap(case=case, target=target, reason=reason, missing=outcome.is_absence)


def _ratios(project: Project, base: Result, head: Result) -> Iterator[Difference]:
    """For `time`, or for a command's metrics that would block."""
    known, before, after = values_of(head.attempts), base.metrics, head.metrics
    main = [quantity.metric for quantity in main_quantities(known, head, project.config) or known]
    for metric in dict.fromkeys([name for name in main if name not in GUARD_METRICS] or main):
        one, other = before.get(metric), after[metric]
        if one and one.unit == other.unit:
            yield Difference(
                case=head.case,
                target=head.target,
                metric=metric,
                verdict=Verdict.INCONCLUSIVE,
                change=other.value / one.value - 1 if one.value > 0 else None,
                base=one.value,
                head=other.value,
                unit=other.unit,
                timer=other.timer,
                better=other.better,
                gates=False,
                base_attempts=len(one.samples),
                head_attempts=len(other.samples),
                note=f"The timers differ: {one.timer} → {other.timer}." if one.timer != other.timer else "",
            )
