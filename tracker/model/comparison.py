"""What a comparison or a bisection found. The terminal, JSON, PR comment and dashboard all show these."""

import math
import statistics
import sys
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Annotated, NamedTuple

from msgspec import Meta

from tracker.errors import ExitCode
from tracker.model.facts import GUARD_METRICS, SIDE_METRICS, WORSE_SIGN, Outcome
from tracker.model.outputs import Agreement
from tracker.model.source_lines import SourceLine
from tracker.units import counted

# A comparison may be read from a file that a fork wrote, so its numbers are bounded.
_Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
_Count = Annotated[int, Meta(ge=0, le=2**53)]
_Ratio = Annotated[float, Meta(ge=0, le=sys.float_info.max)]


_NAMED_PATHS = 3
FEW_CASES = 5  # that a command to reproduce names. So few are measured in full, and never screened


class Verdict(StrEnum):
    REGRESSED = "regressed"  # significantly worse, by an estimate past the smallest change that matters
    IMPROVED = "improved"
    UNCHANGED = "unchanged"  # a change that matters was ruled out
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    REMOVED = "removed"


@dataclass(frozen=True, kw_only=True)
class Side:
    commit: str
    snapshot: str = ""  # set for a working tree with uncommitted changes
    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One metric of one case, head against base. `change`, `low` and `high` are head ÷ base − 1."""

    case: str
    target: str
    metric: str
    verdict: Verdict
    change: _Finite | None = None
    low: _Finite | None = None
    high: _Finite | None = None
    base: _Finite | None = None
    head: _Finite | None = None
    unit: str = ""
    timer: str = ""
    better: str = "lower"
    threshold: _Finite = 0.0  # the smallest change that matters
    gates: bool = True  # whether a regression of this metric blocks
    base_attempts: _Count = 0
    head_attempts: _Count = 0
    note: str = ""  # why there is no change, interval or verdict, and what it would take
    why: tuple[str, ...] = ()  # what else differs between the sides, likeliest cause first
    lines: tuple[SourceLine, ...] = ()  # of the source, behind a worse `time`; likeliest first
    untouched: bool = False  # it was not run, since the change cannot reach it
    significant: bool = False  # it surely changed, if perhaps by less than the threshold
    same_code: bool | None = None  # both sides launch the same GPU code; None where that is unknown
    outputs: Agreement | None = None  # of the case's results; None where they were not compared
    is_held_against_base: bool = False  # it has no reference, so its results should be compared
    screened: bool = False  # judged from one brief attempt a side, and only to `threshold`
    probable: bool = False  # inconclusive, but probably worse by far more than the threshold
    baseline: bool = False  # other cases are held against this one, and it never blocks
    speedup: _Ratio | None = None  # the case's over its baseline, at the head
    base_speedup: _Ratio | None = None

    @property
    def blocks(self) -> bool:
        return self.gates and self.verdict is Verdict.REGRESSED

    @property
    def withholds_pass(self) -> bool:
        return self.gates and self.probable

    @property
    def worsening(self) -> float:
        """The estimate, with a gain negative; 0 where the better direction is unknown."""
        return (self.change or 0.0) * WORSE_SIGN.get(self.better, 0)

    @property
    def is_worse(self) -> bool:
        """Whether the estimate is worse than the threshold, significant or not."""
        return self.worsening > self.threshold

    @property
    def size(self) -> float:
        """How far it moved, alike for a doubled time and a halved throughput."""
        if self.change is None or self.change <= -1:
            return 0.0 if self.base == self.head else math.inf
        return abs(math.log1p(self.change))


def untouched_case(case: str, target: str) -> Difference:
    return Difference(case=case, target=target, metric="time", verdict=Verdict.UNCHANGED, untouched=True)


@dataclass(frozen=True, kw_only=True)
class Gap:
    """A case, or one metric of it, that could not be compared."""

    case: str
    target: str
    reason: str
    missing: bool = True  # a result is lacking, so there is no verdict; false for a failure, or an old skip
    lost: bool = False  # coverage was given up, so someone must say that it was meant: no retry would help
    metric: str = ""  # set where the case's other metrics were compared


@dataclass(frozen=True, kw_only=True)
class ChangedResult:
    """A case whose head does not compute what its base did."""

    case: str
    target: str
    how: str  # which output, where and by how much
    blocks: bool = True  # false once it is allowed, and for a baseline
    replay: str = ""  # a shell command
    note: str = ""  # who allowed it


class FailureClass(StrEnum):
    NEW = "new"
    UNCLASSIFIED = "unclassified"
    FLAKY = "flaky"
    BROKEN_TRUNK = "broken_trunk"
    UNSTABLE = "unstable"
    KNOWN = "known"
    INFRA = "infra"
    CANCELLED = "cancelled"
    PENDING = "pending"

    @property
    def blocks(self) -> bool:
        return self in (FailureClass.NEW, FailureClass.UNCLASSIFIED)


@dataclass(frozen=True, kw_only=True)
class Failure:
    """One way in which one case failed. A case with two signatures has two of these."""

    case: str
    target: str
    outcome: Outcome
    classification: FailureClass
    evidence: str
    signature: str = ""
    message: str = ""
    log: str = ""
    url: str = ""  # a CI job's page
    doubtful: bool = False  # it blocks, but a known flake could explain it: more attempts would tell
    side: str = "head"  # "base" for a failure that only the base has, which never blocks
    unresolved: bool = False  # the head has no result for this case, so there is no verdict
    debug: str = ""  # a shell command that runs the case again, on the inputs that it failed on

    @property
    def blocks(self) -> bool:
        return self.side == "head" and self.classification.blocks


class MeanKey(NamedTuple):
    """Changes share a mean only if all of these agree."""

    target: str
    metric: str
    unit: str
    better: str


@dataclass(frozen=True, kw_only=True)
class Comparison:
    base: Side
    head: Side
    differences: tuple[Difference, ...] = ()
    failures: tuple[Failure, ...] = ()
    gaps: tuple[Gap, ...] = ()
    changed_results: tuple[ChangedResult, ...] = ()
    untouched: tuple[Difference, ...] = ()  # kept apart, so that no report takes them for measured
    touched_through: tuple[str, ...] = ()  # the paths by which the change can reach the other cases
    without_footprint: _Count = 0  # cases that ran only because nothing showed them to be out of reach
    compared: _Count = 0  # cases, counted once for each target, that were judged on both sides
    notes: tuple[str, ...] = ()  # what holds for the whole comparison, such as another torch
    aliases_to_add: tuple[tuple[str, str], ...] = ()  # the old and new names of what seems to be renamed
    reproduce: str = ""  # a shell command
    paired: bool = True  # false where stored attempts were judged
    interrupted: bool = False
    damaged: tuple[str, ...] = ()  # the store's unreadable files that could change the verdict

    @property
    def total(self) -> int:
        """The cases that should have been compared. Those plainly added or removed have no other side."""
        return self.compared + sum(not gap.metric for gap in self.gaps)

    @property
    def reach(self) -> str:
        """What was run and why, where some cases were not. It holds the user's paths."""
        if not self.untouched:
            return ""
        findings: list[Difference | Gap] = [*self.differences, *self.gaps]
        run = len({(finding.case, finding.target) for finding in findings})
        total = counted(run + len(self.untouched), "case")
        if not run:
            return f"0 of {total} can be touched by this change, so none was run."
        if run == self.without_footprint:
            return (
                f"{run:,} of {total} had no footprint that rules this change out; it cannot touch the others."
            )
        sentence = f"{run - self.without_footprint:,} of {total} can be touched by this change"
        if paths := self.touched_through:
            more = f" and {counted(len(paths) - _NAMED_PATHS, 'more file')}" if paths[_NAMED_PATHS:] else ""
            sentence += f", through {', '.join(paths[:_NAMED_PATHS])}{more}"
        if self.without_footprint:
            sentence += f", and {self.without_footprint:,} had no footprint that rules it out"
        return f"{sentence}; the others were not run."

    @property
    def missing(self) -> list[Gap]:
        """The results that another try may bring."""
        return [gap for gap in self.gaps if gap.missing and not gap.lost]

    @property
    def lost(self) -> list[Gap]:
        """The lost coverage that nobody has allowed yet."""
        return [gap for gap in self.gaps if gap.missing and gap.lost]

    @property
    def probable(self) -> list[Difference]:
        """Worst first."""
        return [d for d in self.having(Verdict.INCONCLUSIVE, gates=True) if d.probable]

    @property
    def small_doubts(self) -> list[Difference]:
        """Inconclusive, and too small to withhold the pass."""
        return [d for d in self.having(Verdict.INCONCLUSIVE, gates=True) if not d.probable]

    @cached_property
    def _unguarded(self) -> list[Difference]:
        """The blocking metrics, less the guards of cases that have a `time`."""
        timed = {(d.case, d.target) for d in self.differences if d.metric == "time"}
        gating = (d for d in self.differences if d.gates)
        return [d for d in gating if d.metric not in GUARD_METRICS or (d.case, d.target) not in timed]

    @cached_property
    def main(self) -> list[Difference]:
        """The blocking metrics that reports count and list: a guard only if it is, or may be, worse."""
        always = set(map(id, self._unguarded))
        return [
            d
            for d in self.differences
            if id(d) in always
            or d.blocks
            or d.withholds_pass
            or (d.gates and d.is_worse and d.verdict is Verdict.INCONCLUSIVE)
        ]

    def having(self, verdict: Verdict, *, gates: bool | None = None) -> list[Difference]:
        """`gates` chooses the main ones, or the others. Those that can block first, then the largest."""
        main = set(map(id, self.main))
        found = (d for d in self.differences if d.verdict is verdict and gates in (None, id(d) in main))
        return sorted(found, key=lambda d: (not d.gates, not d.probable, -d.size, d.case, d.target, d.metric))

    @property
    def sure_but_small(self) -> list[Difference]:
        return [d for d in self.having(Verdict.UNCHANGED, gates=True) if d.significant]

    def listed(self, verdict: Verdict) -> list[Difference]:
        """Those that get a row in reports: a case's non-blocking metrics only if it has no blocking one."""
        gating = self.having(verdict, gates=True)
        shown = {(d.case, d.target) for d in gating}
        if verdict is Verdict.REGRESSED:  # the host's time holds the GPU's, so it rises with that
            timed = {(d.case, d.target) for d in gating if d.metric == "time"}
            gating = [d for d in gating if d.metric != "wall_time" or (d.case, d.target) not in timed]
        others = self.having(verdict, gates=False)
        return gating + [d for d in others if (d.case, d.target) not in shown and not d.baseline]

    @property
    def moved_baselines(self) -> list[Difference]:
        """Largest first."""
        moved = self.having(Verdict.REGRESSED) + self.having(Verdict.IMPROVED)
        return sorted(
            (d for d in moved if d.baseline and d.metric not in SIDE_METRICS), key=lambda d: -d.size
        )

    @property
    def mean_changes(self) -> dict[MeanKey, float]:
        """The geometric mean change in each blocking metric, of the cases that both sides have."""
        logs: dict[MeanKey, list[float]] = {}
        for found in self._unguarded:
            if found.change is not None and found.change > -1:
                key = MeanKey(found.target, found.metric, found.unit, found.better)
                logs.setdefault(key, []).append(math.log1p(found.change))
        return {key: math.expm1(statistics.fmean(values)) for key, values in logs.items()}

    @property
    def few_to_reproduce(self) -> list[tuple[str, str]]:
        """The cases that stand in the way of a pass, with their targets. Empty if they are many."""
        found = [(d.case, d.target) for d in self.having(Verdict.REGRESSED, gates=True) + self.probable]
        found += [(result.case, result.target) for result in self.changed_results if result.blocks]
        found += [(failure.case, failure.target) for failure in self.failures if failure.blocks]
        return found if len(dict(found)) <= FEW_CASES else []

    @property
    def incomplete(self) -> bool:
        """A result is lacking, which another try may bring."""
        return self.interrupted or bool(self.missing) or any(failure.unresolved for failure in self.failures)

    @property
    def compared_baselines(self) -> int:
        baselines = (d for d in self.differences if d.baseline and d.base_attempts and d.head_attempts)
        return len({(d.case, d.target) for d in baselines})

    @property
    def compared_any(self) -> bool:
        """Baselines do not count: they never block, so they cannot earn a pass either."""
        return self.compared > self.compared_baselines

    @property
    def judged(self) -> bool:
        """False if nothing was compared or ruled out, or the noise is unknown for most blocking metrics."""
        gating = [d for d in self._unguarded if d.base_attempts and d.head_attempts]
        blind = [d for d in gating if d.verdict is Verdict.INCONCLUSIVE and d.low is None]
        return (self.compared_any or bool(self.untouched)) and 2 * len(blind) <= len(gating)

    @property
    def withheld(self) -> bool:
        """Something stands in the way of a pass, though it may be no fault of the head."""
        in_doubt = any(d.withholds_pass for d in self.differences)
        return self.incomplete or in_doubt or bool(self.lost or self.damaged)

    @property
    def exit_code(self) -> ExitCode:
        if any(
            found.blocks for kind in (self.differences, self.failures, self.changed_results) for found in kind
        ):
            return ExitCode.BLOCKED
        return ExitCode.NO_VERDICT if self.withheld or not self.judged else ExitCode.CLEAN


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """Where a fault begins. With no `first_bad`, `summary` says why there was no search."""

    summary: str  # what differs between the ends
    case: str = ""
    target: str = ""
    first_bad: Side | None = None
    last_good: Side | None = None
    untested: tuple[Side, ...] = ()  # between those two, oldest first: any of them may be the culprit
    is_narrowest: bool = False  # none of the untested can be tested
    difference: Difference | None = None  # a slowdown's: first_bad against last_good
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.CLEAN if self.first_bad else ExitCode.NO_VERDICT
