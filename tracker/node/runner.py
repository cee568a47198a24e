"""Works through suites' cases on one device: compile in parallel, then time one process at a time."""

import functools
import itertools
import statistics
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tracker.harness.process.messages import (
    Fingerprint,
    Goal,
    Measured,
    Prepare,
    Prepared,
    Release,
)
from tracker.model.facts import Outcome
from tracker.model.work import (
    AttemptEnded,
    CheckoutSpec,
    MeasureRequest,
    NodeEvent,
    Progress,
)
from tracker.node.attempts import RunningAttempt, Seeds
from tracker.node.checkouts import Checkout
from tracker.node.parallel_calls import run_all, run_in_parallel
from tracker.node.suite_examiner import SuiteExaminer
from tracker.node.turns import TurnTaker
from tracker.node.waves import ItemProgress, next_wave
from tracker.node.worker_pool import WorkerNeed, WorkerPool
from tracker.node.worker_process import WorkerProcess

# Compiling ahead keeps the cores busy but delays the first results, so it is for slow compiles only.
_SLOW_COMPILE_SECONDS = 1.0
_COMPILES_AHEAD_PER_CORE = 4
_LOOK_AHEAD = 200
# For the rest of the first look, and the examination. The driver starts processes one by one, so more of
# them would delay a first look that is often the last.
_SPARES_A_SIDE = 3


class Runner:
    def __init__(
        self,
        pool: WorkerPool,
        checkouts: Mapping[CheckoutSpec, Checkout],
        environments: Mapping[CheckoutSpec, Mapping[str, str]],
        stop: threading.Event,
        emit: Callable[[NodeEvent], None],
    ) -> None:
        self._pool, self._checkouts, self._environments = pool, checkouts, environments
        self._stop, self._emit = stop, emit
        self._compiles_are_slow = pool.gpu
        self._target = ""
        self._has_lone_case = False
        self._had_spares: list[WorkerNeed] = []
        self._seeds = Seeds()
        self._turns = TurnTaker(gpu=pool.gpu, stop=stop, emit=emit)

    def run(self, request: MeasureRequest, examiner: SuiteExaminer) -> None:
        """Of its items, those that are a suite's. The `examiner` may work beside a lone case's wave."""
        self._target, self._seeds = request.target, Seeds()
        self._turns = TurnTaker(gpu=self._pool.gpu, stop=self._stop, emit=self._emit)
        by_case: dict[str, list[ItemProgress]] = {}
        for index, item in enumerate(request.items):
            if item.case.call:
                continue
            checkout, key = self._checkouts[item.revision], (request.target, item.case.name)
            memory_need = (
                checkout.memory_need(*key) if key in checkout.fingerprints or not self._pool.gpu else None
            )
            by_case.setdefault(item.case.name, []).append(
                ItemProgress(index, item, request.retries, memory_need)
            )
        self._has_lone_case = len(by_case) == 1
        self._start_spares(list(by_case.values()))
        self._take_fingerprints(list(itertools.chain(*by_case.values())))
        self._pool.spares.await_start()
        # A process serves one file, so one file after another needs the fewest processes.
        by_file: dict[str, list[list[ItemProgress]]] = {}
        for sides in by_case.values():
            by_file.setdefault(sides[-1].item.case.file, []).append(sides)
        for cases in by_file.values():
            self._run_cases(cases, examiner, screen=request.screen)
        for case, sides in by_case.items():
            if not all(side.passes for side in sides):
                examiner.call_off(case)

    def _start_spares(self, cases: Sequence[Sequence[ItemProgress]]) -> None:
        """While a comparison's few cases compile, spare cores start the processes of its later waves."""
        items = list(itertools.chain(*cases))
        sides = dict.fromkeys(
            WorkerNeed(self._checkouts[progress.item.revision], progress.item.case.file) for progress in items
        )
        if len(sides) == 2 and len(items) == 2 * len(cases) and list(sides) != self._had_spares:
            self._had_spares = list(sides)
            room = min(self._pool.cores, self._pool.capacity) - max(len(items), len(self._pool.alive))
            self._pool.start_spares(list(sides) * min(_SPARES_A_SIDE, room // 2))

    def _run_cases(
        self, cases: Sequence[Sequence[ItemProgress]], examiner: SuiteExaminer, *, screen: bool
    ) -> None:
        pool, pending = self._pool, deque(itertools.chain(*cases))
        for sides in cases if screen else ():
            fingerprints = [self._fingerprint(side) for side in sides]
            digests = [fingerprint.digest for fingerprint in fingerprints if fingerprint]
            for side in sides:
                side.screened = len(digests) == len(sides) == 2 and digests[0] == digests[1]
        while wave := next_wave(pending, processes=pool.size, parallel=pool.cores, memory=pool.memory):
            if cold := list(dict.fromkeys(filter(_is_cold, wave))):
                self._compile(self._with_later(cold, pending) if self._compiles_are_slow else cold)
            else:
                self._measure(wave, examiner)
            while pending and not pending[0].wanted:
                pending.popleft()

    def _take_fingerprints(self, items: Sequence[ItemProgress]) -> None:
        """All suites compile side by side, before any is timed."""
        while self._pool.gpu and (cold := list(filter(_is_cold, items))):
            self._compile(cold)

    def _with_later(self, cold: list[ItemProgress], pending: Sequence[ItemProgress]) -> list[ItemProgress]:
        if cold[0].alone:
            return cold
        chosen = dict.fromkeys(cold)
        for progress in pending:
            if len(chosen) >= _COMPILES_AHEAD_PER_CORE * min(self._pool.cores, self._pool.size):
                break
            if _is_cold(progress) and not progress.alone:
                chosen[progress] = None
        return list(chosen)

    def _compile(self, cold: list[ItemProgress]) -> None:
        """Fills the caches, each case in one process, and learns how much memory each case needs."""
        queue = list(cold)

        def start_next(running: Sequence[RunningAttempt]) -> RunningAttempt | None:
            if not queue:
                return None
            if running and (queue[0].alone or running[0].began_alone):
                return None
            busy = [attempt.process for attempt in running]
            # A case that an idle process can take goes first, since a new process costs a second or more.
            near = (queued for queued in queue[:_LOOK_AHEAD] if self._pool.idle_for(self._need(queued), busy))
            progress = next(near, None) if len(self._pool.alive) >= self._pool.size else queue[0]
            if progress is None and self._pool.idle_for(self._need(queue[0]), ()):
                return None  # a busy one can take it soon
            queue.remove(progress := progress or queue[0])
            self._announce("compiling", progress, more=len(queue))
            return self._prepare(self._claim([progress], busy)[0], progress, will_time=False)

        times = []
        parallel = min(self._pool.cores, self._pool.size)
        for attempt in run_in_parallel(start_next, parallel, self._stop, self._pool.spares.await_start):
            if not isinstance(prepared := attempt.reply, Prepared):
                self._fail(attempt)
                continue
            progress, checkout = attempt.progress, attempt.process.checkout
            times.append(attempt.compile_time)
            progress.add_footprint(prepared.footprint)
            progress.memory_need = memory_need = prepared.memory_need
            progress.lacks_digest = not prepared.has_digest
            progress.cold_compile_time = (
                attempt.compile_time if checkout.started_cold and prepared.is_cold else None
            )
            checkout.fingerprints[self._target, progress.item.case.name] = prepared.fingerprint
            checkout.mark_compiled(self._target, progress.item.case.name, memory_need)
            self._release(attempt, prepared.is_reusable)
            self._pool.preload_ahead(checkout)
        if times:
            self._compiles_are_slow = statistics.fmean(times) > _SLOW_COMPILE_SECONDS

    def _measure(self, wave: list[ItemProgress], examiner: SuiteExaminer) -> None:
        self._announce("measuring", wave[0])
        ready = self._prepare_wave(wave, examiner)
        self._turns.note_freed(_memory_of(wave))
        for attempt in self._turns.time(ready):
            if attempt.fault:
                self._fail(attempt)
            elif attempt.measured:
                attempt.progress.add_footprint(attempt.measured.footprint)
                self._conclude(attempt)
            else:
                attempt.progress.used_seeds.discard(attempt.seed)
        if examiner.has_begun:  # no other case is left for these processes, and each takes a while to go
            with self._pool.retiring([attempt.process for attempt in ready]):
                examiner.end_begun()
            return
        for attempt in ready:  # only now, since freeing memory would disturb the others
            if isinstance(attempt.reply, Measured):
                self._release(attempt, attempt.reply.is_reusable)

    def _prepare_wave(self, wave: list[ItemProgress], examiner: SuiteExaminer) -> list[RunningAttempt]:
        """Returns the attempts that are ready to be timed."""
        processes = self._claim(wave)
        for progress in wave:
            if progress.lacks_digest:
                examiner.call_off(progress.item.case.name)
        has_trouble = any(progress.alone or progress.failures for progress in wave)
        starts = examiner.begin_beside(_memory_of(wave)) if self._has_lone_case and not has_trouble else []
        for process, progress in zip(processes, wave, strict=True):
            starts.append(functools.partial(self._prepare, process, progress, will_time=True))
        ready, has_examiner_failed = [], False
        for call in run_all(starts, self._pool.cores, self._stop):
            if not isinstance(call, RunningAttempt):
                has_examiner_failed |= bool(call.fault)
            elif isinstance(call.reply, Prepared):
                call.progress.add_footprint(call.reply.footprint)
                call.fingerprint = self._fingerprint(call.progress)
                ready.append(call)
            else:
                self._fail(call)
        if has_examiner_failed:  # its process must be gone before anything is timed
            examiner.end_begun()
        return ready

    def _fingerprint(self, progress: ItemProgress) -> Fingerprint | None:
        return self._checkouts[progress.item.revision].fingerprints.get(
            (self._target, progress.item.case.name)
        )

    def _release(self, attempt: RunningAttempt, is_reusable: bool) -> None:
        if is_reusable:
            attempt.send(Release())
        else:
            self._pool.retire([attempt.process])

    def _announce(self, verb: str, progress: ItemProgress, more: int = 0) -> None:
        case = progress.item.case.name
        others = f" and {more:,} more" if more else ""
        self._emit(Progress(f"{verb} {case}{others}", case))

    def _need(self, progress: ItemProgress) -> WorkerNeed:
        item = progress.item
        return WorkerNeed(
            self._checkouts[item.revision], item.case.file, item.case.name, progress.failures > 0
        )

    def _claim(self, wave: Sequence[ItemProgress], busy: Sequence[WorkerProcess] = ()) -> list[WorkerProcess]:
        needs = [self._need(progress) for progress in wave]
        claimed = self._pool.claim(needs, busy)
        if wave[0].alone:
            self._pool.retire_all(keeping=(*claimed, *busy))
        return claimed

    def _prepare(self, process: WorkerProcess, progress: ItemProgress, *, will_time: bool) -> RunningAttempt:
        attempt, item = RunningAttempt(process, progress, self._seeds.next_for(progress)), progress.item
        process.is_new = False
        if will_time:
            process.measured.add(item.case.name)
            progress.used_seeds.add(attempt.seed)
        arch = self._environments[item.revision].get("arch", "")
        attempt.send(
            Prepare(
                replace(process.checkout.case_files[item.case.file], target=self._target, arch=arch),
                item.case.name,
                Goal.TIME if will_time else Goal.FINGERPRINT,
                attempt.seed,
                1 if attempt.is_retry else self._pool.cores,  # one at a time, a candidate's crash names it
            )
        )
        return attempt

    def _fail(self, attempt: RunningAttempt) -> None:
        fault, progress = attempt.fault, attempt.progress
        assert fault
        if fault.outcome is Outcome.SKIPPED:
            progress.add_footprint(fault.footprint)
            if not progress.settled:
                self._conclude(attempt)
            self._release(attempt, fault.is_reusable)
            return
        # Our other processes may be to blame for that, so it does not count.
        was_crowded = fault.outcome is Outcome.OUT_OF_MEMORY and not attempt.began_alone
        blamed = None
        if fault.is_stale or was_crowded:
            progress.alone |= was_crowded
            progress.used_seeds.discard(attempt.seed)
        else:
            progress.used_seeds.add(attempt.seed)
            environment = self._environments[progress.item.revision]
            blamed = attempt.blame_device(environment, is_shared=self._pool.gpu_is_shared)
            self._conclude(attempt)
        self._pool.retire([attempt.process])
        if blamed:
            raise blamed

    def _conclude(self, attempt: RunningAttempt) -> None:
        progress = attempt.progress
        report = attempt.conclude(self._environments[progress.item.revision])
        self._emit(AttemptEnded(progress.index, report, progress.footprint))


def _memory_of(wave: Sequence[ItemProgress]) -> int:
    return sum(progress.memory_need or 0 for progress in wave)


def _is_cold(progress: ItemProgress) -> bool:
    # A case that has failed is retried by whole attempts: a warm-up that passed would go unrecorded.
    return progress.memory_need is None and not progress.failures and progress.wanted > 0
