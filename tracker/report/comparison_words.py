"""The sentences and groupings that a comparison's terminal and Markdown reports share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracker.comparison import Comparison, Difference, Gap, Side, Verdict
from tracker.errors import ExitCode
from tracker.findings import Failure, FailureClass
from tracker.report.text import short_commit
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
_MOST_MEANS = 4
_MANY = 5  # failures alike, from which on they share an entry


@dataclass(frozen=True)
class FailureGroup:
    title: str
    failures: list[Failure]

    @property
    def urgent(self) -> bool:
        return any(failure.blocks or failure.unresolved for failure in self.failures)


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
    """A report's entries. A failed build fails every case in one way, which is told once."""
    groups: dict[tuple[str, ...], list[Failure]] = {}
    for f in failures:
        groups.setdefault((f.target, f.outcome, f.message, f.evidence, f.url), []).append(f)
    return [
        entry
        for group in groups.values()
        for entry in ([group] if len(group) >= _MANY else [[failure] for failure in group])
    ]


def other_gaps(comparison: Comparison, *, missing: bool) -> list[Gap]:
    """Those that the lists of failures do not tell already."""
    told = {(f.case, f.target) for f in comparison.failures if f.unresolved or not missing}
    return [gap for gap in comparison.gaps if gap.missing is missing and (gap.case, gap.target) not in told]


def side_name(side: Side) -> str:
    commit = short_commit(side.commit)
    return f"{commit} with uncommitted changes" if side.snapshot else commit


def outcome_sentence(comparison: Comparison) -> str:
    """Holds no text of the user's."""
    if comparison.exit_code is ExitCode.BLOCKED:
        slower = len({(d.case, d.target) for d in comparison.differences if d.blocks})
        failing = len({(failure.case, failure.target) for failure in comparison.failures if failure.blocks})
        causes = [(slower, "regression"), (failing, "blocking failure")]
        return "Blocked: " + " and ".join(counted(count, noun) for count, noun in causes if count)
    if comparison.exit_code is ExitCode.CLEAN:
        return _clean_sentence(comparison)
    if comparison.interrupted:
        return "No verdict: the comparison was interrupted"
    lacking = {(gap.case, gap.target) for gap in comparison.missing}
    lacking |= {(failure.case, failure.target) for failure in comparison.failures if failure.unresolved}
    if lacking:
        return f"No verdict: {counted(len(lacking), 'case')} could not be judged"
    if comparison.compared:
        return "No verdict: the noise is unknown"
    base_fails = any(f.classification is FailureClass.BROKEN_TRUNK for f in comparison.failures)
    return f"No verdict: nothing was compared{', since the base fails' * base_fails}"


def _clean_sentence(comparison: Comparison) -> str:
    """Green must not hide a large slowdown that lacks proof, nor cases that are gone."""
    parts = ["No regression"]
    if doubtful := comparison.having(Verdict.INCONCLUSIVE, gates=True):
        worst = next((f" (up to {format_change(d.change)})" for d in doubtful if d.is_worse), "")
        parts = ["No regression found", f"{len(doubtful):,} inconclusive{worst}"]
    if removed := one_sided(comparison, Verdict.REMOVED):
        parts.append(f"{counted(len(removed), 'case')} removed")
    return ", ".join(parts)


def coverage_sentence(comparison: Comparison) -> str:
    """Holds no text of the user's."""
    alone = (Verdict.ADDED, Verdict.REMOVED)
    tally = Counter(d.verdict for d in comparison.differences if d.gates and d.verdict not in alone)
    tally.update({verdict: len(one_sided(comparison, verdict)) for verdict in alone})
    counts = ", ".join(f"{tally[verdict]:,} {verdict}" for verdict in Verdict if tally[verdict])
    source = "" if comparison.paired else " from stored attempts"
    return (
        f"{comparison.compared:,} of {comparison.total:,} compared{source}{': ' if counts else ''}{counts}."
    )


def means_sentence(comparison: Comparison) -> str:
    means = list(comparison.mean_changes.items())
    if not means or len(means) > _MOST_MEANS or comparison.compared < 2:
        return ""
    parts = (f"{metric} on {target} {format_change(change)}" for (target, metric), change in means)
    return f"Geometric mean: {', '.join(parts)}."


def one_sided(comparison: Comparison, verdict: Verdict) -> list[tuple[str, str]]:
    """The added or removed cases with their targets, once however many metrics they have."""
    return sorted({(d.case, d.target) for d in comparison.differences if d.verdict is verdict})


def listed(comparison: Comparison, verdict: Verdict) -> list[Difference]:
    """Those worth a row: a metric that cannot block is left out beside one that can, of the same case."""
    gating = comparison.having(verdict, gates=True)
    told = {(d.case, d.target) for d in gating}
    return gating + [d for d in comparison.having(verdict, gates=False) if (d.case, d.target) not in told]


def value_text(value: float | None, unit: str) -> str:
    return "n/a" if value is None else format_value(value, unit)


def interval_text(difference: Difference) -> str:
    if difference.low is None or difference.high is None:
        return "n/a"
    if difference.low == difference.high:
        return "exact"
    return f"{format_change(difference.low)} to {format_change(difference.high)}"


def remarks(difference: Difference) -> list[str]:
    return [*filter(None, [difference.note]), *difference.why]
