"""Makes cases and attempts of `[commands]`. One run of a command is an attempt at each of its cases."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tracker.config import CommandConfig
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import Case, CheckoutSpec, CommandOutput, CommandSpec, Listing, WorkItem
from tracker.node.calls import RunCommand
from tracker.node.waves import ItemProgress
from tracker.project.revision import Revision, checked_pattern


@dataclass(frozen=True)
class CommandRun:
    report: AttemptReport  # of the command as a whole. Unless it passed, there are no cases
    cases: dict[str, list[AttemptReport]]


ReadOutput = Callable[[CommandConfig, CommandOutput], CommandRun]


class CommandRuns:
    def __init__(self, call: Callable[[RunCommand], CommandOutput], read: ReadOutput) -> None:
        self._call, self._read = call, read
        # Only a run tells a command's cases. It is kept as their first attempt.
        self._unused: dict[tuple[CheckoutSpec, str], deque[CommandRun]] = defaultdict(deque)

    def add_cases(self, listing: Listing, revision: Revision, spec: CheckoutSpec) -> None:
        for name in revision.config.commands:
            for _ in range(1 + revision.config.retries):
                self._unused[spec, name].append(run := self._run(revision, spec, name))
                if run.report.outcome in (Outcome.PASSED, Outcome.TIMED_OUT, Outcome.INFRA):
                    break
            if not run.cases:
                listing.problems.append(run.report)
            listing.add_cases(Case(case, name, file=run.report.case, command=name) for case in run.cases)

    def measure(
        self, items: Sequence[tuple[int, Revision, WorkItem[CheckoutSpec]]], retries: int
    ) -> Iterator[tuple[int, AttemptReport]]:
        """Yields each attempt with its item's index."""
        commands: dict[str, dict[Revision, list[ItemProgress]]] = defaultdict(lambda: defaultdict(list))
        for index, revision, item in items:
            commands[item.case.command][revision].append(ItemProgress(index, item, retries))
        for name, by_side in commands.items():
            sides = list(by_side.items())
            # Each side goes first as often as the other, so that a drift favours neither.
            for revision, cases in itertools.cycle([*sides, *reversed(sides)]):
                if not any(case.wanted for _, cases in sides for case in cases):
                    break
                if wanting := [case for case in cases if case.wanted]:
                    yield from self._attempt(revision, name, wanting)

    def _attempt(
        self, revision: Revision, name: str, cases: Sequence[ItemProgress]
    ) -> Iterator[tuple[int, AttemptReport]]:
        spec = cases[0].item.revision
        run = unused.popleft() if (unused := self._unused[spec, name]) else self._run(revision, spec, name)
        instead = run.report
        if run.cases:
            instead = replace(
                instead, outcome=Outcome.FAILED, message="this run of the command gave no result for it"
            )
        for progress in cases:
            case = progress.item.case.name
            for report in run.cases.get(case) or [replace(instead, case=case)]:
                progress.count(report, retry=progress.failures > 0)
                yield progress.index, report

    def _run(self, revision: Revision, spec: CheckoutSpec, name: str) -> CommandRun:
        config = revision.config.commands[name]
        command = CommandSpec(name, config.run, tuple(map(checked_pattern, config.results)), config.timeout)
        output = self._call(RunCommand(spec, command))
        return self._read(config, output)
