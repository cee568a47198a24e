"""One leased device, as a command uses it: it takes work items, and gives stored attempts."""

import functools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracker.cluster.case_tally import BatchTally
from tracker.cluster.command_runs import CommandRuns, ReadOutput
from tracker.cluster.interface import DeviceLease
from tracker.cluster.nodes import Node, UnfitError
from tracker.errors import InfraError
from tracker.model.facts import Attempt, AttemptReport, Outcome
from tracker.model.footprints import Footprint
from tracker.model.outputs import OutputsCompared
from tracker.model.work import (
    AttemptEnded,
    Case,
    CheckoutSpec,
    DeviceId,
    DeviceInfo,
    FirstLook,
    FirstPassRequest,
    FollowerEnded,
    Listing,
    MeasureRequest,
    NodeEvent,
    Progress,
    ReportedFaultError,
    ScriptListing,
    ScriptPassed,
    Spared,
    WorkItem,
)
from tracker.names.commit_ids import short_commit
from tracker.node.calls import (
    Answer,
    CollectEvidence,
    DescribeDevice,
    HasCheckout,
    Install,
    ListCheckouts,
    Measure,
    NodeCall,
    PassScripts,
)
from tracker.output.progress import RunProgress
from tracker.project.revision import Revision
from tracker.targets import device_serves

_log = logging.getLogger(__name__)
_GRANT_SECONDS = 10  # a lease that takes longer is probably queued behind another job

KeepAttempt = Callable[[AttemptReport, Revision, str, DeviceId | None], Attempt]
KeepFootprint = Callable[[Revision, str, str, Footprint], None]  # with the target and the case
PassedScripts = defaultdict[
    tuple[str, CheckoutSpec], dict[str, ScriptListing]
]  # by target, checkout and file


@dataclass
class BatchLog:
    """How the cases of the present batch have fared."""

    retries: int = 0
    passed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)  # unexpectedly, and with no pass at one of the commits
    cut_off: str = ""  # the case being worked on when the device failed
    tally: BatchTally = field(default_factory=BatchTally)


class RemoteDevice:
    """Its methods raise InfraError once the device is of no more use."""

    def __init__(
        self,
        lease: DeviceLease,
        target: str,
        *,
        same_machine: bool,
        keep: KeepAttempt,
        read_output: ReadOutput,
        progress: RunProgress,
        keep_footprint: KeepFootprint,
        scripts: PassedScripts,
        spared: Mapping[tuple[Revision, str], Spared],
    ) -> None:
        """`scripts` is shared by the run's devices, so that each script has one first pass."""
        self._scripts, self._spared, self._keep_footprint = scripts, spared, keep_footprint
        self._first_attempts: dict[tuple[Revision, str], list[Attempt]] = defaultdict(list)
        self._failed_in_first_pass: set[tuple[Revision, str]] = set()
        self._commands = CommandRuns(self._call, read_output)
        self.lease, self.target = lease, target
        self._same_machine, self._keep, self._progress = same_machine, keep, progress
        self.batch = BatchLog()
        self._asked = time.monotonic()
        self._current_case = ""
        self._build_failures: dict[CheckoutSpec, AttemptReport | None] = {}
        self._listings: dict[tuple[CheckoutSpec, frozenset[str]], Listing] = {}  # with the files left out

    @property
    def id(self) -> DeviceId | None:
        """None until Ray has granted the lease."""
        return self.lease.device

    @property
    def node(self) -> Node:
        return self.lease.nodes[0]

    @property
    def node_ids(self) -> frozenset[str]:
        """Where it is, or may come to be."""
        return frozenset(node.id for node in self.lease.nodes)

    @property
    def is_expected(self) -> bool:
        """It is granted, or will probably be soon."""
        return bool(self.id) or time.monotonic() - self._asked < _GRANT_SECONDS

    def begin_batch(self, retries: int) -> None:
        self.batch = BatchLog(retries)

    def describe(self, revision: Revision) -> DeviceInfo:
        """Empty if the revision does not build."""
        if self._build_failure(revision):
            return DeviceInfo("", {})
        return self._call(DescribeDevice(self._spec(revision)))

    def list_cases(self, revisions: Sequence[Revision]) -> list[Listing]:
        unlisted, spared = {}, frozenset(self._spared_by_all(revisions).files)
        for revision in revisions:
            spec = self._spec(revision)
            if failure := self._build_failure(revision):
                self._listings[spec, spared] = Listing(problems=[failure])
            elif (spec, spared) not in self._listings:
                self._check_fit(revision)
                unlisted[spec] = revision
        if unlisted:
            listings = self._call(ListCheckouts(tuple(unlisted), self.target, spared))
            for (spec, revision), listing in zip(unlisted.items(), listings, strict=True):
                self._commands.add_cases(listing, revision, spec)
                self._listings[spec, spared] = listing
        specs = map(self._spec, revisions)
        return [self._listings[spec, spared].with_scripts(self._scripts[self.target, spec]) for spec in specs]

    def _spared_by_all(self, revisions: Sequence[Revision]) -> Spared:
        each = [self._spared.get((revision, self.target), Spared()) for revision in revisions]
        if each and all(spared == each[0] for spared in each):
            return each[0]
        return Spared()

    def pass_scripts(
        self, revisions: Sequence[Revision], files: Sequence[str], look: FirstLook, processes: int = 1
    ) -> set[str]:
        """Gives these scripts their first pass. Returns the cases that it made an attempt at."""
        specs, tried = list(map(self._spec, revisions)), set()
        unlisted = [{case.file for case in listing.unlisted} for listing in self.list_cases(revisions)]
        scripts: dict[str, list[CheckoutSpec | None]] = {}
        for file in files:
            sides = [spec if file in lacking else None for spec, lacking in zip(specs, unlisted, strict=True)]
            scripts |= {file: sides} if any(sides) else {}

        def keep(revision: Revision, report: AttemptReport) -> None:
            tried.add(report.case)
            attempts = self._first_attempts[revision, report.case]
            attempts.append(self._keep(report, revision, self.target, self.id))
            has_passed = any(attempt.outcome is Outcome.PASSED for attempt in attempts)
            if report.outcome.is_failure and not has_passed:
                self._failed_in_first_pass.add((revision, report.case))

        def on_passed(event: ScriptPassed | FollowerEnded) -> None:
            if isinstance(event, FollowerEnded):
                keep(revisions[event.side], event.report)
                return
            self._scripts[self.target, specs[event.side]][event.file] = event.listing
            for report in event.reports:
                keep(revisions[event.side], report)
            self.batch.tally.note_attempts(event.file)

        request = FirstPassRequest(scripts, self.target, look, self._spared_by_all(revisions), processes)
        self.batch.tally.begin_request({file: sum(map(bool, sides)) for file, sides in scripts.items()})
        self._call(PassScripts(request), on_passed)
        return tried

    def take_first_attempts(self, revision: Revision, case: Case) -> list[Attempt]:
        """Those that a script's first pass made here. They are stored already."""
        return self._first_attempts.pop((revision, case.name), [])

    def measure(
        self,
        items: Sequence[WorkItem[Revision]],
        *,
        fresh: bool = False,
        screen: bool = False,
        examine: Sequence[Sequence[tuple[Revision, Case]]] = (),
        on_examined: Callable[[int, OutputsCompared], None] = lambda *_: None,
    ) -> list[list[Attempt]]:
        """Each item's attempts, failures and retries included. Items of one case take turns.

        Each pair to `examine` is a case at the base, and at the head. `on_examined` gets its place.
        """
        attempts: list[list[Attempt]] = [[] for _ in items]
        last_case = ""

        def keep(index: int, report: AttemptReport) -> None:
            attempts[index].append(self._keep(report, items[index].revision, self.target, self.id))

        # Each revision has its own idea of a case: its file, its time limit, and whether it exists.
        examined = [revision for pair in examine for revision, _ in pair]
        revisions = list(dict.fromkeys([*(item.revision for item in items), *examined]))
        listings = dict(zip(revisions, self.list_cases(revisions), strict=True))
        cases = {
            (revision, case.name): case for revision, listing in listings.items() for case in listing.cases
        }
        sent: list[tuple[int, WorkItem[CheckoutSpec]]] = []
        for index, item in enumerate(items):
            if case := cases.get((item.revision, item.case.name)):
                has_failed = (item.revision, case.name) in self._failed_in_first_pass
                self._failed_in_first_pass.discard((item.revision, case.name))
                sent.append((index, WorkItem(self._spec(item.revision), case, item.processes, has_failed)))
            else:
                keep(index, _unmeasurable(item.case, listings[item.revision]))

        def on_attempt(event: AttemptEnded) -> None:
            nonlocal last_case
            (index, item), report = sent[event.item], event.report
            last_case, left = report.case, max(0, item.processes - len(attempts[index]))
            keep(index, report)
            if event.footprint is not None:
                self._keep_footprint(items[index].revision, self.target, report.case, event.footprint)
            ends_item = report.outcome is Outcome.SKIPPED or report.known or report.facts.screened
            self.batch.tally.note_attempts(report.case, left if ends_item else min(left, 1))

        expected: Counter[str] = Counter()
        for _, request_item in sent:
            expected[request_item.case.name] += request_item.processes
        self.batch.tally.begin_request(expected)
        sent.sort(key=lambda entry: bool(entry[1].case.command))
        for_workers = [item for _, item in sent if not item.case.command]
        for_commands = [
            (at, items[index].revision, item) for at, (index, item) in enumerate(sent) if item.case.command
        ]
        try:
            for at, report in self._commands.measure(for_commands, self.batch.retries):
                on_attempt(AttemptEnded(at, report))
            if for_workers or examine:
                pairs = [tuple((self._spec(revision), case) for revision, case in pair) for pair in examine]
                request = MeasureRequest(for_workers, self.target, self.batch.retries, fresh, screen, pairs)
                for place, found in enumerate(self._call(Measure(request), on_attempt)):
                    if found:
                        on_examined(place, found)
        except InfraError as error:
            unfinished = {index: item for index, item in sent if len(attempts[index]) < item.processes}
            if isinstance(error, ReportedFaultError):
                self.batch.cut_off = last_case
                raise
            # The event that named the case may have been lost with the node. Then it is the next in line.
            names = [item.case.name for item in unfinished.values()]
            self.batch.cut_off = max(names, key=lambda name: name == self._current_case, default="")
            for index, request_item in unfinished.items():
                if request_item.case.name == self.batch.cut_off:
                    keep(index, self._cut_off(request_item.case, error))
            raise
        finally:
            for index, request_item in sent:
                self._note_result(request_item, attempts[index])
        return attempts

    def collect_evidence(self, cases: Sequence[tuple[Revision, Case]]) -> list[dict[str, str]]:
        """For each, texts by kind: `trace.json`, `sass`, `ptx`, `amdgcn`, or `error.txt`."""
        self.list_cases(list(dict.fromkeys(revision for revision, _ in cases)))
        asked = tuple((self._spec(revision), case) for revision, case in cases)
        return self._call(CollectEvidence(asked, self.target))

    def time_known_kernels(self, revision: Revision, processes: int) -> list[AttemptReport]:
        """With the revision's interpreter and build. Nothing is stored."""
        if failure := self._build_failure(revision):
            return [failure]
        self._check_fit(revision)
        spec = replace(self._spec(revision), known_kernels=True)
        self._call(DescribeDevice(spec))
        [listing] = self._call(ListCheckouts((spec,), self.target))
        reports, items = listing.problems, [WorkItem(spec, case, processes) for case in listing.cases]
        self._call(Measure(MeasureRequest(items, self.target, 0)), lambda event: reports.append(event.report))
        return reports

    def _check_fit(self, revision: Revision) -> None:
        found = self.describe(revision)
        if not device_serves(found.target, self.target):
            name = found.environment["device"]
            raise UnfitError(f"its device is {name} (target {found.target}), not {self.target}")
        if lacking := found.environment.get("lacks"):
            _warn_of_lacking(self.target, lacking)

    def _note_result(self, item: WorkItem[CheckoutSpec], attempts: Sequence[Attempt]) -> None:
        case = item.case.name
        if any(attempt.outcome is Outcome.PASSED for attempt in attempts):
            self.batch.passed.add(case)
        elif item.has_failed or any(attempt.outcome.is_failure and not attempt.known for attempt in attempts):
            self.batch.failed.add(case)

    def _cut_off(self, case: Case, error: InfraError) -> AttemptReport:
        host = {"host": self.node.host, "node": self.node.id[:8]}
        return AttemptReport(
            case=case.name, suite=case.suite, outcome=Outcome.INFRA, message=str(error), environment=host
        )

    def _spec(self, revision: Revision) -> CheckoutSpec:
        return revision.checkout_spec(self.target, same_machine=self._same_machine)

    def _build_failure(self, revision: Revision) -> AttemptReport | None:
        spec = self._spec(revision)
        # Asked every time, because a node prunes the checkouts that we have not used for a while.
        if not self._build_failures.get(spec) and not self._call(HasCheckout(spec)):
            name = "the working tree" if revision.is_working_tree else short_commit(revision.commit)
            failure = self._call(Install(spec, revision.archive()), about=f" {name}".rstrip())
            if failure and failure.outcome is Outcome.INFRA:
                raise InfraError(failure.message)
            self._build_failures[spec] = failure
        return self._build_failures.get(spec)

    def _call(
        self, call: NodeCall[Answer], on_result: Callable[[Any], None] = lambda _: None, about: str = ""
    ) -> Answer:
        """`about` ends whatever the node says that it is doing."""

        def on_event(event: NodeEvent) -> None:
            if not isinstance(event, Progress):
                on_result(event)
            else:
                self._current_case = event.case
                self._progress.begin_wait(self, self.target, event.text + about)

        self._current_case = ""
        try:
            return self.lease.call(call, on_event)
        finally:
            self._progress.end_wait(self)


@functools.cache  # once, however many devices there are
def _warn_of_lacking(target: str, names: str) -> None:
    _log.warning("%s: this torch or Triton lacks %s.", target, names)


def _unmeasurable(case: Case, listing: Listing) -> AttemptReport:
    if problem := listing.problem_of(case):
        return replace(problem, case=case.name, suite=case.suite)
    return AttemptReport(
        case=case.name, suite=case.suite, outcome=Outcome.SKIPPED, message="this commit has no such case"
    )
