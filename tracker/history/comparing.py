"""Judges two commits' results, whether they were measured just now or long ago."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tracker.analysis.aliases import aliased
from tracker.analysis.estimates import LEAST_HISTORY
from tracker.analysis.explanations import environment_changes, explain, source_differs, throttled
from tracker.analysis.thresholds import rule_for
from tracker.analysis.verdicts import Judgement, Trial, judge
from tracker.comparison import Comparison, Difference, Gap, Side, Verdict
from tracker.config import Config
from tracker.findings import Failure
from tracker.history.results import Result
from tracker.history.trials import Quantity, figures, trials_of
from tracker.model import Attempt
from tracker.units import counted

CaseKey = tuple[str, str]  # a case's present name, and a target
_NAMED = 3  # cases that a note names


@dataclass(frozen=True)
class _Pair:
    base: Result
    head: Result
    trials: dict[Quantity, Trial]


@dataclass
class _Sorted:
    pairs: list[_Pair] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    alone: list[Difference] = field(default_factory=list)


def by_case(results: Sequence[Result], aliases: Mapping[str, str]) -> dict[CaseKey, Result]:
    """Where a commit has both the old name and the new, each stays itself."""
    present = {(result.case, result.target) for result in results}
    keyed: dict[CaseKey, Result] = {}
    for result in results:
        own, renamed = (result.case, result.target), (aliased(result.case, aliases), result.target)
        keyed[own if renamed in present or renamed in keyed else renamed] = result
    return keyed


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
) -> Comparison:
    """A case that a side has no result for was added or removed; one that is missing needs an empty result.

    `looks` is the plan of a paired measurement, and empty for stored attempts.
    """
    before, after = by_case(base_results, config.aliases), by_case(head_results, config.aliases)
    found = _Sorted()
    for key in after | before:
        _sort_case(found, before.get(key), after.get(key), config, (history or {}).get(key, ()))
    places = [(pair, quantity) for pair in found.pairs for quantity in pair.trials]
    judgements = judge([pair.trials[quantity] for pair, quantity in places], looks)
    differences = [
        _difference(pair, quantity, judgement, paired=bool(looks))
        for (pair, quantity), judgement in zip(places, judgements, strict=True)
    ]
    return Comparison(
        base=base,
        head=head,
        differences=(*differences, *found.alone),
        failures=tuple(failures),
        gaps=tuple(found.gaps),
        compared=len(found.pairs),
        notes=tuple(_notes(found.pairs)),
        paired=bool(looks),
    )


def _sort_case(
    found: _Sorted,
    base: Result | None,
    head: Result | None,
    config: Config,
    history: Sequence[Sequence[Attempt]],
) -> None:
    if base is None or head is None:
        only = head or base
        assert only
        found.alone += _one_sided(only, Verdict.ADDED if head else Verdict.REMOVED, config)
        if head and head.outcome.is_absence:
            found.gaps.append(Gap(case=head.case, target=head.target, reason=_state("the head", head)))
        return
    if not (base.passes and head.passes):
        sides = {"the head": head, "the base": base}
        if (head.outcome, head.message) == (base.outcome, base.message):
            sides = {"both commits": head}
        reason = "; ".join(_state(where, result) for where, result in sides.items() if not result.passes)
        missing = head.outcome.is_absence or (base.outcome.is_absence and bool(head.passes))
        found.gaps.append(Gap(case=head.case, target=head.target, reason=reason, missing=missing))
        return
    trials = trials_of(base.attempts, head.attempts, head.target, config.metrics, history)
    # A plain test has no figures. Otherwise a head that lacks what could block has not been compared.
    had, has = figures(base.attempts), figures(head.attempts)
    gating = [q for q in had if rule_for(q.metric, base.target, q.better, config.metrics).blocks]
    if (gating and not any(quantity in trials for quantity in gating)) or (had and not trials):
        reason = f"the base has {_described(gating or list(had))}, and the head {_described(list(has))}"
        found.gaps.append(Gap(case=head.case, target=head.target, reason=reason))
    else:
        found.pairs.append(_Pair(base, head, trials))


def _described(quantities: Sequence[Quantity]) -> str:
    parts = (f"{q.metric}{q.unit and f' in {q.unit}'}{q.timer and f' by {q.timer}'}" for q in quantities[:3])
    return ", ".join(parts) or "no figure"


def _state(where: str, result: Result) -> str:
    if not result.attempts:
        return f"no attempt at {where}"
    return f"{result.outcome} at {where}" + (f" ({result.message})" if result.message else "")


def _one_sided(result: Result, verdict: Verdict, config: Config) -> list[Difference]:
    known = figures(result.attempts)
    gating = [q for q in known if rule_for(q.metric, result.target, q.better, config.metrics).blocks]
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


def _difference(pair: _Pair, quantity: Quantity, judgement: Judgement, *, paired: bool) -> Difference:
    trial = pair.trials[quantity]
    found = trial.estimate
    defined = found.base > 0
    low, high = found.interval if defined and found.error is not None else (None, None)
    change = found.change if defined else None
    if defined and not found.logarithmic:
        change = found.head / found.base - 1  # exactly -1 for a head of zero, which no mean may take in
        if low is not None and min(trial.head) >= 0:
            low = max(low, -1.0)
    changed = judgement.verdict in (Verdict.REGRESSED, Verdict.IMPROVED) or (trial.gates and trial.matters)
    explained = changed and quantity.metric != "compile_time"  # what we know is about the call
    notes = [_undefined(found.base, found.head), _doubt(trial, judgement, paired)]
    if found.from_history:
        notes.append("The noise comes from the series' history.")
    if pair.base.case != pair.head.case:
        notes.append(f"It was named {pair.base.case}.")
    return Difference(
        case=pair.head.case,
        target=pair.head.target,
        verdict=judgement.verdict,
        change=change,
        low=low,
        high=high,
        base=found.base,
        head=found.head,
        threshold=trial.threshold,
        gates=trial.gates,
        base_attempts=len(trial.base),
        head_attempts=len(trial.head),
        note=" ".join(filter(None, notes)),
        why=tuple(explain(pair.base.passes, pair.head.passes)) if explained else (),
        **quantity._asdict(),
    )


def _undefined(base: float, head: float) -> str:
    if base > 0:
        return ""
    what = "Both sides are zero" if base == head == 0 else f"The base is {'negative' if base else 'zero'}"
    return f"{what}, so the relative change is undefined."


def _doubt(trial: Trial, judgement: Judgement, paired: bool) -> str:
    if judgement.verdict is not Verdict.INCONCLUSIVE:
        return ""
    if trial.estimate.error is None:
        return (
            "One attempt a side tells nothing of the noise: it takes 3 a side, "
            f"or {LEAST_HISTORY} other commits in the series."
        )
    if judgement.unconfirmed:
        return "Fresh processes have not confirmed it: compare again."
    if not trial.better and trial.matters:
        return "Nothing says whether higher or lower is better."
    if judgement.needs:
        how = f"set max_processes = {judgement.needs}" if paired and trial.gates else "measure again"
        return f"About {judgement.needs} processes a side would settle it: {how}."
    return (
        f"For this noise it is too near the threshold of {trial.threshold * 100:g}% to settle, even with 100 "
        "processes a side: use a quieter machine, or another threshold."
    )


def _some(cases: Sequence[str]) -> str:
    return ", ".join(cases[:_NAMED]) + (", …" if len(cases) > _NAMED else "")


def _notes(pairs: Sequence[_Pair]) -> list[str]:
    changes = Counter(note for p in pairs for note in environment_changes(p.base.passes, p.head.passes))
    notes = [note for note, _ in changes.most_common(2 * _NAMED)]
    if edited := [p.head.case for p in pairs if source_differs(p.base.passes, p.head.passes)]:
        notes.append(
            f"The benchmark's own source differs in {counted(len(edited), 'case')} ({_some(edited)}). "
            "--suites-from runs one version on both sides."
        )
    if slowed := [p.head.case for p in pairs if throttled(p.base.passes + p.head.passes)]:
        notes.append(f"The card was throttled in {counted(len(slowed), 'case')} ({_some(slowed)}).")
    lost = Counter(
        metric
        for p in pairs
        for metric in {q.metric for q in figures(p.base.attempts)} - {q.metric for q in p.trials}
        if metric != "compile_time"  # only a run with cold caches has one
    )
    return notes + [
        f"The head has no comparable {metric} in {counted(count, 'case')}."
        for metric, count in lost.most_common(_NAMED)
    ]
