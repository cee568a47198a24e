"""One device, as the pipeline uses it: it takes orders, and gives stored attempts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracker.errors import InfraError
from tracker.model import Attempt, Outcome
from tracker.pipeline.progress import RunProgress
from tracker.pipeline.sources import Source
from tracker.scheduling.cluster import Slot
from tracker.scheduling.jobs import Case, Code, Job, Listing, Request
from tracker.scheduling.nodes import UnfitError
from tracker.targets import device_serves


@dataclass(frozen=True)
class Order:
    """Asks for `processes` passing attempts at a case, each in a process that has not measured it."""

    source: Source
    case: Case
    processes: int


@dataclass
class BatchLog:
    """How the cases of the present batch have fared."""

    retries: int = 0
    passed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)  # unexpectedly, and with no pass at one of the commits
    cut_off: str = ""  # the case at hand when the device failed


class Bench:
    """Its methods raise InfraError once the device is of no more use."""

    def __init__(
        self,
        slot: Slot,
        target: str,
        *,
        same_machine: bool,
        keep: Callable[[Attempt, Source, str], None],
        progress: RunProgress,
    ) -> None:
        self.slot, self.target = slot, target
        self._same_machine, self._keep, self._progress = same_machine, keep, progress
        self.batch = BatchLog()
        self._status = ""
        self._build_failures: dict[Code, Attempt | None] = {}
        self._listings: dict[Code, Listing] = {}

    def begin_batch(self, retries: int) -> None:
        self.batch = BatchLog(retries)

    def describe(self, source: Source) -> dict[str, str]:
        """The environment, and the `target` that the device really is. Empty if the source does not build."""
        return {} if self._build_failure(source) else dict(self._call("describe", self._code(source)))

    def list_cases(self, source: Source) -> Listing:
        code = self._code(source)
        if failure := self._build_failure(source):
            return Listing(problems=[failure])
        if code not in self._listings:
            found = self.describe(source)
            if not device_serves(found["target"], self.target):
                raise UnfitError(
                    f"its device is {found['device']} (target {found['target']}), not {self.target}"
                )
            self._listings[code] = self._call("list_cases", code, self.target)
        return self._listings[code]

    def measure(self, orders: Sequence[Order], *, fresh: bool = False) -> list[list[Attempt]]:
        """Each order's attempts, failures and retries included. Orders for one case take turns."""
        attempts: list[list[Attempt]] = [[] for _ in orders]

        def keep(index: int, attempt: Attempt) -> None:
            attempt.environment = {**attempt.environment, "card": self.slot.card}
            self._keep(attempt, orders[index].source, self.target)
            attempts[index].append(attempt)

        # Each source has its own idea of a case: its file, its time limit, and whether it exists.
        listings = {source: self.list_cases(source) for source in dict.fromkeys(o.source for o in orders)}
        cases = {(source, case.name): case for source, listing in listings.items() for case in listing.cases}
        jobs: list[tuple[int, Job]] = []
        for index, order in enumerate(orders):
            if case := cases.get((order.source, order.case.name)):
                jobs.append((index, Job(self._code(order.source), case, order.processes)))
            else:
                keep(index, _unmeasurable(order.case, listings[order.source]))

        def on_attempt(position: int, attempt: Attempt) -> None:
            index, job = jobs[position]
            left = max(0, job.processes - len(attempts[index]))
            keep(index, attempt)
            ends_job = attempt.outcome is Outcome.SKIPPED or attempt.known
            self._progress.update(done=left if ends_job else min(left, 1))

        if jobs:
            self._progress.update(total=sum(job.processes for _, job in jobs))
            request = Request([job for _, job in jobs], self.batch.retries, fresh)
            try:
                self._call("measure", request, self.target, on_attempt=on_attempt)
            except InfraError as error:
                unfinished = [(index, job) for index, job in jobs if len(attempts[index]) < job.processes]
                self._progress.update(total=sum(len(attempts[i]) - job.processes for i, job in unfinished))
                # The runner records some faults itself.
                told = [own[-1].case for own in attempts if own and own[-1].message == str(error)]
                self.batch.cut_off = told[0] if told else self._at_hand([job for _, job in unfinished])
                for index, job in unfinished:
                    if job.case.name == self.batch.cut_off and not told:
                        keep(index, self._cut_off(job.case, error))
                raise
            finally:
                for index, job in jobs:
                    self._note_result(job.case.name, attempts[index])
        return attempts

    def _note_result(self, case: str, attempts: Sequence[Attempt]) -> None:
        if any(attempt.outcome is Outcome.PASSED for attempt in attempts):
            self.batch.passed.add(case)
        elif any(attempt.outcome.is_failure and not attempt.known for attempt in attempts):
            self.batch.failed.add(case)

    def _at_hand(self, jobs: Sequence[Job]) -> str:
        """The case that the last status names. If that was lost with the node, the next in line."""
        names = [job.case.name for job in jobs]
        return max(names, key=lambda name: self._status.endswith(f" {name}"), default="")

    def _cut_off(self, case: Case, error: InfraError) -> Attempt:
        place = {"host": self.slot.node.host, "node": self.slot.node.id[:8]}
        return Attempt(
            case=case.name, suite=case.suite, outcome=Outcome.INFRA, message=str(error), environment=place
        )

    def _code(self, source: Source) -> Code:
        return source.code(same_machine=self._same_machine)

    def _build_failure(self, source: Source) -> Attempt | None:
        code = self._code(source)
        # Asked every time, because a node prunes the checkouts that we have not used for a while.
        if not self._build_failures.get(code) and not self._call("has", code):
            failure: Attempt | None = self._call("install", code, source.archive())
            if failure and failure.outcome is Outcome.INFRA:
                raise InfraError(failure.message)
            self._build_failures[code] = failure
        return self._build_failures.get(code)

    def _call(
        self, method: str, *arguments: Any, on_attempt: Callable[[int, Attempt], None] | None = None
    ) -> Any:
        def on_event(kind: str, value: Any) -> None:
            if kind == "status":
                self._status = value
                self._progress.update(status=f"{self.target}: {value}")
            elif on_attempt:
                on_attempt(*value)

        self._status = ""
        return self.slot.call(method, *arguments, on_event=on_event)


def _unmeasurable(case: Case, listing: Listing) -> Attempt:
    for problem in listing.problems:
        if problem.phase == "build" or problem.suite == case.suite:
            return replace(problem, case=case.name, suite=case.suite)
    return Attempt(
        case=case.name, suite=case.suite, outcome=Outcome.SKIPPED, message="this commit has no such case"
    )
