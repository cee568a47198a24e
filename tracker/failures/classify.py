"""Sorts one case's failures into classes. docs/failures.md states the rules."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracker.failures.bad_nodes import BadNode, node_of
from tracker.failures.races import may_be_race
from tracker.failures.signatures import lines_by_signature, signatures_of
from tracker.model.comparison import Failure, FailureClass
from tracker.model.facts import Attempt, Outcome, Purpose
from tracker.names.commit_ids import short_commit
from tracker.series.breakages import STEADY_ATTEMPTS
from tracker.series.failure_rate import FailureRate, clearly_more_often
from tracker.series.flakes import (
    CommitTally,
    Flake,
    QuarantineDecision,
    find_flake,
    generic_label,
    quarantine_reason,
    quarantined_by_hand,
)

PENDING = "pending"  # the `phase` of a missing attempt that has yet to finish
_NEW_RACE = "a wrong answer or illegal access that never came and went on the trunk is a race, not a flake"


@dataclass(frozen=True)
class CaseEvidence:
    """What is known of a case from outside the comparison."""

    tallies: Sequence[CommitTally] = ()  # the trunk, oldest first, less bad nodes and the head's own commits
    decisions: Mapping[str, QuarantineDecision] = field(default_factory=dict)  # by signature
    bad_nodes: Mapping[str, BadNode] = field(default_factory=dict)


class _CommitAttempts:
    """One commit's attempts at a case. Failures on a bad node are set aside."""

    def __init__(self, attempts: Sequence[Attempt], bad_nodes: Mapping[str, BadNode]) -> None:
        self.attempts = attempts
        self.passes = [attempt for attempt in attempts if attempt.outcome is Outcome.PASSED]
        self.failures: list[Attempt] = []
        self.on_bad_node: list[Attempt] = []
        self.groups: dict[tuple[str, Outcome, bool], list[Attempt]] = defaultdict(list)
        for attempt in attempts:
            if not attempt.outcome.is_failure:
                continue
            if _is_fault_of(bad_nodes.get(node_of(attempt)), attempt):
                self.on_bad_node.append(attempt)
                continue
            self.failures.append(attempt)
            for signature in signatures_of(attempt) or ("",):
                self.groups[signature, attempt.outcome, attempt.known].append(attempt)
        self.tries = len(self.passes) + len(self.failures)
        self.signatures = {signature for signature, _, _ in self.groups if signature}

    def rate(self, signature: str) -> FailureRate:
        failed = sum(len(group) for key, group in self.groups.items() if signature and key[0] == signature)
        return FailureRate(failed, self.tries)


def _is_fault_of(node: BadNode | None, attempt: Attempt) -> bool:
    """A node that is known for timeouts does not explain a wrong answer."""
    if node is None or attempt.known:
        return False
    signatures = signatures_of(attempt) or ("",)
    return all(name in node.signatures or not may_be_race(attempt.outcome, name) for name in signatures)


def classify_case(
    case: str,
    target: str,
    base: Sequence[Attempt],
    head: Sequence[Attempt] | None,
    on_trunk: CaseEvidence,
) -> list[Failure]:
    """`head` is None for a case that the head does not have, and empty for one that never reported."""
    if head and _passes(base) and _passes(head) and not any(attempt.expected_failure for attempt in base):
        # The base's known failures judge. A head that never passes has lost its coverage instead.
        head = [replace(attempt, known=False) if attempt.known else attempt for attempt in head]
    before, after = (_CommitAttempts(side or (), on_trunk.bad_nodes) for side in (base, head))
    return _Classifier(case, target, before, after, on_trunk, planned=head is not None).failures()


def _passes(attempts: Sequence[Attempt]) -> bool:
    return any(attempt.outcome is Outcome.PASSED for attempt in attempts)


@dataclass
class _Classifier:
    case: str
    target: str
    base: _CommitAttempts
    head: _CommitAttempts
    on_trunk: CaseEvidence
    planned: bool  # the head has the case

    def __post_init__(self) -> None:
        self.broken = set() if self.base.passes else self.base.signatures
        self.flakes = {name: find_flake(self.on_trunk.tallies, name) for name in self.head.signatures}

    def failures(self) -> list[Failure]:
        found = [
            self._failure(group[-1], *self._class_of(signature, group), signature)
            for (signature, _, _), group in self.head.groups.items()
        ]
        return found + self._missing_result() + self._known_now_passing() + self._base_only()

    def _failure(
        self, attempt: Attempt, kind: FailureClass, evidence: str, signature: str = "", **fields: Any
    ) -> Failure:
        flake = self.flakes.get(signature)
        return Failure(
            case=self.case,
            target=self.target,
            outcome=attempt.outcome,
            classification=kind,
            evidence=evidence,
            signature=signature,
            message=lines_by_signature(attempt).get(signature, attempt.message),
            log=attempt.log,
            url=attempt.facts.url,
            doubtful=kind.blocks and self._fits_flake(signature, flake),
            **fields,
        )

    def _class_of(self, signature: str, group: Sequence[Attempt]) -> tuple[FailureClass, str]:
        if group[-1].known:
            reason = group[-1].expected_failure or "no reason given"
            is_job = group[-1].purpose is Purpose.CI_JOB
            return FailureClass.KNOWN, reason if is_job else f"the suite expects it: {reason}"
        if signature in self.broken:
            return (
                FailureClass.BROKEN_TRUNK,
                f"the base fails the same way, {_times(self.base.rate(signature))}",
            )
        facts = [f"failed {_times(FailureRate(len(group), self.head.tries))}"]
        flake = self.flakes.get(signature)
        if flake:
            facts.append(_trunk_evidence(flake))
        if signature in self.base.signatures:
            facts.append(f"the base failed so {_times(self.base.rate(signature))}")
        is_new_race = self._is_new_race(signature, group[-1].outcome)
        if not is_new_race and (excuse := self._excuse(signature, flake)):
            kind, reason = excuse
            return kind, "; ".join(
                filter(None, [reason, *facts, "passed on retry" if self.head.passes else ""])
            )
        kind = FailureClass.NEW if self.base.tries or self.head.passes else FailureClass.UNCLASSIFIED
        if is_new_race and self.head.passes:
            return kind, "; ".join([*facts, _NEW_RACE])
        return kind, "; ".join([*facts, *self._why_not_excused(signature, flake)])

    def _is_new_race(self, signature: str, outcome: Outcome) -> bool:
        """A wrong answer or illegal access that is new to the base and the trunk, breakages aside."""
        tallies, decision = self.on_trunk.tallies, self.on_trunk.decisions.get(signature)
        if not may_be_race(outcome, signature) or quarantined_by_hand(tallies, signature, decision):
            return False
        if any(key[:2] == (signature, outcome) for key in self.base.groups):
            return False
        label = signature or generic_label(outcome)
        sightings = (tally for tally in tallies if label in tally.by_signature)
        return all(tally.is_broken for tally in sightings)

    def _excuse(self, signature: str, flake: Flake | None) -> tuple[FailureClass, str] | None:
        tallies, decision = self.on_trunk.tallies, self.on_trunk.decisions.get(signature)
        if self._too_often(signature, flake):
            return None
        # A head that never passes looks just like a real breakage, so only a manual quarantine excuses it.
        if self._steady() and not quarantined_by_hand(tallies, signature, decision):
            return None
        if reason := quarantine_reason(tallies, signature, flake, decision):
            return FailureClass.UNSTABLE, reason
        if self.head.passes or self._fits_flake(signature, flake):
            return FailureClass.FLAKY, ""
        return None

    def _unexplained(self, excused: set[str]) -> int:
        return sum(
            not attempt.known and not excused.issuperset(signatures_of(attempt) or ("",))
            for attempt in self.head.failures
        )

    def _steady(self) -> bool:
        head = self.head
        return self._unexplained(self.broken) == head.tries >= STEADY_ATTEMPTS - len(head.on_bad_node)

    def _too_often(self, signature: str, flake: Flake | None) -> bool:
        usual = [self.base.rate(signature)] if signature in self.base.signatures else []
        if flake:
            # A recent flake has a low rate over the whole history, so use its recent rate too.
            usual += [flake.rate, flake.recent_rate]
        if usual:
            return all(clearly_more_often(self.head.rate(signature), rate) for rate in usual)
        # Count unfamiliar failures together, or each new wording would be excused as a single flake.
        familiar = self.base.signatures | {name for name, found in self.flakes.items() if found}
        passes = max(sum(tally.passes for tally in self.on_trunk.tallies), len(self.base.passes))
        # Failures with no error line have no signature, but they do show how often the case fails.
        generic = 0 if signature else self._generic_on_trunk()
        seen = FailureRate(self._unexplained(familiar), self.head.tries)
        return clearly_more_often(seen, FailureRate(generic, passes + generic))

    def _generic_on_trunk(self) -> int:
        attempts = list(self.base.failures)
        for tally in self.on_trunk.tallies:
            if tally.passes:
                attempts += [attempt for group in tally.by_signature.values() for attempt in group]
        return sum(not signatures_of(attempt) for attempt in attempts)

    def _fits_flake(self, signature: str, flake: Flake | None) -> bool:
        flakes = signature in self.base.signatures or (flake is not None and not flake.stopped)
        return flakes and not self._too_often(signature, flake)

    def _why_not_excused(self, signature: str, flake: Flake | None) -> list[str]:
        reasons = []
        if not self.base.tries:
            reasons.append("it never ran on the base")
        elif not self.base.failures:
            reasons.append(f"the base passed {_times(FailureRate(self.base.tries, self.base.tries))}")
        elif signature not in self.base.signatures:
            reasons.append("the base fails in another way" if signature else "the base fails too")
        if not signature:
            reasons.append("it has no error line to match with other failures")
        elif self._fits_flake(signature, flake):
            reasons.append("it never passed here, so run it again: a pass would show that it is the flake")
        elif flake and flake.stopped:
            reasons.append(f"the trunk has been free of it for {flake.clean_streak} commits")
        elif flake or self.head.passes or signature in self.base.signatures:
            reasons.append("that is clearly more often than on the trunk")
        elif any(signature in tally.by_signature for tally in self.on_trunk.tallies):
            reasons.append("on the trunk this was a breakage, not a flake")
        elif any(tally.failures and tally.passes for tally in self.on_trunk.tallies):
            reasons.append("the trunk flakes, but in another way")
        return reasons

    def _missing_result(self) -> list[Failure]:
        head = self.head
        if not self.planned:
            return []
        faults = head.on_bad_node or [
            attempt for attempt in head.attempts if attempt.outcome is Outcome.INFRA
        ]
        last = head.attempts[-1] if head.attempts else Attempt(case=self.case, outcome=Outcome.MISSING)
        answered = bool(head.tries) or last.outcome is Outcome.SKIPPED
        if last.outcome is Outcome.MISSING and last.phase == PENDING and not head.passes:
            return [self._failure(last, FailureClass.PENDING, "not finished: wait for it", unresolved=True)]
        if faults:
            fault = faults[-1]
            cause = self.on_trunk.bad_nodes[node_of(fault)].evidence if head.on_bad_node else fault.message
            sequel = "a retry got through" if answered else "run it again, on another node"
            evidence = f"{cause or 'the machine failed'}; {sequel}"
            return [self._failure(fault, FailureClass.INFRA, evidence, unresolved=not answered)]
        if answered:
            return []
        if last.outcome is Outcome.CANCELLED:
            evidence = "stopped before it had a result: run it again"
            return [self._failure(last, FailureClass.CANCELLED, evidence, unresolved=True)]
        evidence = f"{last.message or 'planned, but no result was stored'}: run it again"
        return [self._failure(last, FailureClass.INFRA, evidence, unresolved=True)]

    def _known_now_passing(self) -> list[Failure]:
        head = self.head
        if head.failures or not head.passes or not head.passes[-1].expected_failure:
            return []
        evidence = f"now passes, but the suite still expects a failure: {head.passes[-1].expected_failure}"
        return [self._failure(head.passes[-1], FailureClass.KNOWN, evidence)]

    def _base_only(self) -> list[Failure]:
        found = []
        for key, group in self.base.groups.items():
            signature, _, known = key
            if (
                key in self.head.groups
                or signature in self.head.signatures
                or (known and self._known_now_passing())
            ):
                continue
            if known:
                kind = FailureClass.KNOWN
            else:
                kind = FailureClass.FLAKY if self.base.passes else FailureClass.BROKEN_TRUNK
            evidence = f"the base failed {_times(FailureRate(len(group), self.base.tries))}"
            if self.head.passes and not self.head.failures:
                evidence += "; the head passes"
            found.append(self._failure(group[-1], kind, evidence, signature, side="base"))
        return found


def _times(rate: FailureRate) -> str:
    if rate.attempts == 1:
        return "on its one attempt"
    return f"on {rate.failures} of {rate.attempts} attempts"


def _trunk_evidence(flake: Flake) -> str:
    shown = short_commit(flake.sightings[-1].commit)
    return f"seen in {flake.rate.failures} of {flake.rate.attempts} trunk attempts, last at {shown}"
