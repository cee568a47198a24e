"""Accuses a node where failures follow it across cases."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tracker.analysis.flakes import CLEAN_STREAK
from tracker.analysis.rates import Rate, binomial_tail
from tracker.model import Attempt, Outcome

_MIN_CASES = 2
_MIN_OCCASIONS = 3
_MIN_RATIO = 4
_BY_CHANCE = 0.005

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
    def evidence(self) -> str:
        return (
            f"node {self.node} failed {self.here.failures} of {self.here.attempts} trunk runs of "
            f"{len(self.cases)} cases, which fail {self.elsewhere.failures} of {self.elsewhere.attempts} "
            "on other nodes"
        )


def node_of(attempt: Attempt) -> str:
    """A host's name outlasts a restart of the cluster; its node id does not."""
    return attempt.environment.get("host") or attempt.environment.get("node") or ""


def find_bad_nodes(target: str, attempts: Iterable[Attempt], positions: Mapping[str, int]) -> list[BadNode]:
    """Takes one target's trunk attempts, passes included, of the cases that failed."""
    by_case: dict[str, _Visits] = defaultdict(dict)
    for attempt in attempts:
        failed = attempt.outcome.is_failure and not attempt.known
        if (node := node_of(attempt)) and (failed or attempt.outcome is Outcome.PASSED):
            visits, key = by_case[attempt.case], (positions[attempt.commit], node)
            visits[key] = failed or visits.get(key, False)
    by_case = {case: _without_breakages(visits) for case, visits in by_case.items()}
    victims: dict[str, dict[str, _Visits]] = defaultdict(dict)
    for case, visits in by_case.items():
        for (_, node), failed in visits.items():
            if failed:
                victims[node][case] = visits
    found = (_accuse(node, target, cases) for node, cases in sorted(victims.items()))
    return [bad for bad in found if bad]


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
    if len(cases) < _MIN_CASES:
        return None
    here = elsewhere = Rate(0, 0)
    expected = 0.0
    for visits in cases.values():
        own = [failed for (_, where), failed in visits.items() if where == node]
        failures = sum(visits.values())
        here = here.plus(Rate(sum(own), len(own)))
        elsewhere = elsewhere.plus(Rate(failures - sum(own), len(visits) - len(own)))
        expected += failures * len(own) / len(visits)
    total = here.failures + elsewhere.failures
    if (
        here.value < _MIN_RATIO * elsewhere.value
        or binomial_tail(Rate(here.failures, total), expected / total) >= _BY_CHANCE
        or _occasions(node, cases.values()) < _MIN_OCCASIONS
        or _mended(node, cases.values())
    ):
        return None
    return BadNode(node, target, tuple(sorted(cases)), here, elsewhere)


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
