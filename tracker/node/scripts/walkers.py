"""A script's sides and processes, with what is known of the memory that they need."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tracker.harness.process.messages import CaseFile, Reached
from tracker.model.work import NodeEvent
from tracker.node.checkouts import Checkout, ScriptHabits
from tracker.node.turns import TurnTaker
from tracker.node.worker_pool import WorkerPool
from tracker.node.worker_process import WorkerProcess

GROWTH = 2  # a call may need as much again as its inputs, and the next inputs may be twice as large


class Crowding(enum.IntEnum):
    """What a script has turned out to need, each time that it ran out of memory."""

    SHARES_DEVICE = 0
    OWN_DEVICE = 1
    ONE_PROCESS = 2


@dataclass(frozen=True)
class Bench:
    """What all passes on a device share."""

    pool: WorkerPool
    turns: TurnTaker
    emit: Callable[[NodeEvent], None]
    target: str
    parked: list["Walker"] = field(default_factory=list)  # see head_start.py


@dataclass(eq=False)
class Side:
    """The script in one checkout."""

    checkout: Checkout
    file: CaseFile
    environment: Mapping[str, str]
    peak: int = 0  # bytes: the most that one of its processes has used
    held: int = 0  # the most that one has kept at a call
    held_at_peak: int = 0  # what `held` was when a call was last made

    def need(self, held: int) -> int:
        """For a process that keeps so much. Larger inputs than any so far bring a larger peak."""
        growth = min(GROWTH, max(1, held / self.held_at_peak)) if self.held_at_peak else 1
        return max(int(growth * self.peak), GROWTH * held)

    @property
    def habits(self) -> ScriptHabits:
        return self.checkout.script_habits[self.file.name]


@dataclass(eq=False)
class Walker:
    """A process on its way through the script."""

    side: Side
    process: WorkerProcess
    examines: bool
    at: Reached | None = None
    passed: set[str] = field(default_factory=set)  # locators
    raised_at: str = ""  # the site of the last call, if its error was raised in the script
    passes_over: bool = False  # the present call
    shortages: int = 0

    @property
    def stop(self) -> Reached:
        assert self.at
        return self.at

    @property
    def place(self) -> str:
        """Of its call. Unlike a name, it cannot be new in each process."""
        return f"{len(self.passed)} {self.stop.site}"

    @property
    def is_at_deadly_call(self) -> bool:
        return self.place in self.side.habits.deadly_calls

    @property
    def need(self) -> int:
        return self.side.need(self.process.memory.held)
