"""What a command asks of a node, and what the node tells it meanwhile."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

from tracker.errors import InfraError
from tracker.model.facts import AttemptReport
from tracker.model.footprints import Footprint
from tracker.model.placeholders import command_case

Version = TypeVar("Version")

_SHOWN_LINES = 8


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
    sweep: tuple[tuple[str, ...], ...] = ()  # in place of `args`: each file runs once with each of these
    runner: str = "python"
    env: tuple[tuple[str, str], ...] = ()
    timeout: float | None = None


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
    is_passing: bool = field(default=False, repr=False)  # no later run wants it, so the node keeps none of it
    working_tree: str = ""  # the user's own checkout, from which nothing may be imported
    folder: str = ""  # where tracker.toml lies in the files; paths and the build start there
    suites: tuple[str, ...] | None  # globs; None for the bundled suites
    scripts: tuple[ScriptSpec, ...] = ()
    patterns: tuple[str, ...] = ()  # as for -k. If they all name scripts, no other script is run
    borrowed: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # paths and texts that scripts get
    afresh: str = ""  # names caches that Inductor and Triton get in place of their usual ones
    pythonpath: tuple[str, ...]
    environment: Environment
    build: str | None
    build_inputs: tuple[str, ...] | None = None  # globs; None if the build may read any file
    build_timeout: float
    known_kernels: bool = False  # `tracker doctor`'s, in place of the suites and scripts

    @property
    def needs_torch(self) -> bool:
        return self.suites is None or bool(self.suites or self.scripts)


@dataclass(frozen=True)
class DeviceInfo:
    target: str  # the one that the device really is
    environment: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class ScriptCall:
    """What a script's first pass learnt of one timing call."""

    locator: str  # by which it is known while the script runs
    former_name: str  # under which release 0.1 stored it
    script_hash: str  # of the benchmark's files and arguments
    inputs: str
    callers: tuple[str, ...]  # the functions that were running
    functions: tuple[str, ...]  # names by which it may reach others
    works: bool
    held: int  # bytes: the most that the script had kept at a call, up to this one
    peak: int  # bytes: the most that it had used
    seen: str = ""  # a digest of its inputs, its outputs and its GPU code


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    suite: str
    quick: bool = True
    benchmark_hash: str = ""  # of the benchmark's own code
    file: str = ""  # from the checkout, or from the bundled suites' folder
    timeout: float = 120
    call: ScriptCall | None = None  # for a script's case
    command: str = ""  # its NAME in [commands.NAME], for a case that a command gives
    is_whole_script: bool = False  # it stands for a script's cases, until a first pass has found them


CasePairSpec = tuple[tuple[CheckoutSpec, Case], ...]  # a case at the base, and at the head


@dataclass
class ScriptListing:
    cases: list[Case]
    problem: AttemptReport | None  # what it died of, after those cases
    is_mistake: bool  # the problem is a misuse of our API
    texts: Mapping[str, str]  # of the benchmark's own files, by path
    digest: str  # of those and the arguments; comments do not count
    log: str  # the end of its output
    footprint: Footprint | None = None  # of its whole run, if it got to its end
    case_footprints: dict[str, Footprint] = field(default_factory=dict)


@dataclass
class Listing:
    cases: list[Case] = field(default_factory=list)
    problems: list[AttemptReport] = field(
        default_factory=list
    )  # a failed build, or suites that do not import
    mistakes: list[str] = field(default_factory=list)  # those problems that are a misuse of our API
    scripts: dict[str, ScriptListing] = field(default_factory=dict)  # by file
    unlisted: list[Case] = field(
        default_factory=list
    )  # one for each script that has yet to have its first pass
    files: list[str] = field(default_factory=list)  # every suite and script, listed or not
    suite_footprints: dict[str, Footprint] = field(default_factory=dict)  # of their imports, by file

    def add_cases(self, cases: Iterable[Case]) -> None:
        homes = {case.name: case.file for case in self.cases}
        for case in cases:
            if (other := homes.setdefault(case.name, case.file)) == case.file:
                self.cases.append(case)
            else:
                self.mistakes.append(f"{other} and {case.file} both have a case named {case.name}")

    def with_scripts(self, passed: Mapping[str, ScriptListing]) -> "Listing":
        """With the cases of those unlisted scripts that have had their first pass."""
        scripts = {
            stand_in.file: passed[stand_in.file] for stand_in in self.unlisted if stand_in.file in passed
        }
        unlisted = [stand_in for stand_in in self.unlisted if stand_in.file not in scripts]
        listing = Listing(list(self.cases), list(self.problems), list(self.mistakes), scripts, unlisted)
        listing.files, listing.suite_footprints = self.files, self.suite_footprints
        listing.add_cases(case for script in scripts.values() for case in script.cases)
        for script in scripts.values():
            if script.problem:
                listing.problems.append(script.problem)
                listing.mistakes += [script.problem.message] if script.is_mistake else []
        return listing

    @property
    def complaints(self) -> list[str]:
        failures = (self.complaint_of(problem) for problem in self.problems if problem.outcome.is_failure)
        return list(dict.fromkeys([*self.mistakes, *failures]))

    def complaint_of(self, problem: AttemptReport) -> str:
        """With the end of a script's output, which often says why."""
        script = self.scripts.get(problem.case)
        lines = script.log.splitlines()[-_SHOWN_LINES:] if script and not script.is_mistake else []
        return "\n  | ".join([problem.message, *lines])

    def problem_of(self, case: Case) -> AttemptReport | None:
        """The failed build or import that keeps the case out of this listing."""
        return next((p for p in self.problems if p.phase == "build" or p.suite == case.suite), None)


@dataclass(frozen=True)
class EarlyEnd:
    """Where a script can be left, since none of its later cases is asked for."""

    locator: str  # of the first such call
    earlier_cases: Sequence[str]


@dataclass
class Spared:
    """What a run has no need of, since its change cannot touch it."""

    files: set[str] = field(default_factory=set)  # suites and scripts that are not even listed
    calls: dict[str, frozenset[str]] = field(default_factory=dict)  # by script: locators that get no look
    ends: dict[str, EarlyEnd] = field(default_factory=dict)  # by script


@dataclass(frozen=True)
class WorkItem(Generic[Version]):
    """Asks for `processes` passing attempts at a case, each in a process that has not measured it."""

    revision: Version  # a Revision in the command, and a CheckoutSpec on its way to a node
    case: Case
    processes: int
    has_failed: bool = False  # in its script's first pass, so that only its retries are left


@dataclass(frozen=True)
class MeasureRequest:
    items: Sequence[WorkItem[CheckoutSpec]]
    target: str
    retries: int
    fresh: bool = False  # replace all processes first
    screen: bool = False  # a case whose sides have one fingerprint gets one brief attempt a side
    examine: Sequence[CasePairSpec] = ()  # whose outputs are compared meanwhile


class FirstLook(StrEnum):
    """The attempt that a script's first pass makes at each case that the checkout's patterns choose."""

    NONE = "none"
    SCREEN = "screen"  # a brief one, unless the sides run other GPU code
    FULL = "full"


@dataclass(frozen=True)
class FirstPassRequest:
    scripts: Mapping[str, Sequence[CheckoutSpec | None]]  # by file: each side, or None if it needs no pass
    target: str
    look: FirstLook
    spared: Spared = field(default_factory=Spared)
    processes: int = 1  # a side: the most attempts to make at a case that needs more than a screen


@dataclass(frozen=True)
class Progress:
    text: str
    case: str = ""  # the one being worked on, which a fault would cut off


@dataclass(frozen=True)
class AttemptEnded:
    item: int  # its index in the request
    report: AttemptReport
    footprint: Footprint | None = None  # of a suite's case, less that of the import


@dataclass(frozen=True)
class ScriptPassed:
    """A first pass has ended. Its attempts come only now, since a name may depend on later calls."""

    file: str
    side: int
    listing: ScriptListing
    reports: Sequence[AttemptReport]


@dataclass(frozen=True)
class FollowerEnded:
    """One more attempt of a first pass that has ended, by a process that was following it."""

    side: int
    report: AttemptReport


NodeEvent = Progress | AttemptEnded | ScriptPassed | FollowerEnded


class ReportedFaultError(InfraError):
    """The device failed, and the attempt that the node sent last records it."""


class ProfilerError(ReportedFaultError):
    """The device may still be timed with events."""
