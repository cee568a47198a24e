"""Decides whether a signature on the trunk is a flake, and whether it is quarantined."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tracker.model.facts import Attempt, Outcome
from tracker.series.batch import Integers
from tracker.series.breakages import UNLIKELY, find_breakages
from tracker.series.failure_rate import FailureRate

RECENT_COMMITS = 40
QUARANTINE_SHARE = 0.25
QUARANTINE_SIGHTINGS = 4
CLEAN_STREAK = 20


@dataclass(slots=True)
class CommitTally:
    """One case's attempts at one trunk commit."""

    commit: str
    position: int
    passes: int = 0
    failures: int = 0
    by_signature: dict[str, list[Attempt]] = field(default_factory=dict)
    is_broken: bool = False  # the commit is part of a breakage

    def add_failure(self, attempt: Attempt, signatures: Iterable[str]) -> None:
        self.failures += 1
        for signature in signatures:
            self.by_signature.setdefault(signature, []).append(attempt)

    def failures_with(self, signature: str) -> int:
        return len(self.by_signature.get(signature, ()))


def broken_positions(tallies: Sequence[CommitTally]) -> set[int]:
    """Where on the trunk the case was broken. The tallies are those of the window, oldest first."""

    def signatures() -> Iterable[Integers]:
        counts: dict[str, Integers] = defaultdict(lambda: np.zeros(len(tallies), int))
        for place, tally in enumerate(tallies):
            for signature, attempts in tally.by_signature.items():
                counts[signature][place] = len(attempts)
        return counts.values()

    if all(tally.passes for tally in tallies):
        return set()
    passes = np.array([tally.passes for tally in tallies])
    failures = np.array([tally.failures for tally in tallies])
    broken: set[int] = set()
    for stretch in find_breakages(passes, failures, signatures):
        broken.update(tally.position for tally in tallies[stretch.first : stretch.end])
    return broken


def generic_label(outcome: Outcome) -> str:
    """Shown in lists for a failure with no signature. It equals no real one, so it excuses nothing."""
    return f"{outcome} (no error line)"


@dataclass(frozen=True)
class QuarantineDecision:
    """The latest manual quarantine or release of one signature."""

    quarantined: bool
    position: int  # of the trunk's tip at that time
    author: str
    reason: str


@dataclass(frozen=True)
class Flake:
    """A signature's record on the trunk, breakages left out."""

    signature: str
    commits: Sequence[CommitTally]

    @cached_property
    def sightings(self) -> list[CommitTally]:
        return [tally for tally in self.commits if self.signature in tally.by_signature]

    @cached_property
    def rate(self) -> FailureRate:
        return _total(self.commits, self.signature)

    @cached_property
    def clean_streak(self) -> int:
        return _clean_streak(self.commits, self.signature)

    @cached_property
    def recent(self) -> Sequence[CommitTally]:
        """The commits that lead up to the last sighting."""
        return self.commits[: len(self.commits) - self.clean_streak][-RECENT_COMMITS:]

    @property
    def recent_rate(self) -> FailureRate:
        return _total(self.commits[-RECENT_COMMITS:], self.signature)

    @property
    def stopped(self) -> bool:
        """Whether it has been absent for longer than its earlier rate can explain by chance."""
        share = _share_of_commits(self.recent, self.signature).value
        return self.clean_streak >= CLEAN_STREAK and (1 - share) ** self.clean_streak < UNLIKELY


def find_flake(tallies: Sequence[CommitTally], signature: str) -> Flake | None:
    """A signature is a flake if, breakages aside, it passed on retry or came back after a pass."""
    commits = []
    comings = 0
    was_green = True
    passed_on_retry = False
    for tally in tallies:
        is_seen = signature in tally.by_signature
        # Where the case failed in another way and never passed, this signature had no chance to show.
        if tally.is_broken or not (is_seen or tally.passes):
            continue
        commits.append(tally)
        comings += is_seen and was_green
        was_green = tally.passes > 0
        passed_on_retry |= is_seen and was_green
    # One red commit between green ones may be a breakage and its revert.
    if passed_on_retry or comings > 1:
        return Flake(signature, commits)
    return None


def quarantine_reason(
    tallies: Sequence[CommitTally], signature: str, flake: Flake | None, decision: QuarantineDecision | None
) -> str:
    """Why the signature is quarantined; empty if it is not."""
    if quarantined_by_hand(tallies, signature, decision):
        assert decision
        return f"quarantined by {decision.author}: {decision.reason}"
    if flake is None or flake.clean_streak >= CLEAN_STREAK or signature.endswith("(no error line)"):
        return ""
    released = decision.position if decision and not decision.quarantined else -1
    share = _share_of_commits([tally for tally in flake.recent if tally.position > released], signature)
    if share.failures >= QUARANTINE_SIGHTINGS and share.value > QUARANTINE_SHARE:
        return f"quarantined for flaking on {share.failures} of {share.attempts} recent trunk commits"
    return ""


def quarantined_by_hand(
    tallies: Sequence[CommitTally], signature: str, decision: QuarantineDecision | None
) -> bool:
    if decision is None or not decision.quarantined:
        return False
    since = (
        t for t in tallies if t.position > decision.position and (t.passes or signature in t.by_signature)
    )
    stretches = itertools.groupby(since, lambda tally: signature in tally.by_signature)
    return not any(not seen and len(list(stretch)) >= CLEAN_STREAK for seen, stretch in stretches)


def _total(tallies: Sequence[CommitTally], signature: str) -> FailureRate:
    failures = sum(tally.failures_with(signature) for tally in tallies if tally.failures)
    return FailureRate(failures, sum(tally.passes + tally.failures for tally in tallies))


def _share_of_commits(tallies: Sequence[CommitTally], signature: str) -> FailureRate:
    return FailureRate(sum(signature in tally.by_signature for tally in tallies), len(tallies))


def _clean_streak(tallies: Sequence[CommitTally], signature: str) -> int:
    return sum(1 for _ in itertools.takewhile(lambda t: signature not in t.by_signature, reversed(tallies)))
