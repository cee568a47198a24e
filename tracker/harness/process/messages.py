"""Everything that a node and its workers say to each other."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, TypeVar

from tracker.api import KnownFailure
from tracker.harness.cases.scripts.call_names import CallName
from tracker.model.facts import Kernel, Measurement, Outcome
from tracker.model.kernel_code import KernelCode
from tracker.model.kernel_code import KernelLines as KernelLines  # the channel finds its types here
from tracker.model.outputs import OutputsCompared
from tracker.model.work import Case

Reply = TypeVar("Reply")
FORK, PRELOAD = b"f", b"p"  # what a fork server is asked. A socket comes with each


class Message:
    pass


@dataclass
class ServerReady(Message):
    modules: list[str]  # the top-level names that the fork server has imported
    preloaded: list[str]  # the modules that it has imported on request
    sources: list[str]  # all its modules' files, and the folders into which packages are installed
    started: int  # before it read any of those, in ns since the epoch
    first_pid: int  # of the server from which it descends, or its own


@dataclass
class Preload(Message):
    modules: list[str]


@dataclass
class Forked(Message):
    pid: int


@dataclass
class Exited(Message):
    """Sent by the fork server, on the worker's socket."""

    code: int | None  # None where the socket closed without it


@dataclass
class WorkerSettings(Message):
    """The first message that a worker gets."""

    checkout: str
    tree: str  # all of the revision's files, of which `checkout` may be a subfolder
    import_folders: list[str]
    working_tree: str
    variables: dict[str, str]
    cache: str  # the node's folder
    log: str | None  # None in `tracker debug`, where the user sees the output
    scratch: str  # a folder of its own, which does not exist yet
    gpu: bool


# Replies. Each command gets one, or a Fault.


@dataclass
class Description(Message):
    environment: dict[str, str]
    free_bytes: int = 0
    total_bytes: int = 0


@dataclass
class Contention(Message):
    contended: bool  # a process that is not ours is using the device


@dataclass
class CaseList(Message):
    cases: list[Case]
    footprint: list[str]  # of its import


@dataclass
class Fingerprint(Message):
    digest: str
    launches: int  # kernels, copies and fills; a trace with another number shows that it is partial
    kernels: list[KernelCode]


@dataclass
class Prepared(Message):
    compile_time: float
    memory_need: int  # bytes
    is_reusable: bool = True  # false once a case has changed the process in a way that cannot be undone
    fingerprint: Fingerprint | None = None
    is_cold: bool = True  # it found no kernel of its own already compiled, for another commit
    footprint: list[str] | None = None  # of a suite's case, less that of the import
    has_digest: bool = False  # of a suite's outputs, which a case with a reference lacks


@dataclass
class Reached(Message):
    """A script has stopped in a timing call."""

    locator: str  # the same in every process. A name may depend on later calls, and this does not
    name: CallName
    former_name: CallName
    source: str  # a hash of the function that makes its inputs
    inputs: str
    site: str = ""  # the lines that lead to it
    callers: list[str] = field(default_factory=list)  # the functions that are running
    functions: list[str] = field(default_factory=list)  # names by which the call may reach others
    replaces: str = ""  # the locator of the same `Timer`'s earlier use
    is_called_by_timer: bool = False  # once the script goes on
    neighbours: list[str] = field(default_factory=list)  # with the first: the modules used from its folder


@dataclass
class Examined(Message):
    """What one side's call computes. Outputs and inputs go by name."""

    digests: dict[str, str]  # of its outputs
    inputs: dict[str, str]  # digests too
    held: list[str]
    written: list[str]  # the outputs that it holds
    returned: list[str]  # those that it holds and also returns
    gradients: list[str]  # the outputs that a backward pass would leave
    has_gradients: bool
    follows_inputs: bool | None  # its outputs change with them
    keeps_its_answer: bool
    doubted_layouts: list[str] = field(default_factory=list)  # the trials in which its answer changed


@dataclass
class OutputsShared(Message):
    found: OutputsCompared | None  # None from the side that was first
    is_reusable: bool = False


@dataclass
class TracedCall(Message):
    footprint: int  # its place in the script's list
    seen: str  # a digest of its inputs, its outputs and its GPU code
    is_skipped: bool = False


@dataclass
class ScriptEnded(Message):
    """With the footprints, if it was asked for them. The last is the whole script's."""

    footprints: list[list[str]] = field(default_factory=list)
    calls: dict[str, TracedCall] = field(default_factory=dict)  # by locator
    is_early: bool = False


@dataclass
class TurnTaken(Message):
    wants_more: bool = False
    rounds: int | None = None
    screened_time: float | None = None  # a brief attempt's figure so far, if it can afford another turn
    screened_wall_time: float | None = None
    times: list[float] = field(default_factory=list)  # each of its turns' figure
    wants_host_turn: bool = False  # for `wall_time` alone


@dataclass
class Measured(Message):
    measurements: list[Measurement]
    kernels: list[Kernel]
    details: dict[str, str]
    contended: bool
    is_checked: bool  # against a reference, or by its own check
    is_reusable: bool = True
    footprint: list[str] | None = None  # of a suite's warm call


@dataclass
class Evidence(Message):
    texts: dict[str, str]
    is_reusable: bool


@dataclass
class Fault(Message):
    outcome: Outcome
    message: str
    text: str = ""  # the whole error, in which a known failure is looked for
    signal: str = ""
    line: str = ""  # of the user's code
    autotune: str = ""
    is_misuse: bool = False  # of our API
    is_foreign_import: bool = False
    is_dropped_records: bool = False  # by the profiler
    is_reusable: bool = False
    is_stale: bool = False  # libraries were imported too early for it, which says nothing of the case
    footprint: list[str] | None = None  # of a suite's case that is skipped

    def __post_init__(self) -> None:
        self.outcome = Outcome(self.outcome)  # JSON has made it plain text


# Commands.


class Command(Message, Generic[Reply]):
    pass


@dataclass
class Describe(Command[Description]):
    pass


@dataclass
class ProbeContention(Command[Contention]):
    pass


@dataclass
class ScriptSettings(Message):
    name: str  # with which its cases' names begin
    args: list[str]
    timers: list[str]
    table: str = ""  # set where several tables of tracker.toml run this file
    borrowed: dict[str, str] = field(default_factory=dict)  # another commit's texts of its files, by path
    sweep_label: str = ""  # its arguments as its cases' names have them, if they are one list of a sweep
    runner: str = "python"
    env: dict[str, str] = field(default_factory=dict)
    timeout: float | None = None  # seconds for its own set-up and tuning


@dataclass
class CaseFile(Message):
    path: str
    name: str  # as a Case gives it
    suite: str
    target: str = ""
    arch: str = ""
    script: ScriptSettings | None = None


@dataclass
class ListCases(Command[CaseList]):
    file: CaseFile


class Goal(StrEnum):
    CALL = "call"  # a script's call that is not wanted, whose effects and time the script still needs
    FINGERPRINT = "fingerprint"  # which also fills the compile caches
    TIME = "time"
    ASSEMBLY = "assembly"
    TRACE = "trace"
    BASES_OUTPUTS = "base's outputs"
    HEADS_OUTPUTS = "head's outputs"


@dataclass
class Prepare(Command[Prepared | Evidence | Examined]):
    file: CaseFile
    case: str
    goal: Goal
    seed: int
    cores: int = 1  # for compiling an autotuner's candidates


@dataclass
class CountInstructions(Command[Fingerprint]):
    """For a script's prepared call that has a fingerprint. A screen does without: it takes half a second."""

    arch: str


@dataclass
class ShareOutputs(Command[OutputsShared]):
    """After an examination. The first side writes the file, and the second compares itself with it."""

    path: str
    other: Examined | None
    is_first: bool


@dataclass
class TakeTurn(Command[TurnTaken]):
    rounds: int | None = None  # as many as the other side of the pair made
    brief: bool = False  # a turn or two are enough


@dataclass
class TakeHostTurn(Command[TurnTaken]):
    pass


@dataclass
class Finish(Command[Measured]):
    counts_python_calls: bool = False


@dataclass
class RunScript(Command[Reached | ScriptEnded]):
    """While the script is stopped in a call, Prepare and the commands that follow it are about that call."""

    file: CaseFile
    answers: str  # a folder for the times that its timers give, which both sides share
    side: str
    cores: int = 1
    examines: bool = False  # some of its calls' outputs
    traces: bool = False  # for its calls' footprints


@dataclass
class GoOn(Command[Reached | ScriptEnded]):
    passes_over: bool = False  # the call gets no time, and its error is not raised


@dataclass
class EndEarly(Command[ScriptEnded]):
    """For a script that is stopped in a call, and will not go on."""


@dataclass
class Release(Message):
    """Has no reply, so that the node goes on while the worker frees its memory."""


@dataclass
class DebugRequest(Message):
    settings: WorkerSettings
    files: list[CaseFile]  # where the case may be, likeliest first
    case: str
    seed: int | None
    locator: str = ""


# What a worker may say during a command.


@dataclass
class Phase(Message):
    name: str


@dataclass
class Doing(Message):
    """The autotune candidate that is compiling or racing, or none. A failure's message names it."""

    text: str
    is_compiling: bool = False


@dataclass
class Imported(Message):
    """Installed modules that the fork server could import for later workers."""

    modules: list[str] | None  # None where it has, but this checkout must import them itself


@dataclass
class MemoryUse(Message):
    """In bytes. A script's worker says it before each reply."""

    held: int = 0  # in tensors
    peak: int = 0  # the most in tensors, lately
    reserved: int = 0  # taken from the driver
    freed: int = 0  # given back to the driver, ever
    shortages: int = 0  # how often an allocation has failed, even where the error was caught


@dataclass
class ExpectsFailure(Message):
    known: KnownFailure


@dataclass
class Pause(Message):
    """The worker waits for Resume: before it needs the device to itself, and again when it is done."""


@dataclass
class Resume(Message):
    pass
