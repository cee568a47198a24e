"""Runs the real scheduler and passes on a made-up card, by a clock of its own. Sizes are in GB."""

import contextlib
import itertools
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

from tracker.harness.cases.scripts.call_names import CallName
from tracker.harness.process import messages
from tracker.model.facts import Outcome
from tracker.model.work import FirstLook, FirstPassRequest, FollowerEnded, Progress, ScriptPassed
from tracker.node import parallel_calls, worker_pool
from tracker.node.checkouts import ScriptHabits
from tracker.node.scripts import first_pass, runner
from tracker.node.scripts.walkers import Side

GB = 1 << 30
CARD, CONTEXT, CORES = 79, 0.7, 16
BUFFERS = 0.6  # the timer's, which torch counts as reserved
TURNS_NOTICE = "waiting for a quiet card"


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
    is_known: bool = False  # it has fitted on this node before
    habits: dict = field(default_factory=lambda: defaultdict(ScriptHabits))  # by side


class Process:
    script, name, is_gone = None, "", False

    def __init__(self, card, checkout, name):
        self.card, self.checkout, self.channel = card, checkout, self
        self.plan, self.benchmark = card.scripts[name], name
        self.memory = messages.MemoryUse()
        self.at, self.using, self.due, self.replies = -1, 0, 0, []

    def send(self, command):
        calls = self.plan.calls
        if isinstance(command, messages.Prepare):
            call = calls[self.at]
            return self._work(call.first, call.peak, call.held, messages.Prepared(0, 0))
        self.at += 1
        if self.at == len(calls):
            return self._work(self.plan.end, max(call.peak for call in calls), 0, messages.ScriptEnded())
        call, name = calls[self.at], CallName(self.benchmark, {"n": str(self.at)})
        seconds = call.set_up + self.plan.start * (self.at == 0)
        return self._work(seconds, call.held, call.held, messages.Reached(str(name), name, name, "", ""))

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

    def take_freed(self):
        return 0

    def __getattr__(self, _):
        return lambda *_: ""


class Card(worker_pool.WorkerPool):
    """It is the pool, and takes the turns."""

    def __init__(self, scripts, importing, outcomes):
        self.scripts, self._importing, self._outcomes = scripts, importing, outcomes
        self.gpu, self.stop, self.alive, self.now = True, threading.Event(), [], 0
        self.cores = self.capacity = CORES
        self._gpu_bytes = worker_pool._GPU_BYTES_PER_PROCESS
        self.fit_to_gpu(CARD * GB, CARD * GB)

    def start(self, checkout, script):
        self.alive.append(Process(self, checkout, script.name))
        return self.alive[-1]

    def starts_at_once(self, *_):
        return self.now >= self._importing

    def retire(self, processes):
        leaving = list(processes)
        self.alive = [process for process in self.alive if process not in leaving]

    def next_message(self, channels, *_):
        first = min(channels, key=lambda process: process.due)
        self._outcomes.waits[self._outcomes.notice] += max(0, first.due - self.now)
        self.now = max(self.now, first.due)
        return channels.index(first), first.take_reply()

    def time(self, attempts):
        self._outcomes.note(Progress(TURNS_NOTICE))
        for attempt in attempts:
            seconds = attempt.process.plan.calls[attempt.process.at].timed
            for process in self.alive:
                process.due += seconds * (process.due > self.now)
            self.now += seconds
            attempt.measured = messages.Measured([], [], {}, contended=False, is_checked=False)
        return attempts

    def _do_nothing(self, *_, **__):
        return ""

    answers_folder = preload_ahead = retire_all = note_freed = _do_nothing


@dataclass
class Outcomes:
    seconds: float = 0
    reports: dict = field(default_factory=lambda: defaultdict(list))  # by case and side
    problems: list = field(default_factory=list)
    notice: str = ""
    waits: Counter = field(default_factory=Counter)  # seconds, by the notice that was shown

    def note(self, event):
        if isinstance(event, Progress):
            self.notice = event.text
        if isinstance(event, FollowerEnded):
            self.reports[event.report.case, event.side].append(event.report)
        if isinstance(event, ScriptPassed):
            self.problems += filter(None, [event.listing.problem])
            for report in event.reports:
                self.reports[report.case, event.side].append(report)

    @property
    def failed(self):
        reports = itertools.chain(self.problems, *self.reports.values())
        return {report.case for report in reports if report.outcome is not Outcome.PASSED}


def simulate(scripts, sides, *, processes=1, importing=0):
    """Gives each its first pass. The fork server is `importing` for so many seconds."""
    outcomes = Outcomes()
    card = Card({f"script{at}": script for at, script in enumerate(scripts)}, importing, outcomes)

    def side_of(place, name):
        script = card.scripts[name]
        checkout = SimpleNamespace(
            name="",
            spec=SimpleNamespace(patterns=(), folder=""),
            variables={},
            started_cold=False,
            script_habits={name: script.habits[place]},
            memory_need=lambda *_: GB if script.is_known else None,
            mark_compiled=lambda *_: None,
        )
        file = messages.CaseFile("", name, name, script=messages.ScriptSettings(name, [], []))
        return Side(checkout, file, {})

    places = dict.fromkeys(card.scripts, range(1, sides + 1))
    request = FirstPassRequest(places, "h100", FirstLook.FULL, processes=processes)
    with (
        mock.patch.object(parallel_calls, "next_message", card.next_message),
        mock.patch.object(runner, "TurnTaker", lambda **_: card),
        mock.patch.object(first_pass, "own_texts", lambda *_: {}),
    ):
        runner.ScriptRunner(card, side_of, outcomes.note, "h100").pass_first(request)
    outcomes.seconds = card.now
    return outcomes


def sweep(held, peak, set_up, *, sizes=4, rounds=6, compiling=1, timed=0.1):
    """Each round doubles its size up to the given one. `timed` is for the largest."""
    calls = []
    for number, size in itertools.product(range(rounds), range(sizes)):
        share = 2 ** (size + 1 - sizes)
        first = 0.03 + compiling * (size == 0 and number % 2 == 0) + timed * share / 4
        calls.append(Call(held * share, peak * share, set_up, first, max(0.05, timed * share)))
    return Script(calls, end=0.3 + 2 * sizes * set_up)
