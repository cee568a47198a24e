"""Condenses attempts into points and outcomes: matrices of 32-bit words, with a row for each field."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tracker.model.facts import Outcome, Plan, Purpose
from tracker.names.aliases import aliased
from tracker.store.columns import AttemptColumns
from tracker.thresholds import least_comparable, rounding_error

SOFTWARE = ("driver", "torch", "triton", "python")
SETUP = (*SOFTWARE, "variables")  # attempts that differ in these never share a point
ENVIRONMENT = (*SETUP, "device", "host", "gpu_id", "node")
DETAILS = (
    *("variant", "autotune", "source", "throttled"),
    *("flops", "bytes", "dtype", "output_types", "fingerprint"),
)
# A case's outcome at a commit is the one of its attempts that comes last here.
OUTCOMES = (
    *(Outcome.MISSING, Outcome.CANCELLED, Outcome.INFRA, Outcome.SKIPPED),
    *(outcome for outcome in Outcome if outcome.is_failure),
    Outcome.PASSED,
)
SKIPPED, PASSED = OUTCOMES.index(Outcome.SKIPPED), OUTCOMES.index(Outcome.PASSED)
# For each of OUTCOMES: 0 missing, 1 skipped, 2 failed, 3 passed.
OUTCOME_KINDS = np.array([0] * SKIPPED + [1] + [2] * (PASSED - SKIPPED - 1) + [3], np.int32)
_PAIRED = (Purpose.COMPARE, Purpose.BISECT)

Matrix = NDArray[np.int32]
Name = TypeVar("Name")


class PointField(IntEnum):
    """A point is a series at a commit, under one set of software versions."""

    SERIES = 0
    COMMIT = 1
    VALUE = 2  # a float: the median of the attempts
    ERROR = 3  # a float: its relative standard error
    ATTEMPTS = 4
    ENVIRONMENT = 5  # of the median attempt
    DETAILS = 6
    STARTED = 7  # unsigned: the first attempt's


class OutcomeField(IntEnum):
    CASE = 0
    COMMIT = 1
    OUTCOME = 2  # a place in OUTCOMES
    PASSES = 3
    FAILURES = 4  # other than those that the suite expects


class Series(NamedTuple):
    case: str
    target: str
    metric: str
    timer: str
    unit: str
    better: str


class Numbering(Generic[Name]):
    """Gives each name a number that never changes."""

    def __init__(self, names: Iterable[Name] = ()) -> None:
        self.names = list(names)
        self.numbers = dict(zip(self.names, itertools.count()))

    def number(self, name: Name) -> int:
        if name not in self.numbers:
            self.numbers[name] = len(self.names)
            self.names.append(name)
        return self.numbers[name]


@dataclass
class Names:
    commits: Numbering[str] = field(default_factory=Numbering)
    cases: Numbering[tuple[str, ...]] = field(default_factory=Numbering)  # case and target
    series: Numbering[Series] = field(default_factory=Numbering)
    environments: Numbering[tuple[str, ...]] = field(default_factory=Numbering)
    details: Numbering[tuple[str, ...]] = field(default_factory=Numbering)
    suites: dict[int, str] = field(default_factory=dict)  # by case
    routine: set[int] = field(default_factory=set)  # cases that a run or an import had, not only a comparison

    def document(self) -> dict[str, Any]:
        numbered = {key: value.names for key, value in vars(self).items() if isinstance(value, Numbering)}
        return numbered | {"suites": list(self.suites.items()), "routine": sorted(self.routine)}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Names":
        return cls(
            Numbering(document["commits"]),
            Numbering(map(tuple, document["cases"])),
            Numbering(map(Series._make, document["series"])),
            Numbering(map(tuple, document["environments"])),
            Numbering(map(tuple, document["details"])),
            dict(document["suites"]),
            set(document["routine"]),
        )

    def environment(self, number: int) -> dict[str, str]:
        found = dict(zip(ENVIRONMENT, self.environments.names[number], strict=True))
        # Ray's node id changes at every start, so it is used only where the host's name is missing.
        return {key: value for key, value in found.items() if value and not (key == "node" and found["host"])}

    def detail(self, number: int) -> dict[str, str]:
        return {key: value for key, value in zip(DETAILS, self.details.names[number], strict=True) if value}

    def fingerprint(self, details: int) -> str:
        """The GPU code of the points with these details. Empty where it is not known."""
        return self.details.names[details][DETAILS.index("fingerprint")]


def points_and_outcomes(
    attempts: AttemptColumns, plans: Sequence[Plan], names: Names, aliases: Mapping[str, str]
) -> tuple[Matrix, Matrix]:
    """Points and outcomes, from all the attempts and plans of some commits."""
    numbered: dict[tuple[str, ...], int] = {}

    def case_number(key: tuple[str, ...]) -> int:
        if key not in numbered:
            case, target, suite = key
            numbered[key] = number = names.cases.number((aliased(case, aliases) if aliases else case, target))
            names.suites[number] = suite or names.suites.get(number, "")
        return numbered[key]

    cases = attempts.case.mapped(list(map(case_number, attempts.case.values)))
    commits = attempts.commit.mapped(list(map(names.commits.number, attempts.commit.values)))
    ranks = attempts.outcome.mapped([OUTCOMES.index(Outcome(name)) for name in attempts.outcome.values])
    compared = _planned([plan for plan in plans if plan.purpose in _PAIRED], names, case_number)
    routine = _planned([plan for plan in plans if plan.purpose not in _PAIRED], names, case_number)
    outcomes = _outcomes(attempts, np.hstack([compared, routine]), cases, commits, ranks)
    unpaired = outcomes[OutcomeField.CASE, ~np.isin(_keys(*outcomes[:2]), _keys(*compared))]
    names.routine.update(np.flatnonzero(np.bincount(np.append(unpaired, routine[0]))).tolist())
    return _points(attempts, names, cases, commits, ranks), outcomes


def _keys(cases: Matrix, commits: Matrix) -> NDArray[np.int64]:
    return cases.astype(np.int64) << 32 | commits


def _planned(plans: Sequence[Plan], names: Names, case_number: Callable[[tuple[str, ...]], int]) -> Matrix:
    pieces = [np.zeros((2, 0), np.int32)]
    latest: dict[str, tuple[Plan, Matrix]] = {}  # by target; most plans repeat the one before
    for plan in plans:
        earlier, cases = latest.get(plan.target, (None, pieces[0][0]))
        if earlier is None or (earlier.cases, earlier.suites) != (plan.cases, plan.suites):
            keys = zip(plan.cases, itertools.repeat(plan.target), plan.suites, strict=False)
            cases = np.array(list(map(case_number, keys)), np.int32)
            latest[plan.target] = plan, cases
        pieces.append(np.array([cases, np.full(len(cases), names.commits.number(plan.commit))], np.int32))
    return np.hstack(pieces)


def _outcomes(
    attempts: AttemptColumns, planned: Matrix, cases: Matrix, commits: Matrix, ranks: Matrix
) -> Matrix:
    keys = np.append(_keys(cases, commits), _keys(*planned))
    keys, groups = np.unique(keys, return_inverse=True)
    groups = groups[: len(cases)]
    outcomes = np.zeros(len(keys), np.int32)
    np.maximum.at(outcomes, groups, ranks)
    passes = np.bincount(groups[ranks == PASSED], minlength=len(keys))
    failures = np.bincount(
        groups[(ranks > SKIPPED) & (ranks < PASSED) & ~attempts.known], minlength=len(keys)
    )
    return np.array([keys >> 32, keys & 0xFFFFFFFF, outcomes, passes, failures], np.int32)


def _points(attempts: AttemptColumns, names: Names, cases: Matrix, commits: Matrix, ranks: Matrix) -> Matrix:
    kinds = attempts.metric.values
    floors = np.array([least_comparable(metric, timer) for metric, timer, *_ in kinds])
    usable = attempts.value >= floors[attempts.metric.codes]
    usable &= (ranks[attempts.attempt] == PASSED) & (np.abs(attempts.value) < np.finfo(np.float32).max)
    owners, values = attempts.attempt[usable], _without_luck(attempts)[usable]
    if not len(owners):
        return np.zeros((len(PointField), 0), np.int32)
    pairs = cases[owners].astype(np.int64) * len(kinds) + attempts.metric.codes[usable]
    pairs, series = np.unique(pairs, return_inverse=True)
    keys = (names.cases.names[pair // len(kinds)] + kinds[pair % len(kinds)] for pair in pairs.tolist())
    known: Mapping[Any, int] = names.series.numbers
    series = np.array([known.get(key) or names.series.number(Series._make(key)) for key in keys])[series]
    versions: Numbering[tuple[str, ...]] = Numbering()
    software = attempts.environment.mapped(
        [versions.number(e[: len(SETUP)]) for e in attempts.environment.values]
    )

    places = series * len(names.commits.names) + commits[owners]
    # Another commit's benchmark (`--suites-from`) measures something else, and must not enter the median.
    sources: Numbering[str] = Numbering()
    source = attempts.details.mapped(
        [sources.number(d[DETAILS.index("source")]) for d in attempts.details.values]
    )
    points = (places * len(versions.names) + software[owners]) * len(sources.names) + source[owners]
    order = _sorted_by(points, values)
    owners, values, series, places = owners[order], values[order], series[order], places[order]
    firsts = np.append(0, np.flatnonzero(np.diff(points[order])) + 1)
    counts = np.diff(firsts, append=len(values))
    middles = firsts + counts // 2
    medians = (values[firsts + (counts - 1) // 2] + values[middles]) / 2
    squares = np.add.reduceat((values - np.repeat(medians, counts)) ** 2, firsts)
    errors = np.sqrt(squares / np.maximum(counts - 1, 1) / counts) / np.where(
        medians, np.abs(medians), np.inf
    )
    started = np.minimum.reduceat(attempts.started[owners], firsts)
    environments = attempts.environment.mapped(
        list(map(names.environments.number, attempts.environment.values))
    )
    details = attempts.details.mapped(list(map(names.details.number, attempts.details.values)))
    fields = [
        series[firsts],
        commits[owners[firsts]],
        medians.astype(np.float32).view(np.int32),
        np.minimum(errors, 1).astype(np.float32).view(np.int32),
        counts,
        environments[owners[middles]],
        details[owners[middles]],
        np.clip(started, 0, 2**32 - 1).astype(np.uint32).view(np.int32),
    ]
    return np.array(fields, np.int32).take(_sorted_by(places[firsts], started), axis=1)


def _without_luck(attempts: AttemptColumns) -> NDArray[np.float64]:
    """The values, with no `error` below what rounding its outputs would give."""
    is_error = [metric == "error" for metric, *_ in attempts.metric.values]
    if not any(is_error):
        return attempts.value
    types = (details[DETAILS.index("output_types")] for details in attempts.details.values)
    floors = np.array([rounding_error(dtype) if dtype else -np.inf for dtype in types])
    floored = np.maximum(attempts.value, floors[attempts.details.codes[attempts.attempt]])
    return np.where(attempts.metric.mapped(is_error), floored, attempts.value)


def _sorted_by(keys: NDArray[Any], ties: NDArray[Any]) -> NDArray[np.intp]:
    """As `lexsort`, and much quicker where no key repeats."""
    order = np.argsort(keys, kind="stable")
    return order if np.diff(keys[order]).all() else np.lexsort((ties, keys))
