"""Compares the outputs of suites' cases, in processes that have run nothing else and will time nothing."""

import functools
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tracker.harness.process.messages import Goal, OutputsShared, Prepare, Release
from tracker.model.work import Case, NodeEvent, Progress
from tracker.node.checkouts import Checkout
from tracker.node.output_exchange import GOALS, OutputExchange
from tracker.node.parallel_calls import StartCall, run_all, run_alone
from tracker.node.worker_call import WorkerCall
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
        self,
        pool: WorkerPool,
        target: str,
        archs: Mapping[Checkout, str],
        emit: Callable[[NodeEvent], None],
        pairs: Sequence[SuitePair],
    ) -> None:
        self._pool, self._target, self._archs, self._emit = pool, target, archs, emit
        self._pairs = deque(sorted(pairs, key=lambda pair: pair.sides[-1][1].file))
        self._processes: list[WorkerProcess] = []
        self._calls: dict[Goal, WorkerCall] = {}  # for the first of the pairs, once it has begun

    def call_off(self, case: str) -> None:
        for pair in [pair for pair in self._pairs if pair.sides[-1][1].name == case]:
            pair.exchange.is_called_off = True
            self._pairs.remove(pair)

    def begin_beside(self, memory: int) -> list[StartCall]:
        """The first commands for a lone pair, if it fits beside a wave that needs so much memory."""
        if len(self._pairs) != 1 or self._is_full() or not self._is_light(self._pairs[0], besides=memory):
            return []
        return self._begin(self._pairs[0])

    @property
    def has_begun(self) -> bool:
        return bool(self._calls)

    def end_begun(self) -> None:
        """Once the commands of `begin_beside` have ended."""
        self._share(self._pairs.popleft())
        self.close()

    def examine(self) -> None:
        """The pairs that are left."""
        needs: list[WorkerNeed] = []
        while self._pairs:
            pair = self._pairs.popleft()
            self._emit(Progress(f"comparing the results of {pair.sides[-1][1].name}"))
            is_light = self._is_light(pair)
            if pair.needs != needs:
                self.close()
            if self._is_full() or not is_light:
                self._pool.retire_all(keeping=self._processes)
            needs = pair.needs
            parallel = min(2, self._pool.cores) if is_light else 1
            list(run_all(self._begin(pair), parallel, self._pool.stop))
            if not self._share(pair):
                self.close()

    def close(self) -> None:
        """Ends its processes, which are unfit to time anything. Later pairs get new ones."""
        self._pool.retire(self._processes)
        self._processes = []

    def _is_full(self) -> bool:
        return not self._processes and len(self._pool.alive) + len(GOALS) > self._pool.capacity

    def _is_light(self, pair: SuitePair, besides: int = 0) -> bool:
        needs = [checkout.memory_need(self._target, case.name) for checkout, case in pair.sides]
        return None not in needs and _COPIES * sum(filter(None, needs)) + besides <= self._pool.memory

    def _begin(self, pair: SuitePair) -> list[StartCall]:
        self._processes = self._processes or list(map(self._pool.start_unused, pair.needs))
        return [
            functools.partial(self._prepare, side, process, *case)
            for side, process, case in zip(GOALS, self._processes, pair.sides, strict=True)
        ]

    def _prepare(self, side: Goal, process: WorkerProcess, checkout: Checkout, case: Case) -> WorkerCall:
        call = self._calls[side] = WorkerCall(process, case.timeout)
        file = replace(checkout.case_files[case.file], target=self._target, arch=self._archs[checkout])
        call.send(Prepare(file, case.name, side, 0))
        return call

    def _share(self, pair: SuitePair) -> bool:
        """Returns whether both processes are fit for another case."""
        exchange, calls, self._calls = pair.exchange, self._calls, {}
        for side, call in calls.items():
            exchange.note_examined(side, call)
        for side, call in calls.items():
            if exchange.wants(side):
                run_alone(call, self._pool.stop, exchange.share_command(side))
                exchange.note_shared(side, call)
        replies = [call.reply for call in calls.values()]
        for call in calls.values():
            call.send(Release())
        return all(isinstance(reply, OutputsShared) and reply.is_reusable for reply in replies)
