"""How the results of a case with no reference compare between two sides."""

from dataclasses import dataclass
from enum import StrEnum

NOTHING_SEEN = "none"  # in place of the digest of a call's outputs


class Agreement(StrEnum):
    IDENTICAL = "identical"
    CLOSE = "close"  # within the rounding of the types, or within what the base differs from itself
    DIFFERS = "differs"


@dataclass
class OutputsCompared:
    agreement: Agreement | None  # None where they could not be compared
    why: str = ""  # where and by how much they differ, or why they were not compared
    fault: str = ""  # what only the head gets wrong on other inputs or strides
    keeps_its_answer: bool = False  # only the head does, so its time says nothing
    has_failed: bool = False  # the examination itself did

    def __post_init__(self) -> None:
        self.agreement = self.agreement and Agreement(self.agreement)  # JSON has made it plain text
