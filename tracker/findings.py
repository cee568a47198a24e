"""Opinions about a pair of commits. Terminal, JSON, PR comment and dashboard all render these."""

from dataclasses import dataclass
from enum import StrEnum

from tracker.model import Outcome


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

    @property
    def blocks(self) -> bool:
        return self.side == "head" and self.classification.blocks
