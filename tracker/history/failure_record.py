"""What the trunk's recent attempts, and people's decisions, say about cases that fail."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from tracker.analysis.failure_classes import Background
from tracker.analysis.flakes import Decision, Tally
from tracker.analysis.nodes import NODE_KEYS, BadNode, find_bad_nodes, node_of
from tracker.analysis.signatures import signatures_of
from tracker.history.trunk import Trunk
from tracker.model import Attempt, Commit, Outcome
from tracker.store import Store

WINDOW = 500  # trunk commits
# Kinds of record. Subject: a case; data: target, signature, and the trunk's tip at the time.
QUARANTINE, RELEASE = "quarantine", "release"

_WITNESSES = 50  # cases of each target
_FAILURES = [outcome.value for outcome in Outcome if outcome.is_failure]

Key = tuple[str, str]  # case and target


class FailureRecord:
    """Reads every failure in the window, which is cheap, and the passes of only those cases that matter."""

    def __init__(
        self, store: Store, trunk: Trunk, commits: Sequence[Commit], targets: Collection[str] | None
    ):
        self._store, self._trunk = store, trunk
        self._commits = [commit.id for commit in commits[-WINDOW:]]
        found = store.attempts(commits=self._commits, targets=targets, outcomes=_FAILURES)
        self.failures = [attempt for attempt in found if trunk.holds(attempt) and not attempt.known]
        self.decisions = _decisions(store, trunk)
        self._failures_of: dict[Key, list[Attempt]] = defaultdict(list)
        for attempt in self.failures:
            self._failures_of[attempt.case, attempt.target].append(attempt)

    def _passes(self, keys: Collection[Key], *, nodes: bool) -> dict[Key, list[tuple[str, str]]]:
        """The commit of each pass, and its node if asked for, which takes most of the reading."""
        if not keys:
            return {}
        found = self._store.passes(self._commits, keys, NODE_KEYS if nodes else ())
        named = cache(lambda place: (place[0], next(filter(None, place[1:]), "")))
        return {key: list(map(named, places)) for key, places in found.items()}

    def bad_nodes(self) -> list[BadNode]:
        """Judged by each target's most often failing cases: one breakage may have hit thousands."""
        failed_at = {(a.target, a.case, a.commit) for a in self.failures if node_of(a)}
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for target, case, _ in sorted(failed_at):
            counts[target][case] += 1
        found = []
        for target, cases in counts.items():
            if len(cases) > 1:
                keys = [(case, target) for case, _ in cases.most_common(_WITNESSES)]
                passes = {case: own for (case, _), own in self._passes(keys, nodes=True).items()}
                failures = (attempt for key in keys for attempt in self._failures_of[key])
                found += find_bad_nodes(target, failures, passes, self._trunk.positions)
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
        unbroken: dict[str, set[Key]] = defaultdict(set)  # by commit
        for (key, _), commits in red.items():
            at = [places.get(commit, -1) for commit in commits]
            if max(at) - min(at) >= len(at):
                found.add(key)
            else:
                for commit in commits:
                    unbroken[commit].add(key)
        for portion in self._store.in_portions(unbroken):
            passes = self._store.passes(portion, {key for commit in portion for key in unbroken[commit]})
            found |= {key for key, own in passes.items() if any(key in unbroken[commit] for (commit,) in own)}
        return found

    def backgrounds(
        self, keys: Collection[Key], bad_nodes: Sequence[BadNode]
    ) -> Iterator[tuple[Key, Background]]:
        """One at a time, since each has a tally for every commit."""
        for key, passes in self._passes(keys, nodes=bool(bad_nodes)).items():
            bad = {node.node: node for node in bad_nodes if node.target == key[1]}
            tallies = _tallies(
                (commit for commit, node in passes if node not in bad),
                (attempt for attempt in self._failures_of[key] if node_of(attempt) not in bad),
                self._trunk.positions,
            )
            yield key, Background(tallies, self.decisions.get(key, {}), bad)


def _tallies(
    passed_at: Iterable[str], failures: Iterable[Attempt], positions: Mapping[str, int]
) -> list[Tally]:
    tallies = {
        commit: Tally(commit, positions[commit], count) for commit, count in Counter(passed_at).items()
    }
    for attempt in failures:
        tallies.setdefault(attempt.commit, Tally(attempt.commit, positions[attempt.commit])).add_failure(
            attempt
        )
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
