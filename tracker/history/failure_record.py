"""What the trunk's recent attempts, and people's decisions, say about cases that fail."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from tracker.analysis.failure_classes import Background
from tracker.analysis.flakes import Decision, Tally
from tracker.analysis.nodes import BadNode, find_bad_nodes, node_of
from tracker.history.trunk import Trunk
from tracker.model import Attempt, Commit, Outcome
from tracker.store import Store

WINDOW = 500  # trunk commits
# Kinds of record. Subject: a case; data: target, signature, and the trunk's tip at the time.
QUARANTINE, RELEASE = "quarantine", "release"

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

    def suspects(self, keys: Collection[Key], attempts: Iterable[Attempt] = ()) -> set[tuple[str, str]]:
        """The nodes, each with its target, on which these cases or these attempts failed."""
        failed = [a for a in self.failures if (a.case, a.target) in keys]
        failed += [attempt for attempt in attempts if attempt.outcome.is_failure]
        return {(node_of(attempt), attempt.target) for attempt in failed if node_of(attempt)}

    def bad_nodes(self, suspects: Collection[tuple[str, str]]) -> list[BadNode]:
        victims = {(a.case, a.target) for a in self.failures if (node_of(a), a.target) in suspects}
        by_target: dict[str, list[Attempt]] = defaultdict(list)
        for (_, target), attempts in self.attempts(victims).items():
            by_target[target] += attempts
        return [
            bad
            for target, attempts in sorted(by_target.items())
            for bad in find_bad_nodes(target, attempts, self._trunk.positions)
            if (bad.node, target) in suspects
        ]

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
