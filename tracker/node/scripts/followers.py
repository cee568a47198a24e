"""Makes the rest of a comparison's first look, one call behind a script's first pass.

A pass lasts as long as the script's own work, which can be a minute of making inputs on the host. These
processes do that work while the first pass does, and so the look needs no pass of its own.
"""

from tracker.model.facts import AttemptReport
from tracker.model.work import Case, WorkItem
from tracker.node.attempts import RunningAttempt
from tracker.node.scripts.first_pass import FirstPass
from tracker.node.scripts.head_start import HeadStart
from tracker.node.scripts.walkers import Bench, Side, Walker
from tracker.node.waves import ItemProgress
from tracker.node.worker_call import WorkerCall


class Followers(HeadStart):
    """If the first pass ends before they have measured anything, they wait as any head start does."""

    def __init__(self, bench: Bench, leader: FirstPass, count: int, crowd: int) -> None:
        super().__init__(bench, leader, count, crowd, examines=False)
        self._progress: dict[tuple[Side, str], ItemProgress] = {}  # by locator
        self._has_lost_one = False

    @property
    def _only_waits(self) -> bool:
        return self._leader.is_over and not self._progress

    def _next_to_move(self) -> list[Walker]:
        if self._only_waits:
            return super()._next_to_move()
        self._adopt_needs()
        # A call that only one side has goes first, so that the sides meet again before they measure.
        is_shared = self._leader.wants_whole_look
        group = min(self._hindmost(), key=lambda group: is_shared(group[0].stop.locator), default=[])
        return group if all(map(self._is_behind, group)) else []

    def _is_needed(self, walker: Walker) -> bool:
        if self._only_waits:
            return super()._is_needed(walker)
        if self._has_lost_one:  # only attempts in pairs are judged
            return False
        if not self._leader.is_over:
            return True
        for locator in self._leader.calls_for_whole_look():
            progress = self._progress.get((walker.side, locator))
            if locator not in walker.passed and (progress is None or progress.wanted):
                return True
        return False

    def _progress_at(self, walker: Walker) -> ItemProgress | None:
        side, stop = walker.side, walker.stop
        if self._only_waits or not self._leader.wants_whole_look(stop.locator):
            return None
        item = WorkItem(side.checkout.spec, Case(str(stop.name), side.file.suite), self._count)
        return self._progress.setdefault((side, stop.locator), ItemProgress(0, item, retries=0))

    def _note_report(self, walker: Walker, progress: ItemProgress, report: AttemptReport) -> None:
        self._leader.add_report(self._leading[walker.side], walker.stop.locator, report)

    def _end_call(self, walker: Walker, call: WorkerCall) -> None:
        if isinstance(call, RunningAttempt):
            self._is_crowded |= self._lacked_memory(walker, call)
            self._end_attempt(walker, call)
        super()._end_call(walker, call)
        self._has_lost_one |= walker not in self._walkers

    def _end_script(self, walker: Walker, call: WorkerCall) -> None:
        self._has_lost_one |= bool(call.fault)
