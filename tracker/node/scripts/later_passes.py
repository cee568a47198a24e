"""The passes after a script's first: for more attempts, for outputs, or for assembly and traces."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

from tracker.harness.process import messages
from tracker.harness.process.messages import Evidence, Fault, Goal
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import AttemptEnded, Case
from tracker.node.attempts import RunningAttempt
from tracker.node.output_exchange import GOALS, OutputExchange
from tracker.node.parallel_calls import run_alone
from tracker.node.scripts.scheduler import Prepare, Steps, Task, Time
from tracker.node.scripts.script_pass import ScriptPass
from tracker.node.scripts.walkers import Bench, Side, Walker
from tracker.node.waves import ItemProgress
from tracker.node.worker_call import WorkerCall

_UNREACHED = "its script gives other cases each time that it runs"


def _note_needs(side: Side, cases: Sequence[Case]) -> None:
    for case in cases:
        assert case.call
        side.peak, side.held = max(side.peak, case.call.peak), max(side.held, case.call.held)


class MeasuringPass(ScriptPass):
    def __init__(self, bench: Bench, wanted: Mapping[Side, dict[str, ItemProgress]], *, screen: bool) -> None:
        """Each side's work items are by locator."""
        super().__init__(bench, list(wanted), screen=screen)
        self._wanted = wanted
        for side, items in wanted.items():
            _note_needs(side, [progress.item.case for progress in items.values()])

    def _wanted_processes(self) -> list[Side]:
        """The sides alternate, so that whatever happens to the device happens to both."""
        counts = {side: max(p.wanted for p in items.values()) for side, items in self._wanted.items()}
        sides = sorted(counts, key=lambda side: -counts[side])
        return [side for turn in range(max(counts.values())) for side in sides if turn < counts[side]]

    def _wanted_calls(self, side: Side) -> Collection[str]:
        return self._wanted[side].keys()

    def _ahead_of(self, walker: Walker) -> Iterator[ItemProgress]:
        """The last first, since that is enough to tell whether there is any."""
        here = walker.at and walker.at.locator
        for locator, progress in reversed(self._wanted[walker.side].items()):
            if progress.wanted and locator != here and locator not in walker.passed:
                yield progress

    def _is_needed(self, walker: Walker) -> bool:
        return any(self._ahead_of(walker))

    def _progress_at(self, walker: Walker) -> ItemProgress | None:
        return self._wanted[walker.side].get(walker.stop.locator)

    def _note_report(self, walker: Walker, progress: ItemProgress, report: AttemptReport) -> None:
        self._bench.emit(AttemptEnded(progress.index, report))

    def _note_end(self, walker: Walker, call: WorkerCall) -> None:
        """The failure falls on the cases that the process did not reach."""
        for progress in list(self._ahead_of(walker)):
            attempt = RunningAttempt(walker.process, progress, self._take_seed(progress))
            attempt.fault = call.fault or Fault(Outcome.FAILED, _UNREACHED)
            self._end_attempt(walker, attempt)


class EvidencePass(ScriptPass):
    def __init__(self, bench: Bench, side: Side, wanted: Sequence[tuple[Case, dict[str, str]]]) -> None:
        """Each case's dictionary is given its texts."""
        super().__init__(bench, [side])
        self._wanted: dict[str, list[dict[str, str]]] = {}
        for case, texts in wanted:
            assert case.call
            self._wanted.setdefault(case.call.locator, []).append(texts)
        _note_needs(side, [case for case, _ in wanted])

    def _wanted_processes(self) -> list[Side]:
        return list(self._sides) if self._wanted else []

    def _is_needed(self, walker: Walker) -> bool:
        return bool(self._wanted)

    def _goal_at(self, walker: Walker) -> Goal:
        return Goal.ASSEMBLY if walker.stop.locator in self._wanted else Goal.CALL

    def _follow_up(self, calls: dict[Walker, WorkerCall]) -> Steps:
        for walker, call in calls.items():
            if wanting := self._wanted.pop(walker.stop.locator, []):
                found = texts_of(call)
                if not call.fault:
                    yield Time()  # another process would show in the trace as gaps
                    run_alone(call, self._pool.stop, messages.Prepare(walker.side.file, "", Goal.TRACE, 0))
                for texts in wanting:
                    texts.update(found | texts_of(call))

    def _note_end(self, walker: Walker, call: WorkerCall) -> None:
        for texts in itertools.chain(*self._wanted.values()):
            texts["error.txt"] = call.failure_message or _UNREACHED
        self._wanted.clear()


class ExaminingPass(ScriptPass):
    examines = True

    def __init__(
        self, bench: Bench, sides: Sequence[Side], wanted: Sequence[tuple[Sequence[Case], OutputExchange]]
    ) -> None:
        """The base's side and the head's; and for each case, what it is on each."""
        super().__init__(bench, sides)
        self._goals = dict(zip(sides, GOALS, strict=True))
        self._wanted: dict[Side, dict[str, OutputExchange]] = {}
        for at, side in enumerate(sides):
            self._wanted[side] = {cases[at].call.locator: exchange for cases, exchange in wanted}  # type: ignore[union-attr]
            _note_needs(side, [cases[at] for cases, _ in wanted])

    def _open(self, side: Side) -> dict[str, OutputExchange]:
        wanted, goal = self._wanted[side], self._goals[side]
        return {locator: exchange for locator, exchange in wanted.items() if exchange.wants(goal)}

    def _wanted_processes(self) -> list[Side]:
        return list(filter(self._open, self._sides))

    def _wanted_calls(self, side: Side) -> Collection[str]:
        return self._wanted[side].keys()

    def _is_needed(self, walker: Walker) -> bool:
        return bool(self._open(walker.side).keys() - walker.passed)

    def _goal_at(self, walker: Walker) -> Goal:
        exchange, goal = self._wanted[walker.side].get(walker.stop.locator), self._goals[walker.side]
        return goal if exchange and exchange.wants(goal) else Goal.CALL

    def _follow_up(self, calls: dict[Walker, WorkerCall]) -> Steps:
        examined = [walker for walker in calls if self._goal_at(walker) is not Goal.CALL]
        for walker in examined:
            self._wanted[walker.side][walker.stop.locator].note_examined(
                self._goals[walker.side], calls[walker]
            )
        for walker in examined:
            exchange, goal = self._wanted[walker.side][walker.stop.locator], self._goals[walker.side]
            if exchange.wants(goal):
                task = Task(calls[walker], exchange.share_command(goal), walker.need)
                yield Prepare([task], self._notice(f"comparing the results of {self._case}"))
                if self._lacked_memory(walker, calls[walker]):
                    return
                exchange.note_shared(goal, calls[walker])

    def _note_end(self, walker: Walker, call: WorkerCall) -> None:
        for exchange in self._open(walker.side).values():
            exchange.fail(call.failure_message or _UNREACHED)


def texts_of(call: WorkerCall) -> dict[str, str]:
    return call.reply.texts if isinstance(call.reply, Evidence) else {"error.txt": call.failure_message}
