"""Runs the real scheduler and passes on a made-up card, by a clock of its own. Sizes are in GB."""

import contextlib
import itertools
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

from tracker.harness.process import messages
from tracker.model.facts import Outcome
from tracker.node import worker_call, worker_pool
from tracker.node.checkouts import ScriptHabits
from tracker.node.scripts.scheduler import Scheduler, Time
from tracker.node.scripts.script_pass import ScriptPass
from tracker.node.scripts.walkers import Bench, Side

GB = 1 << 30
CARD, CONTEXT, CORES = 79, 0.7, 16
BUFFERS = 0.6  # the timer's, which torch counts as reserved


@dataclass
class Call:
    held: float
    peak: float
    set_up: float  # seconds before it
    first: float  # seconds for its first call, with compiling
    timed: float  # seconds with the card alone


@dataclass
class Script:
    calls: list[Call]
    start: float = 2
    end: float = 1  # seconds after its last call, in which it reaches its peak again
    timed: list[tuple[int, int]] = field(default_factory=list)  # sides and calls
    failed: list[int] = field(default_factory=list)


class Process:
    script, checkout = None, SimpleNamespace(variables={})

    def __init__(self, card, script):
        self.card, self.plan, self.channel = card, script, self
        self.memory, self.is_gone, self.name = messages.MemoryUse(), False, ""
        self.at, self.using, self.due, self.replies = -1, 0, 0, []

    def send(self, command):
        calls = self.plan.calls
        if isinstance(command, messages.Prepare):
            call = calls[self.at]
            return self._work(call.first, call.peak, call.held, messages.Prepared(0, 0))
        self.at += 1
        if self.at == len(calls):
            return self._work(self.plan.end, max(call.peak for call in calls), 0, messages.ScriptEnded())
        call, name = calls[self.at], str(self.at)
        seconds = call.set_up + self.plan.start * (self.at == 0)
        return self._work(seconds, call.held, call.held, messages.Reached(name, name, name, "", ""))

    def _work(self, seconds, peak, held, reply):
        others = sum(CONTEXT + BUFFERS + other.using for other in self.card.alive if other is not self)
        shortages = self.memory.shortages
        if others + CONTEXT + BUFFERS + peak > CARD:
            peak, held, shortages = self.using, self.using, shortages + 1
            reply = messages.Fault(Outcome.OUT_OF_MEMORY, "out of memory")
        self.using, self.due = peak, self.card.now + seconds
        use = messages.MemoryUse(int(held * GB), int(peak * GB), int((held + BUFFERS) * GB), 0, shortages)
        self.replies = [use, reply]

    def take_reply(self):
        self.using = self.replies[0].held / GB if len(self.replies) == 2 else self.using
        return self.replies.pop(0)

    def stopped(self):
        return contextlib.nullcontext()

    def __getattr__(self, _):
        return lambda *_: 0


class Card(worker_pool.WorkerPool):
    def __init__(self):
        self.gpu, self.stop, self.alive, self.now = True, threading.Event(), [], 0
        self.cores = self.capacity = CORES
        self._gpu_bytes = worker_pool._GPU_BYTES_PER_PROCESS
        self.fit_to_gpu(CARD * GB, CARD * GB)

    def start(self, checkout, script):
        self.alive.append(Process(self, script))
        return self.alive[-1]

    def retire(self, processes):
        leaving = list(processes)
        self.alive = [process for process in self.alive if process not in leaving]

    def next_message(self, channels, *_):
        first = min(channels, key=lambda process: process.due)
        self.now = max(self.now, first.due)
        return channels.index(first), first.take_reply()

    def hold(self, seconds):
        for process in self.alive:
            process.due += seconds * (process.due > self.now)
        self.now += seconds

    def answers_folder(self, _):
        return ""

    def preload_ahead(self, _):
        return

    def retire_all(self):
        self.alive = []


class WholePass(ScriptPass):
    """Times each call once on each side, as a first pass does."""

    def __init__(self, bench, script, sides):
        file = messages.CaseFile("", "", "", script=script)
        checkouts = (mock.Mock(script_habits=defaultdict(ScriptHabits)) for _ in range(sides))
        super().__init__(bench, [Side(checkout, file, {}) for checkout in checkouts])
        self._script, self._unfinished = script, list(self._sides)

    def _wanted_processes(self):
        return list(self._unfinished)

    def _is_needed(self, walker):
        return True

    def _follow_up(self, calls):
        for walker, call in calls.items():
            timed = self._sides.index(walker.side), walker.process.at
            if call.fault:
                self._script.failed.append(walker.process.at)
            elif timed not in self._script.timed:
                yield Time()
                self._pool.hold(self._script.calls[walker.process.at].timed)
                self._script.timed.append(timed)

    def _note_end(self, walker, call):
        self._unfinished.remove(walker.side)
        self._script.failed += [walker.process.at] * bool(call.fault)


def simulate(scripts, sides):
    """Returns the seconds that their first passes take."""
    card = Card()
    bench = Bench(card, SimpleNamespace(note_freed=lambda _: None), lambda _: None, "h100")
    passes = [WholePass(bench, script, sides).steps() for script in scripts]
    with mock.patch.object(worker_call, "next_message", card.next_message):
        Scheduler(card, bench.turns, card.stop, bench.emit).run(passes)
    return card.now


def sweep(held, peak, set_up, *, sizes=4, rounds=6, compiling=1, timed=0.1):
    """Each round doubles its size up to the given one. `timed` is for the largest."""
    calls = []
    for number, size in itertools.product(range(rounds), range(sizes)):
        share = 2 ** (size + 1 - sizes)
        first = 0.03 + compiling * (size == 0 and number % 2 == 0) + timed * share / 4
        calls.append(Call(held * share, peak * share, set_up, first, max(0.05, timed * share)))
    return Script(calls, end=0.3 + 2 * sizes * set_up)
