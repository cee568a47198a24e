"""Finds the nodes on which several cases fail far more often than elsewhere."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tracker.failures.signatures import signatures_of
from tracker.model.facts import Attempt
from tracker.series.devices import node_in
from tracker.series.failure_rate import FailureRate, binomial_tail
from tracker.series.flakes import CLEAN_STREAK, CommitTally, broken_positions

_MIN_CASES = 2
_MIN_OCCASIONS = 3
_MIN_RATIO = 4
_BY_CHANCE = 0.001
_ANY = ""

# Whether a case failed, for each trunk position and node. Retries there are not independent evidence.
_Runs = dict[tuple[int, str], bool]


@dataclass(frozen=True)
class BadNode:
    node: str
    target: str
    cases: tuple[str, ...]
    here: FailureRate
    elsewhere: FailureRate
    signatures: frozenset[str] = frozenset()  # those that would each accuse it alone

    @property
    def ratio(self) -> float:
        return self.here.failures / (self.elsewhere.failures + 1)

    @property
    def evidence(self) -> str:
        return (
            f"node {self.node} failed {self.here.failures} of {self.here.attempts} trunk runs, across "
            f"{len(self.cases)} cases; other nodes failed {self.elsewhere.failures} of "
            f"{self.elsewhere.attempts}"
        )


def node_of(attempt: Attempt) -> str:
    return node_in(attempt.environment)


def find_bad_nodes(
    target: str,
    failures_seen: Iterable[Attempt],
    passes: Mapping[str, Iterable[tuple[str, str]]],
    positions: Mapping[str, int],
) -> list[BadNode]:
    """Takes one target's failures on the trunk, and by case, the commit and node of each pass.

    Each signature is tried alone as well, so that cases which flake everywhere do not hide a node's fault.
    """
    runs_by_case = {
        case: {(positions[commit], node) for commit, node in places if node}
        for case, places in passes.items()
    }
    failed: dict[str, dict[str, set[tuple[int, str]]]] = defaultdict(lambda: defaultdict(set))
    for attempt in filter(node_of, failures_seen):
        key = positions[attempt.commit], node_of(attempt)
        runs_by_case[attempt.case].add(key)
        for signature in (_ANY, *signatures_of(attempt)):
            failed[signature][attempt.case].add(key)
    found: dict[str, BadNode] = {}
    accused_of: dict[str, set[str]] = defaultdict(set)  # by node
    for signature, failures in failed.items():
        if len(failures) < _MIN_CASES:
            continue
        cases = {
            case: _without_breakages({key: key in keys for key in runs_by_case[case]})
            for case, keys in failures.items()
        }
        for node in {node for keys in failures.values() for _, node in keys}:
            if bad := _as_bad_node(node, target, cases):
                accused_of[node].add(signature)
                if node not in found or found[node].ratio < bad.ratio:
                    found[node] = bad
    return [replace(found[node], signatures=frozenset(accused_of[node] - {_ANY})) for node in sorted(found)]


def _without_breakages(runs: _Runs) -> _Runs:
    """Drops the case's breakages, unless one node has all the failures of one, or all but one of them."""
    nodes_at: dict[int, list[str]] = defaultdict(list)
    tallies: dict[int, CommitTally] = {}
    for (position, node), failed in sorted(runs.items()):
        tally = tallies.setdefault(position, CommitTally("", position))
        tally.failures += failed
        tally.passes += not failed
        nodes_at[position].append(node)
    broken = broken_positions(list(tallies.values()))
    dropped = set()
    for is_broken, stretch in itertools.groupby(tallies, broken.__contains__):
        positions = list(stretch)
        nodes = Counter(node for position in positions for node in nodes_at[position])
        if is_broken and max(nodes.values()) < nodes.total() - 1:
            dropped.update(positions)
    return {key: failed for key, failed in runs.items() if key[0] not in dropped}


def _as_bad_node(node: str, target: str, cases: Mapping[str, _Runs]) -> BadNode | None:
    failed_cases = sorted(
        case for case, runs in cases.items() if any(bad and key[1] == node for key, bad in runs.items())
    )
    if len(failed_cases) < _MIN_CASES:
        return None
    here = elsewhere = FailureRate(0, 0)
    expected = 0.0
    for runs in cases.values():
        on_node = [failed for (_, where), failed in runs.items() if where == node]
        failures = sum(runs.values())
        here = here.plus(FailureRate(sum(on_node), len(on_node)))
        elsewhere = elsewhere.plus(FailureRate(failures - sum(on_node), len(runs) - len(on_node)))
        expected += failures * len(on_node) / (len(runs) or 1)
    total = here.failures + elsewhere.failures
    if (
        here.value < _MIN_RATIO * elsewhere.value
        or binomial_tail(FailureRate(here.failures, total), expected / total) >= _BY_CHANCE
        or _occasions(node, cases.values()) < _MIN_OCCASIONS
        or _has_recovered(node, cases.values())
    ):
        return None
    return BadNode(node, target, tuple(failed_cases), here, elsewhere)


def _occasions(node: str, cases: Iterable[_Runs]) -> int:
    """Counts the failures that one bad commit cannot explain, since the case passed there or in between."""
    contradicted = 0
    beginnings: set[int] = set()
    for runs in cases:
        green = {position for (position, _), failed in runs.items() if not failed}
        passed_since = True
        for (position, where), failed in sorted(runs.items()):
            if failed and where == node:
                contradicted += position in green
                if passed_since:
                    beginnings.add(position)
                passed_since = False
            passed_since = passed_since or position in green
    return max(contradicted, len(beginnings))


def _has_recovered(node: str, cases: Iterable[_Runs]) -> bool:
    on_node = [[(at, failed) for (at, where), failed in runs.items() if where == node] for runs in cases]
    recent = set(sorted({position for runs in on_node for position, _ in runs})[-CLEAN_STREAK:])
    failing_cases = 0
    for runs in on_node:
        failing_cases += any(failed and at in recent for at, failed in runs)
    return failing_cases < _MIN_CASES
