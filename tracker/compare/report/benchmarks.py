"""A comparison summed up by benchmark, for those with too many shapes to list."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from tracker.model.comparison import Comparison, Difference, Verdict
from tracker.model.facts import GUARD_METRICS
from tracker.names.case_names import benchmark_of
from tracker.units import format_change, format_speedup

_MOST_LISTED = 30  # cases worth a line; more are folded
# A case counts under the first of these that fits it.
_STATES = (
    *("failing", "regressed", "probably regressed", "lost", "missing"),
    *("improved", "inconclusive", "added", "removed", "not compared", "unchanged"),
)
_URGENT = _STATES[:5]


@dataclass
class BenchmarkSummary:
    name: str
    target: str
    states: dict[str, str] = field(default_factory=dict)  # by case; baselines are left out
    differences: list[Difference] = field(default_factory=list)  # the main ones

    def note(self, case: str, state: str) -> None:
        self.states[case] = min(state, self.states.get(case, state), key=_STATES.index)

    @property
    def is_urgent(self) -> bool:
        return any(state in _URGENT for state in self.states.values())

    @property
    def is_quiet(self) -> bool:
        return set(self.states.values()) <= {"unchanged"}

    @property
    def worst(self) -> Difference | None:
        """The largest of those that block, else of those that changed."""
        moved = [d for d in self.differences if d.verdict is not Verdict.UNCHANGED and d.change is not None]
        return max(
            moved,
            key=lambda d: (d.blocks, d.probable, d.verdict is not Verdict.INCONCLUSIVE, d.size),
            default=None,
        )

    @property
    def worst_text(self) -> str:
        return f"{format_change(worst.change)} {worst.metric}" if (worst := self.worst) else ""

    @property
    def speedup_text(self) -> str:
        """The geometric mean, of the cases that have one on both sides if any has."""
        cases = {d.case: d for d in self.differences if d.speedup}.values()
        if both := [d for d in cases if d.base_speedup]:
            return speedup_text(_mean(d.base_speedup for d in both), _mean(d.speedup for d in both))
        return speedup_text(None, _mean(d.speedup for d in cases) if cases else None)

    @property
    def tally_text(self) -> str:
        tally = Counter(self.states.values())
        return ", ".join(f"{tally[state]:,} {state}" for state in _STATES if tally[state])


def speedup_text(base: float | None, head: float | None) -> str:
    return " → ".join(dict.fromkeys(format_speedup(value) for value in (base, head) if value and head))


def summaries(comparison: Comparison) -> list[BenchmarkSummary]:
    """Worst first."""
    found: dict[tuple[str, str], BenchmarkSummary] = {}

    def summary_of(case: str, target: str) -> BenchmarkSummary:
        key = benchmark_of(case), target
        return found.get(key) or found.setdefault(key, BenchmarkSummary(*key))

    by_case: dict[tuple[str, str], list[Difference]] = defaultdict(list)
    for difference in comparison.differences:
        by_case[difference.case, difference.target].append(difference)
    main = set(map(id, comparison.main))
    for (case, target), differences in by_case.items():
        first = differences[0]
        if first.baseline:
            continue
        shown = [d for d in differences if id(d) in main]
        if not shown and first.metric not in GUARD_METRICS:
            shown = [first]  # a case that cannot block is told by its first figure
        for d in shown:
            summary_of(case, target).differences.append(d)
            summary_of(case, target).note(case, "probably regressed" if d.withholds_pass else d.verdict)
    baselines = {d.case for d in comparison.differences if d.baseline}
    for gap in (gap for gap in comparison.gaps if gap.case not in baselines):
        state = "not compared" if not gap.missing else "lost" if gap.lost else "missing"
        summary_of(gap.case, gap.target).note(gap.case, state)
    for failure in (failure for failure in comparison.failures if failure.blocks):
        summary_of(failure.case, failure.target).note(failure.case, "failing")
    return sorted(found.values(), key=_urgency)


def folds(lines: list[BenchmarkSummary]) -> bool:
    """One benchmark is never folded, so that `-k` always leads to the cases."""
    listed = sum(state != "unchanged" for line in lines for state in line.states.values())
    folded = sum(not line.is_quiet for line in lines)
    return listed > max(_MOST_LISTED, 2 * folded) and len({line.name for line in lines}) > 1


def _urgency(line: BenchmarkSummary) -> tuple[int, float, str, str]:
    rank = min(map(_STATES.index, line.states.values()), default=len(_STATES))
    return rank, -(worst.size if (worst := line.worst) else 0), line.name, line.target


def _mean(values: Iterable[float | None]) -> float:
    return statistics.geometric_mean(filter(None, values))
