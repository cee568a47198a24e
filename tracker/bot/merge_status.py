"""Whether a pull request can merge: its findings, less what people have waived."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tracker.errors import ExitCode
from tracker.history.acceptances import clearly_larger
from tracker.importers.github_jobs import TARGET
from tracker.model.comparison import ChangedResult, Comparison, Difference, Failure, FailureClass, Gap
from tracker.model.records import PullRequestCommand
from tracker.names.digests import digest_of

Finding = ChangedResult | Difference | Failure | Gap


def key_of(finding: Finding) -> str:
    """Identifies a finding for waivers. A failure with no signature is identified by its job's address."""
    if isinstance(finding, Difference):
        detail = ["slower", finding.metric]
    elif isinstance(finding, ChangedResult):
        detail = ["changed result"]
    elif isinstance(finding, Failure):
        detail = [finding.outcome, finding.signature or finding.url]
    else:
        detail = ["lost", finding.metric] if finding.lost else ["missing"]
    return digest_of([finding.case, finding.target, *map(str, detail)], 20)


def is_slower(found: Difference) -> bool:
    return found.blocks or found.withholds_pass


def has_grown(found: Difference, sizes: Mapping[str, float | None]) -> bool:
    """Whether a slowdown is now clearly larger than it was shown, by the rule that the trunk has for it."""
    key = key_of(found)
    return key in sizes and clearly_larger(found.change, sizes[key], found.threshold)


def _waived_by(command: PullRequestCommand) -> str:
    done = "Accepted" if command.verb == "accept" else "Ignored"
    return f"{done} by {command.author}."


def is_red(failure: Failure) -> bool:
    return failure.blocks or (failure.unresolved and failure.classification is not FailureClass.PENDING)


@dataclass(frozen=True)
class Obstacle:
    """Why there is no comparison, where waiting will bring none."""

    cause: str  # for the status line
    remedy: str  # Markdown


@dataclass(frozen=True)
class MergeStatus:
    found: Comparison  # with the failures of CI jobs
    commands: Sequence[PullRequestCommand] = ()
    obstacle: Obstacle | None = None

    @cached_property
    def waivers(self) -> dict[str, PullRequestCommand]:
        slower = {key_of(found): found for found in self.found.differences if is_slower(found)}
        waivers = {}
        for command in self.commands:
            for key in command.keys:
                if not (key in slower and has_grown(slower[key], command.sizes)):
                    waivers[key] = command
        return waivers

    @property
    def sizes(self) -> dict[str, float | None]:
        return {key_of(found): found.change for found in self.found.differences if is_slower(found)}

    @cached_property
    def waived_failures(self) -> list[Failure]:
        return [f for f in self.found.failures if is_red(f) and key_of(f) in self.waivers]

    @property
    def red(self) -> frozenset[str]:
        found = self.found
        findings: list[Finding] = [
            *filter(is_slower, found.differences),
            *filter(is_red, found.failures),
            *found.missing,
            *found.lost,
            *(result for result in found.changed_results if result.blocks),
        ]
        return frozenset(map(key_of, findings))

    @cached_property
    def after_waivers(self) -> Comparison:
        """What is left once the waivers are taken off."""
        waived = set(self.waived_failures)
        return replace(
            self.found,
            differences=tuple(map(self._difference, self.found.differences)),
            failures=tuple(failure for failure in self.found.failures if failure not in waived),
            changed_results=tuple(map(self._changed_result, self.found.changed_results)),
            gaps=tuple(
                replace(g, missing=g.missing and key_of(g) not in self.waivers) for g in self.found.gaps
            ),
        )

    def _difference(self, found: Difference) -> Difference:
        if not (is_slower(found) and (command := self.waivers.get(key_of(found)))):
            return found
        return replace(found, gates=False, note=f"{_waived_by(command)} {found.note}".rstrip())

    def _changed_result(self, result: ChangedResult) -> ChangedResult:
        if not (result.blocks and (command := self.waivers.get(key_of(result)))):
            return result
        return replace(result, blocks=False, note=_waived_by(command))

    @property
    def forced(self) -> bool:
        return any(command.verb == "force" for command in self.commands)

    @property
    def exit_code(self) -> ExitCode:
        if self.forced:
            return ExitCode.CLEAN
        left = self.after_waivers
        # Where every case was waived, none is left to have been judged.
        if (
            left.exit_code is ExitCode.NO_VERDICT
            and not (left.withheld or left.compared_any)
            and self._benchmarks_waived
        ):
            return ExitCode.CLEAN
        return left.exit_code

    @property
    def _benchmarks_waived(self) -> bool:
        found = self.found
        findings: list[Finding] = [*found.missing, *found.lost, *self.waived_failures]
        return any(key_of(f) in self.waivers for f in findings if f.target != TARGET)

    @property
    def state(self) -> str:
        """Of the commit status."""
        if self.exit_code is not ExitCode.NO_VERDICT:
            return "success" if self.exit_code is ExitCode.CLEAN else "failure"
        after_waivers = self.after_waivers
        unresolved = [failure for failure in after_waivers.failures if failure.unresolved]
        only_waiting = unresolved and not any(map(is_red, unresolved))
        return "pending" if only_waiting and not replace(after_waivers, failures=()).withheld else "error"
