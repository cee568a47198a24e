"""A script's first pass on each side: it finds the cases, and makes a first attempt at the chosen ones."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tracker.harness.cases.scripts.call_names import unique_names
from tracker.harness.process.messages import EndEarly, Prepared, Reached, ScriptEnded
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.footprints import Footprint, code_entry
from tracker.model.work import (
    Case,
    EarlyEnd,
    FirstLook,
    FollowerEnded,
    ScriptCall,
    ScriptListing,
    ScriptPassed,
    WorkItem,
)
from tracker.names.patterns import matches
from tracker.node.attempts import RunningAttempt
from tracker.node.lister import problem_of
from tracker.node.scripts.own_files import digest_of_script, own_texts
from tracker.node.scripts.scheduler import Steps
from tracker.node.scripts.script_pass import ScriptPass
from tracker.node.scripts.walkers import Bench, Side, Walker
from tracker.node.waves import ItemProgress
from tracker.node.worker_call import WorkerCall


@dataclass
class _FoundCall:
    reached: Reached
    progress: ItemProgress | None
    reports: list[AttemptReport] = field(default_factory=list)
    works: bool = False
    held: int = 0
    peak: int = 0
    case: Case | None = None  # once its side has ended, if it was asked for

    @property
    def has_full_pass(self) -> bool:
        return any(report.outcome is Outcome.PASSED and not report.facts.screened for report in self.reports)


class FirstPass(ScriptPass):
    traces = compiles = True

    def __init__(
        self,
        bench: Bench,
        sides: Mapping[int, Side],
        look: FirstLook,
        untouched: Collection[str],
        early_end: EarlyEnd | None,
    ) -> None:
        """`sides` are by their places in the request. The `untouched` calls, by locator, get no look."""
        super().__init__(bench, list(sides.values()), screen=look is FirstLook.SCREEN)
        self._places = {side: place for place, side in sides.items()}
        self._unfinished = list(self._places)
        self._look, self._untouched, self._early_end = look, untouched, early_end
        self._found: dict[Side, dict[str, _FoundCall]] = {side: {} for side in self._sides}

    @property
    def sides(self) -> Sequence[Side]:
        return self._sides

    @property
    def compares(self) -> bool:
        return len(self._sides) == 2 and self._look is not FirstLook.NONE

    @property
    def is_over(self) -> bool:
        return not self._unfinished

    @property
    def may_want_more(self) -> bool:
        """Whether later passes are likely. A screen is mostly enough, but cases that -k names get none."""
        if not self.is_over:
            return True
        for side, calls in self._found.items():
            for call in calls.values():
                if call.progress and (side.checkout.spec.patterns or not call.progress.screened):
                    return True
        return False

    def calls_reached(self, side: Side) -> int:
        return len(self._found[side])

    def has_reached(self, side: Side, call: Reached) -> bool:
        return call.locator in self._found[side]

    def has_measured(self, side: Side, call: Reached) -> bool:
        return self.has_reached(side, call) and self._found[side][call.locator].progress is not None

    def wants_whole_look(self, locator: str) -> bool:
        """Whether the call has passed on each side, by more than a screen."""
        return all(locator in calls and calls[locator].has_full_pass for calls in self._found.values())

    def calls_for_whole_look(self) -> Iterator[str]:
        """Their locators. The last comes first, since that is enough to tell whether any lies ahead."""
        return filter(self.wants_whole_look, reversed(self._found[self._sides[0]]))

    def add_report(self, side: Side, locator: str, report: AttemptReport) -> None:
        call = self._found[side][locator]
        call.reports.append(report)
        if call.case:
            self._bench.emit(FollowerEnded(self._places[side], _named(report, call.case)))

    def _wanted_processes(self) -> list[Side]:
        return list(self._unfinished)

    def _is_needed(self, walker: Walker) -> bool:
        return True

    def _visit(self, group: list[Walker]) -> Steps:
        if self._may_end_at(group):
            return self._move(dict.fromkeys(group, EndEarly()))
        return super()._visit(group)

    def _may_end_at(self, group: Sequence[Walker]) -> bool:
        """Both sides or neither, or one would seem to have lost its later cases."""
        end = self._early_end
        if not (end and len(group) == 2 and group[0].stop.locator == end.locator):
            return False
        digests = {digest_of_script(walker.side.file, self._own_texts(walker.side)) for walker in group}
        names = (unique_names([found.reached.name for found in self._calls_of(walker)]) for walker in group)
        return len(digests) == 1 and all(of_side == list(end.earlier_cases) for of_side in names)

    def _progress_at(self, walker: Walker) -> ItemProgress | None:
        found, stop = self._found[walker.side], walker.stop
        if stop.locator not in found:
            found[stop.locator] = _FoundCall(stop, self._new_progress(walker))
        return found[stop.locator].progress

    def _new_progress(self, walker: Walker) -> ItemProgress | None:
        spec, name = walker.side.checkout.spec, str(walker.stop.name)
        if self._look is FirstLook.NONE or walker.is_at_deadly_call or not matches(name, spec.patterns):
            return None
        if walker.stop.locator in self._untouched:
            return None
        return ItemProgress(0, WorkItem(spec, Case(name, walker.side.file.suite), 1), retries=0)

    def _note_prepared(self, attempt: RunningAttempt, prepared: Prepared) -> None:
        if attempt.process.checkout.started_cold and prepared.is_cold:
            attempt.progress.cold_compile_time = attempt.compile_time

    def _note_report(self, walker: Walker, progress: ItemProgress, report: AttemptReport) -> None:
        self.add_report(walker.side, walker.stop.locator, report)

    def _note_call(self, walker: Walker, *, works: bool) -> None:
        side = walker.side
        call = self._found[side][walker.stop.locator]
        call.works, call.held, call.peak = works, side.held, side.peak

    def _calls_of(self, walker: Walker) -> list[_FoundCall]:
        """A process that took another way than an earlier one leaves that one's calls behind."""
        found = self._found[walker.side].values()
        calls = [call for call in found if call.reached.locator in walker.passed]
        replaced = {call.reached.replaces for call in calls}
        return [call for call in calls if call.reached.locator not in replaced]

    def _own_texts(self, side: Side) -> dict[str, str]:
        neighbours = [path for found in self._found[side].values() for path in found.reached.neighbours]
        return own_texts(side.checkout, side.file, neighbours)

    def _note_end(self, walker: Walker, call: WorkerCall) -> None:
        side = walker.side
        calls, texts = self._calls_of(walker), self._own_texts(side)
        digest = digest_of_script(side.file, texts)
        ended = call.reply if isinstance(call.reply, ScriptEnded) else ScriptEnded()
        cases = _cases(side, calls, digest, ended)
        problem = problem_of(call, side.file, side.environment) if call.fault else None
        is_mistake = bool(call.fault and call.fault.is_misuse)
        listing = ScriptListing(cases, problem, is_mistake, texts, digest, walker.process.log_tail())
        _add_footprints(listing, ended, side.checkout.spec.folder)
        reports = []
        for case, found in zip(cases, calls, strict=True):
            if matches(case.name, side.checkout.spec.patterns):
                found.case = case
                reports += [_named(report, case) for report in found.reports]
        side.checkout.mark_compiled(self._bench.target, side.file.name, side.peak)
        self._unfinished.remove(side)
        self._bench.emit(ScriptPassed(side.file.name, self._places[side], listing, reports))


def _add_footprints(listing: ScriptListing, ended: ScriptEnded, folder: str) -> None:
    if not ended.footprints:
        return
    benchmark = Footprint(code_entry(folder + path) for path in listing.texts)
    footprints = list(map(benchmark.union, ended.footprints))
    listing.footprint = None if ended.is_early else footprints[-1]
    for case in listing.cases:
        traced = ended.calls.get(case.call.locator) if case.call else None
        if case.call and traced and (case.call.works or traced.is_skipped):
            listing.case_footprints[case.name] = footprints[traced.footprint]


def _cases(side: Side, calls: Sequence[_FoundCall], digest: str, ended: ScriptEnded) -> list[Case]:
    names = unique_names([found.reached.name for found in calls])
    # These may depend on later calls. The whole pass that showed where to end has recorded them.
    former_names = names if ended.is_early else unique_names([found.reached.former_name for found in calls])
    cases = []
    for name, former_name, found in zip(names, former_names, calls, strict=True):
        reached = found.reached
        call = ScriptCall(
            locator=reached.locator,
            former_name=former_name,
            script_hash=digest,
            inputs=reached.inputs,
            callers=tuple(reached.callers),
            functions=tuple(reached.functions),
            works=found.works,
            held=found.held,
            peak=found.peak,
            seen=ended.calls[reached.locator].seen if reached.locator in ended.calls else "",
        )
        cases.append(Case(name, side.file.suite, True, reached.source, side.file.name, call=call))
    return cases


def _named(report: AttemptReport, case: Case) -> AttemptReport:
    assert case.call
    facts = report.facts
    facts.source, facts.script = case.benchmark_hash, case.call.script_hash
    return replace(report, case=case.name, details=facts.stored)
