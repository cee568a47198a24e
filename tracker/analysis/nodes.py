"""Accuses a node where failures follow it across cases."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tracker.analysis.flakes import CLEAN_STREAK
from tracker.analysis.rates import Rate, binomial_tail
from tracker.analysis.signatures import signatures_of
from tracker.model import Attempt

NODE_KEYS = ("host", "node")  # a host's name outlasts a restart of the cluster; its node id does not
_MIN_CASES = 2
_MIN_OCCASIONS = 3
_MIN_RATIO = 4
_BY_CHANCE = 0.001
_ANY = ""

# Whether a case failed, for each trunk position and node. Retries there are not independent evidence.
_Visits = dict[tuple[int, str], bool]


@dataclass(frozen=True)
class BadNode:
    node: str
    target: str
    cases: tuple[str, ...]
    here: Rate
    elsewhere: Rate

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
    return next(filter(None, map(attempt.environment.get, NODE_KEYS)), "")


def find_bad_nodes(
    target: str,
    failures_seen: Iterable[Attempt],
    passes: Mapping[str, Iterable[tuple[str, str]]],
    positions: Mapping[str, int],
) -> list[BadNode]:
    """Takes one target's failures on the trunk, and by case, the commit and node of each pass.

    Each signature is tried alone as well, so that cases which flake everywhere do not hide a node's fault.
    """
    visited = {
        case: {(positions[commit], node) for commit, node in own if node} for case, own in passes.items()
    }
    failed: dict[str, dict[str, set[tuple[int, str]]]] = defaultdict(lambda: defaultdict(set))
    for attempt in filter(node_of, failures_seen):
        key = positions[attempt.commit], node_of(attempt)
        visited[attempt.case].add(key)
        for signature in (_ANY, *signatures_of(attempt)):
            failed[signature][attempt.case].add(key)
    found: dict[str, BadNode] = {}
    for failures in failed.values():
        if len(failures) < _MIN_CASES:
            continue
        cases = {
            case: _without_breakages({key: key in keys for key in visited[case]})
            for case, keys in failures.items()
        }
        for node in {node for keys in failures.values() for _, node in keys}:
            if (bad := _accuse(node, target, cases)) and (node not in found or found[node].ratio < bad.ratio):
                found[node] = bad
    return [found[node] for node in sorted(found)]


def _without_breakages(visits: _Visits) -> _Visits:
    """Drops stretches of commits at which the case failed on several nodes and passed on none."""
    green = {position for (position, _), failed in visits.items() if not failed}
    stretches: list[list[tuple[int, str]]] = [[]]
    for key in sorted(visits):
        if key[0] not in green:
            stretches[-1].append(key)
        elif stretches[-1]:
            stretches.append([])
    long = (keys for keys in stretches if len(keys) >= _MIN_OCCASIONS)
    # A bad node's own stretch may take in one stray flake from another node.
    broken = {
        key for keys in long if max(Counter(n for _, n in keys).values()) < len(keys) - 1 for key in keys
    }
    return {key: failed for key, failed in visits.items() if key not in broken}


def _accuse(node: str, target: str, cases: Mapping[str, _Visits]) -> BadNode | None:
    victims = sorted(
        case for case, visits in cases.items() if any(bad and key[1] == node for key, bad in visits.items())
    )
    if len(victims) < _MIN_CASES:
        return None
    here = elsewhere = Rate(0, 0)
    expected = 0.0
    for visits in cases.values():
        own = [failed for (_, where), failed in visits.items() if where == node]
        failures = sum(visits.values())
        here = here.plus(Rate(sum(own), len(own)))
        elsewhere = elsewhere.plus(Rate(failures - sum(own), len(visits) - len(own)))
        expected += failures * len(own) / (len(visits) or 1)
    total = here.failures + elsewhere.failures
    if (
        here.value < _MIN_RATIO * elsewhere.value
        or binomial_tail(Rate(here.failures, total), expected / total) >= _BY_CHANCE
        or _occasions(node, cases.values()) < _MIN_OCCASIONS
        or _mended(node, cases.values())
    ):
        return None
    return BadNode(node, target, tuple(victims), here, elsewhere)


def _occasions(node: str, cases: Iterable[_Visits]) -> int:
    """Failures that one bad commit cannot explain: another node passed there, or since the last one."""
    contradicted = 0
    beginnings: set[int] = set()
    for visits in cases:
        green = {position for (position, _), failed in visits.items() if not failed}
        passed_since = True
        for (position, where), failed in sorted(visits.items()):
            if failed and where == node:
                contradicted += position in green
                if passed_since:
                    beginnings.add(position)
                passed_since = False
            passed_since = passed_since or position in green
    return max(contradicted, len(beginnings))


def _mended(node: str, cases: Iterable[_Visits]) -> bool:
    own = [[(at, failed) for (at, where), failed in visits.items() if where == node] for visits in cases]
    recent = set(sorted({position for visits in own for position, _ in visits})[-CLEAN_STREAK:])
    return sum(any(failed and at in recent for at, failed in visits) for visits in own) < _MIN_CASES
