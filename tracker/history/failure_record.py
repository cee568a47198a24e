"""What the trunk's recent attempts, and people's decisions, say about cases that fail."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from tracker.analysis.failure_classes import Background
from tracker.analysis.flakes import Decision, Tally
from tracker.analysis.nodes import BadNode, find_bad_nodes, node_of
from tracker.analysis.signatures import signatures_of
from tracker.history.trunk import Trunk
from tracker.model import Attempt, Commit, Outcome
from tracker.store import Store

WINDOW = 500  # trunk commits
# Kinds of record. Subject: a case; data: target, signature, and the trunk's tip at the time.
QUARANTINE, RELEASE = "quarantine", "release"

_WITNESSES = 50  # cases of each target
_NEIGHBOURS = 20  # commits that are read together
_FAILURES = [outcome.value for outcome in Outcome if outcome.is_failure]

Key = tuple[str, str]  # case and target


class FailureRecord:
    """Reads every failure in the window, which is cheap, and the passes of only those cases that matter."""

    def __init__(
        self, store: Store, trunk: Trunk, commits: Sequence[Commit], targets: Collection[str] | None
    ):
        self._store, self._trunk = store, trunk
        self._commits = [commit.id for commit in commits[-WINDOW:]]
        self._loaded: dict[Key, list[Attempt]] = {}
        self.failures = [attempt for attempt in self._read(None, targets, _FAILURES) if not attempt.known]
        self.decisions = _decisions(store, trunk)

    def _read(
        self, cases: Collection[str] | None, targets: Collection[str] | None, outcomes: Collection[str]
    ) -> list[Attempt]:
        found = self._store.attempts(commits=self._commits, cases=cases, targets=targets, outcomes=outcomes)
        return list(filter(self._trunk.holds, found))

    def attempts(self, keys: Collection[Key]) -> dict[Key, list[Attempt]]:
        if wanted := {key for key in keys if key not in self._loaded}:
            self._loaded |= {key: [] for key in wanted}
            cases, targets = zip(*wanted, strict=True)
            for attempt in self._read(set(cases), set(targets), [Outcome.PASSED.value]) + self.failures:
                if (attempt.case, attempt.target) in wanted:
                    self._loaded[attempt.case, attempt.target].append(attempt)
        return {key: self._loaded[key] for key in keys}

    def bad_nodes(self) -> list[BadNode]:
        """Judged by each target's most often failing cases: one breakage may have hit thousands."""
        failed_at = {(a.target, a.case, a.commit) for a in self.failures if node_of(a)}
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for target, case, _ in sorted(failed_at):
            counts[target][case] += 1
        found = []
        for target, cases in counts.items():
            if len(cases) > 1:
                chosen = self.attempts([(case, target) for case, _ in cases.most_common(_WITNESSES)])
                found += find_bad_nodes(target, itertools.chain(*chosen.values()), self._trunk.positions)
        return found

    def most_failing(self) -> list[Key]:
        """The cases that failed, by the number of commits."""
        places = sorted({((attempt.case, attempt.target), attempt.commit) for attempt in self.failures})
        return [key for key, _ in Counter(key for key, _ in places).most_common()]

    def may_be_flaky(self, keys: Collection[Key]) -> set[Key]:
        """Rules out, without reading their whole record, cases whose every failure was one steady stretch."""
        stored = self._store.commits()
        places = {commit: place for place, commit in enumerate(c for c in self._commits if c in stored)}
        red: dict[tuple[Key, tuple[str, ...]], set[str]] = defaultdict(set)
        for attempt in self.failures:
            if (attempt.case, attempt.target) in keys:
                red[(attempt.case, attempt.target), signatures_of(attempt)].add(attempt.commit)
        found: set[Key] = set()
        unbroken: list[tuple[int, Key, set[str]]] = []
        for (key, _), commits in red.items():
            at = [places.get(commit, -1) for commit in commits]
            if max(at) - min(at) >= len(at):
                found.add(key)
            else:
                unbroken.append((min(at), key, commits))
        unbroken.sort(key=lambda stretch: stretch[:2])
        for _, near in itertools.groupby(unbroken, lambda stretch: stretch[0] // _NEIGHBOURS):
            found |= self._passed_at({(key, commit) for _, key, commits in near for commit in commits})
        return found

    def _passed_at(self, places: set[tuple[Key, str]]) -> set[Key]:
        cases, commits = {key[0] for key, _ in places}, {commit for _, commit in places}
        passes = self._store.attempts(commits=commits, cases=cases, outcomes=[Outcome.PASSED.value])
        return {key for key, _ in places & {((a.case, a.target), a.commit) for a in passes}}

    def backgrounds(self, keys: Collection[Key], bad_nodes: Sequence[BadNode]) -> dict[Key, Background]:
        found = {}
        for (case, target), attempts in self.attempts(keys).items():
            bad = {node.node: node for node in bad_nodes if node.target == target}
            kept = (a for a in attempts if node_of(a) not in bad)
            decisions = self.decisions.get((case, target), {})
            found[case, target] = Background(tallies_of(kept, self._trunk.positions), decisions, bad)
        return found


def tallies_of(attempts: Iterable[Attempt], positions: Mapping[str, int]) -> list[Tally]:
    tallies: dict[str, Tally] = {}
    for attempt in attempts:
        if attempt.commit not in tallies:
            tallies[attempt.commit] = Tally(attempt.commit, positions[attempt.commit])
        tallies[attempt.commit].count(attempt)
    return sorted(tallies.values(), key=lambda tally: tally.position)


def _decisions(store: Store, trunk: Trunk) -> dict[Key, dict[str, Decision]]:
    decisions: dict[Key, dict[str, Decision]] = defaultdict(dict)
    for record in store.records(QUARANTINE, RELEASE):
        position = trunk.positions.get(record.data.get("tip", ""))
        if position is None:  # the tip was force-pushed away
            position = sum((commit.time or 0) <= record.time for commit in trunk.commits) - 1
        decision = Decision(record.kind == QUARANTINE, position, record.author, record.reason)
        decisions[record.subject, record.data.get("target", "")][record.data.get("signature", "")] = decision
    return dict(decisions)
