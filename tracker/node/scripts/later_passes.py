"""The passes after a script's first: more attempts at its cases, or their assembly and traces."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from tracker.harness.process import messages
from tracker.harness.process.messages import Evidence, Fault, Goal
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import AttemptEnded, Case
from tracker.node.attempts import RunningAttempt
from tracker.node.scripts.scheduler import Steps, Time
from tracker.node.scripts.script_pass import Bench, ScriptPass, Side, Walker
from tracker.node.waves import ItemProgress
from tracker.node.worker_call import WorkerCall, run_alone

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

    def _progress_at(self, walker: Walker) -> None:
        return None

    def _note_report(self, walker: Walker, progress: ItemProgress, report: AttemptReport) -> None:
        raise NotImplementedError

    def _make_calls(self, wave: Sequence[Walker]) -> Steps:
        yield from super()._make_calls(wave)
        [walker] = wave
        if self._is_crowded or walker.stop.locator not in self._wanted:
            return
        found: dict[str, str] = {}
        for goal in (Goal.ASSEMBLY, Goal.TRACE):
            call = WorkerCall(walker.process)
            if walker in self._walkers:
                yield Time()  # another process would show in the trace as gaps
                run_alone(call, self._pool.stop, messages.Prepare(walker.side.file, "", goal, 0))
            found |= texts_of(call)
        for texts in self._wanted.pop(walker.stop.locator):
            texts.update(found)

    def _note_end(self, walker: Walker, call: WorkerCall) -> None:
        for texts in itertools.chain(*self._wanted.values()):
            texts["error.txt"] = call.failure_message or _UNREACHED
        self._wanted.clear()


def texts_of(call: WorkerCall) -> dict[str, str]:
    return call.reply.texts if isinstance(call.reply, Evidence) else {"error.txt": call.failure_message}
