"""The sentences and groupings that a comparison's terminal and Markdown reports share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracker.compare.report.benchmarks import BenchmarkSummary, speedup_text
from tracker.errors import ExitCode
from tracker.model.comparison import Comparison, Difference, Failure, FailureClass, Gap, Side, Verdict
from tracker.model.facts import GUARD_METRICS, SIDE_METRICS
from tracker.model.outputs import Agreement
from tracker.model.source_lines import SourceLine
from tracker.names.case_names import benchmark_of
from tracker.names.commit_ids import short_commit
from tracker.names.short_names import ShortNames
from tracker.output.source_lines import with_each_hunk_once
from tracker.units import counted, format_change, format_value

_FAILURE_TITLES = {
    FailureClass.NEW: "New failures",
    FailureClass.UNCLASSIFIED: "Unclassified failures",
    FailureClass.CANCELLED: "Cancelled: run these again",
    FailureClass.PENDING: "Pending: wait for these",
    FailureClass.FLAKY: "Flaky",
    FailureClass.BROKEN_TRUNK: "Broken on the trunk",
    FailureClass.UNSTABLE: "Unstable",
    FailureClass.KNOWN: "Known failures",
    FailureClass.INFRA: "Infrastructure",
}
_AGREEMENTS = {
    Agreement.IDENTICAL: "identical",
    Agreement.CLOSE: "close",
    Agreement.DIFFERS: "changed",
    None: "not compared",
}
ALLOW_CHANGED = "If that is meant, as for a mend, pass --allow-changed PATTERN."
ALLOW_LOST = "If that is meant, compare again with `--allow-lost PATTERN`; `--allow-lost '*'` allows it all."
_MOST_MEANS, _MOST_SPEEDUPS = 4, 15
_MANY = 5  # this many identical failures share one entry


@dataclass(frozen=True)
class FailureGroup:
    title: str
    failures: list[Failure]

    @property
    def urgent(self) -> bool:
        return any(failure.blocks or failure.unresolved for failure in self.failures)


def short_names(comparison: Comparison, more: Sequence[Failure] = ()) -> ShortNames:
    findings: list[Difference | Failure | Gap] = [*comparison.differences, *comparison.failures, *more]
    findings += comparison.gaps
    return ShortNames(finding.case for finding in findings)


def failure_groups(comparison: Comparison) -> list[FailureGroup]:
    at_head = [failure for failure in comparison.failures if failure.side == "head"]
    groups = [
        FailureGroup(title, [failure for failure in at_head if failure.classification is kind])
        for kind, title in _FAILURE_TITLES.items()
    ]
    groups.append(
        FailureGroup("Failing at the base only", [f for f in comparison.failures if f.side != "head"])
    )
    return [group for group in groups if group.failures]


def alike(failures: Sequence[Failure]) -> list[list[Failure]]:
    """Groups failures into a report's entries, so that a failed build is reported only once."""
    groups: dict[tuple[str, ...], list[Failure]] = {}
    for f in failures:
        groups.setdefault((f.target, f.outcome, f.message, f.evidence, f.url), []).append(f)
    return [
        entry
        for group in groups.values()
        for entry in ([group] if len(group) >= _MANY else [[failure] for failure in group])
    ]


def other_gaps(comparison: Comparison, *, missing: bool) -> list[Gap]:
    """The gaps that are not already listed as failures, or as added or removed."""
    reported = {(f.case, f.target) for f in comparison.failures if f.unresolved or not missing}
    if not missing:
        reported.update(one_sided(comparison, Verdict.ADDED), one_sided(comparison, Verdict.REMOVED))
    return [
        gap for gap in comparison.gaps if gap.missing is missing and (gap.case, gap.target) not in reported
    ]


def missing_results(comparison: Comparison) -> list[Gap]:
    """For a report that lists lost coverage apart."""
    return [gap for gap in other_gaps(comparison, missing=True) if not gap.lost]


def side_name(side: Side) -> str:
    commit = short_commit(side.commit)
    return f"{commit} with uncommitted changes" if side.snapshot else commit


def outcome_sentence(comparison: Comparison) -> str:
    """Holds no text of the user's."""
    if comparison.exit_code is ExitCode.BLOCKED:
        slower = len({(d.case, d.target) for d in comparison.differences if d.blocks})
        failing = len({(failure.case, failure.target) for failure in comparison.failures if failure.blocks})
        changed = sum(result.blocks for result in comparison.changed_results)
        causes = [(changed, "changed result"), (slower, "regression"), (failing, "blocking failure")]
        named = {noun: counted(count, noun) for count, noun in causes if count}
        if (series := list(_verdicts(comparison).values()).count(Verdict.REGRESSED)) > slower > 0:
            named["regression"] = f"{series:,} regressions in {counted(slower, 'case')}"
        return "Blocked: " + " and ".join(named.values())
    if comparison.exit_code is ExitCode.CLEAN:
        return _clean_sentence(comparison)
    if comparison.interrupted:
        return "No verdict: the comparison was interrupted"
    lacking = {(gap.case, gap.target) for gap in comparison.missing}
    lacking |= {(failure.case, failure.target) for failure in comparison.failures if failure.unresolved}
    lost = {(gap.case, gap.target) for gap in comparison.lost}
    reasons = [
        (len({(d.case, d.target) for d in comparison.probable}), "probable regression", ""),
        (len(lost), "case", " lost coverage"),
        (len(lacking), "case", " could not be judged"),
        (len(comparison.damaged), "damaged file", " in the store"),
    ]
    if said := [counted(count, noun) + rest for count, noun, rest in reasons if count]:
        return f"No verdict: {', '.join(said)}"
    if comparison.compared_any:
        return "No verdict: the noise is unknown"
    base_fails = any(f.classification is FailureClass.BROKEN_TRUNK for f in comparison.failures)
    what = "only baselines were" if comparison.compared else "nothing was"
    return f"No verdict: {what} compared{', since the base fails' * base_fails}"


def _clean_sentence(comparison: Comparison) -> str:
    """Mentions inconclusive slowdowns and lost coverage, so that a pass does not hide them."""
    parts = ["No regression"]
    if inconclusive := comparison.having(Verdict.INCONCLUSIVE, gates=True):
        worst = next((f" (up to {format_change(d.change)})" for d in inconclusive if d.is_worse), "")
        parts = ["No regression found", f"{len(inconclusive):,} inconclusive{worst}"]
    if removed := one_sided(comparison, Verdict.REMOVED):
        parts.append(f"{counted(len(removed), 'case')} removed")
    if allowed := {(gap.case, gap.target) for gap in comparison.gaps if gap.lost} - set(removed):
        parts.append(f"{counted(len(allowed), 'case')} lost coverage")
    if comparison.changed_results:
        parts.append(f"{counted(len(comparison.changed_results), 'result')} changed")
    return ", ".join(parts)


def _verdicts(comparison: Comparison) -> dict[tuple[str, str, str], Verdict]:
    """Of the series that both sides have. A worse guard speaks for its case in place of `time`."""
    worst = sorted(comparison.main, key=lambda d: (d.blocks, d.metric in GUARD_METRICS))
    verdicts = {
        (d.case, d.target, "time" if d.metric in GUARD_METRICS else d.metric): d.verdict for d in worst
    }
    return {
        key: verdict for key, verdict in verdicts.items() if verdict not in (Verdict.ADDED, Verdict.REMOVED)
    }


def coverage_sentence(comparison: Comparison) -> str:
    """The counts after its colon add up to the number before it. Holds no text of the user's."""
    if comparison.untouched and not (comparison.differences or comparison.gaps):
        return ""
    judged = _verdicts(comparison)
    tally = Counter(judged.values())
    counts = [f"{tally[verdict]:,} {verdict}" for verdict in Verdict if tally[verdict]]
    if baselines := comparison.compared_baselines:
        counts.append(counted(baselines, "baseline"))
    others = max(comparison.compared - len({key[:2] for key in judged}) - baselines, 0)
    if counts and others:
        counts.append(f"{others:,} with no figure that blocks")
    source = "" if comparison.paired else " from stored attempts"
    series = len(judged) + baselines + others
    within = f", in {series:,} series" if series > comparison.compared else ""
    opening = f"{comparison.compared:,} of {comparison.total:,} compared{source}{within}"
    sentence = f"{opening}: {', '.join(counts)}." if counts else f"{opening}."
    alone = {verdict: len(one_sided(comparison, verdict)) for verdict in (Verdict.ADDED, Verdict.REMOVED)}
    if besides := [f"{count:,} {verdict}" for verdict, count in alone.items() if count]:
        sentence += f" Also {' and '.join(besides)}."
    return sentence


def code_sentence(comparison: Comparison) -> str:
    """Empty where no case has a fingerprint. Holds no text of the user's."""
    compared = [d for d in comparison.differences if d.base_attempts and d.head_attempts]
    tally = Counter({(d.case, d.target): d.same_code for d in compared}.values())
    if tally[None] == tally.total():
        return ""
    unknown = f", and for {tally[None]:,} it is unknown" if tally[None] else ""
    verb = "runs" if tally[False] == 1 else "run"
    sentence = f"{tally[False]:,} of {counted(tally.total(), 'case')} {verb} different GPU code{unknown}."
    if screened := [d for d in comparison.main if d.screened and d.metric == "time"]:
        finest = max(d.threshold for d in screened)
        were = "was" if len(screened) == 1 else "were"
        sentence += f" {len(screened):,} with the same code {were} only screened, to {finest * 100:g}%."
    return sentence


def opening_sentences(comparison: Comparison) -> str:
    """Holds no text of the user's."""
    sentences = code_sentence(comparison), coverage_sentence(comparison), results_sentence(comparison)
    return " ".join(filter(None, sentences))


def results_sentence(comparison: Comparison) -> str:
    """Empty where every case has a reference. Holds no text of the user's."""
    by_case = {(d.case, d.target): d.outputs for d in comparison.differences if d.is_held_against_base}
    tally = Counter(by_case.values())
    counts = [f"{tally[agreement]:,} {word}" for agreement, word in _AGREEMENTS.items() if tally[agreement]]
    return f"Results: {', '.join(counts)}." if counts else ""


def means_sentence(comparison: Comparison) -> str:
    means = list(comparison.mean_changes.items())
    if not means or len(means) > _MOST_MEANS or comparison.compared < 2:
        return ""
    namesakes = Counter((key.target, key.metric) for key, _ in means)
    parts = []
    for key, change in means:
        remarks = [key.unit] * (namesakes[key.target, key.metric] > 1)
        remarks += ["higher is better"] * (key.better == "higher")
        kind = ", ".join(filter(None, remarks))
        parts.append(f"{key.metric}{kind and f' ({kind})'} on {key.target} {format_change(change)}")
    return f"Geometric mean: {', '.join(parts)}."


def one_sided(comparison: Comparison, verdict: Verdict) -> list[tuple[str, str]]:
    """The added or removed cases with their targets, once however many metrics they have.

    A case counts as neither while it is listed as lost coverage.
    """
    cases = {(d.case, d.target) for d in comparison.differences if d.verdict is verdict}
    return sorted(cases - {(gap.case, gap.target) for gap in comparison.lost})


def value_text(value: float | None, unit: str) -> str:
    return "n/a" if value is None else format_value(value, unit)


def interval_text(difference: Difference) -> str:
    if difference.low is None or difference.high is None:
        return "screened" if difference.screened else "n/a"
    if difference.low == difference.high:
        return "exact"
    return f"{format_change(difference.low)} to {format_change(difference.high)}"


def remarks(difference: Difference) -> list[str]:
    speedup = speedup_text(difference.base_speedup, difference.speedup)
    is_speed = difference.metric not in SIDE_METRICS and difference.unit.rpartition("/")[2] == "s"
    against = [f"Speed-up over the baseline: {speedup}."] if speedup and is_speed else []
    return [*filter(None, [difference.note]), *difference.why, *against]


def new_remarks(differences: Sequence[Difference]) -> list[list[str]]:
    """Each one's remarks, less the explanations that an earlier metric of its case has given."""
    said: set[tuple[str, str, str]] = set()
    found = []
    for d in differences:
        found.append([remark for remark in remarks(d) if (d.case, d.target, remark) not in said])
        said.update((d.case, d.target, remark) for remark in d.why)
    return found


def new_lines(differences: Sequence[Difference]) -> list[list[SourceLine]]:
    return with_each_hunk_once(found.lines for found in differences)


def speedup_rows(
    comparison: Comparison, lines: Sequence[BenchmarkSummary], names: ShortNames
) -> list[tuple[str, str, str]]:
    """A name, a target and a speed-up for each case that has a baseline, or each benchmark if many have."""
    cases = {(d.case, d.target): d for d in comparison.differences if d.speedup}
    if len(cases) > _MOST_SPEEDUPS and len(lines) > 1:
        return [(line.name, line.target, line.speedup_text) for line in lines if line.speedup_text]
    return [(names.show(d.case), d.target, speedup_text(d.base_speedup, d.speedup)) for d in cases.values()]


def by_reason(gaps: Sequence[Gap]) -> list[list[Gap]]:
    """The commonest reason first."""
    groups: dict[tuple[str, str], list[Gap]] = {}
    for gap in gaps:
        groups.setdefault((gap.target, gap.reason), []).append(gap)
    return sorted(groups.values(), key=len, reverse=True)


def gaps_text(gaps: Sequence[Gap], names: ShortNames) -> str:
    """Names gaps on one target, such as "12 cases of softmax, gemm on h100"."""
    benchmarks = list(dict.fromkeys(benchmark_of(gap.case) for gap in gaps))
    some = ", ".join(benchmarks[:3]) + (f" and {len(benchmarks) - 3:,} more" if benchmarks[3:] else "")
    cases = f"{len(gaps):,} cases of {some}" if gaps[1:] else names.show(gaps[0].case)
    return f"{cases} on {gaps[0].target}" if gaps[0].target else cases
