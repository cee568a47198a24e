"""What a comparison of two commits found. Terminal, JSON, PR comment and dashboard all render these."""

import math
import statistics
from dataclasses import dataclass
from enum import StrEnum

from tracker.errors import ExitCode
from tracker.findings import Failure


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
    change: float | None = None
    low: float | None = None
    high: float | None = None
    base: float | None = None
    head: float | None = None
    unit: str = ""
    timer: str = ""
    better: str = "lower"
    threshold: float = 0.0  # the smallest change that matters
    gates: bool = True  # whether a regression of this metric blocks
    base_attempts: int = 0
    head_attempts: int = 0
    note: str = ""  # why there is no change, interval or verdict, and what it would take
    why: tuple[str, ...] = ()  # what else differs between the sides, likeliest cause first

    @property
    def blocks(self) -> bool:
        return self.gates and self.verdict is Verdict.REGRESSED

    @property
    def is_worse(self) -> bool:
        """By its estimate alone, which is past the threshold."""
        change = (self.change or 0.0) * {"lower": 1, "higher": -1}.get(self.better, 0)
        return change > self.threshold

    @property
    def size(self) -> float:
        """How far it moved, alike for a doubled time and a halved throughput."""
        if self.change is None or self.change <= -1:
            return 0.0 if self.base == self.head else math.inf
        return abs(math.log1p(self.change))


@dataclass(frozen=True, kw_only=True)
class Gap:
    """A case that could not be compared."""

    case: str
    target: str
    reason: str
    missing: bool = True  # a result is lacking, so there is no verdict; false for a skip or a failure


@dataclass(frozen=True, kw_only=True)
class Comparison:
    base: Side
    head: Side
    differences: tuple[Difference, ...] = ()
    failures: tuple[Failure, ...] = ()
    gaps: tuple[Gap, ...] = ()
    compared: int = 0  # cases, counted once for each target, that were judged on both sides
    notes: tuple[str, ...] = ()  # what holds for the whole comparison, such as another torch
    reproduce: str = ""  # a shell command
    paired: bool = True  # false where stored attempts were judged
    interrupted: bool = False

    @property
    def total(self) -> int:
        """The cases that should have been compared. Added and removed ones have no other side."""
        return self.compared + len(self.gaps)

    @property
    def missing(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.missing]

    def having(self, verdict: Verdict, *, gates: bool | None = None) -> list[Difference]:
        """Those that can block first, then the largest first."""
        found = (d for d in self.differences if d.verdict is verdict and gates in (None, d.gates))
        return sorted(found, key=lambda d: (not d.gates, -d.size, d.case, d.target, d.metric))

    @property
    def mean_changes(self) -> dict[tuple[str, str], float]:
        """The geometric mean change by target and blocking metric, of the cases that both sides have."""
        logs: dict[tuple[str, str], list[float]] = {}
        for found in self.differences:
            if found.gates and found.change is not None and found.change > -1:
                logs.setdefault((found.target, found.metric), []).append(math.log1p(found.change))
        return {key: math.expm1(statistics.fmean(values)) for key, values in logs.items()}

    @property
    def incomplete(self) -> bool:
        """A result is lacking, which another try may bring."""
        return self.interrupted or bool(self.missing) or any(failure.unresolved for failure in self.failures)

    @property
    def judged(self) -> bool:
        """False where nothing was compared, or nothing tells the noise of anything that was."""
        gating = [d for d in self.differences if d.gates and d.base_attempts and d.head_attempts]
        blind = [d for d in gating if d.verdict is Verdict.INCONCLUSIVE and d.low is None]
        return bool(self.compared) and not (gating and len(blind) == len(gating))

    @property
    def exit_code(self) -> ExitCode:
        if any(d.blocks for d in self.differences) or any(failure.blocks for failure in self.failures):
            return ExitCode.BLOCKED
        return ExitCode.NO_VERDICT if self.incomplete or not self.judged else ExitCode.CLEAN


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """Where a slowdown or a failure begins. With no `first_bad`, `summary` says why it was not sought."""

    summary: str  # what differs between the ends
    case: str = ""
    target: str = ""
    first_bad: Side | None = None
    last_good: Side | None = None
    untested: tuple[Side, ...] = ()  # between those two, oldest first: any of them may be the culprit
    difference: Difference | None = None  # a slowdown's: first_bad against last_good
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.CLEAN if self.first_bad else ExitCode.NO_VERDICT
