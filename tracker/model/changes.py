"""The trunk's history: changes, breakages, changed results, and the incidents that group them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from tracker.model.facts import Outcome
from tracker.model.placeholders import is_placeholder
from tracker.model.records import OUTPUTS, ChangeConfirmed, ChangeRefuted, IncidentSeen, SlowdownAccepted

SeriesName = tuple[str, str, str]  # case, target and metric; the metric is empty for a breakage


class Span(NamedTuple):
    """The range in which a cause may lie: after `low`, up to and including `high`.

    2p stands for the trunk commit at position p, and 2p + 1 for a software upgrade just after that commit.
    """

    low: int
    high: int

    @classmethod
    def between(cls, previous: int, position: int, *, upgraded: bool = False) -> "Span":
        if previous == position:
            return cls(2 * position, 2 * position + 1)
        return cls(2 * previous + (not upgraded), 2 * position)

    @property
    def width(self) -> int:
        return self.high - self.low

    def holds(self, position: int) -> bool:
        return self.low < 2 * position <= self.high

    def overlaps(self, other: "Span") -> bool:
        return self.low < other.high and other.low < self.high


class Shift(NamedTuple):
    """Something other than the code that differs across a change."""

    key: str  # of an attempt's environment or details, such as torch, gpu_id or autotune
    before: str
    after: str


@dataclass(kw_only=True, slots=True)  # not frozen, which would treble the cost of making thousands
class Change:
    """A step or a drift in one series."""

    case: str
    target: str
    metric: str
    timer: str
    unit: str
    better: str
    suite: str
    kind: str  # "step" or "drift"
    commit: str  # the first measured at the new level
    previous: str  # the last at the old; the same commit, where an upgrade made the step
    untested: int  # commits between the two, for a step
    before: float
    after: float
    now: float  # the series' newest level
    noise: float  # relative
    threshold: float
    blocks: bool  # a regression of this metric and size opens an incident
    provisional: bool
    by_device: bool  # a move to another device explains it
    shifts: Sequence[Shift]
    span: Span
    reach: Span  # the span, widened by as much as noise may have misplaced it
    same_code: bool | None = None  # both sides launch the same GPU code; None where that is unknown
    baseline: bool = False
    baseline_change: float | None = None  # of its baseline, where that moved about as much at the same place
    summed: bool = False  # a drift that is made of small steps
    # The first release opened no incident for such a change, so it must not move another's range or id.
    follows: bool = False
    # In an incident, `after` is what a partial fix has left, and this is the level before that fix.
    at_first: float | None = None
    confirmed: ChangeConfirmed | None = None
    refuted: ChangeRefuted | None = None  # closed as noise
    accepted: SlowdownAccepted | None = None

    @property
    def change(self) -> float | None:
        return (self.after - self.before) / abs(self.before) if self.before else None

    @property
    def awaits_pairs(self) -> bool:
        """Something other than the commit is the likelier cause, so only pairs can make it an incident."""
        return self.by_device or (bool(self.same_code) and self.metric == "time" and not self.confirmed)

    @property
    def verdict(self) -> str:
        """`regressed`, `improved`, or `changed` where the direction is unknown."""
        if not self.better:
            return "changed"
        return "regressed" if (self.after > self.before) == (self.better == "lower") else "improved"

    @property
    def severity(self) -> float:
        """Orders changes: half the throughput is as bad as twice the time."""
        low, high = sorted((abs(self.before), abs(self.after)))
        return high / low - 1 if low else float("inf")


@dataclass(frozen=True, kw_only=True, slots=True)
class Breakage:
    """A case that fails at every measured commit from `commit` on."""

    case: str
    target: str
    suite: str
    outcome: Outcome
    commit: str
    previous: str | None  # the last that passed; None if it never did
    last_bad: str
    fixed_by: str | None  # the next that passed
    failures: int  # attempts
    provisional: bool  # too few attempts so far to rule out a flake
    span: Span

    @property
    def reach(self) -> Span:
        return self.span


@dataclass(frozen=True, kw_only=True, slots=True)
class ResultChange:
    """A case with no reference that computes other results from `commit` on."""

    case: str
    target: str
    commit: str
    previous: str
    span: Span
    how: str = ""  # which output, where and by how much; empty while it is only suspected
    fixed_by: str | None = None  # the commit that brought the old results back
    last_bad: str | None = None  # the one examined before that

    @property
    def reach(self) -> Span:
        return self.span

    @property
    def provisional(self) -> bool:
        return False  # only a confirmed one is stored


Member = Change | Breakage | ResultChange


class State(StrEnum):
    OPEN = "open"
    FIXED = "fixed"
    ACCEPTED = "accepted"
    NOISE = "noise"


@dataclass(frozen=True, kw_only=True)
class Incident:
    id: str
    state: State
    first_bad: str
    last_good: str | None  # the same as `first_bad` after an upgrade; None for a case that never passed
    untested: Sequence[str]  # the commits between the two, any of which may be the cause
    changes: Sequence[Change]  # worst first
    breakages: Sequence[Breakage]
    results: Sequence[ResultChange]  # an incident with these has no other members
    recovered: frozenset[SeriesName]
    fixed_by: str | None  # the first commit that was measured as fixed
    last_bad: str | None  # the one measured before it; the fix may be any commit between them
    decisions: Sequence[IncidentSeen]  # oldest first; each has a `state`
    span: Span
    other_id: str  # its id for a reader with no cache and no stored record of it
    part_of: str | None = None  # the incident from which triage took these series
    # The cases, with their targets, that were last seen worse and now give no figures.
    failing: frozenset[tuple[str, str]] = frozenset()
    stopped: frozenset[tuple[str, str]] = frozenset()

    @property
    def kind(self) -> str:
        """`failure`, `result`, `step` or `drift`."""
        if self.results:
            return "result"
        if self.breakages:
            return "failure"
        return "drift" if all(change.kind == "drift" for change in self.changes) else "step"

    @property
    def members(self) -> list[Member]:
        """Worst first, then placeholders, and those that have recovered last."""
        members: list[Member] = [*self.breakages, *self.results, *self.changes]
        return sorted(
            members, key=lambda member: (series_name(member) in self.recovered, is_placeholder(member.case))
        )

    @property
    def unrecovered(self) -> tuple[list[Breakage], list[Change]]:
        """The failures and slowdowns that have not recovered. For a fixed incident, all of them."""
        recovered = () if self.fixed_by else self.recovered
        return (
            [breakage for breakage in self.breakages if series_name(breakage) not in recovered],
            [change for change in self.changes if series_name(change) not in recovered],
        )

    @property
    def unrestored(self) -> list[ResultChange]:
        """The results that still differ. For a fixed incident, all of them."""
        return [result for result in self.results if self.fixed_by or not result.fixed_by]

    @property
    def provisional(self) -> bool:
        return all(member.provisional for member in self.members)

    @property
    def culprit(self) -> str | None:
        """The one commit to blame, where there is one."""
        alone = self.last_good not in (None, self.first_bad) and not self.untested
        return self.first_bad if alone and self.kind != "drift" else None

    @property
    def shifts(self) -> list[Shift]:
        return list(dict.fromkeys(shift for change in self.changes for shift in change.shifts))


def series_name(member: Member) -> SeriesName:
    if isinstance(member, ResultChange):
        return member.case, member.target, OUTPUTS
    return member.case, member.target, member.metric if isinstance(member, Change) else ""
