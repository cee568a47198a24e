"""Whether a pull request can merge: its findings, less what people have waived."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tracker.bot.ledger import Order
from tracker.comparison import Comparison, Difference, Gap
from tracker.errors import ExitCode
from tracker.findings import Failure, FailureClass
from tracker.pipeline.ci_jobs import TARGET

Finding = Difference | Failure | Gap


def key_of(finding: Finding) -> str:
    """Names what a command waives. Another signature is another failure, and so is any that has none."""
    if isinstance(finding, Difference):
        detail = ["slower", finding.metric]
    elif isinstance(finding, Failure):
        detail = [finding.outcome, finding.signature or finding.url]
    else:
        detail = ["missing"]
    return hashlib.sha256(ascii([finding.case, finding.target, *map(str, detail)]).encode()).hexdigest()[:20]


def is_red(failure: Failure) -> bool:
    return failure.blocks or (failure.unresolved and failure.classification is not FailureClass.PENDING)


@dataclass(frozen=True)
class Verdict:
    found: Comparison  # with the failures of CI jobs
    orders: Sequence[Order] = ()
    measured: bool = True  # false while the benchmarks have not reported

    @cached_property
    def waivers(self) -> dict[str, Order]:
        return {key: order for order in self.orders for key in order.keys}

    @cached_property
    def waived_failures(self) -> list[Failure]:
        return [f for f in self.found.failures if is_red(f) and key_of(f) in self.waivers]

    @property
    def red(self) -> frozenset[str]:
        found = self.found
        findings: list[Finding] = [
            *(d for d in found.differences if d.blocks),
            *filter(is_red, found.failures),
            *found.missing,
        ]
        return frozenset(map(key_of, findings))

    @cached_property
    def standing(self) -> Comparison:
        """What is left once the waivers are taken off."""
        waived = set(self.waived_failures)
        return replace(
            self.found,
            differences=tuple(map(self._difference, self.found.differences)),
            failures=tuple(failure for failure in self.found.failures if failure not in waived),
            gaps=tuple(
                replace(g, missing=g.missing and key_of(g) not in self.waivers) for g in self.found.gaps
            ),
        )

    def _difference(self, found: Difference) -> Difference:
        if not (found.blocks and (order := self.waivers.get(key_of(found)))):
            return found
        done = "Accepted" if order.verb == "accept" else "Ignored"
        return replace(found, gates=False, note=f"{done} by {order.author}. {found.note}".rstrip())

    @property
    def forced(self) -> bool:
        return any(order.verb == "force" for order in self.orders)

    @property
    def exit_code(self) -> ExitCode:
        if self.forced:
            return ExitCode.CLEAN
        left = self.standing
        # Where every case was waived, none is left to have been judged.
        if left.exit_code is ExitCode.NO_VERDICT and not left.incomplete and self._benchmarks_waived:
            return ExitCode.CLEAN
        return left.exit_code

    @property
    def _benchmarks_waived(self) -> bool:
        found = self.found
        findings: list[Finding] = [*found.differences, *found.missing, *self.waived_failures]
        return any(key_of(f) in self.waivers for f in findings if f.target != TARGET)

    @property
    def state(self) -> str:
        """Of the commit status."""
        if self.exit_code is not ExitCode.NO_VERDICT:
            return "success" if self.exit_code is ExitCode.CLEAN else "failure"
        standing = self.standing
        unresolved = [failure for failure in standing.failures if failure.unresolved]
        only_waiting = unresolved and not any(map(is_red, unresolved)) and not standing.missing
        return "pending" if only_waiting and not standing.interrupted else "error"
