"""Works through a request on one device: compile in parallel, then time one process at a time."""

import random
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tracker.errors import InfraError
from tracker.model import Attempt, Kernel, Measurement, Outcome
from tracker.scheduling.checkouts import Checkout
from tracker.scheduling.errands import Errand, follow, run_alone
from tracker.scheduling.jobs import Code, Request
from tracker.scheduling.planner import Tally, next_wave
from tracker.scheduling.pool import Need, Pool
from tracker.scheduling.processes import Process

# Compiling ahead keeps the cores busy but delays the first results, so it is for slow compiles only.
_SLOW_COMPILE_SECONDS = 1.0
_COMPILES_AHEAD_PER_CORE = 4
_CLEARED_BYTES_PER_SECOND = 300e9
_CONTENTION_SECONDS = 10
_MOST_SPOILT = 30
_CONTENDED = "another process is using the GPU"


class _Trial(Errand):
    def __init__(self, process: Process, tally: Tally) -> None:
        super().__init__(process, tally.job.case.timeout)
        self.tally = tally
        self.is_retry = tally.failures > 0
        self.began_alone = tally.alone
        self.compile_time = 0.0


@dataclass
class Runner:
    pool: Pool
    target: str
    checkouts: Mapping[Code, Checkout]
    environments: Mapping[Code, Mapping[str, str]]
    stop: threading.Event
    emit: Callable[[int, Attempt], None]  # takes a job's index, and each of its attempts
    report: Callable[[str], None]
    compiles_are_slow: bool
    _spoilt: int = 0  # recent attempts that another process disturbed

    def run(self, request: Request) -> None:
        by_case: dict[str, list[Tally]] = {}
        for index, job in enumerate(request.jobs):
            footprint = self.checkouts[job.code].footprint(self.target, job.case.name)
            by_case.setdefault(job.case.name, []).append(Tally(index, job, request.retries, footprint))
        pending = deque(tally for same_case in by_case.values() for tally in same_case)
        pool = self.pool
        while wave := next_wave(pending, processes=pool.size, parallel=pool.cores, memory=pool.memory):
            if cold := list(dict.fromkeys(filter(_is_cold, wave))):
                self._compile(self._with_later(cold, pending) if self.compiles_are_slow else cold)
            else:
                self._measure(wave)
            while pending and not pending[0].wanted:
                pending.popleft()

    def _with_later(self, cold: list[Tally], pending: Sequence[Tally]) -> list[Tally]:
        if cold[0].alone:
            return cold
        chosen = dict.fromkeys(cold)
        for tally in pending:
            if len(chosen) >= _COMPILES_AHEAD_PER_CORE * min(self.pool.cores, self.pool.size):
                break
            if _is_cold(tally) and not tally.alone:
                chosen[tally] = None
        return list(chosen)

    def _compile(self, tallies: list[Tally]) -> None:
        """Fills the caches, each case in one process, and learns how much memory each case needs."""
        self.report(f"compiling {tallies[0].job.case.name}")
        queue = deque(tallies)

        def start_next(running: Sequence[_Trial]) -> _Trial | None:
            if not queue:
                return None
            busy = [trial.process for trial in running]
            return self._prepare(self._claim([queue[0]], busy)[0], queue.popleft(), rehearse=False)

        times = []
        for trial in follow(start_next, min(self.pool.cores, self.pool.size), self.stop):
            if trial.fault:
                self._fail(trial)
                continue
            tally, checkout = trial.tally, trial.process.checkout
            times.append(trial.reply["compile_time"])
            tally.footprint = trial.reply["footprint"]
            tally.cold_compile_time = times[-1] if checkout.started_cold else None
            checkout.mark_compiled(self.target, tally.job.case.name, trial.reply["footprint"])
            self._release(trial)
        if times:
            self.compiles_are_slow = statistics.fmean(times) > _SLOW_COMPILE_SECONDS

    def _measure(self, wave: list[Tally]) -> None:
        self.report(f"measuring {wave[0].job.case.name}")
        queue = deque(zip(self._claim(wave), wave, strict=True))

        def start_next(_: Sequence[_Trial]) -> _Trial | None:
            return self._prepare(*queue.popleft(), rehearse=True) if queue else None

        ready = []
        for trial in follow(start_next, self.pool.cores, self.stop):
            if trial.fault:
                self._fail(trial)
            else:
                trial.compile_time, trial.phase = trial.reply["compile_time"], "measure"
                ready.append(trial)
        if ready and self.pool.gpu:
            # The driver clears freed memory in the background, which slows kernels by a tenth or more.
            time.sleep(min(0.3, sum(tally.footprint or 0 for tally in wave) / _CLEARED_BYTES_PER_SECOND))
            self._await_quiet_card(ready[0].process)
        self._take_turns(ready)
        for trial in ready:  # only now, for the same reason
            self._release(trial)

    def _take_turns(self, trials: Sequence[_Trial]) -> None:
        remaining = list(trials)
        while remaining:
            for trial in random.sample(remaining, len(remaining)):
                if run_alone(trial, self.stop, "take_turn") and trial.reply["more"]:
                    continue
                remaining.remove(trial)
                if trial.fault or not run_alone(trial, self.stop, "finish"):
                    self._fail(trial)
                elif trial.reply["contended"]:
                    self._spoilt += 1  # not stored, so the next wave makes it again
                    if self._spoilt > _MOST_SPOILT:
                        raise InfraError(_CONTENDED)
                else:
                    self._spoilt = max(0, self._spoilt - 1)
                    self._conclude(trial, self._passed(trial))

    def _await_quiet_card(self, process: Process) -> None:
        deadline = time.monotonic() + _CONTENTION_SECONDS
        while run_alone(probe := Errand(process), self.stop, "probe") and probe.reply["contended"]:
            if time.monotonic() > deadline:
                raise InfraError(_CONTENDED)
            self.report("waiting for another process to leave the GPU")
            time.sleep(0.2)

    def _claim(self, tallies: Sequence[Tally], busy: Sequence[Process] = ()) -> list[Process]:
        needs = [Need(self.checkouts[t.job.code], t.job.case.name, new=t.failures > 0) for t in tallies]
        claimed = self.pool.claim(needs, busy)
        if tallies[0].alone:
            self.pool.retire([process for process in self.pool.alive if process not in (*claimed, *busy)])
        return claimed

    def _prepare(self, process: Process, tally: Tally, *, rehearse: bool) -> _Trial:
        trial, case = _Trial(process, tally), tally.job.case
        process.is_new = False
        if rehearse:
            process.served.add(case.name)
        trial.command(
            "prepare",
            suite=str(process.checkout.suite_folder / case.file),
            name=case.name,
            target=self.target,
            arch=self.environments[tally.job.code].get("arch", ""),
            rehearse=rehearse,
        )
        return trial

    def _release(self, trial: _Trial) -> None:
        if trial.fault is None:
            trial.process.command("release")

    def _passed(self, trial: _Trial) -> Attempt:
        attempt, reply = trial.attempt(trial.tally.job.case.name), trial.reply
        cold, trial.tally.cold_compile_time = trial.tally.cold_compile_time, None
        compiling = Measurement(
            "compile_time", cold or trial.compile_time, "s", timer="cold" if cold else "warm"
        )
        attempt.measurements = [*(Measurement(**fields) for fields in reply["measurements"]), compiling]
        attempt.kernels = [Kernel(**fields) for fields in reply["kernels"]]
        attempt.details = reply["details"]
        return attempt

    def _fail(self, trial: _Trial) -> None:
        tally = trial.tally
        attempt = trial.attempt(tally.job.case.name)
        if attempt.outcome is Outcome.SKIPPED:
            trial.process.command("release")
            if not tally.settled:
                self._conclude(trial, attempt)
            return
        self.pool.retire([trial.process])
        if attempt.outcome is Outcome.OUT_OF_MEMORY and not trial.began_alone:
            tally.alone = True  # our other processes may be to blame, so this one does not count
            return
        if attempt.outcome is Outcome.OUT_OF_MEMORY and self.pool.card_is_shared:
            attempt.outcome = Outcome.INFRA
            attempt.message = f"another process holds some of the GPU's memory: {attempt.message}"
        self._conclude(trial, attempt)
        if attempt.outcome is Outcome.INFRA and not (trial.fault or {}).get("leak"):
            raise InfraError(attempt.message)

    def _conclude(self, trial: _Trial, attempt: Attempt) -> None:
        job = trial.tally.job
        attempt.suite, attempt.environment = job.case.suite, self.environments[job.code]
        attempt.details = {**attempt.details, "source": job.case.source}
        trial.tally.count(attempt, retry=trial.is_retry)
        self.emit(trial.tally.index, attempt)


def _is_cold(tally: Tally) -> bool:
    # A case that has failed is retried by whole attempts: a warm-up that passed would go unrecorded.
    return tally.footprint is None and not tally.failures and tally.wanted > 0
