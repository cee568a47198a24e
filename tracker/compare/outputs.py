"""Holds what the head computes against what the base did, for cases with no reference.

Each attempt has a digest of its outputs. An examination of both sides, in new processes, counts only where
the digests differ, or the code does on the device or the host.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from tracker.compare.same_outputs import have_digests, same_outputs
from tracker.compare.samples import same_code
from tracker.compare.sequential import CasePair
from tracker.model.comparison import ChangedResult, Comparison, Gap
from tracker.model.kernel_code import kernel_code_of
from tracker.model.outputs import Agreement, OutputsCompared
from tracker.names.case_names import benchmark_of, is_number, parameters_of
from tracker.names.natural_order import natural_order
from tracker.project.results import CaseKey

_KEEPS = "it keeps its answer from one call to the next, as the base did not, so its time says nothing"


def _may_differ(pair: CasePair) -> bool:
    if not (pair.base and pair.head and have_digests(pair.base.passes, pair.head.passes)):
        return False
    base, head = pair.base, pair.head
    is_one_tree = base.revision.runs_the_same_as(head.revision)
    # An edit on the host, such as a dropped `contiguous()`, may show only with other strides.
    is_same_code = is_one_tree or (same_code(base.passes, head.passes) and not pair.has_edited_function)
    return not is_same_code or same_outputs(base.passes, head.passes) is False


def _to_examine(pairs: Sequence[CasePair]) -> list[CasePair]:
    """Where a script gives the same bits from the same kernels at many sizes, the smallest stands for all."""
    chosen = []
    kinds = set()
    for pair in sorted(filter(_may_differ, pairs), key=_memory_of):
        kind = _kind_of(pair)
        if pair.outputs or kind is None or kind not in kinds:
            chosen.append(pair)
        kinds.add(kind)
    return chosen


def _memory_of(pair: CasePair) -> tuple[int, str]:
    return pair.case.call.peak if pair.case.call else 0, pair.case.name


def _kind_of(pair: CasePair) -> Hashable | None:
    """What it shares with its other sizes. None where it must be examined itself."""
    assert pair.base and pair.head
    if not (pair.case.call and same_outputs(pair.base.passes, pair.head.passes)):
        return None
    kernels = [kernel_code_of(side.passes[-1].facts) for side in pair.sides]
    if not all(kernels):
        return None
    name = pair.case.name
    words = frozenset(setting for setting in parameters_of(name).items() if not is_number(setting[1]))
    codes = tuple(frozenset(kernel.code for kernel in side) for side in kernels)
    return pair.case.file, benchmark_of(name), words, codes


def _is_lone_and_new(pairs: Sequence[CasePair]) -> bool:
    """A suite's case that is compared alone has nearly always been edited."""
    if len(pairs) != 1 or len(pairs[0].sides) != 2:
        return False
    base, head = pairs[0].sides
    is_a_suites = not any(side.case.call or side.case.command for side in (base, head))
    is_new = not (base.attempts or head.attempts)
    return is_a_suites and is_new and not base.revision.runs_the_same_as(head.revision)


def unexamined(pairs: Sequence[CasePair]) -> list[CasePair]:
    """A lone case does not wait for its digests, so that it is examined while its first look is prepared."""
    if _is_lone_and_new(pairs):
        return list(pairs)
    return [pair for pair in _to_examine(pairs) if not pair.outputs]


def with_outputs(comparison: Comparison, pairs: Mapping[str, Sequence[CasePair]]) -> Comparison:
    """The digests alone have been judged so far. `pairs` are by target."""
    judged = {(d.case, d.target): d for d in comparison.differences if d.base_attempts and d.head_attempts}
    agreements: dict[CaseKey, Agreement | None] = {}
    changed, gaps, uncompared = [], [], []
    for target, of_target in pairs.items():
        for pair in _to_examine(of_target):
            case = pair.case.name
            if not (difference := judged.get((case, target))):
                continue
            found = finding(pair)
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
        changed_results=tuple(
            sorted(changed, key=lambda result: (result.target, natural_order(result.case)))
        ),
        gaps=(*comparison.gaps, *gaps),
        notes=(*comparison.notes, *notes),
    )


def finding(pair: CasePair) -> OutputsCompared:
    """From the digests and the examination together."""
    assert pair.base and pair.head
    found = pair.outputs or OutputsCompared(None, "measuring ended before that")
    if found.fault:
        return replace(found, agreement=Agreement.DIFFERS, why=found.fault)
    # The examination also sees buffers that already held the answer, so its own `differs` stands.
    if same_outputs(pair.base.passes, pair.head.passes) and found.agreement is not Agreement.DIFFERS:
        return replace(found, agreement=Agreement.IDENTICAL)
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
