"""Holds what the head computes against what the base did, for cases with no reference.

Each attempt has a digest of its outputs. Only where the digests or the code differ are both sides examined,
in new processes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tracker.cluster.remote_device import RemoteDevice
from tracker.compare.same_outputs import have_digests, same_outputs
from tracker.compare.samples import same_code
from tracker.compare.sequential import CasePair
from tracker.model.comparison import ChangedResult, Comparison, Gap
from tracker.model.outputs import Agreement, OutputsCompared
from tracker.project.results import CaseKey

_KEEPS = "it keeps its answer from one call to the next, as the base did not, so its time says nothing"


def needs_examining(pair: CasePair) -> bool:
    if not (pair.base and pair.head and have_digests(pair.base.passes, pair.head.passes)):
        return False
    base, head = pair.base, pair.head
    is_one_tree = base.revision.runs_the_same_as(head.revision)
    is_same_code = is_one_tree or same_code(base.passes, head.passes)
    return not is_same_code or same_outputs(base.passes, head.passes) is False


def examine(device: RemoteDevice, pairs: Sequence[CasePair]) -> None:
    unexamined = [pair for pair in pairs if not pair.outputs and needs_examining(pair)]
    if not unexamined:
        return
    sides = [[(side.revision, side.case) for side in pair.sides] for pair in unexamined]
    for pair, found in zip(unexamined, device.compare_outputs(sides), strict=True):
        pair.outputs = found


def with_outputs(comparison: Comparison, pairs: Mapping[str, Sequence[CasePair]]) -> Comparison:
    """The digests alone have been judged so far. `pairs` are by target."""
    judged = {(d.case, d.target): d for d in comparison.differences if d.base_attempts and d.head_attempts}
    agreements: dict[CaseKey, Agreement | None] = {}
    changed, gaps, uncompared = [], [], []
    for target, own in pairs.items():
        for pair in own:
            case = pair.case.name
            if not ((difference := judged.get((case, target))) and needs_examining(pair)):
                continue
            found = _finding(pair, difference.outputs)
            agreements[case, target] = found.agreement
            if found.agreement is Agreement.DIFFERS:
                changed.append(
                    ChangedResult(case=case, target=target, how=found.why, blocks=not difference.baseline)
                )
            elif found.agreement is None:
                uncompared.append(f"{case}: {found.why}")
            if (gap := _gap(pair, target, found)) and not difference.baseline:
                gaps.append(gap)
    differences = [
        replace(d, outputs=agreements.get((d.case, d.target), d.outputs)) for d in comparison.differences
    ]
    notes = (
        [f"Results were not compared in {len(uncompared):,}, such as {uncompared[0]}."] if uncompared else []
    )
    return replace(
        comparison,
        differences=tuple(differences),
        changed_results=tuple(changed),
        gaps=(*comparison.gaps, *gaps),
        notes=(*comparison.notes, *notes),
    )


def _finding(pair: CasePair, by_digests: Agreement | None) -> OutputsCompared:
    found = pair.outputs or OutputsCompared(None, "measuring ended before that")
    if found.fault:
        return replace(found, agreement=Agreement.DIFFERS, why=found.fault)
    # The examination also sees buffers that already held the answer, so its own `differs` stands.
    if by_digests and found.agreement is not Agreement.DIFFERS:
        return replace(found, agreement=by_digests)
    return found


def _gap(pair: CasePair, target: str, found: OutputsCompared) -> Gap | None:
    case = pair.case.name
    if found.keeps_its_answer:
        return Gap(case=case, target=target, reason=_KEEPS, lost=True, metric="time")
    if not pair.outputs:
        return Gap(case=case, target=target, reason="its results have yet to be compared", metric="outputs")
    if found.has_failed and not found.agreement:
        reason = f"its results may differ, and could not be examined: {found.why}"
        return Gap(case=case, target=target, reason=reason, lost=True, metric="outputs")
    return None
