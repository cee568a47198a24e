"""What a command asks of a node, and what the node tells it meanwhile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from tracker.errors import InfraError
from tracker.model.facts import AttemptReport
from tracker.model.placeholders import command_case

Version = TypeVar("Version")


class DeviceId(NamedTuple):
    """One GPU of a node, or with no `gpu`, the whole node. Its text is stored as an attempt's `card`."""

    node: str  # its name
    gpu: str = ""

    def __str__(self) -> str:
        return f"{self.node} GPU {self.gpu}" if self.gpu else self.node

    @classmethod
    def from_stored(cls, card: str) -> "DeviceId":
        return cls(*card.split(" GPU ", 1))


@dataclass(frozen=True)
class Environment:
    """What a revision is run with, where that is not what the node and tracker.toml give it."""

    python: str | None = None
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # they may hold secrets


@dataclass(frozen=True)
class ScriptSpec:
    table: str  # its NAME in [scripts.NAME]
    files: tuple[str, ...]  # globs
    left_out: tuple[str, ...]  # globs too
    args: tuple[str, ...]
    timers: tuple[str, ...]


@dataclass(frozen=True)
class CommandSpec:
    name: str  # its NAME in [commands.NAME]
    run: str
    results: tuple[str, ...]  # globs
    timeout: float

    @property
    def case(self) -> str:
        return command_case(self.name)


@dataclass(frozen=True)
class CommandOutput:
    report: AttemptReport  # of the command as a whole
    files: Mapping[str, bytes]  # those of its results that are fresh, by path


@dataclass(frozen=True, kw_only=True)
class CheckoutSpec:
    """A revision as a node sees it: where its files are, and how to run them."""

    key: str  # names its checkout and its compile caches on a node
    version: str = ""  # tells apart the edits of a working tree, which keeps one key
    in_place: str = ""  # a folder to use as it is; otherwise an archive is sent
    working_tree: str = ""  # the user's own checkout, from which nothing may be imported
    folder: str = ""  # where tracker.toml lies in the files; paths and the build start there
    suites: tuple[str, ...] | None  # globs; None for the bundled suites
    scripts: tuple[ScriptSpec, ...] = ()
    patterns: tuple[str, ...] = ()  # as for -k. If they all name scripts, no other script is run
    pythonpath: tuple[str, ...]
    environment: Environment
    build: str | None
    build_timeout: float
    known_kernels: bool = False  # `tracker doctor`'s, in place of the suites and scripts

    @property
    def needs_torch(self) -> bool:
        return self.suites is None or bool(self.suites or self.scripts)


@dataclass(frozen=True)
class DeviceInfo:
    target: str  # the one that the device really is
    environment: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    suite: str
    quick: bool = True
    benchmark_hash: str = ""  # of the benchmark's own code
    file: str = ""  # from the checkout, or from the bundled suites' folder
    timeout: float = 120
    locator: str = ""  # by which a script's case is known while the script runs
    memory: int = 0  # the most bytes that its script had used on reaching it
    command: str = ""  # its NAME in [commands.NAME], for a case that a command gives


@dataclass
class Listing:
    cases: list[Case] = field(default_factory=list)
    problems: list[AttemptReport] = field(
        default_factory=list
    )  # a failed build, or suites that do not import
    mistakes: list[str] = field(default_factory=list)  # those problems that are a misuse of our API

    @property
    def complaints(self) -> list[str]:
        failures = (problem.message for problem in self.problems if problem.outcome.is_failure)
        return list(dict.fromkeys([*self.mistakes, *failures]))

    def problem_of(self, case: Case) -> AttemptReport | None:
        """The failed build or import that keeps the case out of this listing."""
        return next((p for p in self.problems if p.phase == "build" or p.suite == case.suite), None)


@dataclass(frozen=True)
class WorkItem(Generic[Version]):
    """Asks for `processes` passing attempts at a case, each in a process that has not measured it."""

    revision: Version  # a Revision in the command, and a CheckoutSpec on its way to a node
    case: Case
    processes: int


@dataclass(frozen=True)
class MeasureRequest:
    items: Sequence[WorkItem[CheckoutSpec]]
    target: str
    retries: int
    fresh: bool = False  # replace all processes first
    screen: bool = False  # a case whose sides have one fingerprint gets one brief attempt a side


@dataclass(frozen=True)
class Progress:
    text: str
    case: str = ""  # the one being worked on, which a fault would cut off


@dataclass(frozen=True)
class AttemptEnded:
    item: int  # its index in the request
    report: AttemptReport


NodeEvent = Progress | AttemptEnded


class ReportedFaultError(InfraError):
    """The device failed, and the attempt that the node sent last records it."""


class ProfilerError(ReportedFaultError):
    """The device may still be timed with events."""
