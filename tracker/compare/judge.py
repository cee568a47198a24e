"""Judges two commits' results, whether they were measured just now or long ago."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tracker.baselines import Baselines
from tracker.compare.accuracy import with_accuracy
from tracker.compare.against_baselines import with_baselines
from tracker.compare.coverage import (
    gap_without_passes,
    gaps_of_added,
    gaps_of_metrics,
    gaps_of_removed,
    main_quantities,
)
from tracker.compare.explain import (
    benchmark_differs,
    environment_changes,
    explain,
    script_edit,
    throttled,
    with_lines,
)
from tracker.compare.large_doubt import large_doubts
from tracker.compare.same_outputs import have_digests, same_outputs
from tracker.compare.samples import Quantity, same_code, samples_of, values_of
from tracker.compare.stats.estimate import LEAST_HISTORY
from tracker.compare.stats.verdicts import PairedSamples, VerdictDetail, judge, wants_more
from tracker.config import Config
from tracker.measure.throughput import above_peak
from tracker.model.comparison import Comparison, Difference, Failure, Gap, Side, Verdict
from tracker.model.facts import Attempt
from tracker.model.outputs import Agreement
from tracker.project.results import CaseKey, Result, by_case
from tracker.project.slow_lines import SlowLines
from tracker.units import counted, format_value

_NAMED = 3  # cases that a note names


@dataclass(frozen=True)
class _ComparedCase:
    base: Result
    head: Result
    all_samples: dict[Quantity, PairedSamples]

    @cached_property
    def same_code(self) -> bool | None:
        return same_code(self.base.passes, self.head.passes)

    @cached_property
    def has_digests(self) -> bool:
        return have_digests(self.base.passes, self.head.passes)

    @cached_property
    def outputs(self) -> Agreement | None:
        return Agreement.IDENTICAL if same_outputs(self.base.passes, self.head.passes) else None


@dataclass
class _SortedCases:
    pairs: list[_ComparedCase] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    one_sided: list[Difference] = field(default_factory=list)


def judge_results(
    config: Config,
    base: Side,
    head: Side,
    base_results: Sequence[Result],
    head_results: Sequence[Result],
    failures: Sequence[Failure],
    *,
    looks: Sequence[int] = (),
    history: Mapping[CaseKey, Sequence[Sequence[Attempt]]] | None = None,
    in_pull_request: bool = False,
    lost: Mapping[CaseKey, str] | None = None,
    slow_lines: SlowLines | None = None,
) -> Comparison:
    """A case that a side has no result for was added or removed; one that is missing needs an empty result.

    `looks` is the plan of a paired measurement, and empty for stored attempts. `lost` says why some cases
    can have no verdict.
    """
    before, after = by_case(base_results, config.aliases), by_case(head_results, config.aliases)
    found = _SortedCases()
    for key in after | before:
        if lost and key in lost:
            found.gaps.append(Gap(case=key[0], target=key[1], reason=lost[key], lost=True))
            continue
        past = (history or {}).get(key, ())
        _sort_case(found, before.get(key), after.get(key), config, past, in_pull_request)
    places = [(pair, quantity) for pair in found.pairs for quantity in pair.all_samples]
    all_samples = [pair.all_samples[quantity] for pair, quantity in places]
    details = judge(all_samples, looks)
    doubts = large_doubts(all_samples, details)
    differences = [
        _difference(pair, quantity, detail, probable=probable, looks=looks)
        for (pair, quantity), detail, probable in zip(places, details, doubts, strict=True)
    ]
    if slow_lines:
        differences = [
            with_lines(difference, pair.base.passes, pair.head.passes, slow_lines)
            for (pair, _), difference in zip(places, differences, strict=True)
        ]
    differences = _with_accuracy(differences, found.pairs, config)
    comparison = Comparison(
        base=base,
        head=head,
        differences=(*differences, *found.one_sided),
        failures=tuple(failures),
        gaps=tuple(found.gaps),
        compared=len(found.pairs),
        notes=tuple(_notes(found.pairs)),
        paired=bool(looks),
    )
    return with_baselines(comparison, before, after, Baselines(config.baselines))


def _sort_case(
    found: _SortedCases,
    base: Result | None,
    head: Result | None,
    config: Config,
    history: Sequence[Sequence[Attempt]],
    in_pull_request: bool,
) -> None:
    if base is None or head is None:
        only = head or base
        assert only
        found.one_sided += _one_sided(only, Verdict.ADDED if head else Verdict.REMOVED, config)
        found.gaps += gaps_of_added(only) if head else gaps_of_removed(only, in_pull_request)
    elif not (base.passes and head.passes):
        found.gaps.append(gap_without_passes(base, head))
    elif edit := script_edit(base.passes, head.passes):
        found.gaps.append(Gap(case=head.case, target=head.target, reason=edit, lost=True))
    else:
        all_samples = samples_of(base.attempts, head.attempts, head.target, config, history)
        gaps = gaps_of_metrics(base, head, all_samples.keys(), config)
        found.gaps += gaps
        if all(gap.metric for gap in gaps):
            found.pairs.append(_ComparedCase(base, head, all_samples))


def _one_sided(result: Result, verdict: Verdict, config: Config) -> list[Difference]:
    known = values_of(result.attempts)
    gating = main_quantities(known, result, config)
    differences = []
    for quantity in gating or list(known)[:1] or [Quantity("time", "", "", "")]:
        values = [value for _, value in known.get(quantity, ())]
        level = statistics.median(values) if values else None
        added = verdict is Verdict.ADDED
        differences.append(
            Difference(
                case=result.case,
                target=result.target,
                verdict=verdict,
                base=None if added else level,
                head=level if added else None,
                base_attempts=0 if added else len(values),
                head_attempts=len(values) if added else 0,
                gates=bool(gating),
                **quantity._asdict(),
            )
        )
    return differences


def _difference(
    pair: _ComparedCase, quantity: Quantity, detail: VerdictDetail, *, probable: bool, looks: Sequence[int]
) -> Difference:
    samples = pair.all_samples[quantity]
    found = samples.estimate
    defined = found.base > 0
    low, high = found.interval if defined and found.error is not None else (None, None)
    change = found.change if defined else None
    if defined and not found.logarithmic:
        change = found.head / found.base - 1  # exactly -1 for a head of zero, which the mean skips
        if low is not None and min(samples.head) >= 0:
            low = max(low, -1.0)
    changed = detail.verdict in (Verdict.REGRESSED, Verdict.IMPROVED) or (samples.gates and samples.matters)
    explained = (
        changed or detail.significant
    ) and quantity.metric != "compile_time"  # the explanations are about the timed call
    notes = [_undefined(found.base, found.head), _why_inconclusive(samples, detail, looks)]
    if samples.screened and samples.is_watched:
        notes.append("Screened only: the GPU code is the same.")
        low, high = (low, high) if samples.exact else (None, None)
    if found.from_history:
        notes.append("The noise comes from the series' history.")
    if samples.lucky_base is not None:
        notes.append(
            f"The base's {format_value(samples.lucky_base, quantity.unit)} is an outlier of a kind that "
            "the series has had before, so the commit before it stands in."
        )
    if pair.base.case != pair.head.case:
        notes.append(f"It was named {pair.base.case}.")
    return Difference(
        case=pair.head.case,
        target=pair.head.target,
        verdict=detail.verdict,
        change=change,
        low=low,
        high=high,
        base=found.base,
        head=found.head,
        threshold=detail.threshold,
        significant=detail.significant,
        same_code=pair.same_code,
        outputs=pair.outputs,
        is_held_against_base=pair.has_digests,
        screened=samples.screened,
        probable=probable,
        gates=samples.gates,
        base_attempts=len(samples.base),
        head_attempts=len(samples.head),
        note=" ".join(filter(None, notes)),
        why=tuple(explain(pair.base.passes, pair.head.passes, metric=quantity.metric)) if explained else (),
        **quantity._asdict(),
    )


def _with_accuracy(
    differences: list[Difference], pairs: Sequence[_ComparedCase], config: Config
) -> list[Difference]:
    found: dict[CaseKey, list[Difference]] = defaultdict(list)
    for difference in differences:
        found[difference.case, difference.target].append(difference)
    return [
        difference
        for pair in pairs
        for difference in with_accuracy(found[pair.head.case, pair.head.target], pair.base, pair.head, config)
    ]


def _undefined(base: float, head: float) -> str:
    if base > 0:
        return ""
    what = "Both sides are zero" if base == head == 0 else f"The base is {'negative' if base else 'zero'}"
    return f"{what}, so the relative change is undefined."


def _why_inconclusive(samples: PairedSamples, detail: VerdictDetail, looks: Sequence[int]) -> str:
    if detail.verdict is not Verdict.INCONCLUSIVE:
        return ""
    if samples.estimate.error is None and not samples.screened:
        return (
            "One attempt a side tells nothing of the noise: it takes 3 a side, "
            f"or {LEAST_HISTORY} other commits in the series."
        )
    if samples.screened:
        return "Only screened: compare this case alone, with -k."
    if detail.unconfirmed:
        return "Fresh processes have not confirmed it: compare again."
    if not samples.better and samples.matters:
        return "Nothing says whether higher or lower is better."
    if looks and len(samples.head) < looks[-1] and not wants_more(samples, looks, family_size=1):
        return "It is unlikely to block, so no more processes were spent on it."
    if detail.needs:
        how = f"set max_processes = {detail.needs}" if looks and samples.gates else "measure again"
        return f"About {detail.needs} processes a side would settle it: {how}."
    return (
        f"For this noise it is too near the threshold of {samples.threshold * 100:g}% to settle, even with "
        "100 processes a side: use a quieter machine, or another threshold."
    )


def _some(cases: Sequence[str]) -> str:
    return ", ".join(cases[:_NAMED]) + (", …" if len(cases) > _NAMED else "")


def _notes(pairs: Sequence[_ComparedCase]) -> list[str]:
    changes = Counter(note for p in pairs for note in environment_changes(p.base.passes, p.head.passes))
    notes = [note for note, _ in changes.most_common(2 * _NAMED)]
    if edited := [p.head.case for p in pairs if benchmark_differs(p.base.passes, p.head.passes)]:
        notes.append(
            f"The benchmark's own source differs in {counted(len(edited), 'case')} ({_some(edited)}). "
            "--suites-from runs one version on both sides."
        )
    if slowed := [p.head.case for p in pairs if throttled(p.base.passes + p.head.passes)]:
        notes.append(f"The card was throttled in {counted(len(slowed), 'case')} ({_some(slowed)}).")
    for pair in pairs:
        if impossible := above_peak(pair.head):
            notes.append(f"{pair.head.case} at the head: {impossible}")
    lost = Counter(
        metric
        for p in pairs
        for metric in {q.metric for q in values_of(p.base.attempts)} - {q.metric for q in p.all_samples}
        if metric != "compile_time"  # only a run with cold caches has one
    )
    return notes + [
        f"The head has no comparable {metric} in {counted(count, 'case')}."
        for metric, count in lost.most_common(_NAMED)
    ]
