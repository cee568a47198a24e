"""Compares the outputs of suites' cases, in processes that have run nothing else and will time nothing."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tracker.harness.process.messages import OutputsShared, Prepare, Release
from tracker.model.work import Case, NodeEvent, Progress
from tracker.node.checkouts import Checkout
from tracker.node.output_exchange import GOALS, OutputExchange
from tracker.node.worker_call import WorkerCall, run_alone, run_in_parallel
from tracker.node.worker_pool import WorkerNeed, WorkerPool
from tracker.node.worker_process import WorkerProcess

_COPIES = 8  # an examination keeps its inputs and outputs several times, and widens them to compare


class SuitePair(NamedTuple):
    sides: Sequence[tuple[Checkout, Case]]  # the base's, and the head's
    exchange: OutputExchange

    @property
    def needs(self) -> list[WorkerNeed]:
        return [WorkerNeed(checkout, case.file) for checkout, case in self.sides]


class SuiteExaminer:
    """One process a side serves all of a file's cases, since a new one takes seconds to start."""

    def __init__(
        self, pool: WorkerPool, target: str, archs: Mapping[Checkout, str], emit: Callable[[NodeEvent], None]
    ) -> None:
        self._pool, self._target, self._archs, self._emit = pool, target, archs, emit
        self._processes: list[WorkerProcess] = []

    def examine(self, pairs: Sequence[SuitePair]) -> None:
        needs: list[WorkerNeed] = []
        for pair in sorted(pairs, key=lambda pair: pair.sides[-1][1].file):
            self._emit(Progress(f"comparing the results of {pair.sides[-1][1].name}"))
            is_light = self._is_light(pair)
            if pair.needs != needs:
                self._dismiss()
            is_full = not self._processes and len(self._pool.alive) + len(pair.sides) > self._pool.capacity
            if is_full or not is_light:
                self._pool.retire_all(keeping=self._processes)
            if not self._processes:
                needs = pair.needs
                self._processes = list(map(self._pool.start_unused, needs))
            if not self._examine(pair, side_by_side=is_light):
                self._dismiss()
        self._dismiss()

    def _dismiss(self) -> None:
        self._pool.retire(self._processes)
        self._processes = []

    def _is_light(self, pair: SuitePair) -> bool:
        needs = [checkout.memory_need(self._target, case.name) for checkout, case in pair.sides]
        return None not in needs and _COPIES * sum(filter(None, needs)) <= self._pool.memory

    def _examine(self, pair: SuitePair, *, side_by_side: bool) -> bool:
        """Returns whether both processes are fit for another case."""
        exchange, stop = pair.exchange, self._pool.stop
        calls, unsent = {}, deque[tuple[WorkerCall, Prepare]]()
        for side, process, (checkout, case) in zip(GOALS, self._processes, pair.sides, strict=True):
            calls[side] = WorkerCall(process, case.timeout)
            file = replace(checkout.case_files[case.file], target=self._target, arch=self._archs[checkout])
            unsent.append((calls[side], Prepare(file, case.name, side, 0)))

        def start_next(_: Sequence[WorkerCall]) -> WorkerCall | None:
            if not unsent:
                return None
            call, command = unsent.popleft()
            call.send(command)
            return call

        list(run_in_parallel(start_next, min(2, self._pool.cores) if side_by_side else 1, stop))
        for side, call in calls.items():
            exchange.note_examined(side, call)
        for side, call in calls.items():
            if exchange.wants(side):
                run_alone(call, stop, exchange.share_command(side))
                exchange.note_shared(side, call)
        replies = [call.reply for call in calls.values()]
        for call in calls.values():
            call.send(Release())
        return all(isinstance(reply, OutputsShared) and reply.is_reusable for reply in replies)
