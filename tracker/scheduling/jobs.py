"""What the driver and a node say to each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tracker.model import Attempt


@dataclass(frozen=True, kw_only=True)
class Code:
    """A version of the subject, and how to run it."""

    key: str  # names its checkout and its compile caches on a node
    version: str = ""  # tells apart the edits of a working tree, which keeps one key
    in_place: str = ""  # a folder to use as it is; otherwise an archive is sent
    working_tree: str = ""  # the user's own checkout, from which nothing may leak in
    suites: tuple[str, ...] | None  # globs; None for the bundled suites
    pythonpath: tuple[str, ...]
    python: str | None
    build: str | None
    build_timeout: float


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    suite: str
    quick: bool = True
    source: str = ""  # a hash of the benchmark's own code
    file: str = ""  # from the checkout, or from the bundled suites' folder
    timeout: float = 120


@dataclass
class Listing:
    cases: list[Case] = field(default_factory=list)
    problems: list[Attempt] = field(default_factory=list)  # a failed build, or suites that do not import
    mistakes: list[str] = field(default_factory=list)  # those problems that are a misuse of our API


@dataclass(frozen=True)
class Job:
    """Asks for `processes` passing attempts at a case."""

    code: Code
    case: Case
    processes: int


@dataclass(frozen=True)
class Request:
    jobs: Sequence[Job]
    retries: int
    fresh: bool = False  # replace all processes first


BUILD_CASE = "(build)"  # stands for cases that are unknown because their commit does not build
