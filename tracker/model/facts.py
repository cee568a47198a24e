"""The facts that the store keeps. Times are seconds since the epoch; durations are seconds."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from tracker.model.details import Details

# The harness's, beside `time`.
SIDE_METRICS = ("wall_time", "compile_time", "peak_memory", "launches", "syncs", "error")
GUARD_METRICS = ("wall_time", "peak_memory", "error")  # these block, but are shown only when they are worse
WORSE_SIGN = {"lower": 1, "higher": -1}  # by a metric's better direction: the sign of a change for the worse
HOST_CLOCK = "host_clock"  # the timer of `wall_time`. Release 0.1 had another, `wall_clock`


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    WRONG_RESULT = "wrong_result"
    COMPILE_ERROR = "compile_error"
    CRASHED = "crashed"
    OUT_OF_MEMORY = "out_of_memory"
    TIMED_OUT = "timed_out"
    SKIPPED = "skipped"
    INFRA = "infra"
    CANCELLED = "cancelled"
    MISSING = "missing"

    @property
    def is_failure(self) -> bool:
        """The code under test is at fault."""
        return self not in (Outcome.PASSED, Outcome.SKIPPED) and not self.is_absence

    @property
    def is_absence(self) -> bool:
        """Nothing was learnt about the code."""
        return self in (Outcome.INFRA, Outcome.CANCELLED, Outcome.MISSING)


class Purpose(StrEnum):
    """Why an attempt was made."""

    RUN = "run"
    COMPARE = "compare"
    BISECT = "bisect"
    IMPORT = "import"
    CI_JOB = "ci_job"
    FORK = "fork"  # measured beside a fork's code, so never part of the trunk's history
    EXPERIMENT = "experiment"  # with a side's own interpreter, variables or target; only its run reads it


@dataclass(slots=True)
class Measurement:
    """One metric of one attempt. `value` is the process's result; `samples` are what it came from."""

    metric: str
    value: float
    unit: str
    better: str = "lower"  # "lower", "higher", or empty where the direction is unknown
    timer: str = ""  # values from different timers are never compared
    samples: Sequence[float] = ()


@dataclass(slots=True)
class Kernel:
    """One GPU kernel's part in a call."""

    name: str
    time: float
    launches: float
    registers: int | None = None  # known for Triton kernels only
    spills: int | None = None


@dataclass(slots=True, kw_only=True)
class AttemptReport:
    """What happened when one process tried one case, as the node tells it."""

    suite: str = ""
    case: str
    process: str = ""
    started: float = 0.0
    duration: float = 0.0
    outcome: Outcome
    message: str = ""
    phase: str = ""  # where a failure happened: build, import, setup, first_call, check or measure
    signal: str = ""
    log: str = ""  # the tail of a failed process's output
    expected_failure: str = ""  # the suite's reason, where it expects this case to fail
    known: bool = False  # the failure is the expected one
    measurements: Sequence[Measurement] = ()
    kernels: Sequence[Kernel] = ()
    # What it ran on: host, node, card, device, gpu_id, driver, torch, triton, python, interpreter,
    # variables (see variables.py).
    environment: Mapping[str, str] = field(default_factory=dict)
    details: Mapping[str, str] = field(default_factory=dict)  # as they are stored; `facts` reads them

    @property
    def facts(self) -> Details:
        return Details(self.details)

    def measurement(self, metric: str) -> Measurement | None:
        return next((found for found in self.measurements if found.metric == metric), None)


@dataclass(slots=True, kw_only=True)
class Attempt(AttemptReport):
    """A report, filed under its run, commit and target. `run` and `number` identify it."""

    run: str = ""
    number: int = 0  # rises within a run, in the order that attempts ended
    purpose: Purpose = Purpose.RUN
    commit: str = ""
    snapshot: str = ""  # a hash of uncommitted changes; empty for a clean tree
    pull_request: int | None = None
    target: str = ""

    @property
    def dirty(self) -> bool:
        return bool(self.snapshot)


@dataclass(slots=True, kw_only=True)
class Plan:
    """What a run set out to measure at one commit on one target. A case with no attempt is missing."""

    run: str
    purpose: Purpose = Purpose.RUN
    commit: str
    snapshot: str = ""
    target: str
    started: float
    cases: Sequence[str]
    suites: Sequence[str]  # one for each case
    complete: bool = True  # the full set, unfiltered: a case that it lacks has been removed


@dataclass(slots=True, kw_only=True)
class Commit:
    """What readers need to know of a commit without a checkout."""

    id: str
    parents: Sequence[str] = ()
    subject: str = ""
    author: str = ""  # a name, never an address
    branch: str = ""  # where it was first seen
    time: float | None = None
    in_git: bool = True  # false for a plain label


def new_run_id() -> str:
    """Sorts by time, and is safe in a file name."""
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
