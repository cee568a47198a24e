"""Works through a request on one device: compile in parallel, then time one process at a time."""

import itertools
import random
import secrets
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tracker.errors import InfraError
from tracker.harness.process.messages import (
    Fingerprint,
    Finish,
    Goal,
    Measured,
    Prepare,
    Prepared,
    ProbeContention,
    Release,
    TakeTurn,
    TurnTaken,
)
from tracker.model.facts import Measurement, Outcome
from tracker.model.kernel_code import kernel_code_text
from tracker.model.work import (
    AttemptEnded,
    CheckoutSpec,
    MeasureRequest,
    NodeEvent,
    Progress,
    ReportedFaultError,
)
from tracker.node.checkouts import Checkout
from tracker.node.profiler_faults import profiler_fault
from tracker.node.waves import ItemProgress, next_wave, wants_another_turn
from tracker.node.worker_call import WorkerCall, run_alone, run_in_parallel
from tracker.node.worker_pool import WorkerNeed, WorkerPool
from tracker.node.worker_process import WorkerProcess

# Compiling ahead keeps the cores busy but delays the first results, so it is for slow compiles only.
_SLOW_COMPILE_SECONDS = 1.0
_COMPILES_AHEAD_PER_CORE = 4
_CLEARED_BYTES_PER_SECOND = 300e9
_CONTENTION_SECONDS = 10
_MOST_DISTURBED = 30
_LOOK_AHEAD = 200
_SCRIPT_MEMORY_FACTOR = 3  # a script's inputs, new ones, and what the call makes of them
_SEED_STEP = 10_000  # an attempt uses the seeds just around its own
_CONTENDED = "another process is using the GPU"


class RunningAttempt(WorkerCall):
    def __init__(self, process: WorkerProcess, progress: ItemProgress, seed: int) -> None:
        super().__init__(process, progress.item.case.timeout)
        self.progress, self.seed = progress, seed
        self.details["seed"] = str(seed)
        self.is_reusable = True
        self.is_retry = progress.failures > 0
        self.began_alone = progress.alone
        self.compile_time = 0.0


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
        self._first_seed = 0
        self._disturbed = 0  # recent attempts that another process on the device spoilt

    def run(self, request: MeasureRequest) -> None:
        self._target, self._disturbed = request.target, 0
        self._first_seed = secrets.randbits(31)
        by_case: dict[str, list[ItemProgress]] = {}
        for index, item in enumerate(request.items):
            checkout, key = self._checkouts[item.revision], (request.target, item.case.name)
            footprint = (
                checkout.footprint(*key) if key in checkout.fingerprints or not self._pool.gpu else None
            )
            by_case.setdefault(item.case.name, []).append(
                ItemProgress(index, item, request.retries, footprint)
            )
        # All suites compile side by side. A script waits, so that its set-up serves its timing too.
        self._take_fingerprints(
            [own for sides in by_case.values() for own in sides if not own.item.case.locator]
        )
        # A process serves one file, so one file after another needs the fewest processes.
        by_file: dict[str, list[list[ItemProgress]]] = {}
        for sides in by_case.values():
            by_file.setdefault(sides[-1].item.case.file, []).append(sides)
        for cases in by_file.values():
            self._run_cases(cases, screen=request.screen)

    def _run_cases(self, cases: Sequence[Sequence[ItemProgress]], *, screen: bool) -> None:
        pool, pending = self._pool, deque(itertools.chain(*cases))
        self._take_fingerprints(pending)
        for sides in cases if screen else ():
            digests = [found.digest if (found := self._fingerprint(side)) else None for side in sides]
            for side in sides:
                side.screened = len(sides) == 2 and digests[0] is not None and digests[0] == digests[1]
        while wave := next_wave(pending, processes=pool.size, parallel=pool.cores, memory=pool.memory):
            if cold := list(dict.fromkeys(filter(_is_cold, wave))):
                self._compile(self._with_later(cold, pending) if self._compiles_are_slow else cold)
            else:
                self._measure(wave)
            while pending and not pending[0].wanted:
                pending.popleft()

    def _take_fingerprints(self, items: Sequence[ItemProgress]) -> None:
        """They need processes that have timed nothing, so all are taken first."""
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
        queue, untimed = list(cold), self._pool.gpu

        def start_next(running: Sequence[RunningAttempt]) -> RunningAttempt | None:
            if not queue:
                return None
            needed = _SCRIPT_MEMORY_FACTOR * sum(
                own.item.case.memory for own in [queue[0], *(a.progress for a in running)]
            )
            if running and (needed > self._pool.memory or queue[0].alone or running[0].began_alone):
                return None
            busy = [attempt.process for attempt in running]
            # A case that an idle process can take goes first, since a new process costs a second or more.
            near = (own for own in queue[:_LOOK_AHEAD] if self._pool.idle_for(self._need(own, untimed), busy))
            progress = next(near, None) if len(self._pool.alive) >= self._pool.size else queue[0]
            if progress is None and self._pool.idle_for(self._need(queue[0], untimed), ()):
                return None  # a busy one can take it soon
            queue.remove(progress := progress or queue[0])
            self._announce("compiling", progress)
            self._pool.make_room(needed, busy)
            return self._prepare(self._claim([progress], busy, untimed=untimed)[0], progress, will_time=False)

        times = []
        for attempt in run_in_parallel(start_next, min(self._pool.cores, self._pool.size), self._stop):
            if not isinstance(prepared := attempt.reply, Prepared):
                self._fail(attempt)
                continue
            attempt.process.held = prepared.held
            progress, checkout = attempt.progress, attempt.process.checkout
            times.append(prepared.compile_time)
            progress.footprint = footprint = max(prepared.footprint, progress.item.case.memory)
            progress.cold_compile_time = (
                prepared.compile_time if checkout.started_cold and prepared.is_cold else None
            )
            checkout.fingerprints[self._target, progress.item.case.name] = prepared.fingerprint
            checkout.mark_compiled(self._target, progress.item.case.name, footprint)
            self._release(attempt, prepared.is_reusable)
            self._pool.preload_ahead(checkout)
        if times:
            self._compiles_are_slow = statistics.fmean(times) > _SLOW_COMPILE_SECONDS

    def _measure(self, wave: list[ItemProgress]) -> None:
        self._announce("measuring", wave[0])
        processes = self._claim(wave)
        self._pool.make_room(sum(progress.footprint or 0 for progress in wave), processes)
        queue = deque(zip(processes, wave, strict=True))

        def start_next(_: Sequence[RunningAttempt]) -> RunningAttempt | None:
            return self._prepare(*queue.popleft(), will_time=True) if queue else None

        ready, name = [], secrets.token_hex(3)
        for attempt in run_in_parallel(start_next, self._pool.cores, self._stop):
            if isinstance(attempt.reply, Prepared):
                attempt.compile_time, attempt.phase = attempt.reply.compile_time, "measure"
                attempt.details["wave"], attempt.process.held = name, attempt.reply.held
                ready.append(attempt)
            else:
                self._fail(attempt)
        if ready and self._pool.gpu:
            # The driver clears freed memory in the background, which slows kernels by a tenth or more.
            time.sleep(
                min(0.3, sum(progress.footprint or 0 for progress in wave) / _CLEARED_BYTES_PER_SECOND)
            )
            self._await_quiet_device(ready[0])
        self._take_turns(ready)
        for attempt in ready:  # only now, for the same reason
            if attempt.fault is None:
                self._release(attempt, attempt.is_reusable)

    def _take_turns(self, attempts: Sequence[RunningAttempt]) -> None:
        """Attempts with one seed are a pair. They make the same turns, one right after the other."""
        pairs: dict[tuple[str, int], list[RunningAttempt]] = {}
        for attempt in attempts:
            pairs.setdefault((attempt.progress.item.case.name, attempt.seed), []).append(attempt)
        remaining = list(pairs.values())
        while remaining:
            for pair in random.sample(remaining, len(remaining)):
                if not self._take_turn(pair):
                    remaining.remove(pair)
                    for attempt in random.sample(pair, len(pair)):
                        self._finish(attempt)

    def _take_turn(self, pair: list[RunningAttempt]) -> bool:
        """Returns whether the pair needs another. A side that fails leaves the pair."""
        turns: list[TurnTaken] = []
        for attempt in random.sample(pair, len(pair)):
            if turn := run_alone(attempt, self._stop, TakeTurn(turns[-1].rounds if turns else None)):
                turns.append(turn)
            else:
                pair.remove(attempt)
                self._fail(attempt)
        return wants_another_turn(turns)

    def _finish(self, attempt: RunningAttempt) -> None:
        measured = run_alone(attempt, self._stop, Finish())
        if measured is None:
            self._fail(attempt)
            return
        attempt.is_reusable = measured.is_reusable
        if measured.contended:
            attempt.progress.used_seeds.discard(attempt.seed)
            self._disturbed += 1  # not stored, so the next wave makes it again
            if self._disturbed > _MOST_DISTURBED:
                raise InfraError(_CONTENDED)
        else:
            self._disturbed = max(0, self._disturbed - 1)
            measured.measurements.append(_compile_time(attempt))
            attempt.details |= _fingerprint_details(self._fingerprint(attempt.progress), measured)
            self._conclude(attempt, measured)

    def _fingerprint(self, progress: ItemProgress) -> Fingerprint | None:
        return self._checkouts[progress.item.revision].fingerprints.get(
            (self._target, progress.item.case.name)
        )

    def _release(self, attempt: RunningAttempt, is_reusable: bool) -> None:
        if is_reusable:
            attempt.send(Release())
        else:
            self._pool.retire([attempt.process])

    def _await_quiet_device(self, attempt: RunningAttempt) -> None:
        deadline = time.monotonic() + _CONTENTION_SECONDS
        while (
            probe := run_alone(WorkerCall(attempt.process), self._stop, ProbeContention())
        ) and probe.contended:
            if time.monotonic() > deadline:
                raise InfraError(_CONTENDED)
            self._emit(Progress("waiting for another process to leave the GPU"))
            time.sleep(0.2)

    def _announce(self, verb: str, progress: ItemProgress) -> None:
        case = progress.item.case.name
        self._emit(Progress(f"{verb} {case}", case))

    def _need(self, progress: ItemProgress, untimed: bool) -> WorkerNeed:
        item = progress.item
        return WorkerNeed(
            self._checkouts[item.revision], item.case.file, item.case.name, progress.failures > 0, untimed
        )

    def _claim(
        self, wave: Sequence[ItemProgress], busy: Sequence[WorkerProcess] = (), *, untimed: bool = False
    ) -> list[WorkerProcess]:
        needs = [self._need(progress, untimed) for progress in wave]
        claimed = self._pool.claim(needs, busy)
        if wave[0].alone:
            self._pool.retire([process for process in self._pool.alive if process not in (*claimed, *busy)])
        return claimed

    def _prepare(self, process: WorkerProcess, progress: ItemProgress, *, will_time: bool) -> RunningAttempt:
        attempt, item = RunningAttempt(process, progress, self._next_seed(progress, will_time)), progress.item
        process.is_new = False
        if will_time:
            process.measured.add(item.case.name)
        arch = self._environments[item.revision].get("arch", "")
        attempt.details |= {"screened": "yes"} if progress.screened else {}
        attempt.send(
            Prepare(
                replace(process.checkout.case_files[item.case.file], target=self._target, arch=arch),
                item.case,
                Goal.TIME if will_time else Goal.FINGERPRINT,
                attempt.seed,
                progress.screened,
                1 if attempt.is_retry else self._pool.cores,  # one at a time, a candidate's crash names it
            )
        )
        return attempt

    def _next_seed(self, progress: ItemProgress, will_time: bool) -> int:
        """The nth attempt at a case has the same seed on both sides."""
        seeds = (own % (1 << 31) for own in itertools.count(self._first_seed, _SEED_STEP))
        seed = next(own for own in seeds if own not in progress.used_seeds)
        if will_time:
            progress.used_seeds.add(seed)
        return seed

    def _fail(self, attempt: RunningAttempt) -> None:
        fault, progress = attempt.fault, attempt.progress
        assert fault
        if fault.outcome is Outcome.SKIPPED:
            if not progress.settled:
                self._conclude(attempt)
            self._release(attempt, fault.is_reusable)
            return
        if blamed := profiler_fault(attempt, self._environments[progress.item.revision]):
            attempt.fault = replace(fault, outcome=Outcome.INFRA, message=str(blamed))
            self._conclude(attempt)
            raise blamed
        if fault.is_stale:
            progress.used_seeds.discard(attempt.seed)
        elif fault.outcome is Outcome.OUT_OF_MEMORY and not attempt.began_alone:
            progress.alone = True  # our other processes may be to blame, so this one does not count
            progress.used_seeds.discard(attempt.seed)
        else:
            progress.used_seeds.add(attempt.seed)
            if fault.outcome is Outcome.OUT_OF_MEMORY and self._pool.gpu_is_shared:
                message = f"another process holds some of the GPU's memory: {fault.message}"
                attempt.fault = fault = replace(fault, outcome=Outcome.INFRA, message=message)
            self._conclude(attempt)
        self._pool.retire([attempt.process])
        if fault.outcome is Outcome.INFRA and not fault.is_foreign_import:
            raise ReportedFaultError(attempt.failure_message)

    def _conclude(self, attempt: RunningAttempt, measured: Measured | None = None) -> None:
        progress = attempt.progress
        report = attempt.report(progress.item.case, self._environments[progress.item.revision], measured)
        progress.count(report, retry=attempt.is_retry)
        self._emit(AttemptEnded(progress.index, report))


def _compile_time(attempt: RunningAttempt) -> Measurement:
    """A case's first passing attempt carries the time of its cold compilation."""
    cold, attempt.progress.cold_compile_time = attempt.progress.cold_compile_time, None
    return Measurement("compile_time", cold or attempt.compile_time, "s", timer="cold" if cold else "warm")


def _fingerprint_details(fingerprint: Fingerprint | None, measured: Measured) -> dict[str, str]:
    """A fingerprint counts only if it covers all the work that the profiler saw."""
    launches = next((own.value for own in measured.measurements if own.metric == "launches"), None)
    if fingerprint is None or fingerprint.launches != launches:
        return {}
    return {"fingerprint": fingerprint.digest, "kernel_code": kernel_code_text(fingerprint.kernels)}


def _is_cold(progress: ItemProgress) -> bool:
    # A case that has failed is retried by whole attempts: a warm-up that passed would go unrecorded.
    return progress.footprint is None and not progress.failures and progress.wanted > 0
