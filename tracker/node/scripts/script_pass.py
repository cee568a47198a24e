"""Moves one script's processes from call to call, so that the sides reach each case together."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from tracker.harness.process import messages
from tracker.harness.process.messages import (
    CountInstructions,
    Fingerprint,
    Goal,
    GoOn,
    Prepared,
    Reached,
    RunScript,
)
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import Case, Progress
from tracker.node.attempts import RunningAttempt, Seeds
from tracker.node.profiler_faults import profiler_fault
from tracker.node.scripts.scheduler import Claim, Prepare, Start, Steps, Task, Time
from tracker.node.scripts.walkers import Bench, Crowding, Side, Walker
from tracker.node.waves import ItemProgress
from tracker.node.worker_call import WorkerCall

_CALL_SECONDS = Case("", "").timeout
_SURVIVED = (
    Outcome.FAILED,
    Outcome.COMPILE_ERROR,
    Outcome.OUT_OF_MEMORY,
    Outcome.SKIPPED,
    Outcome.WRONG_RESULT,
)


class ScriptPass(ABC):
    examines = False  # the outputs of some calls
    traces = False  # for the calls' footprints
    compiles = False  # it is the first to make the calls

    def __init__(self, bench: Bench, sides: Sequence[Side], *, screen: bool = False) -> None:
        self._bench, self._sides, self._pool, self._screen = bench, sides, bench.pool, screen
        self._seeds = Seeds()
        self._walkers: list[Walker] = []
        self._crowding: int = Crowding.SHARES_DEVICE  # with which its processes were started
        self._is_crowded = False
        self._case = ""  # of the latest call

    @abstractmethod
    def _wanted_processes(self) -> list[Side]:
        """A side for each process to start, the most wanted first. None are left once the pass is done."""

    @abstractmethod
    def _is_needed(self, walker: Walker) -> bool:
        """Whether it has reason to go on."""

    def _wanted_calls(self, side: Side) -> Collection[str]:
        """Their locators. Empty for a pass whose processes must be its own from the start."""
        return ()

    def _progress_at(self, walker: Walker) -> ItemProgress | None:
        """Of the case that it has stopped in, where attempts at that may be wanted."""
        return None

    def _note_report(self, walker: Walker, progress: ItemProgress, report: AttemptReport) -> None:
        return

    @abstractmethod
    def _note_end(self, walker: Walker, call: WorkerCall) -> None:
        """The script has come to its end, or has died of the call's fault."""

    def _note_prepared(self, attempt: RunningAttempt, prepared: Prepared) -> None:
        return

    def _goal_at(self, walker: Walker) -> Goal:
        """For a call at which no attempt is wanted."""
        return Goal.CALL

    def _follow_up(self, calls: dict[Walker, WorkerCall]) -> Steps:
        """Once the calls are prepared."""
        attempts = [call for call in calls.values() if isinstance(call, RunningAttempt) and not call.fault]
        if attempts:
            yield from self._time(attempts)

    def _note_call(self, walker: Walker, *, works: bool) -> None:
        return

    def steps(self) -> Steps:
        while wanted := self._wanted_processes():
            self._crowding = self._learnt_crowding()
            alone = self._crowding > Crowding.SHARES_DEVICE
            sides = wanted[: self._width()]
            yield Start(self._parked_for(sides).count(None), alone=alone, claim=self._claim_of(sides))
            if self._learnt_crowding() > self._crowding:  # another pass of the script found that meanwhile
                continue
            if alone:
                self._dismiss(self._bench.parked)
            yield from self._walk(sides)
            self._dismiss(self._walkers)
            if self._is_crowded:
                for side in self._sides:
                    side.habits.crowding = max(side.habits.crowding, self._crowding + 1)
            self._is_crowded = False

    def _learnt_crowding(self) -> int:
        return max(side.habits.crowding for side in self._sides)

    def _width(self) -> int:
        """How many processes fit, when all keep their inputs and one makes its call."""
        if self._crowding >= Crowding.ONE_PROCESS:
            return 1
        held, peak = max(side.held for side in self._sides), max(side.peak for side in self._sides)
        fitting = self._pool.processes_within(held, besides=peak - held)
        return max(1, fitting - fitting % len(self._sides))

    def _claim_of(self, sides: Sequence[Side]) -> int:
        """For a process of each, when all keep their inputs and one makes its call."""
        kept = sum(side.held + self._pool.process_bytes for side in sides)
        return kept + max(side.need(side.held) - side.held for side in sides)

    def _walk(self, sides: Sequence[Side]) -> Steps:
        self._case = ""
        yield from self._start(sides)
        while self._walkers and not self._is_crowded:
            claim = Claim(self._claim_of([walker.side for walker in self._walkers]))
            yield claim
            if claim.is_refused:
                return
            for group in self._hindmost():
                yield from self._visit(group)

    def _start(self, sides: Sequence[Side]) -> Steps:
        commands, self._walkers = {}, []
        for side, walker in zip(sides, self._parked_for(sides), strict=True):
            command = self._run_command(side)
            if walker:
                self._bench.parked.remove(walker)
                walker.side = side
            else:
                walker = Walker(side, self._pool.start(side.checkout, side.file.script), self.examines)
                commands[walker] = command
            self._walkers.append(walker)
        yield from self._move(commands)

    def _parked_for(self, sides: Sequence[Side]) -> list[Walker | None]:
        """For each, a different process that had a head start, where one fits."""
        found: list[Walker | None] = []
        for side in sides:
            fitting = (
                walker for walker in self._bench.parked if walker not in found and self._fits(walker, side)
            )
            found.append(next(fitting, None))
        return found

    def _fits(self, parked: Walker, side: Side) -> bool:
        wanted = self._wanted_calls(side)
        is_same_script = parked.side.checkout is side.checkout and parked.side.file.name == side.file.name
        is_ready = parked.process in self._pool.alive and parked.examines == self.examines
        return bool(wanted) and is_same_script and is_ready and parked.passed.isdisjoint(wanted)

    def _run_command(self, side: Side) -> RunScript:
        arch = side.environment.get("arch", "")
        side.file = replace(side.file, target=self._bench.target, arch=arch)
        answers = self._pool.answers_folder(side.file.name)
        name, cores = side.checkout.name, self._pool.cores
        return RunScript(side.file, str(answers), name, cores, self.examines, self.traces)

    def _hindmost(self) -> list[list[Walker]]:
        """The walkers to serve next, by call. Those at a call that another has passed must catch up first."""
        passed = [walker.passed for walker in self._walkers]
        behind = [w for w in self._walkers if any(w.stop.locator in locators for locators in passed)]
        groups: dict[str, list[Walker]] = {}
        for walker in behind or self._walkers:
            groups.setdefault(walker.stop.locator, []).append(walker)
        return list(groups.values())

    def _visit(self, group: list[Walker]) -> Steps:
        """As many at a time as fit. A process gives its memory back as it goes on."""
        while group and not self._is_crowded:
            others = [process for process in self._pool.alive if process is not group[0].process]
            spare = self._pool.room - sum(process.memory.reserved for process in others) - group[0].need
            more = max(1, group[0].need - group[0].process.memory.reserved)
            count = 1 + max(0, spare // more)
            count -= count % 2 if 1 < count < len(group) else 0  # pairs stay together
            wave, group = group[:count], group[count:]
            yield from self._make_calls(wave)
            self._dismiss(walker for walker in wave if not self._is_needed(walker))
            if not self._is_crowded:
                yield from self._move({w: GoOn(w.passes_over) for w in wave if w in self._walkers})

    def _make_calls(self, wave: Sequence[Walker]) -> Steps:
        calls: dict[Walker, WorkerCall] = {}
        claimed: list[ItemProgress] = []
        for walker in wave:
            progress = self._progress_at(walker)
            walker.raised_at, walker.passes_over = "", False
            if progress and claimed.count(progress) < progress.wanted:
                claimed.append(progress)
                calls[walker] = RunningAttempt(walker.process, progress, self._take_seed(progress))
            elif walker.is_at_deadly_call and self._goal_at(walker) is Goal.CALL:
                walker.passes_over = True
            else:
                calls[walker] = WorkerCall(walker.process, _CALL_SECONDS)
        if calls:
            self._case = str(wave[0].stop.name)
            tasks = [Task(call, self._prepare(walker, call), walker.need) for walker, call in calls.items()]
            yield Prepare(tasks, self._notice(f"{self._verb(is_timed=bool(claimed))} {self._case}"))
        if not any(self._lacked_memory(walker, call) for walker, call in calls.items()):
            yield from self._follow_up(calls)
        for walker, call in calls.items():
            self._end_call(walker, call)

    def _take_seed(self, progress: ItemProgress) -> int:
        progress.used_seeds.add(seed := self._seeds.next_for(progress))
        return seed

    def _prepare(self, walker: Walker, call: WorkerCall) -> messages.Prepare:
        file, name = walker.side.file, str(walker.stop.name)
        if isinstance(call, RunningAttempt):
            return messages.Prepare(file, name, Goal.TIME, call.seed)
        return messages.Prepare(file, name, self._goal_at(walker), 0)

    def _time(self, attempts: Sequence[RunningAttempt]) -> Steps:
        for attempt in attempts:
            prepared = attempt.reply
            assert isinstance(prepared, Prepared)
            attempt.fingerprint = prepared.fingerprint
            self._note_prepared(attempt, prepared)
        digests = {attempt.fingerprint and attempt.fingerprint.digest for attempt in attempts}
        for attempt in attempts:
            attempt.progress.screened = self._screen and len(digests) == 1 and None not in digests
        yield from self._count_instructions(attempts)
        yield Time()
        list(self._bench.turns.time(attempts))

    def _count_instructions(self, attempts: Sequence[RunningAttempt]) -> Steps:
        arch, calls = self._sides[0].environment.get("arch", ""), {}
        for attempt in attempts:
            kernels = attempt.fingerprint.kernels if attempt.fingerprint else []
            if not (attempt.progress.screened or all(kernel.instructions for kernel in kernels)):
                calls[attempt] = WorkerCall(attempt.process)
        if calls:
            tasks = [Task(call, CountInstructions(arch), 0) for call in calls.values()]
            yield Prepare(tasks, self._notice(f"reading the GPU code of {self._case}"))
        for attempt, call in calls.items():
            if isinstance(call.reply, Fingerprint):
                attempt.fingerprint = call.reply

    def _end_call(self, walker: Walker, call: WorkerCall) -> None:
        side, stop = walker.side, walker.stop
        side.peak = max(side.peak, walker.process.memory.peak)
        side.held_at_peak = side.held
        self._is_crowded |= self._lacked_memory(walker, call)
        if isinstance(call, RunningAttempt):
            self._end_attempt(walker, call)
        walker.shortages = walker.process.memory.shortages
        if self._is_crowded:
            return
        self._note_call(walker, works=not call.fault)
        if not call.fault:
            side.habits.deadly_calls.discard(walker.place)
        elif call.fault.outcome in _SURVIVED and not walker.process.is_gone:
            walker.passes_over = stop.site in side.habits.unhandled_sites
            walker.raised_at = "" if walker.passes_over else stop.site
        else:
            side.habits.deadly_calls.add(walker.place)
            self._dismiss([walker])

    def _end_attempt(self, walker: Walker, attempt: RunningAttempt) -> None:
        environment = walker.side.environment
        if not (attempt.measured or (attempt.fault and not self._is_crowded)):
            attempt.progress.used_seeds.discard(attempt.seed)
            return
        blamed = attempt.fault and attempt.blame_device(environment, is_shared=self._pool.gpu_is_shared)
        self._note_report(walker, attempt.progress, attempt.conclude(environment))
        if blamed:
            raise blamed

    def _lacked_memory(self, walker: Walker, call: WorkerCall) -> bool:
        """Beside our other processes. A script that catches the error would go another way than alone."""
        has_failed = call.fault and call.fault.outcome is Outcome.OUT_OF_MEMORY
        has_lacked = has_failed or walker.process.memory.shortages > walker.shortages
        return bool(has_lacked) and self._crowding < Crowding.ONE_PROCESS

    def _move(self, commands: Mapping[Walker, messages.Message]) -> Steps:
        """Lets each script run up to its next call."""
        calls = {walker: WorkerCall(walker.process) for walker in commands}
        for walker in commands:
            walker.passed |= {walker.at.locator} if walker.at else set()
        if calls:
            tasks = [Task(call, commands[walker], walker.need) for walker, call in calls.items()]
            yield Prepare(tasks, self._set_up_notice(next(iter(calls))))
        for walker, call in calls.items():
            side, memory = walker.side, walker.process.memory
            side.peak, side.held = max(side.peak, memory.peak), max(side.held, memory.held)
            self._is_crowded |= self._lacked_memory(walker, call)
            if isinstance(call.reply, Reached):
                walker.at = call.reply
                self._pool.preload_ahead(side.checkout)
            elif not self._is_crowded:
                self._end_script(walker, call)
        self._dismiss(walker for walker, call in calls.items() if not isinstance(call.reply, Reached))

    def _end_script(self, walker: Walker, call: WorkerCall) -> None:
        if call.fault and call.fault.is_stale:
            return
        if blamed := call.fault and profiler_fault(call, walker.side.environment):
            raise blamed
        if (
            call.fault and walker.raised_at
        ):  # the next process is told nothing of that error, and gets further
            walker.side.habits.unhandled_sites.add(walker.raised_at)
        else:
            self._note_end(walker, call)

    def _dismiss(self, walkers: Iterable[Walker]) -> None:
        leaving = list(walkers)
        self._walkers = [walker for walker in self._walkers if walker not in leaving]
        self._bench.parked[:] = [walker for walker in self._bench.parked if walker not in leaving]
        self._pool.retire(walker.process for walker in leaving)
        self._bench.turns.note_freed(sum(walker.process.memory.reserved for walker in leaving))

    def _verb(self, *, is_timed: bool) -> str:
        verb = "measuring" if is_timed else "calling"
        return f"compiling and {verb}" if self.compiles and self._pool.gpu else verb

    def _set_up_notice(self, walker: Walker) -> Progress:
        file = walker.side.file.name
        if walker.passed:
            return self._notice(f"running {file}, after its call {len(walker.passed):,}")
        return self._notice(f"running the set-up of {file}")

    def _notice(self, text: str) -> Progress:
        return Progress(text, self._case)
